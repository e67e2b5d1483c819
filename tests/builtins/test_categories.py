"""Encoding categories, the dependencies among them, and selecting and grouping by them."""

import operator

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.feature_selection import VarianceThreshold
from sklearn.preprocessing import minmax_scale


@pytest.fixture
def table(rng):
    """Timestamps, codes with gaps, and labels from 0."""
    X = np.c_[1.7e9 + rng.integers(1000, size=60), rng.choice([1, 2, 5, nan], 60), rng.integers(3, size=60)]
    X[X[:, 1] == 5, 2] %= 2
    return pd.DataFrame(X, columns=["time", "code", "label"])


def test_frequency_encode(dml, table):
    X, counts = dml("frequencyEncode", table.to_numpy(), [[0, 1, 0]])
    shares = table.code.value_counts() / 60
    assert_allclose(X, table.assign(code=table.code.map(shares)))
    fresh = dml("frequencyEncodeApply", [[7, 5, 7], [7, 3, 7], [7, 999999999, 7]], counts)
    assert_allclose(fresh, [[7, shares[5], 7], [7, 0, 7], [7, 0, 7]])
    assert_array_equal(dml("frequencyEncode", table.to_numpy(), [[0, 0, 0]])[0], table)


def test_woe(dml, table):
    X, entropies = dml("WoE", table.to_numpy(), table.label.to_numpy(), [[0, 1, 0]])
    expected = table.groupby("code").label.agg(lambda labels: stats.entropy(labels.value_counts(), base=2))
    assert_allclose(X, table.assign(code=table.code.map(expected)))
    assert_allclose(dml("WoEApply", [[7, 2, 7]], [0], entropies), [[7, expected[2], 7]])


@pytest.mark.parametrize("threshold", [0, 0.6, 1])
def test_discover_fd(dml, table, threshold):
    table = table.assign(twin=-table.code, ignored=3.5, constant=999999999)
    used = table.drop(columns="ignored")

    def share(a, b):
        counts = pd.crosstab(used[a].to_numpy(), used[b].to_numpy()).to_numpy()
        return counts.max(axis=1).sum() / counts.sum() if a != "constant" or a == b else 0

    expected = np.array([[share(a, b) for b in used] for a in used])
    assert_allclose(
        dml("discoverFD", table.to_numpy(), [[1, 1, 1, 1, 0, 1]], threshold), expected * (expected >= threshold)
    )


def test_impute_by_fd(dml):
    X = [1, 1, 1, 1, 1, 2, 2, 2, 4, nan]
    Y, values = dml("imputeByFD", X, [7, 7, 7, 1.7e9, nan, 5, 6, nan, nan, 8], 0.7)
    assert_array_equal(Y.ravel(), [7, 7, 7, 7, 7, 5, 6, nan, nan, 8])
    assert_array_equal(values.ravel(), [7, 0, 0, 0])
    assert_array_equal(dml("imputeByFDApply", [2, 1, 9, nan], values).ravel(), [nan, 7, nan, nan])
    assert_array_equal(dml("imputeByFD", [1, 1, 2], [3, nan, nan], 1)[0].ravel(), [3, 3, nan])
    assert_array_equal(dml("imputeByFD", [1, 2], [nan, nan], 1)[0].ravel(), [nan, nan])


@pytest.mark.parametrize(("op", "name"), {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}.items())
def test_selection(dml, table, op, name):
    for value in (1, 2):
        assert_array_equal(
            dml("raSelection", table.to_numpy(), 2, op, value), table[getattr(operator, name)(table.code, value)]
        )


def test_group_by(dml):
    X = [[1, 1.7e9, 2], [3, nan, 4], [5, -0.5, nan], [7, 1.7e9, 8], [9, nan, 0]]
    expected = [[-0.5, 5, nan, 0, 0], [1.7e9, 1, 2, 7, 8], [nan, 3, 4, 9, 0]]
    assert_array_equal(dml("raGroupby", X, 2, "nested-loop"), expected)
    assert_array_equal(dml("raGroupby", [2, 1, 2], 1, "permutation-matrix"), [[1], [2]])


def test_scale_min_max(dml, table):
    X = table.assign(constant=4).to_numpy()
    assert_allclose(dml("scaleMinMax", X), minmax_scale(X), atol=1e-9)


@pytest.mark.parametrize("threshold", [0, 1])
def test_select_by_variance(dml, table, threshold):
    X = table.assign(constant=0.1).to_numpy()
    expected = VarianceThreshold(threshold).fit(X).get_support()
    kept, flags = dml("selectByVarThresh", X, threshold)
    assert_array_equal(flags.ravel(), expected)
    assert_array_equal(kept, X[:, expected])
