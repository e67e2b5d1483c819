"""Statistics against NumPy and SciPy. A weight must act as that many copies of its value."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.library.dml.support import SEEDS, call, close, columns, matrices, results, same


def _counts(seed, values):
    counts = np.random.default_rng(seed).integers(0, 4, values.shape)
    counts[seed % len(counts)] += 2
    return counts


@given(columns(), st.floats(0, 1))
def test_order_statistics(values, share):
    ordered = np.sort(values.ravel())
    assert call("median", values) == call("quantile", values, 0.5) == np.median(values)
    same(call("quantile", values, np.array([[share]])), [[ordered[max(math.ceil(share * len(values)) - 1, 0)]]])
    close(call("interQuartileMean", values), stats.trim_mean(np.repeat(ordered, 4), 0.25))
    same(
        call("interQuantile", np.repeat(values, 4, axis=0), 0.25),
        np.c_[np.repeat(ordered, 4)[len(values) : -len(values)]],
    )
    same(call("range", values), [ordered[:1], ordered[-1:]])


@given(columns(), SEEDS)
def test_weights_are_counts(values, seed):
    counts = _counts(seed, values)
    copies = np.repeat(values, counts.ravel(), axis=0)
    for name, *rest in (["median"], ["interQuartileMean"], ["mean"], ["quantile", 0.3], ["interQuantile", 0.2]):
        close(call(name, values, counts, *rest), call(name, copies, *rest))
    for order in (2, 3, 4):
        close(call("moment", values, counts, order), np.mean((copies - copies.mean()) ** order))
    close(call("cov", values, values**2, counts), np.cov(copies.T, copies.T**2)[0, 1])


def test_moments_do_not_cancel_beside_a_large_mean():
    values = np.c_[[1.0, 2.0, 3.0]] + 1e9
    close([call("moment", values, 2), call("cov", values, values)], [2 / 3, 1])


@pytest.mark.parametrize(
    ("fn", "statistic"),
    [
        ("sum", np.sum),
        ("count", len),
        ("mean", np.mean),
        ("min", np.min),
        ("max", np.max),
        ("variance", lambda x: np.var(x, ddof=1) if len(x) > 1 else 0),
        ("centralmoment", lambda x: np.mean((x - x.mean()) ** 3)),
    ],
)
@given(matrices(), SEEDS)
def test_aggregate_by_group(fn, statistic, cells, seed):
    groups = np.random.default_rng(seed + 1).integers(1, 5, (len(cells), 1))
    counts = _counts(seed, groups)
    members = [np.repeat(cells, (counts * (groups == group)).ravel(), axis=0) for group in (1, 2, 3)]
    wanted = [[statistic(column) if len(column) else 0 for column in rows.T] for rows in members]
    close(call("aggregate", cells, groups, fn, weights=counts, ngroups=3, order=3), wanted)


@given(SEEDS)
def test_row_class_meet_joins_cells_that_agree_in_both(seed):
    a, b = np.random.default_rng(seed).integers(0, 3, (2, 3, 7))
    classes, sizes = results("rowClassMeet", a, b)
    together = (a[:, None] == a[..., None]) & (b[:, None] == b[..., None]) & (a * b != 0)[..., None]
    same(sizes, together.sum(axis=2))
    assert np.array_equal((classes[:, None] == classes[..., None]) & (classes != 0)[..., None], together)


@pytest.mark.parametrize(
    ("dist", "short", "parameters", "peer"),
    [
        ("normal", "norm", {"mean": 1.0, "sd": 2.5}, stats.norm(1, 2.5)),
        ("exp", "exp", {"rate": 4.0}, stats.expon(scale=0.25)),
        ("chisq", "chisq", {"df": 2.5}, stats.chi2(2.5)),
        ("f", "f", {"df1": 3.0, "df2": 7.0}, stats.f(3, 7)),
        ("t", "t", {"df": 4.0}, stats.t(4)),
    ],
)
def test_distributions_to_their_ends(dist, short, parameters, peer):
    for x in (-math.inf, -2.0, 0.0, 0.3, 40.0, math.inf):
        below = call("cdf", x, dist, **parameters)
        above = call(f"p{short}", x, lower__tail=False, **parameters)
        assert (below, above) == pytest.approx((peer.cdf(x), peer.sf(x)), rel=1e-9, abs=0)
    for p in (0.0, 0.01, 0.6, 1.0):
        assert call("icdf", p, dist, **parameters) == call(f"q{short}", p, **parameters) == pytest.approx(peer.ppf(p))
