"""Under --precision float32 a builtin is right to that precision, or refuses."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from dslc.base import resources
from dslc.base.errors import ScriptError
from tests.running import Module


@pytest.fixture(scope="module")
def single():
    return Module(precision="float32", seed=1)


@pytest.fixture(scope="module")
def double():
    return Module(seed=1)


@pytest.fixture
def counting_to_500(monkeypatch, tmp_path):
    """The builtins, with a limit on positions that small data passes."""
    copy = shutil.copytree(resources.BUILTINS, tmp_path / "builtins")
    for file, limit in ((copy / "_shared/precision.dml", "2 ^ 24"), (copy / "_shared/splits.dml", "4e6")):
        file.write_text(file.read_text().replace(limit, "500"))
    monkeypatch.setattr(resources, "BUILTINS", copy)
    return Module(precision="float32", seed=1)


def test_trees_need_no_position_for_each_cell(counting_to_500, double, rng):
    X = rng.integers(1, 5, size=(300, 20)).astype(float)
    y, ctypes = 1.0 + (X[:, [3]] > 2) + (X[:, [17]] > 1), np.array([[1.0] * 20 + [2.0]])
    options = {"num_trees": 3, "sample_frac": 1, "max_depth": 3, "max_features": 1, "min_leaf": 1, "seed": 1}
    (M,) = counting_to_500.call("randomForest", X, y, ctypes, **options)
    assert_array_equal(M, double.call("randomForest", X, y, ctypes, **options)[0])
    assert_array_equal(counting_to_500.call("randomForestPredict", X=X, ctypes=ctypes, M=M)[0], y)


def test_a_tree_reads_the_last_of_more_cells_than_float32_counts(single):
    rows, cols = 5001, 4001
    marked = np.arange(rows) % 3 == 0
    X = sparse.csr_array((2.0 * marked, (np.arange(rows), np.full(rows, cols - 1))))
    M = np.array([[cols, 1, 0, 7, 0, 9.0]])
    (predicted,) = single.call("decisionTreePredict", X=X, ctypes=np.ones((1, cols + 1)), M=M)
    assert_array_equal(predicted.ravel(), np.where(marked, 9, 7))


def test_a_small_gain_is_weighed_beside_a_large_one(single):
    bins = np.arange(1.0, 21)
    X = np.c_[np.repeat([1, 2], 20), np.tile(bins, 2)]
    y = np.r_[-1000.0 * (bins > 10) + 500, 2000.0 + 20 * (bins > 15)][:, None]
    options = {"max_depth": 3, "min_leaf": 1, "min_split": 2, "max_features": 1}
    (M,) = single.call("decisionTree", X, y, np.ones((1, 3)), **options)
    assert M[0, :6].tolist() == [1, 1, 2, 10, 2, 15]


def test_positions_beyond_the_type_are_refused(single, double):
    y, ctypes, options = np.array([[1.0], [2.0]]), np.array([[1.0, 2.0]]), {"min_leaf": 1, "min_split": 2}
    with pytest.raises(ScriptError, match="float32 counts only to 16777216; run with --precision float64"):
        single.call("decisionTree", np.array([[1], [2.0**25]]), y, ctypes, **options)
    with pytest.raises(ScriptError, match=r"cells count only to 2\^53"):
        double.call("decisionTree", np.array([[1], [2.0**60]]), y, ctypes, **options)


def test_dbscan_among_more_pairs_than_float32_counts(single):
    X = np.c_[np.arange(4200.0) // 2 % 50, np.arange(4200.0) // 100] - 20
    assert_array_equal(single.call("dbscan", X, 0.5, 2)[0].ravel(), np.arange(4200) // 2 * 2 + 2)


@pytest.mark.parametrize("name", ["lmDS", "lmCG"])
def test_regression_on_columns_that_repeat_each_other(single, rng, name):
    features, groups = rng.normal(size=(500, 3)), np.eye(4)[rng.integers(4, size=500)]
    X = np.c_[features, groups, features[:, 0]]
    y = X @ np.arange(8.0)[:, None] + rng.normal(size=(500, 1))
    (B,) = single.call(name, X, y, icpt=1, verbose=False)
    design = np.c_[X, np.ones(500)]
    assert abs(B).max() < 10
    assert_allclose(design @ B, design @ np.linalg.lstsq(design, y)[0], atol=1e-3)


@pytest.mark.parametrize("link", [3, 4])
def test_chances_that_underflow(single, double, rng, link):
    X = 8 * rng.normal(size=(400, 1))
    Y = 1.0 * (X + rng.normal(size=X.shape) > 0)
    low, high = (each.call("glm", X, Y, dfam=2, link=link, verbose=False)[0] for each in (single, double))
    assert_allclose(low, high, rtol=1e-2)


def test_long_sums_do_not_drift():
    X, eager = np.full((1_000_000, 2), 0.1), Module(precision="float32", eager=True)
    assert_allclose(eager.call("colSums", X)[0], 1e5, rtol=1e-6)
    assert_allclose(eager.call("cumsum", X)[0][-1], 1e5, rtol=1e-6)
