"""Descriptive statistics, scores and slice finding against SciPy and brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import interpolate, special, stats

examples = settings(max_examples=15)
generators = st.integers(0, 999).map(np.random.default_rng)


def test_univariate_statistics(dml, rng):
    x = rng.exponential(size=20)
    summary = dml("univar", np.c_[x, [2, 7, 7, 2, 3] * 4], [[1, 2]])
    z = stats.zscore(x, ddof=1)
    spread = [x.var(ddof=1), x.std(ddof=1), stats.sem(x), stats.variation(x, ddof=1)]
    # The standard errors of skewness and kurtosis depend only on the count.
    form = [(z**3).mean(), (z**4).mean() - 3, 0.5121033, 0.9923836]
    centre = [np.median(x), stats.trim_mean(x, 0.25)]
    assert_allclose(summary[:14, 0], [x.min(), x.max(), np.ptp(x), x.mean(), *spread, *form, *centre], rtol=1e-6)
    assert summary[14:, 1].tolist() == [7, 7, 2]


def test_bivariate_statistics(dml, rng):
    x, y, a, b = *rng.normal(size=(2, 50)), rng.choice([1, 2, 5], 50), rng.integers(1, 5, size=50)
    numeric, mixed, nominal, ordinal = dml("bivar", np.c_[x, a, y, b], [[1, 2]], [[3, 4]], [[1, 3]], [[1, 3]], False)
    assert_allclose(numeric.ravel(), [1, 3, np.corrcoef(x, y)[0, 1], np.cov(x, y)[0, 1], x.std(ddof=1), y.std(ddof=1)])
    assert_allclose(mixed[3:5, 0], stats.f_oneway(*(x[b == code] for code in set(b))))
    assert_allclose(mixed[3:5, 1], stats.f_oneway(*(y[a == code] for code in set(a))))
    counts = stats.contingency.crosstab(a, b).count
    test = stats.chi2_contingency(counts)
    assert_allclose(nominal.ravel(), [2, 4, test.statistic, 6, test.pvalue, stats.contingency.association(counts)])
    assert_allclose(ordinal.ravel(), [2, 4, stats.spearmanr(a, b).statistic])


@examples
@given(generators)
def test_binary_scores(dml, rng):
    y, scores = np.r_[0, 1, rng.integers(2, size=18)], np.r_[-2, 2, rng.integers(-2, 3, size=18)]
    wins = stats.mannwhitneyu(scores[y == 1], scores[y == 0]).statistic
    assert dml("auc", y + 1, scores) == pytest.approx(wins / y.sum() / (1 - y).sum())
    assert dml("mcc", scores > 0, y) == pytest.approx(np.corrcoef(scores > 0, y)[0, 1])


def test_weighted_accuracy_skips_absent_classes(dml):
    assert dml("getAccuracy", [1, 1, 4], [1, 2, 4], True) == 75


def test_error_quantiles_and_exact_zeros(dml):
    mean, quantiles = dml("mape", [[0, 2], [4, 10]], [[0, 1], [5, 10]], [0.25, 0.75, 1])
    assert (mean.tolist(), quantiles.tolist()) == ([[0.1875]], [[0, 0.25, 0.5]])


def test_sigmoid_of_a_number(dslc):
    assert dslc.prints("print(sigmoid(0))") == ["0.5"]


def test_log_sum_exp_of_infinities(dml):
    M = np.array([[-np.inf, -np.inf], [-np.inf, 900], [np.inf, 1]])
    assert_allclose(dml("logSumExp", M, "rows").ravel(), special.logsumexp(M, axis=1))


@examples
@given(generators, st.integers(2, 12), st.floats(-1, 12))
def test_spline(dml, rng, n, at):
    x, y = np.cumsum(rng.exponential(size=n) + 0.01), rng.normal(size=n)
    spline = interpolate.CubicSpline(x, y, bc_type="natural")
    value, slopes = dml("cspline", x, y, at)
    assert_allclose(slopes.ravel(), spline(x, 1), atol=1e-10)
    assert value.item() == pytest.approx(spline(at))


@examples
@given(generators, st.sampled_from([0.3, 0.95, 1]), st.integers(1, 12), st.integers(0, 3))
def test_slices_are_the_top_of_all_there_are(dml, rng, alpha, support, most):
    X = rng.integers(1, 4, size=(90, 4))
    e = rng.exponential(size=90) * (1 + 5 * (X[:, 1] == 2) * (X[:, 3] != 1))

    def measure(codes):
        inside = e[((codes == X) | (codes == 0)).all(axis=1)]
        if len(inside) < support or np.count_nonzero(codes) > (most or 4):
            return [-1]
        score = alpha * (inside.mean() / e.mean() - 1) - (1 - alpha) * (90 / len(inside) - 1)
        return [score, inside.sum(), inside.max(), len(inside)]

    scores = sorted((measure(np.array(codes))[0] for codes in itertools.product(range(4), repeat=4)), reverse=True)
    slices, measures, _ = dml("slicefinder", X, e, 5, most, support, alpha, verbose=True)
    assert_allclose(measures[:, 0], [score for score in scores[:5] if score > 0])
    assert_allclose(measures, np.reshape([measure(codes) for codes in slices], (-1, 4)))
