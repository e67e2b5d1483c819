"""Scaling, imputing, splitting, joining and reshaping data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

examples = settings(max_examples=25)
tables = arrays(
    float, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.sampled_from([-2, 0, 0.5, 7, np.nan])
)
small_sets = st.lists(st.sampled_from([-np.inf, -1.5, 0, 2, 1e12]), max_size=6)


def per_column(statistic, X):
    present = (column[~np.isnan(column)] for column in X.T)
    return np.array([[statistic(values) if len(values) else 0 for values in present]])


def mode(values):
    return -stats.mode(-values).mode


@examples
@given(tables)
def test_imputation(dml, X):
    mask = np.arange(X.shape[1])[None] % 2
    for name, statistic in [("imputeByMean", np.mean), ("imputeByMedian", np.median)]:
        expected = np.where(mask, per_column(mode, X), per_column(statistic, X))
        filled, values = dml(name, X, mask)
        assert_allclose(values, expected, atol=1e-15)
        assert_allclose(filled, np.where(np.isnan(X), expected, X), atol=1e-15)
    assert_array_equal(dml("imputeByMode", X)[1], per_column(mode, X))


@examples
@given(tables)
def test_scaling_passes_over_gaps(dml, X):
    spread = per_column(lambda values: values.std(ddof=1) if len(values) > 1 else 0, X)
    assert_allclose(dml("scale", X)[0], (X - per_column(np.mean, X)) / np.where(spread, spread, 1), atol=1e-12)
    span = per_column(np.ptp, X)
    assert_allclose(dml("normalize", X)[0], (X - per_column(np.min, X)) / np.where(span, span, 1))
    low, high = (per_column(lambda values, p=p: np.quantile(values, p, method="inverted_cdf"), X) for p in (0.3, 0.7))
    assert_array_equal(dml("winsorize", X, 0.3, 0.7, False)[0], np.clip(X, low, high))


def test_a_constant_column_scales_to_zero(dml):
    assert not dml("scale", np.full((50, 2), 0.1))[0].any()


@examples
@given(tables)
def test_carrying_observations(dml, X):
    expected = X.copy()
    for view in (expected, expected[::-1]):
        for i in range(1, len(view)):
            view[i] = np.where(np.isnan(view[i]), view[i - 1], view[i])
    assert_array_equal(dml("na_locf", X), expected)


@pytest.mark.parametrize("name", ["outlierByIQR", "outlierBySd"])
@pytest.mark.parametrize("method", [0, 1, 2])
def test_outliers_are_repaired_until_none_is_left(dml, name, method):
    x = np.array([10, 11, 12, 1e6, 10, 11, 12, 10, 11, 12, 500, 11, np.nan])
    expected = x[~(x > 100)] if method == 0 else np.where(x > 100, [0, np.nan][method - 1], x)
    repaired, *fitted = dml(name, X=x, k=2, repairMethod=method, max_iterations=0)
    assert_array_equal(repaired.ravel(), expected)
    assert_array_equal(dml(name + "Apply", x, *fitted).ravel(), expected)


def test_mice_recovers_numbers_and_categories(dml, rng):
    a, category = rng.normal(size=120), rng.choice([-1, 0, 2.5], 120)
    truth = np.c_[a, category, 2 * a + category, category + rng.normal(size=120) / 50]
    X = truth.copy()
    X[::10, 0] = X[1::10, 1] = X[2::10, 2] = np.nan
    filled, fresh = dml.script(
        """
        [filled, meta, threshold, levels, models] = mice(X[1:100, ], matrix("0 1 0 0", rows=1, cols=4), 6)
        fresh = miceApply(X[101:120, ], meta, threshold, levels, models)
        """,
        ["filled", "fresh"],
        X=X,
    )
    assert_allclose(np.r_[filled, fresh], truth, atol=0.02)


def test_mice_leaves_a_doubtful_category_open(dml):
    X = [[1, 1], [1, 2], [2, 1], [2, 2], [1, np.nan]]
    (filled,) = dml.script('filled = mice(X, matrix("0 1", rows=1, cols=2))', ["filled"], X=X)
    assert_array_equal(filled, X)


def test_balanced_split_keeps_rows_of_zeros_and_tiny_classes(dml):
    parts = dml("splitBalanced", [0, 1, 2, 3, 4], [0, 5, 0, 0, 0], 0.5)
    assert [part.ravel().tolist() for part in parts] == [[0, 2], [0, 0], [3, 4, 1], [0, 0, 5]]


@examples
@given(small_sets, small_sets)
def test_sets(dml, a, b):
    names = {
        "union": np.union1d,
        "intersect": np.intersect1d,
        "setdiff": np.setdiff1d,
        "symmetricDifference": np.setxor1d,
    }
    for name, operation in names.items():
        assert_array_equal(dml(name, a, b).ravel(), operation(a, b))


@examples
@given(tables, tables)
def test_join(dml, A, B):
    pairs = [[*a, *b] for a in A[np.argsort(A[:, 0], kind="stable")] for b in B if a[0] == b[-1]]
    expected = np.reshape(pairs, (-1, A.shape[1] + B.shape[1]))
    assert_array_equal(dml("raJoin", A, 1, B, B.shape[1], "hash"), expected)


@pytest.mark.parametrize(("mask", "text"), [([[0, 1, 0, 1]], "2,4"), ([[1]], "1"), ([[0, 0]], "0")])
def test_mask_as_text(dml, mask, text):
    assert dml("vectorToCsv", mask) == text


def test_affine_image_transform(dml, rng):
    image = rng.random((5, 7))
    forward, shift = np.array([[1.13, -0.41], [0.37, 0.93]]), np.array([1.21, -0.53])
    y, x = np.mgrid[:6, :8] + 0.5
    sources = np.linalg.solve(forward, np.c_[x.ravel(), y.ravel()].T - shift[:, None])[::-1] - 0.5
    expected = ndimage.map_coordinates(image, sources, order=0, mode="grid-constant", cval=np.nan)
    moved = dml("img_transform", image, 8, 6, *forward[0], shift[0], *forward[1], shift[1], np.nan)
    assert_array_equal(moved, expected.reshape(6, 8))


def test_translation_keeps_a_single_column(dml):
    assert dml("img_translate", [[1, 2], [3, 4]], 1, 0, 2, 2, 9).tolist() == [[9, 1], [9, 3]]
