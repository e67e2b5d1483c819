"""Groups that run one tile of rows at a time give what the eager run gives, and store nothing tall."""

import re
import tracemalloc

import numpy as np
import pytest

from tests.programs import Program, TallProgram
from tests.running import Module

KMEANS = """
X = rand(rows=200000, cols=8, seed=1)
C = X[1:40,]
for (i in 1:3) {
  D = -2 * (X %*% t(C)) + t(rowSums(C^2))
  P = D <= rowMins(D)
  P = P / rowSums(P)
  C = (t(P) %*% X) / t(colSums(P))
}
print(sum(C^2))
"""
LAYERS = """
f = function(matrix[double] X, matrix[double] W) return (matrix[double] H, matrix[double] G, matrix[double] S) {
  H = X %*% W
  G = t(X) %*% (H * rowSums(X))
  S = t(X) %*% X
}
"""


@pytest.mark.parametrize("seed", range(120))
def test_generated_program_through_numpy(tile_everything, seed):
    (TallProgram if seed % 3 else Program)(seed).check(threads=1 + seed % 2)


@pytest.mark.parametrize("seed", range(120, 160))
def test_generated_program_through_machine_code(tile_everything, compile_everything, thresholds, seed):
    if seed % 4 == 0:
        thresholds(narrow_product_columns=2)
    (TallProgram if seed % 5 else Program)(seed).check(threads=1 + seed % 2)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("widths", [(1, 4), (3, 1), (7, 3), (9, 2), (13, 13), (67, 1), (101, 5), (24, 57)], ids=str)
def test_compiled_products(tile_everything, compile_everything, widths, precision):
    """Small whole numbers, so every order of summing is exact."""
    draw = np.random.default_rng(1)
    x, w = draw.integers(-3, 4, (157, widths[0])) * 1.0, draw.integers(-3, 4, widths) * 1.0
    results = Module(LAYERS, precision=precision).call("f", x, w)
    for got, wanted in zip(results, [x @ w, x.T @ (x @ w * x.sum(1, keepdims=True)), x.T @ x], strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("seed", range(4))
def test_results_do_not_depend_on_the_threads(tile_everything, compile_everything, seed):
    program = TallProgram(seed)
    for ours, theirs in zip(program.results(threads=1), program.results(threads=3), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", ["rowIndexMax", "rowIndexMin"])
@pytest.mark.parametrize("shape", [(400, 1), (400, 3), (1, 9), (0, 2), (60, 11)], ids=str)
def test_column_of_an_extreme_among_ties_and_nans(tile_everything, name, shape):
    x = np.random.default_rng(1).choice([0, 1, np.nan, np.inf, -np.inf], shape)
    np.testing.assert_array_equal(Module().call(name, x), Module(eager=True).call(name, x))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(600, 600), (300, 2000)], ids=str)
def test_a_square_or_wide_matrix_is_tiled_too(compile_everything, capsys, shape, order):
    x, p = np.asarray(np.random.default_rng(1).normal(size=shape), order=order), np.ones((shape[1], 1))
    text = "f = function(matrix[double] X, matrix[double] p) return (matrix[double] q) { q = t(X) %*% (X %*% p) + p }"
    np.testing.assert_allclose(*Module(text, explain=True).call("f", x, p), x.T @ (x @ p) + p, atol=1e-8)
    assert order == "F" or f"{shape[0]}x1 one tile" in capsys.readouterr().err


def test_tall_intermediates_are_never_stored(dslc):
    wanted = float(*dslc.prints(KMEANS, "--eager"))
    tracemalloc.start()
    try:
        got = float(*dslc.prints(KMEANS, "--threads", 2))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert got == pytest.approx(wanted, rel=1e-12)
    assert peak < 200_000 * 40 * 8


def test_explanations_and_statistics_show_the_group(dslc):
    ran = dslc.script(KMEANS, "--explain", "--stats").err
    for text in (ran, dslc.script(KMEANS, command="explain").out):
        assert "row tiles over 200000 rows, in 5 stages" in text
        assert "200000x40 one tile" in text
    assert re.search(r"3  cpu +row tiles \d+ ops into", ran)


@pytest.mark.parametrize(
    ("statements", "stages"),
    [
        ("R = t(X) %*% (X[, 1] * (X %*% t(X[1, ])))", 3),
        ("R = t(X) %*% exp(X[, 2:50])", 2),
        ("R = rowIndexMax(X %*% X[1:50, 1:10])", 3),
        ("R = (t(X) / 9000) %*% X", 2),
        ("R = t(X) %*% (X %*% t(X[1, ]))", 2),
        ("E = exp(X - rowMaxs(X)); R = E / rowSums(E)", 3),
        ("R = (X - rowMeans(X)) / sqrt(rowVars(X) + 1e-5)", 3),
        ("R = max(X %*% X[1:50, ], 0) %*% X[1:50, 1:10]", 3),
    ],
)
def test_what_forms_one_group(dslc, statements, stages):
    plans = dslc.script(f"X = rand(9000, 50, seed=1)\n{statements}\nprint(toString(R))", command="explain").out
    assert re.findall(r"row tiles over 9000 rows, in (\d+) stages", plans) == [str(stages)]
