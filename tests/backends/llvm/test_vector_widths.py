"""Kernels are right at any vector width. Cells are small whole numbers, so every order of summing is exact."""

import subprocess
import sys

import numpy as np
import pytest

from dslc.backends.cpu import llvm_loops
from dslc.backends.llvm import jit
from tests.running import Module

FUSED = """
f = function(matrix[double] X, matrix[double] Y) return (matrix[double] A, matrix[double] R, matrix[double] C) {
  A = X * Y + 1
  R = rowSums(X * Y)
  C = colMaxs(X - Y)
}
block = function(matrix[double] X, matrix[double] Y) return (matrix[double] X) {
  n = ncol(X)
  X[2:5, 2:(n - 1)] = X[1:4, 1:(n - 2)] + Y[2:5, 3:n]
}
"""
TILED = """
f = function(matrix[double] X, matrix[double] W) return (matrix[double] H, matrix[double] G) {
  H = X %*% W
  G = t(X) %*% (H * rowSums(X))
}
"""
LOOP = """
f = function(matrix[double] X, matrix[double] W) return (matrix[double] X, matrix[double] R) {
  R = rowSums(X)
  for (i in 1:5) {
    X = (W %*% X + colSums(X) + i) %% 7
    R = R + rowSums(X)
  }
}
"""


@pytest.fixture(params=["float64", "float32"])
def precision(request):
    return request.param


@pytest.fixture(params=[16, 32, 64, 128])
def vector_bytes(request, monkeypatch):
    monkeypatch.setattr(jit, "vector_bytes", lambda: request.param)
    llvm_loops._entry.cache_clear()
    return request.param


@pytest.fixture
def compiled(monkeypatch):
    """The IR of each kernel."""
    texts, entry_of = [], jit.entry_of
    monkeypatch.setattr(jit, "entry_of", lambda text, **options: texts.append(text) or entry_of(text, **options))
    return texts


def whole_numbers(*shapes):
    draw = np.random.default_rng(1)
    return [draw.integers(0, 4, shape) * 1.0 for shape in shapes]


def vector_of(lanes, precision):
    return f"<{lanes} x {'float' if precision == 'float32' else 'double'}>"


def assert_all_equal(results, wanted):
    for got, each in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(got, each)


@pytest.mark.parametrize("cols", [29, 175])
def test_fused_loops(compile_everything, compiled, vector_bytes, precision, cols):
    (x, y), module = whole_numbers((9, cols), (9, cols)), Module(FUSED, precision=precision)
    wanted = [x * y + 1, (x * y).sum(1, keepdims=True), (x - y).max(0, keepdims=True)]
    assert_all_equal(module.call("f", x, y), wanted)
    written = x.copy()
    written[1:5, 1:-1] = x[:4, :-2] + y[1:5, 2:]
    assert_all_equal(module.call("block", x, y), [written])
    lanes = max(8, vector_bytes // 4) if (precision, cols) == ("float32", 175) else 8
    assert vector_of(lanes, precision) in "".join(compiled)


@pytest.mark.parametrize("widths", [(13, 13), (135, 1), (24, 57)], ids=str)
def test_row_tiles(tile_everything, compile_everything, capsys, vector_bytes, precision, widths):
    x, w = (each - 1 for each in whole_numbers((157, widths[0]), widths))
    results = Module(TILED, precision=precision, explain=True).call("f", x, w)
    assert_all_equal(results, [x @ w, x.T @ (x @ w * x.sum(1, keepdims=True))])
    assert "row tiles" in capsys.readouterr().err


def test_hot_loops(thresholds, compiled, vector_bytes, precision):
    thresholds(hot_loop_work=0)
    x, w = whole_numbers((3, 143), (3, 3))
    results = Module(LOOP, precision=precision).call("f", x, w)
    sums = x.sum(1, keepdims=True)
    for turn in range(1, 6):
        x = (w @ x + x.sum(0) + turn) % 7
        sums = sums + x.sum(1, keepdims=True)
    assert_all_equal(results, [x, sums])
    (loop,) = (text for text in compiled if "@turns" in text)
    assert vector_of(max(8, vector_bytes // np.dtype(precision).itemsize), precision) in loop


def test_a_short_run_with_fused_loops_does_not_load_llvm(tmp_path):
    (tmp_path / "short.dml").write_text("X = rand(rows=1000, cols=500, seed=1)\nprint(sum(X * X + 1))\n")
    probe = "import sys; from dslc.cli.main import run_command; run_command(['run', sys.argv[1]]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe, tmp_path / "short.dml"], text=True).split()
    assert "dslc.backends.cpu.fused" in loaded
    assert "llvmlite" not in loaded
