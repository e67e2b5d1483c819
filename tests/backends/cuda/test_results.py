"""The GPU gives what the CPU gives."""

import numpy as np
import pytest
from scipy import sparse

from tests.cases import CASES, case_name, check_case
from tests.programs import Program
from tests.running import Module
from tests.runtime.test_optimised_paths import CELL_OPS, check_cell_op
from tests.windows import check_windows

EXPRESSIONS = [
    "X * 2 + X ^ 2 - abs(X)",
    "(X - colMeans(X)) * rowMaxs(X)",
    "as.matrix(sum(X * X) + max(X) + min(X))",
    "cbind(rowSums(X), rowVars(X), rowMins(X))",
    "rbind(colSums(X), colVars(X), colMaxs(X))",
    "rowSums(matrix(colSums(bias_multiply(X, t(colSums(X)))), ncol(X), 1))",
    "t(X) %*% X",
    "X %*% t(X[1, ])",
    "exp(X - rowMaxs(X)) / rowSums(exp(X - rowMaxs(X)))",
    "rowIndexMax(X)",
    "cumsum(X)",
    "rev(X) + matrix(t(X), nrow(X), ncol(X))",
    "solve(t(X) %*% X + diag(matrix(nrow(X), ncol(X), 1)), t(colSums(X)))",
    "order(target=X, by=1)",
]


# Their loops, which are there to be compiled for the CPU, make some 100,000 launches.
LONG_LOOPS = {"faults/product_with_a_zero_factor", "faults/hot_loop_overwrites_copy"}


@pytest.mark.parametrize("case", [case for case in CASES if case_name(case) not in LONG_LOOPS], ids=case_name)
def test_conformance_case(gpu, dslc, case):
    check_case(dslc, case, "--force-gpu")


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("density", [1, 0.02, 0])
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (33, 7), (4100, 40)], ids=str)
def test_ops_by_shape_sparsity_and_precision(gpu, shape, density, precision):
    X = sparse.random_array(shape, density=density, format="csr", rng=1)
    text = f"f = function(matrix[double] X) return (list[unknown] out) {{ out = list({', '.join(EXPRESSIONS)}) }}"
    (results,) = Module(text, force_gpu=True, precision=precision).call("f", X)
    (reference,) = Module(text, eager=True, precision=precision).call("f", X)
    tolerance = 1e-3 if precision == "float32" else 1e-10
    for expression, got, wanted in zip(EXPRESSIONS, results, reference, strict=True):
        scale = np.abs(wanted).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale, err_msg=expression)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)], ids=str)
def test_empty_matrices(gpu, shape):
    text = """f = function(matrix[double] X) return (list[unknown] out) {
      out = list(2 * X + X, t(X) %*% X + 1, rowSums(X), colSums(X) - 1, as.matrix(sum(X)), rbind(X, X), t(X))
    }"""
    (results,), (reference,) = (
        Module(text, **mode).call("f", np.zeros(shape)) for mode in ({"force_gpu": True}, {"eager": True})
    )
    for got, wanted in zip(results, reference, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("op", CELL_OPS, ids=str)
def test_cell_op_on_edge_values(gpu, op, precision):
    check_cell_op(op, precision, force_gpu=True)


@pytest.mark.parametrize("seed", range(30))
def test_generated_program(gpu, seed):
    Program(seed).check(force_gpu=True)


@pytest.mark.parametrize("seed", range(30, 50))
def test_generated_program_split_between_devices(gpu, seed):
    Program(seed).check(gpu=True, gpu_threshold=40)


@pytest.mark.parametrize("seed", range(40))
def test_convolution_and_pooling(gpu, thresholds, seed):
    if seed % 2:
        thresholds(gpu_scratch_bytes=20_000)
    check_windows(seed, force_gpu=True)


@pytest.mark.parametrize("seed", range(6))
def test_convolution_and_pooling_in_float32(gpu, seed):
    check_windows(seed, tolerance=1e-4, force_gpu=True, precision="float32")


@pytest.mark.parametrize("arguments", ["3, 1003, -1, 2", '1002, 3, pdf="normal"', "40, 50, sparsity=0.6"])
def test_seeded_random_numbers(gpu, arguments):
    text = f"f = function() return (matrix[double] X) {{ X = rand({arguments}, seed=7) }}"
    np.testing.assert_allclose(*Module(text, force_gpu=True).call("f"), *Module(text, eager=True).call("f"), atol=1e-14)


@pytest.mark.parametrize("call", ["solve(X, X[, 1])", "inv(X)", "cholesky(-X)"])
def test_a_singular_matrix_is_handled_as_on_the_cpu(gpu, dslc, call):
    script = f"X = matrix(1, 3, 3) * seq(1, 3)\nX = X %*% t(X)\nprint(toString({call}))"
    assert dslc.script(script, "--force-gpu") == dslc.script(script, "--eager")
