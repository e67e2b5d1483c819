"""Adding and dropping rows, and making and filling gaps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

TIMESTAMP = 1.7e9


def distances_to_others(X):
    return cdist(X, X) + np.diag(np.full(len(X), np.inf))


def lies_between(point, start, ends):
    """Whether the point is on the way from `start` to one of the rows `ends`."""
    detours = (
        np.linalg.norm(point - start) + np.linalg.norm(ends - point, axis=1) - np.linalg.norm(ends - start, axis=1)
    )
    return detours.min() < 1e-6


@pytest.fixture
def unbalanced(rng):
    y = np.repeat([7.0, 0.0], [90, 30])
    return rng.normal(size=(120, 3)) + (y[:, None] == 0) + [TIMESTAMP, 0, 0], y


def test_abstain(dml, unbalanced):
    X, y = unbalanced
    X[3, 1] = np.nan
    filled = np.nan_to_num(X - np.nanmean(X, axis=0))
    kept = LogisticRegression(C=1e4).fit(filled, y).predict_proba(filled)[np.arange(120), 1 * (y == 0)] <= 0.7
    assert not kept.all()
    rows, labels = dml("abstain", X, y, 0.7)
    assert_array_equal(rows, X[kept])
    assert_array_equal(labels.ravel(), y[kept])
    assert len(dml("abstain", X, np.arange(120) % 3, 0.1)[0]) == 120


def test_adasyn_favours_rows_among_the_other_class(dml, unbalanced):
    X, y = unbalanced
    rows, labels = dml("adasyn", X, y, k=3, beta=0.5, seed=1)
    assert_array_equal(rows[:120], X)
    assert_array_equal(labels.ravel(), np.r_[y, np.zeros(30)])
    hardness = (y[distances_to_others(X)[90:].argsort()[:, :3]] == 7).sum(axis=1)
    counts = np.diff(np.floor(30 * hardness.cumsum() / hardness.sum() + 0.5), prepend=0).astype(int)
    rare = X[90:]
    near = distances_to_others(rare).argsort()[:, :3]
    for point, start in zip(rows[120:], np.repeat(np.arange(30), counts), strict=True):
        assert lies_between(point, rare[start], rare[near[start]])
    assert len(dml("adasyn", X, y, dth=0.3)[0]) == 120


def test_smote(dml, unbalanced):
    X = unbalanced[0][:20]
    made = dml("smote", X, [[0, 0, 0]], s=250, k=2)
    near = distances_to_others(X).argsort()[:, :2]
    assert len(np.unique(made, axis=0)) == 50
    assert all(lies_between(point, X[i % 20], X[near[i % 20]]) for i, point in enumerate(made[:40]))


def test_smote_with_categories_and_gaps(dml):
    X = np.array([[0, 1, 5], [1, 9, 5], [2, 9, 5], [3, 9, np.nan], [50, 4, 5], [51, 4, 5], [52, 4, 5], [53, 4, 5]])
    made = dml("smote", X, [[0, 1, 0]], s=100, k=3)
    assert made[:, 1].tolist() == [9] * 4 + [4] * 4
    assert_array_equal(made[:, 2], X[:, 2])


def test_tomeklink(dml, unbalanced):
    X, y = unbalanced
    y[-10:] = 3
    nearest = distances_to_others(X).argmin(axis=1)
    linked = (nearest[nearest] == np.arange(120)) & (y == 7) & (y[nearest] != 7)
    rows, labels, dropped = dml("tomeklink", X, y)
    assert linked.any()
    assert_array_equal(dropped.ravel(), np.flatnonzero(linked) + 1)
    assert_array_equal(np.c_[rows, labels], np.c_[X, y][~linked])
    assert dml("tomeklink", [1, 2, 8, 9], [1, 1, 2, 2])[2].size == 0


@pytest.mark.parametrize(("ratio", "left"), [(0, 90), (0.3, 63), (1, 0)])
def test_under_sampling(dml, unbalanced, ratio, left):
    y = unbalanced[1]
    numbers, labels = dml("underSampling", np.arange(120), y, ratio)
    assert [(labels == 7).sum(), (labels == 0).sum()] == [left, 30]
    assert_array_equal(labels, y[numbers.astype(int)])


@pytest.mark.parametrize("method", ["dist", "dist_missing", "dist_sample"])
def test_impute_by_knn(dml, rng, unbalanced, method):
    X = 2000 * unbalanced[0]
    X[rng.random(X.shape) < 0.1] = np.nan
    X[1] = X[0] = [X[2:, 0][~np.isnan(X[2:, 0])][0], 5, np.nan]
    gaps = np.isnan(X)
    filled = np.where(gaps, np.nanmean(X, axis=0), X)
    D = cdist(filled, filled)
    D[(D == 0) | (gaps.any(axis=1) & (method != "dist"))] = np.inf
    assert_allclose(dml("imputeByKNN", X, method, 1, 1.0), np.where(gaps, filled[D.argmin(axis=1)], X), rtol=1e-12)


def test_impute_by_knn_from_a_sample_of_one(dml):
    result = dml("imputeByKNN", [[1, 1], [2, 2], [3, 3], [1, np.nan], [3, np.nan]], "dist_sample", 1, 0.01)
    assert result[3, 1] == result[4, 1] in (1, 2, 3)


@pytest.mark.parametrize(("mech", "rises"), [("MAR", [0, 1, 0]), ("MNAR", [1, 0, 0]), ("MCAR", [0, 0, 0])])
def test_ampute(dml, rng, mech, rises):
    X = rng.normal(size=(6000, 3)) * [1, 1e5, 0] + [0, TIMESTAMP, 1]
    result = dml("ampute", X, 0.2, [[0, 1, 1], [0, 1, 0]], [[0.75, 0.25]], mech, seed=1)
    gaps = np.isnan(result)
    assert_array_equal(result[~gaps], X[~gaps])
    assert_allclose(gaps.mean(axis=0), [0.2, 0, 0.05], atol=0.015)
    assert [np.corrcoef(gaps[:, 0], X[:, j])[0, 1] > 0.1 for j in (0, 1)] == rises[:2]


def test_ampute_by_default_takes_one_cell_of_a_row(dml, rng):
    assert_array_equal(np.isnan(dml("ampute", rng.normal(size=(50, 4)), 1.0)).sum(axis=1), 1)
