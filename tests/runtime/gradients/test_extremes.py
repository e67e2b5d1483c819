"""Gradients at huge values, zeros and NaN, against the mathematics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_softmax, softmax

from tests.running import Module
from tests.runtime.gradients.test_ops import EXPRESSIONS, compiled, inputs_for

PRECISIONS = pytest.mark.parametrize("precision", ["float64", "float32"])
POINTS = np.array([[-1000, -710, -89, -20, -1, -0.5, 0, 0.5, 1, 20, 89, 710, 1000]]).T


@pytest.fixture(params=["at_once", "compile_everything"])
def route(request):
    if request.param != "at_once":
        request.getfixturevalue(request.param)


def gradient(body, X, *constants, **settings):
    """Of `y`, which the body computes from X, and from the constants A and B."""
    others = "".join(f", matrix[double] {name}" for name in "AB"[: len(constants)])
    module = Module(f"f = function(matrix[double] X{others}) return (double y) {{ {body} }}", **settings)
    return module.call("grad", "f", np.array(X, float), *constants)[1]


def logistic_slope(x):
    return expit(x) * expit(-x)


SLOPES = {
    "sigmoid(X)": logistic_slope,
    "1 / (1 + exp(-X))": logistic_slope,
    "(1 + exp(-X)) ^ -1": logistic_slope,
    "1 / (1 + 2 ^ -X)": lambda x: np.log(2) * logistic_slope(x * np.log(2)),
    "X / (1 + exp(-X))": lambda x: expit(x) + x * logistic_slope(x),
    "X * tanh(log(1 + exp(X)))": lambda x: np.tanh(s := np.logaddexp(0, x)) + x * expit(x) / np.cosh(s) ** 2,
    "ifelse(X > 30, X, log(1 + exp(X)))": expit,
    "ifelse(X > 0, X, exp(X) - 1)": lambda x: np.exp(np.minimum(x, 0)),
    "min(exp(X), 2)": lambda x: np.where(x < np.log(2), np.exp(x), 0),
    "exp(-exp(X))": lambda x: -np.exp(x - np.exp(x)),
    "atan(exp(X))": lambda x: 0.5 / np.cosh(x),
    "1 / cosh(X)": lambda x: -np.tanh(x) / np.cosh(x),
    "tanh(sinh(X))": lambda x: np.where(abs(x) > 10, 0, np.cosh(x) / np.cosh(np.sinh(x)) ** 2),
    "tanh(X)": lambda x: np.cosh(x) ** -2.0,
    "sin(X) + cos(X) + atan(X)": lambda x: np.cos(x) - np.sin(x) + 1 / (1 + x**2),
    "tan(X)": lambda x: np.cos(x) ** -2.0,
    "X ^ 3 + X ^ 2 + X ^ 1 + X ^ 0": lambda x: 3 * x**2 + 2 * x + 1,
    "abs(X) ^ 1.5": lambda x: 1.5 * np.sign(x) * np.sqrt(abs(x)),
    "ifelse(X > 0, X * log(X), 0)": lambda x: np.where(x > 0, np.log(x) + 1, 0),
    "ifelse(X > 0, X ^ X, 1) ^ 0": np.zeros_like,
    "ifelse(X != 0, sin(X) / X, 1)": lambda x: np.where(x != 0, np.cos(x) / x - np.sin(x) / x**2, 0),
    "ifelse(abs(X) < 1, asin(X) - acos(X), 0)": lambda x: np.where(abs(x) < 1, 2 / np.sqrt(1 - x**2), 0),
    "replace(target=sqrt(X - 0.25), pattern=NaN, replacement=0)": lambda x: np.nan_to_num(0.5 / np.sqrt(x - 0.25)),
    "ifelse(X > 0, 7.25 %% X, 0)": lambda x: np.where(x > 0, -np.trunc(7.25 / x), 0),
}


@PRECISIONS
@pytest.mark.parametrize("expression", SLOPES)
def test_cell_functions(route, expression, precision):
    with np.errstate(all="ignore"):
        expected = SLOPES[expression](POINTS)
    tolerance = 1e-12 if precision == "float64" else 1e-5
    assert_allclose(gradient(f"y = sum({expression})", POINTS, precision=precision), expected, tolerance, tolerance)


@PRECISIONS
def test_a_gate_on_a_scalar(precision):
    assert gradient("y = 1 / (1 + exp(-sum(X)))", [[-1000]], precision=precision) == 0


def test_the_second_slope_of_a_gate():
    module = Module("""
        gate = function(matrix[double] X) return (double y) { y = sum(sigmoid(X)) }
        slope = function(matrix[double] X) return (double y) { [y, dX] = grad("gate", X); y = sum(dX) }""")
    expected = logistic_slope(POINTS) * (1 - 2 * expit(POINTS))
    assert_allclose(module.call("grad", "slope", POINTS)[1], expected, atol=1e-15)


def test_slopes_that_do_not_exist_still_show():
    assert_array_equal(gradient("y = sum(sqrt(X))", [[-1, 0, np.nan, 4]]), [[np.nan, np.inf, np.nan, 0.25]])
    assert np.isnan(gradient("y = sum(ifelse(X > 0, A %*% X, 0))", [[1]], np.array([[np.nan]])))


NORMS = [
    *("sqrt(sum(X ^ 2))", "sqrt(sum(X * X))", "sum(X ^ 2) ^ 0.5", "sum(abs(X) ^ 3) ^ (1 / 3)", "sqrt(max(X ^ 2))"),
    *("sum(sqrt(rowSums(X ^ 2)))", "as.scalar(sqrt(t(X[, 1]) %*% X[, 1]))", "sqrt(trace(t(X) %*% X))"),
    *("sum(sqrt(diag(X %*% t(X))))", 'sum(sqrt(einsum("ij,ij->i", X, X)))', "sqrt(mean(X ^ 2) - mean(X) ^ 2)"),
    "sum(sqrt(-2 * X %*% t(X) + rowSums(X ^ 2) + t(rowSums(X ^ 2))))",
]
SPREADS = ["sd(X)", "sum(colSds(X))", "sum(rowSds(X))", "sqrt(var(X))", "sqrt(moment(X[, 1], 2))"]


@PRECISIONS
@pytest.mark.parametrize(
    ("expression", "value"), [*((each, 0.0) for each in NORMS + SPREADS), *((each, 0.7) for each in SPREADS[:-1])]
)
def test_norms_and_spreads_of_zero(route, expression, value, precision):
    assert_array_equal(gradient(f"y = {expression}", np.full((7, 3), value), precision=precision), np.zeros((7, 3)))


def test_distances_between_rows_of_which_two_coincide():
    body = "squares = rowSums(X ^ 2); y = sum(sqrt(-2 * X %*% t(X) + squares + t(squares)))"
    assert_allclose(gradient(body, [[3, 4], [3, 4], [0, 0]]), [[1.2, 1.6], [1.2, 1.6], [-2.4, -3.2]])


# These stop at NaN, in the forward pass or in a solver of the backward one.
REFUSE_NAN = (
    "solve",
    "inv",
    "cholesky",
    "det",
    "reflections",
    "second",
    "factors",
    "sqrtMatrix",
    "singular",
    "spectral",
)


@pytest.mark.parametrize("expression", [each for each in EXPRESSIONS if not any(map(each.count, REFUSE_NAN))])
def test_a_gradient_of_zero_passes_on_zero(expression):
    module, (_, inputs) = compiled(expression), inputs_for(0, 4, 3)
    for spoilt in (np.nan, np.inf, 0.0):
        for cells in (inputs[0], inputs[2], *inputs[6:]):
            cells[0, -1] = spoilt
        upstream = np.zeros_like(module.call("f", inputs)[0])
        assert not any(map(np.any, module.call("vjp", "f", upstream, inputs)[1]))


@pytest.mark.parametrize(
    "kept",
    [
        "ifelse(!is.nan(rowSums(A)), P, 0)",
        "ifelse(is.nan(P), 0, P)",
        "(P[1:2, ] * P[1:2, ] + P[nrow(P) - 1:nrow(P), ])",
        "replace(target=P, pattern=NaN, replacement=0)",
        'removeEmpty(target=P, margin="rows", select=!is.nan(rowSums(A)))',
    ],
)
@pytest.mark.parametrize(
    "layers",
    [
        "tanh(A %*% X) %*% t(X)",
        "t(X %*% tanh(t(X) %*% t(A)))",
        "conv2d(A, t(X), input_shape=[nrow(A), 1, 2, 2], filter_shape=[2, 1, 2, 2], stride=[1, 1], padding=[1, 1])",
    ],
)
def test_rows_with_gaps_that_are_left_out_spoil_no_weight(route, layers, kept):
    W, rows = (np.random.default_rng(0).standard_normal(shape) for shape in ((4, 2), (5, 4)))
    rows[2] = np.nan
    body = f"P = {layers}; y = sum({kept} ^ 2)"
    assert_allclose(gradient(body, W, rows), gradient(body, W, np.delete(rows, 2, axis=0)), equal_nan=False)


@PRECISIONS
@pytest.mark.parametrize(
    ("X", "expected"),
    [([[1, 2], [2, 4]], [[4, -2], [-2, 1]]), ([[0, 1], [0, 0]], [[0, 0], [-1, 0]]), ([[0]], [[1]])],
)
def test_the_determinant_of_a_singular_matrix(X, expected, precision):
    assert_allclose(gradient("y = det(X)", X, precision=precision), expected, atol=1e-5)


@PRECISIONS
def test_cross_entropy_of_sure_mistakes_and_ruled_out_classes(route, precision):
    logits, y = np.array([[1000, 0, -1000], [-np.inf, 1, 2], [5, 5, 5]]), np.eye(3)[[2, 1, 0]]
    module = Module('source("nn/layers/softmax_cross_entropy_loss.dml") as loss', precision=precision)
    loss, slopes = module.call("grad", "loss::forward", logits, y)
    assert loss == pytest.approx(-log_softmax(logits, axis=1)[y == 1].mean())
    assert_allclose(slopes, (softmax(logits, axis=1) - y) / 3, atol=1e-6)


@pytest.mark.usefixtures("gpu")
@PRECISIONS
def test_on_the_device(precision):
    body = "y = sum(sigmoid(X)) + sum(ifelse(X > 0, log(X), 0)) + sd(0 * X)"
    expected = logistic_slope(POINTS) + (POINTS > 0) / np.maximum(POINTS, 0.5)
    assert_allclose(gradient(body, POINTS, precision=precision, force_gpu=True), expected, atol=1e-6)
