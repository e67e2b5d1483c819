"""The gradients inside ffTrain and lenetTrain against finite differences."""

import numpy as np
import pytest

from dslc.base import resources

STEP = 1e-6


def assert_gradients(evaluate, weights, rng):
    """`evaluate` gives the loss and then a gradient for each weight, with the same dropout each time."""
    gradients = evaluate(weights)[1]
    for name, gradient in zip(weights, gradients, strict=True):
        direction = rng.normal(size=gradient.shape)
        up, down = (evaluate({**weights, name: weights[name] + step * direction})[0] for step in (STEP, -STEP))
        assert (up - down) / (2 * STEP) == pytest.approx((gradient * direction).sum(), rel=1e-5, abs=1e-7), name


def probe(dml, definitions, weights, body):
    parameters = ", ".join(f"matrix[double] {name}" for name in ["X", "Y", *weights])
    body = body.replace("WEIGHTS", ", ".join(f"{name}={name}" for name in weights))
    return dml.module(f"{definitions}\nprobe = function({parameters}) return (double loss, list[unknown] G) {{{body}}}")


@pytest.mark.parametrize(
    ("activation", "loss"),
    [
        ("logits", "l2"),
        ("relu", "l2"),
        ("lrelu", "l1"),
        ("tanh", "logcosh_loss"),
        ("sigmoid", "log_loss"),
        ("softmax", "cel"),
    ],
)
def test_feed_forward(dml, rng, activation, loss):
    shapes = {"W1": (3, 8), "b1": (1, 8), "W2": (8, 2), "b2": (1, 2)}
    weights = {name: rng.normal(size=shape) / 3 for name, shape in shapes.items()}
    X, Y = rng.normal(size=(5, 3)), rng.random((5, 2))
    module = probe(
        dml,
        f'source("{(resources.BUILTINS / "ffTrain.dml").as_posix()}") as ff',
        weights,
        f'[loss, G] = ff::backpropagate(list(WEIGHTS, activation="{activation}"), X, Y, "{loss}", 1)',
    )
    assert_gradients(lambda weights: module.call("probe", X, Y, **weights), weights, rng)


def test_lenet(dml, rng):
    shapes = {"W1": (3, 50), "b1": (3, 1), "W2": (4, 75), "b2": (4, 1)}
    shapes |= {"W3": (8, 9), "b3": (1, 9), "W4": (9, 3), "b4": (1, 3)}
    weights = {name: rng.normal(size=shape) / 4 for name, shape in shapes.items()}
    X, Y = rng.normal(size=(3, 2 * 5 * 9)), np.eye(3)
    module = probe(
        dml,
        f'source("{(resources.BUILTINS / "_shared/lenet.dml").as_posix()}") as lenet',
        weights,
        """
        [probs, trace] = lenet::forward(list(WEIGHTS), X, 2, 5, 9, 0.5, 1)
        loss = 0.05 * (sum(W1 ^ 2) + sum(W2 ^ 2) + sum(W3 ^ 2) + sum(W4 ^ 2)) - sum(Y * log(probs))
        G = lenet::backward(list(WEIGHTS), X, 2, 5, 9, 0.5, trace, probs - Y, 0.1)
        """,
    )
    assert_gradients(lambda weights: module.call("probe", X, Y, **weights), weights, rng)


@pytest.mark.parametrize(("activation", "loss"), [("softmax", "cel"), ("sigmoid", "log_loss")])
def test_a_confident_mistake_keeps_its_loss_and_gradient(dml, activation, loss):
    module = probe(
        dml,
        f'source("{(resources.BUILTINS / "ffTrain.dml").as_posix()}") as ff',
        {},
        f'[loss, slopes] = ff::measure("{loss}", "{activation}", X, Y); G = list(slopes)',
    )
    found, (slopes,) = module.call("probe", np.array([[500.0, -500.0]]), np.array([[0.0, 1.0]]))
    assert (found, slopes.tolist()) == (1000, [[1, -1]])


@pytest.mark.parametrize("width", [2, 5])
def test_dist_has_a_gradient_despite_its_zeros(dml, rng, width):
    module = dml.module("""
        total = function(matrix[double] X) return (double loss) { loss = sum(dist(X)) }
        probe = function(matrix[double] X) return (double loss, list[unknown] G) {
          [loss, slopes] = grad("total", X)
          G = list(slopes)
        }""")
    assert_gradients(lambda weights: module.call("probe", **weights), {"X": rng.normal(size=(6, width))}, rng)
