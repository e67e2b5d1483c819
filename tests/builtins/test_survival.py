"""cox and km, against statsmodels and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

NONE = [0]


@pytest.fixture
def patients(rng):
    """Times with ties, events, two measurements, a group and a stratum."""
    F = np.c_[rng.normal(size=(120, 2)), rng.integers(3, size=120), rng.integers(2, size=120)]
    times = np.floor(10 * rng.exponential(np.exp(F @ [0.5, -0.3, 0.4, 0])))
    return np.c_[times, rng.random(120) < 0.8, F]


def test_cox(dml, patients):
    model = PHReg(patients[:, 0], patients[:, 2:5], patients[:, 1])
    fit, zero = model.fit(), np.zeros(3)
    M, S, T, COV, RT, XO = dml("cox", patients + np.array([1.7e9, 0, 0, 0, 1.7e9, 0]), [1, 2], [3, 4, 5], NONE)
    b = fit.params
    assert_allclose(M, np.c_[b, np.exp(b), fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()], rtol=1e-4)
    assert_allclose(COV, fit.cov_params(), rtol=1e-4)
    assert_allclose(S[:4, 0], [120, patients[:, 1].sum(), fit.llf, 6 - 2 * fit.llf])
    score = model.score(zero) @ np.linalg.solve(-model.hessian(zero), model.score(zero))
    tests = [b @ np.linalg.solve(fit.cov_params(), b), 2 * (fit.llf - model.loglike(zero)), score]
    assert_allclose(T, np.c_[tests, [3] * 3, stats.chi2.sf(tests, 3)], rtol=1e-4)
    assert_array_equal(RT.ravel(), stats.rankdata(XO[:, 0], "dense"))


def test_cox_leaves_out_the_commonest_level(dml, patients):
    levels = np.eye(3)[patients[:, 4].astype(int)]
    kept = np.delete(levels, levels.sum(axis=0).argmax(), axis=1)
    M = dml("cox", np.c_[patients[:, :2], levels], [1, 2], [3, 4, 5], [[3, 5]])[0]
    assert_allclose(M[:, 0], PHReg(patients[:, 0], kept, patients[:, 1]).fit().params, rtol=1e-5)


def test_cox_gives_a_censored_placeholder_no_risk(dml, patients):
    X = np.r_[patients, [[20, 0, 999999999, 0, 0, 0]]]
    expected = PHReg(patients[:, 0], patients[:, 2:4], patients[:, 1]).fit().params
    assert_allclose(dml("cox", X, [1, 2], [3, 4], NONE)[0][:, 0], expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
@pytest.mark.parametrize(("ours", "theirs"), [("plain", "linear"), ("log-log", "log-log")])
def test_km_curves(dml, patients, ours, theirs):
    curves, M, _, _ = dml("km", patients, [1, 2], [5], [6], conf_type=ours)
    assert M[:, :2].tolist() == [[group, stratum] for stratum in range(2) for group in range(3)]
    for i, (group, stratum, *summary) in enumerate(M):
        times, events = patients[(patients[:, 4] == group) & (patients[:, 5] == stratum), :2].T
        fit = SurvfuncRight(times, events)
        curve, padding = np.split(curves[:, 7 * i : 7 * i + 7], [len(fit.surv_times)])
        assert_allclose(curve[:, :5], np.c_[fit.surv_times, fit.n_risk, fit.n_events, fit.surv_prob, fit.surv_prob_se])
        interval = stats.ecdf(stats.CensoredData.right_censored(times, events == 0)).sf.confidence_interval(
            method=theirs
        )
        assert_allclose(curve[:, 5:].T, [side.evaluate(fit.surv_times) for side in interval])
        assert summary[:2] == [len(times), events.sum()]
        assert not padding.any()


def test_km_by_hand(dml):
    curve, M, _, _ = dml("km", [[0, 1], [2, 1], [6, 1], [9, 0]], [1, 2], NONE, NONE, err_type="peto")
    alive, error = np.array([0.75, 0.5, 0.25]), np.sqrt([0.25 / 4, 0.5 / 3, 0.75 / 2])
    assert_allclose(curve[:, 3:6], np.c_[alive, alive * error, alive * np.exp(stats.norm.ppf(0.025) * error)])
    assert_allclose(M, [[4, 3, 4, 0, np.nan]])
    assert_allclose(dml("km", [[1, 0], [2, 0]], [1, 2], NONE, NONE)[1], [[2, 0, np.nan, np.nan, np.nan]])


@pytest.mark.parametrize(("test", "strata", "weights"), [("log-rank", [6], None), ("wilcoxon", NONE, "gb")])
def test_km_compares_groups(dml, patients, test, strata, weights):
    times, events, groups = patients[:, [0, 1, 4]].T
    expected = survdiff(times, events, groups, weights, strata=None if weights else patients[:, 5])
    _, _, by_group, found = dml("km", patients, [1, 2], [5], strata, test_type=test)
    assert_allclose(found, [[3, 2, *expected]])
    assert_array_equal(by_group[:, :2].T, np.unique(groups, return_counts=True))
    assert by_group[:, 2].sum() == pytest.approx(by_group[:, 3].sum())
