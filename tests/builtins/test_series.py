"""Time series, against statsmodels, SciPy and their definitions."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate, optimize, signal, stats
from scipy.spatial.distance import cdist

NOW = 1.7e9


@pytest.mark.parametrize(
    ("orders", "ar", "ma"), [({"p": 2}, [1, 2], []), ({"p": 1, "q": 1, "P": 1, "Q": 1}, [1, 4], [1, 4])]
)
def test_arima_has_the_least_squared_errors(dml, rng, orders, ar, ma):
    x = signal.lfilter([1, 0.4, 0, 0, 0.3], [1, -0.5, 0, 0, 0.2], rng.normal(size=200))

    def errors(w):
        top, bottom = np.eye(5)[0], np.eye(5)[0]
        top[ar], bottom[ma] = -w[: len(ar)], w[len(ar) :]
        return signal.lfilter(top, bottom, x)

    expected = optimize.least_squares(errors, np.zeros(len(ar + ma)), ftol=1e-14).x
    assert_allclose(dml("arima", x, s=4, **orders).ravel(), expected, atol=1e-5)


def test_arima_differences_timestamps_and_appends_their_mean(dml, rng):
    x = NOW + np.cumsum(rng.normal(size=100))
    steps = np.diff(x)[3:] - np.diff(x)[:-3]
    slope = steps[1:] @ steps[:-1] / (steps[:-1] @ steps[:-1])
    assert_allclose(dml("arima", x, p=1, d=1, D=1, s=3, include_mean=True).ravel(), [slope, x.mean()], rtol=1e-5)
    assert dml("arima", np.full(9, 0.1), p=1, q=1, include_mean=True).ravel().tolist() == [0, 0, 0.1]


@pytest.mark.parametrize("spike", [12, 999999999])
@pytest.mark.parametrize("model", [{"p": 1, "include_mean": True}, {"d": 1}])
def test_outlier_by_arima_finds_a_spike_and_spares_its_neighbours(dml, rng, spike, model):
    x = NOW + signal.lfilter([1], [1, -0.9], rng.uniform(-1, 1, size=200))
    x[50], x[120] = x[50] + spike, np.nan
    assert_array_equal(dml("outlierByArima", x, repairMethod=0, **model).ravel(), np.delete(x, 50))


def test_garch_has_the_greatest_likelihood(dml, rng):
    x, variance = [], 1.0
    for shock in rng.normal(size=1500):
        x.append(shock * np.sqrt(variance))
        variance = 0.2 + 0.25 * x[-1] ** 2 + 0.55 * variance
    x = np.array(x)

    def variances(values, a0, a, b):
        return signal.lfilter([1], [1, -b], np.r_[a0 / (1 - a - b), a0 + a * values[:-1] ** 2])

    def loss(w):
        return -stats.norm.logpdf(x, scale=np.sqrt(variances(x, *w)))[1:].sum()

    expected = optimize.minimize(loss, [0.2, 0.25, 0.55], method="Nelder-Mead", tol=1e-7).x
    simulated, history, *found = dml("garch", x / 1000, 100, 0.9, 0.1, 0.001, 0.5, 0.0, 1, False)
    assert_allclose(found, expected * [1e-6, 1, 1], rtol=1e-3)
    assert_allclose(history.ravel(), variances(simulated.ravel(), *found))


def test_ses_starts_at_the_first_value_and_passes_over_gaps(dml):
    assert dml("ses", [8, 4, np.nan, 10], 2, 0.25).tolist() == [[7.75], [7.75]]
    assert [dml("ses", [8, 4], alpha=alpha).item() for alpha in (0, 1)] == [8, 4]


@pytest.mark.parametrize(("mode", "expected"), [("single", [2, 3, 3, 5]), ("double", [2, 4, 6, 8])])
def test_ema_fills_a_gap(dml, mode, expected):
    (Y,) = dml.script(f'Y = as.matrix(ema(as.frame(X), 1, "{mode}", 0, 0.5, 0.5, NaN))', ["Y"], X=[2, 4, np.nan, 7])
    assert_allclose(Y.ravel(), expected)


def test_matrix_profile_of_timestamps(dml, rng):
    x = np.cumsum(rng.integers(-99, 99, size=80)).astype(float)
    Z = stats.zscore(sliding_window_view(x, 6), axis=1)
    D = np.where(abs(np.subtract.outer(range(75), range(75))) > 2, cdist(Z, Z), np.inf)
    profile, index = dml("matrixProfile", x + NOW, 6)
    assert_allclose(profile.ravel(), D.min(axis=1))
    assert_array_equal(index.ravel(), D.argmin(axis=1) + 1)
    profile, index = dml("matrixProfile", x, 6, 0.3)
    assert len(np.unique(index)) <= 23
    assert_allclose(profile.ravel(), D[range(75), index.ravel().astype(int) - 1])


def test_matrix_profile_of_flat_and_missing_stretches(dml):
    profile, index = dml("matrixProfile", [0.1, 0.1, np.nan, 5, 5, 9], 2)
    assert_allclose(profile.ravel(), [0, np.nan, np.nan, 0, 2**0.5])
    assert index.ravel().tolist() == [4, 0, 0, 1, 1]


def test_stats_na(dml):
    x = np.where([0, 1, 0, 1, 1, 1, 0, 0, 1, 0], np.nan, 7)
    assert_allclose(dml("statsNA", x).ravel(), [10, 5, 0.5, 3, 5 / 3, 3, 1, 3])
    assert "rows 4 to 6: 3 missing (100.00%)" in dml.printed
    assert dml("statsNA", [1, 2]).ravel().tolist() == [2] + [0] * 7


@pytest.mark.parametrize("name", ["csplineCG", "csplineDS"])
def test_splines(dml, rng, name):
    x, y = np.cumsum(rng.random(9) + 0.1), rng.normal(size=9)
    spline = interpolate.CubicSpline(x, y, bc_type="natural")
    value, slopes = dml(name, x, y, 2.0)
    assert_allclose([value.item(), *slopes.ravel()], [spline(2), *spline(x, 1)])
