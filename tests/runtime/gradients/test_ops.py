"""Every op's gradient, against finite differences."""

import gc
import pkgutil
from functools import cache
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dslc.ops
from dslc.base.config import Config
from dslc.ops import cell, gather, rounding, scatter
from dslc.ops.op import Op, stepwise
from dslc.runtime.gradients import trace
from dslc.runtime.session import Session
from dslc.values.matrix import Shape, constant_matrix
from tests.running import Module

IMAGES = "input_shape=[nrow(I), 2, 3, 4], stride=[2, 1], padding=[1, 1]"
CONVOLVED = f"{IMAGES}, filter_shape=[3, 2, 3, 2]"
DEPTHWISE = f"{IMAGES}, filter_shape=[2, 1, 3, 2], groups=2"
POOLED = f"{IMAGES}, pool_size=[3, 2]"
# A and B are m x n, S is n x n and far from singular, c is m x 1, r is 1 x n, and s is a scalar. I holds images, F
# filters, and D the gradients of their 3 x 2 x 5 maps. All cells lie between 0.1 and 0.9.
EXPRESSIONS = [
    *(f"A {operator} {other}" for operator in "+-*/^" for other in "Bcrs"),
    *(f"{function}(A - 0.5)" for function in ["abs", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh"]),
    *(f"{function}(A)" for function in ["tanh", "erf", "exp", "log", "sqrt", "t", "rev", "-", "cumsum", "rowcumsum"]),
    *(f"{function}(A)" for function in ["cumprod", "cummin", "cummax"]),
    *(f"{way}{what}(A)" for way in ("row", "col") for what in ["Sums", "Means", "Prods", "Mins", "Maxs", "Vars"]),
    *(f"as.matrix({function}(A))" for function in ["sum", "mean", "prod", "min", "max", "var"]),
    *("A %% B", "A ^ 2", "A ^ 3", "2 ^ A", "s / A", "log(A, B)", "min(A, r)", "max(A, B)", "max(A - 0.5, 0)"),
    *("ifelse(A > B, c, s)", "replace(target=A * (A > 0.5), pattern=0, replacement=s)", 'outer(c, r, "*")'),
    *("A * (floor(B * 3) + round(B) + ceil(B) + sign(B) + B %/% 0.3 + !(B > 0.5))", "A * rowIndexMax(B)"),
    *("A %*% S", "t(A) %*% A", "matrix(A, ncol(A), nrow(A))", "matrix(A, ncol(A), nrow(A), byrow=FALSE)"),
    *("matrix(s, 2, 3)", "A[1, ] + A[nrow(A), ]", "cbind(A, c, A)", "rbind(r, A, r)", "roll(A, 2)"),
    *("diag(c)", "diag(S)", "lower.tri(target=S, values=TRUE)", "upper.tri(target=S, diag=TRUE, values=TRUE)"),
    *("solve(S, t(A))", "inv(S)", "cholesky(S %*% t(S))", "as.matrix(det(S))", "cumsumprod(cbind(c, A[, 1]))"),
    *('A[matrix("2 1 2", 3, 1), ]', 'A[, matrix("1 1", 1, 2)]', "put_back(A)"),
    *('repeat(A, "i j -> (j k) i", k=2)', 'reduce(A, "i j -> j 1", "max")'),
    *('einsum("ij,jk,k->i", A, S, r)', 'einsum("ii,j->j", S, c)', 'einsum("ij,->ji", A, s)'),
    *("order(target=A, by=1, decreasing=TRUE)", "table(ceil(c * 3), ceil(A[, 1] * 2), B[, 1], 2, 2)"),
    *("table(ceil(c * 3), 1, s)", "as.matrix(median(c))", "quantile(c, seq(0.1, 0.9, 0.4))"),
    *(
        'removeEmpty(target=A, margin="rows", select=c >= max(c) / 2)',
        'removeEmpty(target=cbind(0 * c, A), margin="cols")',
    ),
    *("as.matrix(cov(c, A[, 1]) + moment(c, 3))", "as.matrix(list(s, 2, s * s))", "written(A, r, s)"),
    *(
        f'aggregate(target=A, groups=t(ceil(c * 2)), fn="{name}", weights=B[, 1] + 1)'
        for name in ["sum", "count", "mean", "variance", "max"]
    ),
    'aggregate(target=A, groups=ceil(c * 3), fn="centralmoment", order="3", weights=t(B[, 1]), ngroups=2)',
    *("reflections(A)", "reflections(t(A))", "interQuantile(c, 0.2)", "interQuantile(c, seq(1, nrow(c)), 0.1)"),
    *("as.matrix(interQuartileMean(c))", "as.matrix(interQuartileMean(c, seq(1, nrow(c))))", "second_by_rank(A, c)"),
    *("factors(rev(S))", "sqrtMatrixJava(S)", "windows(I, I * I)"),
    *("singular(A)", "spectral(S + t(S))", "spectral(S + diag(seq(1, nrow(S)) * 9))", "spectrum(A, B)"),
    *(f"conv2d(I, F, {CONVOLVED})", f"conv2d_backward_data(F, D, {CONVOLVED})"),
    *(f"conv2d_backward_filter(I, D, {CONVOLVED})", f"max_pool(I, {POOLED})", f"avg_pool(I, {POOLED})"),
    *(f"max_pool_backward(I, D[, 1:20], {POOLED})", f"avg_pool_backward(I, D[, 1:20], {POOLED})"),
    *(f"conv2d(I, F[1:2, 1:6], {DEPTHWISE})", f"conv2d_backward_data(F[1:2, 1:6], D[, 1:20], {DEPTHWISE})"),
    f"conv2d_backward_filter(I, D[, 1:20], {DEPTHWISE})",
    *("bias_add(I, F[, 1])", "bias_multiply(I, F[, 1])", "normalised(I, F[, 1], F[, 2])", "second(A, c)"),
    "second_of_products(I, F[, 1], S)",
    *("topK(I, 3)", "pnorm(A - 0.5)", "pnorm(A, mean=r, sd=s, lower.tail=FALSE)", "qnorm(A, c, B)"),
    "as.matrix(pnorm(s, mean=sum(A) / 9))",
]
HELPERS = """
put_back = function(matrix[double] A) return (matrix[double] A) {
  A[matrix("2 1 2", 3, 1), ] = rbind(A[1:2, ], A[1, ] ^ 2)
}
written = function(matrix[double] A, matrix[double] r, double s) return (matrix[double] A) {
  A[1, ] = r * A[nrow(A), ]
  A[1, 1] = s * as.scalar(A[1, 1])
}
singular = function(matrix[double] A) return (matrix[double] out) {
  [U, S, V] = svd(A)
  out = rbind(U ^ 2, S, V ^ 2)
}
spectral = function(matrix[double] S) return (matrix[double] out) {
  [values, vectors] = eigen(S)
  out = cbind(values, vectors ^ 2)
}
factors = function(matrix[double] S) return (matrix[double] out) {
  [P, L, U] = lu(S)
  out = cbind(L, U)
}
reflections = function(matrix[double] A) return (matrix[double] out) {
  [H, R] = qr(A)
  out = cbind(H, R)
}
by_rank = function(matrix[double] A, matrix[double] c) return (double loss) {
  x = rowSums(A * c)
  loss = median(x) ^ 3 + interQuartileMean(x) ^ 3 + sum(interQuantile(x, 0.1) ^ 3) + sum(reflections(A) ^ 3)
}
second_by_rank = function(matrix[double] A, matrix[double] c) return (matrix[double] dA) {
  [loss, dA] = grad("by_rank", A, c)
}
windows = function(matrix[double] re, matrix[double] im) return (matrix[double] out) {
  [re, im] = stft(re, im, 5, 2)
  out = cbind(re, im)
}
spectrum = function(matrix[double] A, matrix[double] B) return (matrix[double] out) {
  [re, im] = fft(A, B)
  [re, im] = ifft_linearized(re * B, im)
  out = cbind(re, im)
}
normalised = function(matrix[double] I, matrix[double] gamma, matrix[double] beta) return (matrix[double] out) {
  [out, m, v] = batch_norm2d(I, gamma, beta, beta, gamma, "train", 0.1, 0.9)
}
inner = function(matrix[double] A, matrix[double] c) return (double loss) {
  loss = sum(cumsum(order(target=A * c, by=1)) ^ 3) + sum(table(ceil(c * 2), 1, A[, 1]) ^ 2)
}
products = function(list[unknown] given) return (double loss) {
  scaled = bias_multiply(as.matrix(given[1]), as.matrix(given[2]))
  S = as.matrix(given[3])
  loss = sum(log(scaled) * scaled) + det(S) ^ 2 / 1000 + sum(ifelse(S > 1, S %*% S, 0) ^ 2) / 100 + sd(scaled)
}
second_of_products = function(matrix[double] I, matrix[double] b, matrix[double] S) return (matrix[double] out) {
  [loss, slopes] = grad("products", list(I, b, S))
  out = rbind(rowSums(as.matrix(slopes[1]) * I), as.matrix(slopes[2]), rowSums(as.matrix(slopes[3]) * S))
}
second = function(matrix[double] A, matrix[double] c) return (matrix[double] dA) {
  [loss, dA] = grad("inner", A, c)
}
"""
NAMES = ["A", "B", "S", "c", "r", "s", "I", "F", "D"]


@cache
def compiled(expression, **settings):
    unpacked = "\n".join(
        f"{name} = as.{'scalar' if name == 's' else 'matrix'}(given[{at}])" for at, name in enumerate(NAMES, 1)
    )
    text = f"f = function(list[unknown] given) return (matrix[double] out) {{\n{unpacked}\nout = {expression}\n}}"
    return Module(HELPERS + text, **settings)


def inputs_for(seed, m, n):
    random = np.random.default_rng(seed)
    shapes = [(m, n), (m, n), (n, n), (m, 1), (1, n), None, (m, 24), (3, 12), (m, 30)]
    inputs = [random.uniform(0.1, 0.9, shape) for shape in shapes]
    inputs[2] += n * np.eye(n)
    return random, inputs


@pytest.mark.parametrize("expression", EXPRESSIONS)
@settings(max_examples=4)
@given(seed=st.integers(0, 1000), m=st.integers(2, 5), n=st.integers(1, 4))
def test_a_gradient_is_the_slope(expression, seed, m, n):
    module, (random, inputs) = compiled(expression), inputs_for(seed, m, n)
    upstream = random.standard_normal(module.call("f", inputs)[0].shape)
    _, gradients = module.call("vjp", "f", upstream, inputs)
    assert list(map(np.shape, gradients)) == list(map(np.shape, inputs))
    direction = [random.standard_normal(np.shape(each) or None) for each in inputs]

    def slope(step):
        ahead, behind = (
            module.call("f", [each + by * move for each, move in zip(inputs, direction, strict=True)])[0]
            for by in (step, -step)
        )
        return np.vdot(ahead - behind, upstream) / (2 * step)

    # A short step magnifies the function's rounding, and a long one may cross a kink.
    derived = pytest.approx(sum(map(np.vdot, gradients, direction)), rel=2e-6, abs=1e-6)
    assert slope(1e-6) == derived or slope(1e-4) == derived


def gradients_of(expression, **settings):
    module, (random, inputs) = compiled.__wrapped__(expression, **settings), inputs_for(1, 4, 3)
    upstream = random.standard_normal(module.call("f", inputs)[0].shape)
    return np.concatenate([np.ravel(each) for each in module.call("vjp", "f", upstream, inputs)[1]])


ALL_AT_ONCE = "as.matrix(" + " + ".join(f"sum(sin({each}))" for each in EXPRESSIONS) + ")"


@pytest.mark.usefixtures("plan_everything")
def test_planned_gradients_equal_the_eager_ones():
    np.testing.assert_allclose(gradients_of(ALL_AT_ONCE), gradients_of(ALL_AT_ONCE, eager=True), rtol=1e-9)


@pytest.mark.usefixtures("gpu")
def test_gradients_on_the_device_equal_the_eager_ones():
    on_device, eager = (gradients_of(ALL_AT_ONCE, **{mode: True}) for mode in ("force_gpu", "eager"))
    np.testing.assert_allclose(on_device, eager, rtol=1e-9)


# These have no builtin in DML.
APPLIED_DIRECTLY = {
    rounding.remainder: lambda apply, X: apply(rounding.remainder, [X, apply(cell.square, [X])]),
    rounding.to_single: lambda apply, X: apply(rounding.to_single, [X]),
    scatter.scatter_cells: lambda apply, X: apply(
        scatter.scatter_cells, [X, constant_matrix(Shape(2, 1), 2), constant_matrix(Shape(1, 3), 3)], (Shape(2, 3),)
    ),
    gather.add_rows: lambda apply, X: apply(
        gather.add_rows, [X, apply(cell.square, [X]), constant_matrix(Shape(2, 1), 2)]
    ),
}


@pytest.mark.parametrize("op", APPLIED_DIRECTLY, ids=str)
def test_the_gradient_of_an_op_that_no_dml_call_applies_is_the_slope(op):
    session, random = Session(Config()), np.random.default_rng(1)
    X, direction = np.array([[0.3, 0.7, 0.45], [0.6, 0.22, 0.8]]), random.standard_normal((2, 3))
    with trace.Trace(session, None) as recording:
        result = APPLIED_DIRECTLY[op](session.apply, watched := recording.watch(session.matrix(X)))
    upstream = random.standard_normal(result.shape)
    gradient = session.array(recording.gradients([(result, session.matrix(upstream))])(watched))
    ahead, behind = (
        session.array(APPLIED_DIRECTLY[op](session.apply, session.matrix(X + by * direction))) for by in (1e-3, -1e-3)
    )
    np.testing.assert_allclose(np.vdot(gradient, direction), np.vdot(ahead - behind, upstream) / 2e-3, rtol=1e-3)


def test_every_gradient_is_among_the_expressions(monkeypatch):
    for module in pkgutil.iter_modules(dslc.ops.__path__):
        import_module(f"dslc.ops.{module.name}")
    seen, rule_for = set(APPLIED_DIRECTLY), trace.rule_for
    monkeypatch.setattr(trace, "rule_for", lambda op, *rest: seen.add(op) or rule_for(op, *rest))
    gradients_of(ALL_AT_ONCE)
    smooth = [op for op in gc.get_objects() if isinstance(op, Op) and op.gradient_rule not in (None, stepwise)]
    assert {op.name for op in smooth if op not in seen} == set()


@pytest.mark.parametrize(
    ("expression", "at", "expected"),
    [
        ("prod(X)", [2, 0, 3], [0, 6, 0]),
        ("prod(X)", [2, 0, 0], [0, 0, 0]),
        ("sum(cumprod(X))", [2, 0, 3, 0], [1, 8, 0, 0]),
        ("max(X)", [1, 3, 3], [0, 0.5, 0.5]),
        ("sum(max(X, X))", [1], [1]),
        ("sum(max(X, 0) + abs(X))", [-1, 0, 1], [-1, 0, 2]),
        ("sum(X ^ 0 + 0 ^ (X + 1))", [0, 1], [0, 0]),
        ("median(X)", [4, 1, 3, 2], [0, 0, 0.5, 0.5]),
        ("median(X, seq(0, 2))", [5, 5, 5], [0, 1 / 3, 2 / 3]),
        ("interQuartileMean(X)", [9, 2, 2, 5], [0, 0.25, 0.25, 0.5]),
        ("sum(interQuantile(X, 0.25))", [9, 2, 2, 5], [0, 0.5, 0.5, 1]),
    ],
)
def test_kinks_ties_and_zeros(expression, at, expected):
    module = Module(f"f = function(matrix[double] X) return (double y) {{ y = {expression} }}")
    assert module.call("grad", "f", np.array([at], float).T)[1].ravel().tolist() == expected


def test_many_quantiles_need_no_table_of_pairs():
    module = Module("f = function(matrix[double] X, matrix[double] P) return (double y) { y = sum(quantile(X, P)) }")
    X = np.random.default_rng(0).random((300_000, 1))
    assert module.call("grad", "f", X, X)[1].sum() == pytest.approx(len(X))


def test_positions_that_float32_cannot_hold_are_refused(thresholds, dslc):
    thresholds(max_float32_position=4)
    script = """f = function(matrix[double] X) return (double y) { y = sum(cummax(X)) }
        [y, dX] = grad("f", seq(1, 5))
        print(sum(dX))"""
    assert dslc.prints(script) == ["5.0"]
    assert "positions in a 5x1 matrix, but float32 counts only" in dslc.refuses(script, "--precision", "float32")
