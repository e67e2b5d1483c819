"""Timestamps, years, sentinels, constant columns and NaN, in both precisions."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from dslc.base.errors import ScriptError
from tests.builtins.conftest import to_script
from tests.running import Module

QUIET = {"verbose": False}
SENTINEL = 999999999.0
ONES = np.ones(60)


class Run:
    def __init__(self, precision):
        self.module, self.precision = Module(precision=precision, seed=1), precision

    def either(self, for_float64, for_float32):
        return for_float64 if self.precision == "float64" else for_float32

    @property
    def far(self):
        """A value whose neighbours the cells tell apart, but their squares do not."""
        return self.either(1.7e9, 20000.0)

    def cells(self, values):
        return to_script(np.asarray(values).astype(self.precision))

    def __call__(self, name, /, *arguments, **named):
        results = self.module.call(name, *map(to_script, arguments), **{k: to_script(v) for k, v in named.items()})
        return results[0] if len(results) == 1 else results


@pytest.fixture(scope="module", params=["float64", "float32"])
def run(request):
    return Run(request.param)


def scattered(run, rng, kind, width):
    X = 10 * rng.normal(size=(150, width))
    if kind == "an unset first row":
        X[1:] += run.far
    elif kind == "sentinels":
        X[::7, 0] = SENTINEL
    elif kind == "two far groups":
        X[::2] += run.far
    elif kind == "ties":
        X = np.round(X / 10)
        X[::2] += run.far
    elif kind == "squares that overflow":
        X[0, 0] = run.either(1e300, 1e30)
    return run.cells(X)


KINDS = ["an unset first row", "sentinels", "two far groups", "ties"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [2, 6])
def test_dist(run, rng, kind, width):
    X = scattered(run, rng, kind, width)
    X[5, 1] = np.nan
    assert_allclose(run("dist", X), cdist(X, X), rtol=run.either(1e-9, 1e-4))


@pytest.mark.parametrize("kind", [*KINDS, "squares that overflow"])
@pytest.mark.parametrize("k", [1, 4, 20])
def test_nearest_rows(run, rng, kind, k):
    X = scattered(run, rng, kind, 4)
    train, queries = X[:120], X[120:]
    D, found = cdist(queries, train), run("knnbf", train, queries, k).astype(int) - 1
    assert_allclose(np.take_along_axis(D, found, 1), np.sort(D)[:, :k], rtol=run.either(1e-14, 1e-6))
    if kind == "ties":
        assert_array_equal(found, np.argsort(D, kind="stable")[:, :k])
    centroid = run("kmeansPredict", queries, train).astype(int) - 1
    assert_allclose(np.take_along_axis(D, centroid, 1).ravel(), D.min(axis=1), rtol=run.either(1e-14, 1e-6))


@pytest.mark.parametrize("kind", [*KINDS, "squares that overflow"])
def test_dbscan_keeps_its_radius(run, rng, kind):
    X, eps = scattered(run, rng, kind, 2), 1.0 if kind == "ties" else 2.5
    found = run("dbscan", X, eps, 1)[0]
    wanted = connected_components(cdist(X, X) <= eps)[1]
    assert_array_equal(found == found.T, wanted == wanted[:, None])


@pytest.mark.parametrize("stray", [0.0, SENTINEL * 1000, 1e30])
def test_kmeans_beside_a_stray_value(run, rng, stray):
    groups = np.repeat(np.arange(3), 30)
    X = run.cells(np.r_[stray, run.far + 10 * groups + rng.uniform(-1, 1, 90)])
    C, Y = run("kmeans", X, k=4, seed=1)
    wanted = [X[0, 0], *X[1:].reshape(3, 30).mean(axis=1)]
    assert_allclose(np.sort(C.ravel()), np.sort(wanted), rtol=run.either(1e-15, 2e-7))
    assert_array_equal(Y[1:] == Y[1:].T, groups == groups[:, None])


def exact_ridge(X, y, reg, intercept):
    """The coefficients, by elimination on fractions."""
    exact = np.vectorize(Fraction, otypes=[object])
    Z = exact(np.c_[X, np.ones(len(X))] if intercept else X)
    system = Z.T @ np.c_[Z, exact(y)]
    for j in range(X.shape[1]):
        system[j, j] += Fraction(reg)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1:].astype(float)


def nearly_dependent(run, rng, kind):
    """Features, a well-conditioned signal that they span, and the icpt."""
    steps, other = np.arange(60.0), rng.normal(size=60)
    time, year = run.either(1.7e9, 2000.0) + steps, 1970 + steps
    signal = steps / 30 - 1 + other
    if kind == "own ones":
        return np.c_[time, other, ONES], signal, 0
    if kind == "powers of years":
        return np.c_[year[:, None] ** np.arange(1, run.either(5, 3)), other], signal + (steps / 30 - 1) ** 2, 1
    start = time + np.round(run.either(1e8, 1e3) * rng.random(60))
    duration = rng.integers(1, 9, 60)
    return np.c_[start, start + duration, other], duration / 4 - 1 + other, 1


DESIGNS = ["own ones", "powers of years", "start and end"]


@pytest.mark.parametrize("kind", DESIGNS)
@pytest.mark.parametrize("reg", [0.0, 1e-7, 1.0])
@pytest.mark.parametrize("name", ["lmDS", "lmCG", "glm"])
def test_least_squares(run, rng, name, kind, reg):
    X, signal, icpt = nearly_dependent(run, rng, kind)
    X, y = run.cells(X), run.cells(signal + 0.1 * rng.normal(size=60))
    assert_allclose(
        run(name, X, y, icpt=icpt, reg=reg, **QUIET), exact_ridge(X, y, reg, icpt), rtol=run.either(1e-4, 1e-2)
    )


@pytest.mark.parametrize("name", ["lmDS", "lmCG"])
def test_timestamps_among_many_sparse_columns(dml, rng, name, thresholds):
    thresholds(min_sparse_cells=10_000)
    steps, others = np.arange(400.0), rng.normal(size=(400, 100)) * (rng.random((400, 100)) < 0.04)
    y = 0.5 * steps + others.sum(axis=1)
    B = dml(name, sparse.csr_array(np.c_[1.7e9 + steps, others, np.ones(400)]), y, reg=0, **QUIET)
    assert_allclose(B.ravel(), np.r_[0.5, np.ones(100), -0.85e9], rtol=1e-4)


@pytest.mark.parametrize("name", ["lmDS", "lmCG"])
@pytest.mark.parametrize("offset", [False, True])
def test_repeated_columns_get_the_smallest_coefficients(run, rng, name, offset):
    groups, x = np.eye(3)[rng.choice(3, 60, p=[0.6, 0.3, 0.1])], rng.integers(-9, 9, 60)
    X = np.c_[groups, ONES, x, 2 * x, np.arange(60) + offset * run.either(1e6, 2000)]
    y = run.cells(X @ np.arange(7.0) + rng.normal(size=60))
    wanted = exact_ridge(X, y, 1e-30, False)
    assert_allclose(run(name, X, y, reg=0, **QUIET), wanted, atol=run.either(1e-4, 0.1) * abs(wanted).max())


@pytest.mark.parametrize("name", ["lmDS", "lmCG"])
def test_rows_of_sentinels_among_many_columns(dml, rng, name):
    X, y = rng.normal(size=(200, 60)), rng.normal(size=(200, 1))
    X[::20, :7] = SENTINEL
    wanted = np.linalg.lstsq(np.c_[X, np.ones(200)], y)[0]
    assert_allclose(dml(name, X, y, icpt=1, **QUIET), wanted, atol=1e-5)


def test_squares_that_overflow_are_named(run):
    with pytest.raises(ScriptError, match="whose squares overflow"):
        run("lm", [1, 2, run.either(1e200, 1e30)], [1, 2, 3])


@pytest.mark.parametrize("name", ["lmDS", "lmCG"])
def test_timestamps_as_targets(run, rng, name):
    X = run.cells(rng.normal(size=(60, 40)))
    y = run.cells(run.far + X.sum(axis=1))
    assert_allclose(run(name, X, y, icpt=1, **QUIET)[:40], 1, atol=run.either(1e-5, 1e-2))


@pytest.mark.parametrize("kind", DESIGNS)
def test_logistic_models(run, rng, kind):
    X, signal, icpt = nearly_dependent(run, rng, kind)
    X, yes = run.cells(X), 1.0 * (rng.random(60) < special.expit(signal))
    Z = np.c_[X, ONES] if icpt else X
    basis = np.linalg.qr(Z if not icpt else np.c_[X - X.mean(axis=0), ONES])[0]
    wanted = basis @ Run("float64")("glm", basis, yes, dfam=2, tol=1e-12, **QUIET)
    for B in (
        run("glm", X, yes, dfam=2, icpt=icpt, **QUIET),
        run("multiLogReg", X, 2 - yes, icpt=icpt, reg=0, **QUIET),
    ):
        assert_allclose(Z @ B, wanted, atol=run.either(1e-3, 0.05))


def test_steplm_finds_a_difference_of_large_columns(run, rng):
    X = run.cells(np.c_[run.either(1.7e9, 2000) + np.arange(60), ONES])
    B = run("steplm", X, 1000 + 0.5 * np.arange(60), reg=0, **QUIET)[0]
    assert_allclose(B.ravel(), [0.5, 1000 - X[0, 0] / 2], rtol=1e-3, atol=0.1)


def test_svm_beside_a_timestamp(run, rng):
    x = np.r_[rng.uniform(1, 2, 30), rng.uniform(-2, -1, 30)]
    X = np.c_[1.7e9 + 1000 * rng.permutation(60), x]
    assert_array_equal(run("l2svmPredict", X, run("l2svm", X, np.sign(x), intercept=True))[1].ravel(), x > 0)
    assert_array_equal(run("msvmPredict", X, run("msvm", X, 1 + (x > 0), intercept=True))[1].ravel(), 1 + (x > 0))


def test_lasso_through_years(run):
    X = np.c_[2000 + np.arange(60), ONES]
    w = run("lasso", X, 2 * np.arange(60.0), tau=0, **QUIET)
    assert_allclose(w.ravel(), [2, -4000], rtol=1e-2)


def total_of_shares(run, rng):
    shares = rng.dirichlet(np.ones(4), 60).astype(run.precision)
    total = shares.sum(axis=1).astype(float)
    assert np.ptp(total) > 0
    return total


def test_rounding_is_not_a_spread(run, rng):
    total, x = total_of_shares(run, rng), rng.normal(size=60)
    for name in ("scale", "normalize", "scaleRobust"):
        assert_allclose(run(name, total)[0], 0, atol=1e-6)
    assert np.isnan(run("skewness", total))
    assert np.isnan(run("univar", total, [1])[8:10]).all()
    assert_array_equal(np.isnan(run("cor", np.c_[total, x])), [[1, 1], [1, 0]])
    assert np.isnan(run("bivar", np.c_[total, x], [1], [2], [1], [1], False)[0][2])
    assert_allclose(abs(run("pca", np.c_[total, x], 1)[1].ravel()), [0, 1], atol=1e-6)
    for name in ("outlierBySd", "outlierByIQR"):
        assert_array_equal(run(name, total, k=0.5, max_iterations=0, **QUIET)[0].ravel(), total)
    for icpt in (1, 2):
        assert run("lm", np.c_[total, x], x + rng.normal(size=60), icpt=icpt, reg=0, **QUIET)[0] == 0


def test_a_small_spread_of_whole_numbers_is_one(run):
    steps = np.array([0.0, 1, 1, 2, 6])
    x = run.either(1.7e15, 1.6e7) + steps
    assert_allclose(run("scale", x)[0].ravel(), stats.zscore(steps, ddof=1), rtol=1e-6)
    assert_allclose(run("normalize", x)[0].ravel(), steps / 6, rtol=1e-6)
    assert_allclose(run("skewness", x[1:]), np.mean(stats.zscore(steps[1:], ddof=1) ** 3), rtol=1e-5)
    assert_allclose(run("cor", np.c_[x, steps][1:]), 1, rtol=1e-6)


def test_scaling_values_whose_squares_overflow(run):
    x = np.array([1.0, 2, 4])
    assert_allclose(run("scale", x * run.either(1e200, 1e30))[0].ravel(), stats.zscore(x, ddof=1), rtol=1e-5)


def test_correlations_stay_within_one(run, rng):
    X = rng.normal(size=(50, 20))
    R = run("cor", np.c_[X, 3 * X + 1, -X / 7])
    assert abs(R).max() == 1
    assert_array_equal(R, R.T)
    assert_array_equal(R.diagonal(), 1)


def test_an_infinite_cell_is_an_outlier(run):
    assert run("outlierBySd", [1, 2, np.inf, 3], max_iterations=1, **QUIET)[0].ravel().tolist() == [1, 2, 0, 3]


@pytest.mark.parametrize("center", [False, True])
def test_small_components_beside_a_large_one(run, rng, center):
    X = rng.normal(size=(80, 3)) @ [[0, 2, 1], [0, 0, 1], [run.either(1e9, 1e4), 0, 0]]
    X = run.cells(X[:, ::-1] + [run.far, 0, 0])
    wanted = np.linalg.svd(X - X.mean(axis=0))[2].T
    assert_allclose(abs(run("pca", X, 3, center, False)[1]), abs(wanted), atol=run.either(1e-6, 1e-2))


def test_a_sentinel_target_leaves_the_other_leaves_alone(run):
    X = np.arange(1.0, 41)
    y = np.where(X == 1, SENTINEL, 1.0 + (X > 20))
    M = run("decisionTree", X, y, [[1, 1]], min_leaf=1, min_split=2, max_features=1)
    assert_allclose(run("decisionTreePredict", X=X, ctypes=[[1, 1]], M=M).ravel(), y, rtol=1e-6)
    M = run("xgboost", X, y, num_trees=1, learning_rate=1)
    assert_allclose(run("xgboostPredictRegression", X, M, 1).ravel(), y, rtol=1e-6)


def test_shares_of_rows_are_decimal(run):
    x = np.arange(1.0, 101)
    assert len(run("split", x, x, 0.29)[0]) == len(run("splitBalanced", x, np.ones(100), 0.29)[0]) == 29
    assert [each.item() for each in run("winsorize", x, 0.07, 0.55, False)[1:]] == [7, 55]
    assert_array_equal(run("flattenQuantile", x, x / 100).ravel(), x)


GAP = np.array([[1.0, 2], [np.nan, 30], [4, 1]])
SQUARE = np.array([[0.9, 0.1], [0.2, 0.8]])
NEED_EVERY_CELL = {
    "naiveBayesPredict": (GAP, [0.5, 0.5], SQUARE),
    "l2svmPredict": (GAP, [1, 1]),
    "msvmPredict": (GAP, SQUARE),
    "multiLogRegPredict": (GAP, SQUARE),
    "kmeansPredict": (GAP, SQUARE),
    "dbscanApply": (GAP, SQUARE, 1.0),
    "msvm": (GAP, [1, 2, 1]),
    "multiLogReg": (GAP, [1, 2, 1]),
    "components": (GAP[:2],),
    "getAccuracy": (GAP[:, 0], [1, 1, 1]),
    "lenetTrain": (np.tile(GAP, 8), np.eye(3), np.tile(GAP, 8), np.eye(3), 1, 4, 4),
}


@pytest.mark.parametrize("name", NEED_EVERY_CELL)
def test_no_label_follows_from_nan(dml, name):
    with pytest.raises(ScriptError, match=f"{name}: . holds NaN"):
        dml(name, *NEED_EVERY_CELL[name])


def test_a_number_predicted_from_nan_is_nan(dml):
    body = 'P = ffPredict(ffTrain(X=A, Y=A, epochs=1, out_activation="relu", loss_fcn="l2"), X)'
    (network,) = dml.script(body, ["P"], A=SQUARE, X=GAP)
    for found in (dml("lmPredict", GAP, [0, 1]), dml("glmPredict", GAP, [0, 1], dfam=2), network):
        assert np.isnan(found[:, 0]).tolist() == [False, True, False]


def test_a_network_that_diverges_is_refused(dml):
    seconds = 1.7e9 + np.arange(200)
    with pytest.raises(ScriptError, match="ffTrain: the loss became"):
        dml("ffTrain", X=seconds, Y=seconds, epochs=40, learning_rate=100, out_activation="logits", loss_fcn="l2")
