"""Checks a backward function against finite differences of its forward function, and against `grad`."""

import numpy as np

from dslc.runtime.gradients.trace import Statement, Trace
from dslc.values.matrix import Pending
from tests.nn.library import assert_close, computing_in, leaves, map_leaves, session

STEP = 1e-6
EXTREMES = (-1000.0, -100.0, 0.0, 0.0, 1.0, 1000.0, 1000.0)


def _dot(first, second):
    return sum(np.vdot(a, b) for a, b in zip(leaves(first), leaves(second), strict=True))


@np.errstate(all="ignore")
def _by_grad(inputs, run, weights):
    with Trace(session(), lambda: Statement("the layer", only_looks=False)) as trace:
        watched = map_leaves(lambda cells: trace.watch(session().matrix(cells)), inputs)
        outputs = [each.cell if type(each) is Pending else each for each in leaves(run(*watched)[0])]
    gradient_of = trace.gradients(
        zip(outputs, (session().matrix(np.atleast_2d(w)) for w in leaves(weights)), strict=True)
    )
    return map_leaves(lambda handle: session().array(gradient_of(handle)), watched)


def _check_extremes(inputs, run, weights, extremes):
    """With huge cells, zeros and ties in the first input, and with one value throughout, the two gradients agree."""
    drawn = np.random.default_rng(3).choice(extremes, inputs[0].shape)
    for first in (drawn, *(np.full_like(drawn, each) for each in (extremes[0], extremes[2]))):
        for precision, tolerance in (("float64", 1e-7), ("float32", 2e-3)):
            with computing_in(precision):
                by_hand = run(first, *inputs[1:])[1](weights)
                derived = _by_grad([first, *inputs[1:]], run, weights)
            scale = max(1.0, *(np.abs(each).max() for each in leaves(by_hand)))
            for ours, theirs in zip(leaves(derived), leaves(by_hand), strict=True):
                assert np.isfinite([ours, theirs]).all()
                if first is drawn or precision == "float64":  # normalising equal values blows their rounding up
                    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale, err_msg=precision)


def check_gradients(inputs, run, together=False, step=STEP, in_script=True, extremes=EXTREMES):
    """`run(*inputs)` gives the outputs, and a function from their gradients to those of the inputs.

    Inputs and outputs may be nested lists. Each input matrix is moved in a random direction of its own, or, to save
    passes through a large network, all are moved `together`.
    """
    generator = np.random.default_rng(7)
    outputs, backward = run(*inputs)
    # A loss has no gradient from above.
    weights = map_leaves(lambda out: generator.standard_normal(out.shape) if np.ndim(out) else 1.0, outputs)
    gradients = backward(weights)
    gradients = [gradients] if len(inputs) == 1 else gradients
    assert map_leaves(np.shape, gradients) == map_leaves(np.shape, inputs)

    def slope_along(direction):
        ahead, behind = (
            run(*map_leaves(lambda x, move, by=by: x + by * move, inputs, direction))[0] for by in (step, -step)
        )
        return _dot(map_leaves(np.subtract, ahead, behind), weights) / (2 * step)

    for position, moved in enumerate([None] if together else leaves(inputs)):
        direction = map_leaves(
            lambda x, moved=moved: generator.standard_normal(x.shape) * (together or x is moved), inputs
        )
        predicted, measured = _dot(gradients, direction), slope_along(direction)
        np.testing.assert_allclose(predicted, measured, rtol=1e-6, atol=1e-7, err_msg=f"input {position}")
    if in_script:
        assert_close(gradients, _by_grad(inputs, run, weights), 1e-7)
    if in_script and not together:
        _check_extremes(inputs, run, weights, extremes)
