"""Products under a sparse mask."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

from tests.running import Module

FORMULAS = {
    "X / (W %*% H + 1e-8)": lambda X, W, H, D: X / (W @ H + 1e-8),
    "X * (W %*% H)": lambda X, W, H, D: X * (W @ H),
    "log(W %*% H) * X": lambda X, W, H, D: X * np.log(W @ H),
    "(X != 0) * (W %*% H - X)": lambda X, W, H, D: (X != 0) * (W @ H - X),
    "(X > 0.5) * (X * 2 - W %*% H) ^ 2": lambda X, W, H, D: (X > 0.5) * (2 * X - W @ H) ** 2,
    "X / (1 + exp(-(W * 2) %*% t(t(H) + 1)))": lambda X, W, H, D: X / (1 + np.exp(-2 * W @ (H + 1))),
    "X * (W %*% H / sum(W) + rowSums(W) - colMaxs(H))": lambda X, W, H, D: (
        X * (W @ H / W.sum() + W.sum(axis=1, keepdims=True) - H.max(axis=0))
    ),
    "X * t(t(H) %*% t(W) - t(X) + t(D) * H[1, 1])": lambda X, W, H, D: X * (W @ H - X + D * H[0, 0]),
    "X * ((W %*% H) * sqrt(D) - (W + 1) %*% H)": lambda X, W, H, D: X * (W @ H * np.sqrt(D) - (W + 1) @ H),
    "X * (W %*% (H %*% t(H)) %*% H > 9)": lambda X, W, H, D: X * (W @ H @ H.T @ H > 9),
    "X * (matrix(2, nrow(W), 3) %*% H + matrix(1, nrow(X), ncol(X)))": lambda X, W, H, D: X * (2 * H.sum(axis=0) + 1),
    "X * (W[, 1] - H[2, ])": lambda X, W, H, D: X * (W[:, :1] - H[1]),
    "X * (W %*% H / rowSums(W %*% H))": lambda X, W, H, D: X * (W @ H / (W @ H).sum(axis=1, keepdims=True)),
    "X & (W %*% H > 0.7)": lambda X, W, H, D: (X != 0) & (W @ H > 0.7),
    "(X != 0) * (X - colSums(X)) + X / (X + 1)": lambda X, W, H, D: (X != 0) * (X - X.sum(axis=0)) + X / (X + 1),
    "max(X, W %*% H) - X": lambda X, W, H, D: np.maximum(X, W @ H) - X,
    "(W %*% H) / X": lambda X, W, H, D: (W @ H) / X,
}


def function(body, results="matrix[double] R"):
    parameters = ", ".join(f"matrix[double] {name}" for name in "XWHD")
    return f"f = function({parameters}) return ({results}) {{\n{body}\n}}"


@pytest.fixture
def operands(always_sparse, thresholds):
    thresholds(masked_chunk_cells=16)
    random = np.random.default_rng(1)
    mask = random.random((17, 13)) * (random.random((17, 13)) < 0.2)
    return mask, random.random((17, 3)), random.random((3, 13)), random.random((17, 13))


@pytest.mark.usefixtures("either_multiplier")
@pytest.mark.parametrize("formula", FORMULAS)
def test_masked_results_are_those_of_dense_work(operands, formula):
    (result,) = Module(function(f"R = {formula}")).call("f", csr_array(operands[0]), *operands[1:])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(result, FORMULAS[formula](*operands))


def test_a_product_that_was_sampled_can_still_be_formed_after_its_factors_change(operands):
    X, W, H, _ = operands
    body = "W[1, 1] = 5\nP = W %*% H\nV = W * 2\nR = X / P\nW[1, 1] = 7\nS = R %*% t(H) + V + W\nQ = P + 1"
    results = ", ".join(f"matrix[double] {name}" for name in "RSQ")
    R, S, Q = Module(function(body, results)).call("f", csr_array(X), *operands[1:])
    W, later = W.copy(), W.copy()
    W[0, 0], later[0, 0] = 5, 7
    np.testing.assert_allclose(R, X / (W @ H))
    np.testing.assert_allclose(S, R @ H.T + 2 * W + later)
    np.testing.assert_allclose(Q, W @ H + 1)


@pytest.mark.parametrize(
    ("divisor", "absent"), [("(W * 0) %*% H", 0), ("D * 0", 0), ("W[, 1] * (H[1, ] * 0)", 0), ("W[, 1] * 0", np.nan)]
)
def test_an_absent_cell_stays_zero_if_it_is_divided_by_a_whole_matrix(operands, divisor, absent):
    (result,) = Module(function(f"R = X / ({divisor})")).call("f", csr_array(operands[0]), *operands[1:])
    np.testing.assert_array_equal(result, np.where(operands[0] != 0, np.inf, absent))


@pytest.mark.parametrize(
    "body",
    [
        "R = rowSums(X / (W %*% H + 1e-8))",
        "R = rowSums(X * log(X))",
        "R = rowSums((X != 0) * (W %*% H - X))",
        "P = (W * 2) %*% H\nA = t(X) %*% (W + 1)\nR = t(t(W) %*% (X / P)) + A + t(colSums(X * log(P)))",
    ],
)
def test_nothing_dense_is_formed(body):
    side, random = 5000, np.random.default_rng(2)
    X = csr_array((random.random(10_000), random.integers(side, size=(2, 10_000))), shape=(side, side))
    W, H = random.random((side, 2)), random.random((2, side))
    module = Module(function(body))
    tracemalloc.start()
    try:
        (result,) = module.call("f", X, W, H, W)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.isfinite(result).all() and result.any()
    assert peak < 100e6
