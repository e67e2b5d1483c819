"""Schedules, clipping, and optimisers over lists. The conformance cases hold the numbers of single steps."""

import numpy as np
import pytest

from tests.nn.library import assert_close, normal, script

# The settings of each optimiser, and where its own update function takes its state among them.
OPTIMIZERS = {
    "sgd_momentum": ([0.1, 0.9], 2),
    "sgd_nesterov": ([0.1, 0.9], 2),
    "adagrad": ([0.1, 1e-3], 2),
    "rmsprop": ([0.1, 0.9, 1e-3], 3),
    "adam": ([0.1, 0.9, 0.99, 1e-3, 2], 5),
    "adamw": ([0.1, 0.9, 0.99, 1e-3, 0.2, 2], 6),
    "lars": ([0.1, 0.9, 0.01, 0.3], 2),
}


def as_list(value):
    return value if isinstance(value, list) else [value]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_list_of_weights_is_updated_like_each_alone(name):
    (settings, state_at), together, alone = OPTIMIZERS[name], script("optim/weight_list"), script(f"optim/{name}")
    weights, gradients = normal((3, 2), (1, 4)), normal((3, 2), (1, 4), seed=1)
    state = together.init(name, weights)
    assert_close(state, [alone.init(X) for X in weights])
    weights, state = together.update(name, settings, weights, gradients, state)
    expected = [
        alone.update(X, dX, *settings[:state_at], *as_list(own), *settings[state_at:])
        for X, dX, own in zip(weights, gradients, state, strict=True)
    ]
    weights, state = together.update(name, settings, weights, gradients, state)
    assert_close([[X, *as_list(own)] for X, own in zip(weights, state, strict=True)], expected)


@pytest.mark.parametrize(
    ("name", "gradients", "message"), [("adma", "W", "unknown optimizer 'adma'"), ("sgd", "list()", "0 gradients")]
)
def test_a_bad_update_is_refused(dslc, name, gradients, message):
    assert message in dslc.refuses(f"""
        source("nn/optim/weight_list.dml") as optimizer
        W = list(matrix(1, 2, 2))
        [W, state] = optimizer::update("{name}", list(0.1), W, {gradients}, W)""")


@pytest.mark.parametrize(
    ("name", "settings", "rates"),
    [
        ("warmup", [4], [0.5, 1, 1.5, 2, 2, 2, 2]),
        ("warmup", [0], [2] * 7),
        ("polynomial", [6, 2, 1], [1, 2, 1.5, 1, 0.5, 0, 0]),
        ("polynomial", [4, 0, 2], [9 / 8, 4 / 8, 1 / 8, 0, 0, 0, 0]),
        ("cosine", [5, 2, 1], [1, 2, 1.75, 1.25, 1, 1, 1]),
        ("step_decay", [3, 0.5], [2, 2, 2, 1, 1, 1, 0.5]),
    ],
)
def test_schedules(name, settings, rates):
    assert_close([getattr(script("optim/schedule"), name)(2, step, *settings) for step in range(1, 8)], rates)


def test_clipping():
    clip, dX = script("optim/clip"), np.array([[3.0, -4.0]])
    assert_close(clip.by_value(dX, 3.5), np.array([[3, -3.5]]))
    assert_close([clip.by_norm(dX, 1), clip.by_norm(dX, 6), clip.by_norm(0 * dX, 1)], [dX / 5, dX, 0 * dX])
    assert_close(clip.by_global_norm([dX, np.array([[12.0]])], 6.5), [[dX / 2, np.array([[6]])], 13])
    assert_close(clip.by_global_norm([dX], 6), [[dX], 5])


def test_clipping_with_no_limit_and_with_a_limit_of_zero():
    clip, dX = script("optim/clip"), np.array([[3.0, -4.0]])
    for given, limit, expected in [(dX, np.inf, dX), (0 * dX, np.inf, 0 * dX), (dX, 0, 0 * dX), (0 * dX, 0, 0 * dX)]:
        results = [clip.by_value(given, limit), clip.by_norm(given, limit), *clip.by_global_norm([given], limit)[0]]
        assert_close(results, [expected] * 3)


def test_scaled_descent_finds_an_ill_conditioned_matrix():
    left, right, nudge_left, nudge_right = normal((9, 2), (7, 2), (9, 2), (7, 2))
    scales = np.array([30, 1])
    target, X, Y = (
        (left * scales**2) @ right.T,
        (left + 0.01 * nudge_left) * scales,
        (right + 0.01 * nudge_right) * scales,
    )
    for _ in range(40):
        error = X @ Y.T - target
        X, Y = script("optim/scaled_gd").update(X, Y, error @ Y, error.T @ X, 0.5, 2)
    assert_close(X @ Y.T, target, 1e-7)
    assert_close(X.T @ X, Y.T @ Y, 1e-7)
