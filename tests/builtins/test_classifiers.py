"""Classifiers reach their optimum, and neural networks learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from scipy.spatial.distance import cdist


def logistic_objective(B, X, y, penalty):
    B = B.reshape(X.shape[1] + 1, -1)
    logs = special.log_softmax(np.c_[X @ B[:-1] + B[-1], np.zeros(len(X))], axis=1)
    truth = y[:, None] == np.arange(1, logs.shape[1] + 1)
    error = (np.exp(logs) - truth)[:, :-1]
    gradient = np.r_[X.T @ error + penalty * B[:-1], [error.sum(axis=0)]]
    return (penalty * B[:-1] ** 2).sum() / 2 - logs[truth].sum(), gradient.ravel()


def logistic_optimum(X, y, penalty):
    start = np.zeros((X.shape[1] + 1) * (int(y.max()) - 1))
    options = {"ftol": 1e-14, "gtol": 1e-8}
    return optimize.minimize(logistic_objective, start, (X, y, penalty), "L-BFGS-B", True, options=options).fun


@pytest.mark.parametrize("icpt", [1, 2])
def test_logistic_regression_on_wine(dml, wine, icpt):
    X, y = wine
    variances = X.var(axis=0, ddof=1)[:, None]
    penalty = variances if icpt == 2 else 1
    reached, _ = logistic_objective(dml("multiLogReg", X, y, icpt=icpt, verbose=False), X, y, penalty)
    assert reached == pytest.approx(logistic_optimum(stats.zscore(X, ddof=1), y, penalty / variances), rel=1e-7)


def test_logistic_regression_on_digits(dml, digits):
    X, y = digits[0][:200] / 255, digits[1][:200]
    reached, _ = logistic_objective(dml("multiLogReg", X, y, icpt=1, verbose=False), X, y, 1)
    assert reached == pytest.approx(logistic_optimum(X, y, 1), rel=1e-7)


def test_label_zero_is_the_last_class_even_if_the_test_rows_lack_others(dml):
    B = dml("multiLogReg", [1, 2, 11, 12, 21, 22], [0, 0, 1, 1, 2, 2], reg=0.001, verbose=False)
    chances, labels, accuracy = dml("multiLogRegPredict", [-1e5, 11.5], B, [0, 1])
    assert (labels.tolist(), accuracy) == ([[3], [1]], 100)
    assert_allclose(chances.sum(axis=1), 1)


def test_support_vector_machines_on_wine(dml, wine):
    X, y = stats.zscore(wine[0]), wine[1]
    W = dml("msvm", X, y, intercept=True, epsilon=1e-16, maxIterations=1000)
    design, signs = np.c_[X, np.ones(len(X))], 2 * (y[:, None] == [1, 2, 3]) - 1
    assert_allclose(W, design.T @ (signs * np.maximum(1 - signs * (design @ W), 0)), atol=1e-5)


def test_each_machine_of_msvm_stops_where_l2svm_does(dml, wine):
    X, y = stats.zscore(wine[0]), wine[1]
    alone = dml("l2svm", X, y == 2)
    assert_allclose(dml("msvm", X, y)[:, [1]], alone, atol=1e-9)
    assert_array_equal(dml("l2svmPredict", X, alone)[1], X @ alone > 0)


def test_naive_bayes_without_smoothing(dml):
    prior, conditionals = dml("naiveBayes", [[2, 0], [1, 1]], [1, 2], laplace=0)
    scores, _ = dml("naiveBayesPredict", [[1, 0], [0, 1]], prior, conditionals)
    assert_allclose(np.exp(scores), [[0.5, 0.25], [0, 0.25]])


@pytest.mark.parametrize("k", [1, 4, 20])
def test_neighbours_are_in_stable_order_far_from_the_origin(dml, rng, k):
    X, queries = rng.integers(4, size=(40, 2)) + 1e9, rng.integers(4, size=(6, 2)) + 1e9
    assert_array_equal(dml("knnbf", X, queries, k) - 1, np.argsort(cdist(queries, X), kind="stable")[:, :k])


def test_knn_votes_and_takes_medians(dml, rng):
    X, y, queries = rng.normal(size=(30, 2)), rng.choice([2, 5, 9], 30), rng.normal(size=(8, 2))
    near = y[np.argsort(cdist(queries, X))[:, :4]]
    assert_array_equal(dml("knn", X, queries, y, CL_T=2, k_value=4)[1].ravel(), -stats.mode(-near, axis=1).mode)
    assert_array_equal(dml("knn", X, queries, y, k_value=4, predict_con_tg=1)[1].ravel(), np.median(near, axis=1))


def test_knn_uses_what_it_selects(dml, rng):
    y = np.arange(40) % 2 + 1
    X = np.c_[rng.normal(size=40) * 100, y + rng.normal(size=40) / 20, rng.normal(size=40) * 100]
    options = {"CL_T": 2, "select_k": 1, "k_min": 2, "k_max": 4, "select_feature": 1}
    neighbours, predicted, _ = dml("knn", X[:30], X[30:], y[:30], **options)
    assert_array_equal(predicted.ravel(), y[30:])
    assert neighbours.shape == (10, 2)
    assert dml("knn", X, X, y, CL_T=2, trans_continuous=1, feature_importance=1)[2].argmax() == 1


@pytest.mark.parametrize(
    ("activation", "loss"),
    [("logits", "l2"), ("lrelu", "l1"), ("tanh", "logcosh_loss"), ("sigmoid", "log_loss"), ("softmax", "cel")],
)
def test_feed_forward_network_learns_two_classes(dml, rng, activation, loss):
    y = np.arange(64) % 2
    (outputs,) = dml.script(
        f"""
        model = ffTrain(X=X, Y=Y, batch_size=20, epochs=12, learning_rate=0.01, out_activation="{activation}",
          loss_fcn="{loss}", shuffle=TRUE, validation_split=0.1, seed=4)
        outputs = ffPredict(model, X, 50)
        """,
        ["outputs"],
        X=rng.normal(size=(64, 3)) / 4 + y[:, None] - 0.5,
        Y=np.eye(2)[y],
    )
    assert (outputs.argmax(axis=1) == y).mean() > 0.9


def test_lenet_learns_three_patterns_of_odd_size(dml, rng):
    labels = np.arange(24) % 3
    X = rng.normal(size=(24, 2 * 5 * 6)) / 4 + rng.normal(size=(3, 60))[labels]
    (chances,) = dml.script(
        """
        model = lenetTrain(X=X, Y=Y, X_val=X, Y_val=Y, C=2, Hin=5, Win=6, batch_size=10, epochs=3, verbose=TRUE, seed=1)
        chances = lenetPredict(model, X, 2, 5, 6, 16)
        """,
        ["chances"],
        X=X,
        Y=np.eye(3)[labels],
    )
    assert_array_equal(chances.argmax(axis=1), labels)
