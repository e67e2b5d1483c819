"""The tree learners agree with a plain recursive search."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

FULL = {"min_leaf": 1, "min_split": 2, "max_features": 1}
IMPURITIES = {
    "gini": lambda y: len(y) - (np.bincount(y) ** 2).sum() / len(y),
    "entropy": lambda y: len(y) * special.entr(np.bincount(y) / len(y)).sum(),
    "rss": lambda y: len(y) * y.var(),
}


def types(X, target):
    return [[1] * X.shape[1] + [target]]


def best_gain(X, y, impurity, min_leaf):
    sides = [column <= value for column in X.T for value in np.unique(column)]
    sides = [left for left in sides if min(left.sum(), (~left).sum()) >= min_leaf]
    return max((impurity(y) - impurity(y[left]) - impurity(y[~left]) for left in sides), default=0)


@settings(max_examples=18)
@given(st.integers(0, 999), st.sampled_from(list(IMPURITIES)), st.integers(1, 5), st.sampled_from([2, 6, 10**6]))
def test_every_split_is_the_best_and_every_leaf_is_final(dml, seed, name, min_leaf, bins):
    rng = np.random.default_rng(seed)
    X = rng.integers(1, bins + 1, size=(40, 3))
    y = rng.normal(size=40) + 1000 if name == "rss" else rng.integers(1, 4, size=40)
    ctypes, impurity = types(X, 1 if name == "rss" else 2), IMPURITIES[name]
    M = dml("decisionTree", X, y, ctypes, max_depth=4, impurity=name, **{**FULL, "min_leaf": min_leaf})
    predicted = dml("decisionTreePredict", X=X, ctypes=ctypes, M=M).ravel()

    def visit(node, rows):
        feature, entry = M[0, 2 * node - 2 : 2 * node]
        best = best_gain(X[rows], y[rows], impurity, min_leaf)
        if feature == 0:
            assert node >= 8 or best < 1e-9
            assert entry == pytest.approx(y[rows].mean() if name == "rss" else -stats.mode(-y[rows]).mode)
            assert (predicted[rows] == entry).all()
            return
        left = X[:, int(feature) - 1] <= entry
        assert impurity(y[rows]) - impurity(y[rows & left]) - impurity(y[rows & ~left]) == pytest.approx(best)
        visit(2 * node, rows & left)
        visit(2 * node + 1, rows & ~left)

    visit(1, np.full(40, True))


def test_the_model_layout(dml):
    M = dml("decisionTree", [[1, 1], [1, 2], [1, 2], [2, 2], [2, 1], [2, 1]], [1, 2, 2, 3, 3, 3], [[1, 1, 2]], **FULL)
    assert M.tolist() == [[1, 1, 2, 1, 0, 3, 0, 1, 0, 2, 0, 0, 0, 0]]
    assert dml("decisionTree", [1, 2], [0, 0], [[1, 1]], **FULL).tolist() == [[0, 0]]


def test_a_forest_reads_digits(dml, digits):
    X, y = digits[0] // 64 + 1, digits[1]
    options = {"num_trees": 8, "sample_frac": 0.8, "feature_frac": 0.7, "min_leaf": 1, "min_split": 2, "seed": 1}
    M = dml("randomForest", X[:600], y[:600], types(X, 2), **options)
    predicted = dml("randomForestPredict", X=X[600:], ctypes=types(X, 2), M=M)
    assert M.shape == (8, 784 + 2 * 1023)
    assert (predicted.ravel() == y[600:]).mean() > 0.68


def test_a_seed_fixes_a_regression_forest(dml, cars):
    X, y = cars
    options = {"num_trees": 3, "sample_frac": 0.7, "max_depth": 5, "min_leaf": 3, "min_split": 6, "max_values": 0.9}
    first, again, other = (dml("randomForest", X, y, types(X, 1), seed=seed, **options) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()
    assert (dml("randomForestPredict", X=X, ctypes=types(X, 1), M=first).ravel() - y).var() < y.var() / 4


def newton_tree(X, residual, weight, penalty, levels):
    def merit(rows):
        return residual[rows].sum() ** 2 / (weight[rows].sum() + penalty)

    sides = [column < value for column in X.T for value in np.unique(column)[1:]]
    left = max(sides, key=lambda side: merit(side) + merit(~side), default=None)
    values = np.full(len(X), residual.sum() / (weight.sum() + penalty))
    if levels > 1 and sides and merit(left) + merit(~left) > merit(slice(None)):
        for side in (left, ~left):
            values[side] = newton_tree(X[side], residual[side], weight[side], penalty, levels - 1)
    return values


@pytest.mark.parametrize("classify", [False, True])
def test_boosting_takes_newton_steps(dml, rng, classify):
    X = np.c_[rng.normal(size=(80, 2)), rng.integers(2, size=80)]
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=80) / 4
    y = (y > 0.5) * 1.0 if classify else y
    respond = special.expit if classify else np.asarray
    margin = np.full(80, special.logit(y.mean()) if classify else np.median(y))
    for _ in range(3):
        fitted = respond(margin)
        margin = margin + 0.3 * newton_tree(X, y - fitted, fitted * (1 - fitted) if classify else np.ones(80), 1, 3)
    M = dml("xgboost", X, y, [[1, 1, 2]], 1 + classify, 3, 0.3, 3, 1.0)
    predicted = dml("xgboostPredictClassification" if classify else "xgboostPredictRegression", X, M)
    assert 2 in M[4]
    assert_allclose(predicted.ravel(), respond(margin))


def test_boosting_bins_a_feature_with_many_values(dml):
    x = np.linspace(0, 1, 1024) ** 3
    y = np.arange(1024) >= 400
    M = dml("xgboost", x, y, num_trees=1, learning_rate=1)
    assert_allclose(M[:, 1], [1, 1, 1, 1, 1, (x[399] + x[400]) / 2])
    assert_allclose(dml("xgboostPredictRegression", x, M, 1).ravel(), y)


def test_classes_that_are_split_by_rss_get_the_splits_of_numbers(dml):
    rng = np.random.default_rng(3)
    X = rng.integers(1, 20, size=(300, 3))
    y = 1 + (X[:, 0] + rng.integers(9, size=300) > 14) + (X[:, 1] > 12)
    numeric, categorical = (
        dml("decisionTree", X, y, types(X, kind), max_depth=4, impurity="rss", **FULL).reshape(-1, 2) for kind in (1, 2)
    )
    assert_array_equal(categorical[:, 0], numeric[:, 0])
    assert_array_equal(categorical[numeric[:, 0] > 0], numeric[numeric[:, 0] > 0])
