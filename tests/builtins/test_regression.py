"""Linear and generalised linear models reach the optimum that NumPy or SciPy finds."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats


def with_ones(X):
    return np.c_[X, np.ones(len(X))]


def ridge_fit(X, y, icpt, reg):
    penalty = np.sqrt(reg) * (X.std(axis=0, ddof=1) if icpt == 2 else np.ones(X.shape[1]))
    design = with_ones(X) if icpt else X
    extra = np.eye(X.shape[1], design.shape[1]) * penalty[:, None]
    return np.linalg.lstsq(np.r_[design, extra], np.r_[y, np.zeros(len(extra))], rcond=None)[0]


@pytest.mark.parametrize("icpt", [0, 1, 2])
@pytest.mark.parametrize(("solver", "options"), [("lm", {}), ("lmCG", {"tol": 1e-13})])
def test_ridge_on_auto_mpg(dml, cars, solver, options, icpt):
    X, y = cars
    B = dml(solver, X, y, icpt=icpt, reg=2.0, verbose=False, **options)
    assert_allclose(B.ravel(), ridge_fit(X, y, icpt, 2.0), rtol=1e-8)


@pytest.mark.parametrize("solver", ["lmDS", "lmCG"])
def test_awkward_columns_do_not_spoil_the_fit(dml, rng, solver):
    a, b = rng.normal(size=(2, 60))
    X = np.c_[a + 1e9, b * 1e-5, b * 1e6, np.full(60, 0.1), np.zeros(60)]
    y = 2 * (X[:, 0] - 1e9) - 3 * b + 5
    B = dml(solver, X, y, icpt=1, reg=0.0, verbose=False)
    assert_allclose(dml("lmPredict", X, B).ravel(), y, atol=1e-5)
    assert not B[3:5].any()


def test_wide_data_gets_the_smallest_exact_fit(dml, rng):
    X, y = rng.normal(size=(5, 12)) * np.arange(1, 13), rng.normal(size=5)
    assert_allclose(dml("lmCG", X, y, verbose=False).ravel(), np.linalg.pinv(X) @ y, atol=1e-6)


def test_prediction_statistics(dml, rng):
    y = rng.normal(size=20)
    residual = rng.normal(size=20) / 3
    expected = [residual.mean(), 20 * residual.var(), 1 - (residual**2).sum() / (20 * y.var())]
    assert_allclose(dml("lmPredictStats", y - residual, y, True).ravel(), expected)


def test_steplm_follows_the_exhaustive_greedy_path(dml, cars, rng):
    X, y = np.c_[cars[0], rng.normal(size=(len(cars[0]), 2))], cars[1]

    def aic(columns):
        design = with_ones(X[:, columns])
        return 2 * design.shape[1] + len(y) * np.log(np.linalg.lstsq(design, y, rcond=None)[1][0] / len(y))

    chosen = []
    while True:
        best = min(set(range(6)) - set(chosen), key=lambda j: aic([*chosen, j]))
        if aic(chosen) - aic([*chosen, best]) <= 0.001 * abs(aic(chosen)):
            break
        chosen.append(best)
    B, S = dml("steplm", X, y, icpt=1, verbose=False)
    assert list(S.ravel() - 1) == [*chosen, 6]
    assert_allclose(B.ravel()[[*chosen, 6]], ridge_fit(X[:, chosen], y, 1, 1e-7), rtol=1e-7)


def test_steplm_may_choose_nothing(dml):
    B, S = dml("steplm", [[1], [-1], [1], [-1]], [3, 3, 5, 5], icpt=1, verbose=False)
    assert (B.tolist(), S.tolist()) == ([[0], [4]], [[0]])


def test_lasso_meets_the_optimality_conditions(dml, wine):
    X, y = wine[0] - wine[0].mean(axis=0), wine[1] - wine[1].mean()
    w = dml("lasso", X, y, tau=5, maxi=2000, verbose=False).ravel()
    pull = X.T @ (y - X @ w)
    assert 0 < np.count_nonzero(w) < len(w)
    assert_allclose(pull[w != 0], 5 * np.sign(w[w != 0]), rtol=1e-2)
    assert (abs(pull[w == 0]) <= 5).all()


@pytest.mark.parametrize("mii", [0, 10])
@pytest.mark.parametrize(("vpow", "lpow"), [(0, 0), (1, 0), (1, 0.5), (1, 1), (1.5, 0), (2, -1), (2, 0), (3, -1)])
def test_power_glm_solves_the_score_equations_on_auto_mpg(dml, cars, vpow, lpow, mii):
    X, y = cars
    B = dml("glm", X, y, vpow=vpow, link=1, lpow=lpow, icpt=1, tol=1e-15, mii=mii, verbose=False).ravel()

    def score(B):
        eta = with_ones(X) @ B
        mu = eta ** (1 / lpow) if lpow else np.exp(eta)
        return with_ones(X).T @ ((y - mu) * mu ** (1 - lpow - vpow))

    assert_allclose(B, optimize.root(score, B, method="lm").x, rtol=1e-4)


LINKS = {2: stats.logistic, 3: stats.norm, 4: stats.gumbel_l, 5: stats.cauchy}


@pytest.mark.parametrize("link", LINKS)
def test_binomial_glm_maximises_the_likelihood_on_wine(dml, wine, link):
    X, yes = wine[0][:, :3], wine[1] == 1
    design = with_ones(stats.zscore(X, ddof=1))

    def objective(B):
        eta = design @ B
        return B[:3] @ B[:3] / 2 - LINKS[link].logcdf(eta[yes]).sum() - LINKS[link].logsf(eta[~yes]).sum()

    B = dml("glm", X, 2 * yes - 1, dfam=2, link=link, yneg=-1, icpt=2, reg=1, tol=1e-13, verbose=False)
    assert_allclose(B[:, 1], optimize.minimize(objective, np.zeros(4)).x, atol=1e-4)
    assert_allclose(dml("glmPredict", X, B, dfam=2, link=link)[:, 0], LINKS[link].cdf(design @ B[:, 1]), atol=1e-9)


def test_probit_keeps_its_digits_in_the_tails(dml):
    eta = np.linspace(-12, 12, 97)
    chances = dml("glmPredict", eta, [1], dfam=2, link=3)
    assert_allclose(chances, np.c_[special.ndtr(eta), special.ndtr(-eta)], rtol=1e-11)


def test_binomial_counts_equal_repeated_rows(dml):
    counted = dml("glm", [1, 2, 3], [[1, 2], [1, 1], [3, 1]], dfam=2, icpt=1, tol=1e-12, verbose=False)
    x, y = [1, 1, 1, 2, 2, 3, 3, 3, 3], [1, 0, 0, 1, 0, 1, 1, 1, 0]
    assert_allclose(counted, dml("glm", x, y, dfam=2, icpt=1, tol=1e-12, verbose=False))


def test_glm_statistics(dml, cars):
    X, y = cars
    B = dml("glm", X, y, icpt=1)
    dml("glmPredict", X, B, y)
    printed = dict(line.rsplit(",", 1) for line in dml.printed.splitlines())
    error = ((y - with_ones(X) @ B.ravel()) ** 2).sum()
    assert float(printed["DISPERSION_EST"]) == pytest.approx(error / (len(y) - 5))
    assert float(printed["DEVIANCE_G2,,FALSE"]) == pytest.approx(error)
    assert float(printed["R2,1,"]) == pytest.approx(1 - error / y.var() / len(y))


def test_grid_search_cross_validates_on_disjoint_folds(dml, dslc, rng):
    Path("scores.dml").write_text("""
    loss = function(matrix[double] X, matrix[double] y, matrix[double] B) return (double L) {
      L = sum((y - X %*% B) ^ 2)
    }
    """)
    X = rng.normal(size=(22, 8))
    y = X[:, 0] + 2 * rng.normal(size=22)
    B, reg = dml.script(
        """
        [B, best] = gridSearch(X=X, y=y, train="lm", predict="./scores.dml::loss", params=list("reg"),
          paramValues=list(10 ^ seq(-2, 3)), cv=TRUE, cvk=3)
        reg = as.matrix(best)
        """,
        ["B", "reg"],
        X=X,
        y=y,
    )
    folds = [np.arange(22) * 3 // 22 == k for k in range(3)]
    fits = {r: [ridge_fit(X[~out], y[~out], 0, r) for out in folds] for r in 10.0 ** np.arange(-2, 4)}
    best = min(fits, key=lambda r: sum(((y - X @ b)[out] ** 2).sum() for b, out in zip(fits[r], folds, strict=True)))
    assert reg.item() == pytest.approx(best)
    assert_allclose(B.ravel(), np.mean(fits[best], axis=0))


def test_hyperband_tunes_the_number_of_steps(dml, rng):
    X = rng.normal(size=(30, 4))
    weights, one_step = dml.script(
        """
        [weights, best] = hyperband(X, y, X, y, list("maxi"), matrix("1 1.5", rows=1, cols=2), 3, 3, FALSE)
        one_step = lmCG(X=X, y=y, maxi=1, verbose=FALSE)
        """,
        ["weights", "one_step"],
        X=X,
        y=X @ np.arange(4.0),
    )
    assert_allclose(weights, one_step)


def test_hyperband_returns_the_weights_of_its_settings(dml, rng):
    X = rng.normal(size=(30, 1))
    y = 3 * X[:, 0]
    weights, reg = dml.script(
        """
        [weights, best] = hyperband(X, y, X, y, list("reg"), matrix("1 20", rows=1, cols=2), 9, 3, TRUE)
        reg = as.matrix(best)
        """,
        ["weights", "reg"],
        X=X,
        y=y,
    )
    assert 1 <= reg.item() <= 20
    assert_allclose(weights.ravel(), ridge_fit(X, y, 0, reg.item()))
