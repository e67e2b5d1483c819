"""Each op on partitioned operands gives what the reference kernels give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from dslc.base.errors import ScriptError
from tests.backends.cluster.comparing import Cut, OnCluster, assert_same, function_of

_random = np.random.default_rng(1)
X, Y, L = (_random.normal(size=(60, 8)) for _ in range(3))
OPERANDS = {
    "X": Cut(X, 1, 20, 45),
    "Y": Cut(Y, 30),
    "y": Cut(_random.integers(1, 5, (60, 1)).astype(float), 7, 50),
    "L": L,
    "W": _random.normal(size=(8, 3)),
}
IMAGES = "input_shape=[60, 2, 2, 2], stride=[1, 1], padding=[1, 1]"
FILTERS = f"{IMAGES}, filter_shape=[3, 2, 2, 2]"
POOLS = f"{IMAGES}, pool_size=[2, 2]"
CONVOLVED = f"conv2d(X, t(W), {FILTERS})"


@pytest.fixture(autouse=True)
def tiny_blocks(thresholds):
    """Passes keep the blocks as the operands are cut, however small."""
    thresholds(crumbs_per_block=1 << 30)


@pytest.mark.parametrize(
    "expression",
    [
        "exp(X) * Y - L / 2",
        "X * y + t(W[, 1])",
        "ifelse(X > 0, Y, 3) + matrix(2, 60, 8)",
        "t(X) * t(L) + W[, 1] - t(y)",
        "bitwAnd(y, 3)",
        'outer(y, t(seq(1, 4)), "==")',
        "cbind(rowSums(X), rowMeans(X), rowVars(X), rowMins(X), rowMaxs(X), rowProds(X))",
        "colSums(t(X))",
        "cbind(rowIndexMax(X), rowIndexMin(X), rowCountDistinct(round(X)))",
        "cbind(topK(X, 3), pnorm(X))",
        "X %*% W",
        "t(W) %*% t(X)",
        "X[, 2:4]",
        "X[3:58, 2:8]",
        "rbind(X, L[1:2, ], Y, matrix(1, 3, 8))",
        "cbind(X, L, y, matrix(1, 60, 1))",
        "cbind(t(X), t(Y))",
        "rbind(t(X), t(y))",
        "matrix(y, 1, 60)",
        "matrix(t(X), 8, 60)",
        "table(seq(1, 60), y)",
        "table(seq(1, 60), rowIndexMax(X), X[, 1], 60, 6)",
        "cbind(cumsum(X), cumprod(X), cummin(X), cummax(X), rowcumsum(X))",
        'removeEmpty(target=X, margin="rows", select=y > 2)',
        'removeEmpty(target=X * (y == 1), margin="rows")',
        'removeEmpty(target=X, margin="cols", select=W[, 1] > 0)',
        CONVOLVED,
        f"conv2d_backward_data(t(W), {CONVOLVED}, {FILTERS})",
        f"max_pool_backward(X, max_pool(Y, {POOLS}), {POOLS})",
        f"avg_pool_backward(X, avg_pool(Y, {POOLS}), {POOLS})",
        "bias_multiply(bias_add(X, W[1:2, 1]), W[1:2, 2])",
    ],
)
def test_a_tall_result_stays_partitioned(cluster, expression):
    assert assert_same(cluster, f"R = {expression}", OPERANDS, memory=4000)


@pytest.mark.parametrize(
    "expression",
    [
        "rbind(colSums(X), colMeans(X), colVars(X), colSds(X), colMins(X), colMaxs(X), colProds(X))",
        "as.matrix(list(sum(X), mean(X), var(X), min(X), max(X), prod(y), sum(t(X))))",
        "cbind(rowSums(t(X)), rowVars(t(X)))",
        "colVars(X + 1e6)",
        "colVars(0 * X + 0.7) == 0",
        "colMaxs(log(X))",
        "t(X) %*% X",
        "t(X) %*% (Y %*% W)",
        "t(L) %*% X + t(X) %*% L",
        "X[20:22, 2:3]",
        "table(y, rowIndexMax(X))",
        "table(y, 1, X[, 1], 3, 2)",
        "table(seq(1, 60), replace(target=y, pattern=4, replacement=NaN))",
        'removeEmpty(target=X * 0, margin="rows")',
        f"conv2d_backward_filter(Y, {CONVOLVED}, {FILTERS})",
        "order(target=y)",
        "X %*% matrix(0, 8, 0)",
        "matrix(y, 6, 10)",
        "cumsum(t(y))",
        "colCountDistinct(y)",
        'removeEmpty(target=y, margin="cols")',
        "as.matrix(median(X[, 1]))",
    ],
)
def test_a_small_result_comes_to_the_driver(cluster, expression):
    assert not assert_same(cluster, f"R = {expression}", OPERANDS, tolerance=1e-9, memory=4000)


@pytest.mark.parametrize(
    "body",
    [
        "R = X; R[, 2] = y; R[5:30, ] = Y[1:26, ]; R[60, 8] = 7; R[1:2, 1:3] = W[1:2, ]; R = R + X",
        "R = t(X); R[2, ] = t(y); R[, 3] = W[, 1]",
        "R = t(X + 1); R = R[2:3, ] * R[2, 44]",
        "R = L; R[, 1] = y; R = R - L",
        "[H, R] = qr(X); R = cbind(H, R)",
        "[U, S, V] = svd(X); R = cbind(U %*% S %*% t(V), U %*% (t(U) %*% U))",
        "g = W[1:2, 1]; [R, m, v, cm, cv] = batch_norm2d(X, g, g, g, g, 'train', 1e-5, 0.9)",
        "R = X; for (i in 1:130) R = R * 0.99 + Y",
        "R = X; for (i in 1:300) R = rbind(R, t(W[, 1]) * i)",
        "R = X + L; L[1, 1] = 5; R = R + L",
    ],
)
def test_statements(cluster, body):
    assert assert_same(cluster, body, OPERANDS, memory=4000 if "qr" not in body and "svd" not in body else 6000)


def test_qr_is_stable_for_dependent_columns(cluster):
    columns = np.hstack([X[:, :3], X[:, :1] + 1e-13 * Y[:, :1], np.zeros((60, 1))])
    body = """[H, R] = qr(X)
        for (j in 5:1) R = R - 2 * H[, j] %*% (t(H[, j]) %*% R) / sum(H[, j] ^ 2)"""
    (product,) = OnCluster(cluster, function_of(body, ["X"])).call("f", Cut(columns, 2, 30))
    np.testing.assert_allclose(product, columns, atol=1e-13)


def test_float32(cluster):
    assert_same(cluster, "R = t(X) %*% (X * Y) + colVars(X)", OPERANDS, tolerance=1e-4, precision="float32")


@pytest.mark.parametrize(
    "expression",
    [
        "t(S) %*% S",
        "t(S) %*% (S %*% V)",
        "colSums(abs(S) * 2) + colMaxs(S) + colVars(S)",
        "S[990:1010, 2:900]",
        "table(seq(1, 1500), seq(2, 3000, 2)) %*% S",
    ],
)
def test_sparse_blocks(cluster, expression):
    cells = sparse.random_array((3000, 1100), density=0.001, format="csr", rng=_random)
    operands = {"S": Cut(cells, 1000, 2900), "V": _random.normal(size=(1100, 2))}
    assert_same(cluster, f"R = {expression}", operands)


_EXPRESSIONS = st.recursive(
    st.sampled_from(["X", "Y", "L"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "({0} + {1})",
                "({0} * rowMeans({1}))",
                "({0} - colMaxs({1}))",
                "tanh({0} / (1 + sum({1} ^ 2)))",
                "t(t({0}) * t({1}))",
                "({0} %*% (t({1}) %*% Y) / 60)",
                "stack({0}, {1})",
                "splice({0}, {1})",
                "cummax({0})",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)
_JOINS = """
stack = function(matrix[double] A, matrix[double] B) return (matrix[double] C) { C = rbind(A[26:60, ], B[1:25, ]) }
splice = function(matrix[double] A, matrix[double] B) return (matrix[double] C) { C = cbind(A[, 1:3], B[, 4:8]) }
"""
_CUTS = st.lists(st.integers(1, 59), max_size=3)


@settings(max_examples=15)
@given(_EXPRESSIONS, _CUTS, _CUTS)
def test_any_mix_of_ops_at_any_cuts(cluster, expression, first, second):
    operands = {"X": Cut(X, *first), "Y": Cut(Y, *second), "L": L}
    assert_same(cluster, f"R = {expression}", operands, 1e-9, _JOINS, memory=4000)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("order(target=X)", "sort_rows needs this partitioned 60x8 matrix in one piece, and its 3.84 kB is more than"),
        ("X %*% t(Y)", "matmul needs this partitioned 60x8 matrix in one piece"),
        ("table(y - 1, y)", "the first argument must count from 1"),
        ("table(seq(1, 60), y - 1)", "the second argument must count from 1"),
        ("X + y[1:5, ]", "the sizes do not match: 60x8 and 5x1"),
    ],
)
def test_refusals(cluster, expression, words):
    with pytest.raises(ScriptError, match=words):
        OnCluster(cluster, function_of(f"R = {expression}", OPERANDS), memory=4000).call("f", **OPERANDS)


@pytest.mark.parametrize("body", ["R = colProds(X)", "R = cumprod(X)", "R = as.matrix(prod(X))"])
def test_the_product_of_one_block_may_overflow(cluster, body):
    cells = np.array([[2.0**-900, 0], [2.0**800, 2.0**800], [2.0**800, 2.0**800], [2.0**-700, 1]])
    assert_same(cluster, body, {"X": Cut(cells, 1, 3)})


@pytest.mark.parametrize("body", ["R = t(P) %*% X", "R = P * X[, 1]", "R = X %*% diag(seq(1, 2))"])
def test_absent_cells_leave_out_nan(cluster, body):
    cells = np.arange(12.0).reshape(6, 2)
    cells[2, 0] = np.nan
    assert_same(cluster, f"P = table(seq(1, 6), seq(1, 6) %% 3 + 1)\n{body}", {"X": Cut(cells, 1, 3)})
