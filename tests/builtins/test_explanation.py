"""Builtins that judge and explain models and data."""

import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import linear_model, metrics, model_selection


def test_cvlm_predicts_every_row_unseen(dml, rng):
    X, y = rng.normal(size=(23, 3)), rng.normal(size=23)
    folds = model_selection.PredefinedSplit(np.minimum(np.arange(23) // 5, 3))
    predicted, models = dml("cvlm", X, y, 4, 1, 0.5)
    assert_allclose(predicted.ravel(), model_selection.cross_val_predict(linear_model.Ridge(0.5), X, y, cv=folds))
    first = linear_model.Ridge(0.5).fit(X[5:], y[5:])
    assert_allclose(models[0], [*first.coef_, first.intercept_])


def test_fdr(dml, rng):
    P, Y = rng.choice([1, 3], size=30), rng.integers(1, 4, size=30)
    assert_allclose(dml("fdr", P, Y).ravel(), 1 - metrics.precision_score(Y, P, average=None, zero_division=np.nan))


def test_msmape(dml):
    error, quantiles = dml("msmape", [0, 0.1, 3], [0, 0.2, 1], [1])
    assert (error.item(), quantiles.item()) == pytest.approx((1.4 / 3, 1))


def test_difference_statistics(dml):
    dml("differenceStatistics", [1, 2, 3, 6], [1, 2, 3, 2])
    lines = dict(line.split(": ") for line in dml.printed.splitlines()[1:])
    assert lines["mse"] == "4.0, quantiles 0.0 0.0 0.0 0.0 0.0 0.0 16.0 16.0 16.0"
    assert [lines[name].split(",")[0] for name in ("rmse", "nrmse", "mae", "smape")] == ["2.0", "0.4", "1.0", "0.25"]


def test_wer(dml):
    body = """
        R = frame(["the cat sat down", "a b c", "one", "", ""], rows=5, cols=1)
        H = frame(["the  hat sat", "x a b c y", "", "", "noise"], rows=5, cols=1)
        W = wer(R, H)"""
    assert_allclose(dml.script(body, ["W"])[0].ravel(), [0.5, 2 / 3, 1, 0, np.inf])


def test_impurity_measures(dml, rng):
    X, y = np.c_[rng.integers(4, size=50), rng.permutation(50) + 1.7e9, np.full(50, 0.1)], rng.integers(3, size=50)
    expected = [metrics.mutual_info_score(parts, y) / np.log(2) for parts in (X[:, 0], (X[:, 1] - 1.7e9) // 10)]
    assert_allclose(dml("impurityMeasures", X, y, [[2, 1, 1]], 5, "entropy"), [[*expected, 0]], atol=1e-12)
    assert dml("impurityMeasures", [0, 1, 2, 2], [0, 0, 0, 1], [[1]], 2, "gini").item() == pytest.approx(1 / 8)


@pytest.mark.parametrize("gaps", [False, True])
def test_stratstats(dml, rng, gaps):
    strata = rng.integers(4, size=60) * 10
    x = rng.integers(-50, 50, size=60) + strata * 1.0
    y = x / 50 + rng.normal(size=60)
    if gaps:
        x[:3], y[2:6] = np.nan, np.nan
    (found,) = dml("stratstats", np.c_[strata, x + 1.7e9], y, Xcid=[2])
    both = ~np.isnan(x + y)
    for first, rows, groups in ((20, both, 0 * strata), (30, both & (strata > 0), strata)):
        intercepts = 1.0 * (groups[rows, None] == np.unique(groups[rows]))
        fit, flat = sm.OLS(y[rows], np.c_[x[rows], intercepts]).fit(), sm.OLS(y[rows], intercepts).fit()
        r2 = 1 - fit.ssr / flat.ssr
        expected = [fit.params[0], fit.bse[0], r2**0.5, fit.scale**0.5, r2, 1 - fit.scale / flat.scale, fit.pvalues[0]]
        assert_allclose(found[first : first + 8], [rows.sum(), *expected])
    rows = ~np.isnan(x) & (strata > 0)
    fit = sm.OLS(x[rows], 1.0 * (strata[rows, None] == [10, 20, 30])).fit()
    summary = [2, np.isfinite(x).sum(), np.nanmean(x) + 1.7e9, np.nanstd(x, ddof=1)]
    assert_allclose(found[:8], [*summary, fit.scale**0.5, fit.rsquared, fit.rsquared_adj, fit.f_pvalue])
    assert found[[28, 38]].tolist() == [0, 3]


def test_stratstats_beside_a_constant_and_a_placeholder(dml, rng):
    x, y = np.r_[999999999, rng.normal(size=20)], np.r_[np.nan, rng.normal(size=20)]
    found = dml("stratstats", np.c_[x, np.full(21, 0.1)], y, np.ones(21))
    assert_allclose(found[:, [21, 31]], [[stats.linregress(x[1:], y[1:]).slope] * 2, [np.nan] * 2])


@pytest.mark.parametrize("arguments", ["list(scale=2)", "list(2)"])
@pytest.mark.parametrize("players", [[[0], [1], [2], [3]], [[0], [1, 2], [3]]])
def test_shap_explainer_is_exact_for_pairs(dml, rng, players, arguments):
    module = dml.module(f"""
        model = function(matrix[double] X, double scale) return (matrix[double] P) {{
          P = scale * X[, 1] * X[, 2] + X[, 3] ^ 2 - X[, 4] * X[, 1]
        }}
        explain = function(matrix[double] X, matrix[double] B, matrix[double] runs)
            return (matrix[double] S, double e) {{
          [S, e] = shapExplainer("model", {arguments}, X, B, 2, 10, 0, runs)
        }}""")
    X, background = rng.normal(size=(2, 4)), rng.normal(size=(5, 4))

    def worth(x, joined):
        a, b, c, d = np.where(np.isin(range(4), [j for player in joined for j in player]), x, background).T
        return np.mean(2 * a * b + c**2 - d * a)

    expected, orders = np.zeros((2, 4)), list(itertools.permutations(players))
    for (i, x), order, turn in itertools.product(enumerate(X), orders, range(len(players))):
        expected[i, order[turn][0]] += (worth(x, order[: turn + 1]) - worth(x, order[:turn])) / len(orders)
    values, mean = module.call("explain", X, background, np.array([[-1.0]] if len(players) == 4 else [[2.0], [3]]))
    assert_allclose(values, expected)
    assert mean == pytest.approx(worth(X[0], []))


def test_inc_slice_line_follows_the_rows_and_keeps_its_settings(dml):
    X = np.array(list(itertools.product([1, 2], [1, 2, 3])) * 4)
    body = """
        [A, AC, D, L, meta, stats, X1, e1, before, ends, params] = incSliceLine(addedX=X, addedE=e,
          k=1, minSup=2, alpha=1)
        [B, BC, D, L, meta, stats, X2] = incSliceLine(addedX=X[1:6, ], addedE=seq(1, 6) == 1, oldX=X1, oldE=e1,
          indicesRemoved=seq(6, 24, 6), params=params, prevLattice=L, prevStats=stats)"""
    A, B, BC, X2, before, ends = dml.script(
        body, ["A", "B", "BC", "X2", "before", "ends"], X=X, e=[0, 0, 0, 0, 0, 1] * 4
    )
    assert (A.tolist(), B.tolist(), before.tolist(), ends.tolist()) == ([[2, 3]], [[1, 1]], [[0, 2]], [[2, 5]])
    assert_allclose(BC, [[26 / 5 - 1, 1, 1, 5]])
    assert_array_equal(X2, np.r_[np.delete(X, np.s_[5::6], axis=0), X[:6]])


def test_slices_are_extracted_and_described(dml):
    X, TK, TKC = [[1, 1], [1, 2], [2, 2], [2, 1]], [[1, 0], [1, 2]], [[0.5, 3, 2, 2], [0.25, 2, 2, 1]]
    rows, errors, counts = dml("sliceLineExtract", X, [1, 2, 3, 4], TK, TKC)
    assert (rows.tolist(), errors.ravel().tolist(), counts.ravel().tolist()) == (X[:2], [1, 2], [1, 2, 0, 0])
    body = """
        spec = "{ids: true, recode: [1, 2]}"
        [X, meta] = transformencode(target=frame(["oak", "wet", "elm", "dry"], rows=2, cols=2), spec=spec)
        S = sliceLineDebug(TK, TKC, meta, spec)
        S = sliceLineDebug(matrix(0, 0, 2), matrix(0, 0, 4), meta, spec)"""
    dml.script(body, ["S"], TK=TK, TKC=TKC)
    assert dml.printed.splitlines()[:3] == [
        "slice 1: C1 = oak",
        "  score 0.5, 2 rows, mean error 1.5, largest error 2.0",
        "slice 2: C1 = oak and C2 = dry",
    ]
