"""--verify. Faults are planted in the optimised paths, as they have no known ones."""

import re
from pathlib import Path

import pytest

from dslc.backends.cpu.fused import FusedLoop
from dslc.backends.cpu.products.runner import ProductRunner
from dslc.backends.sparse import masked
from dslc.hot_loops.native import NativeLoop
from dslc.ops import cell

CHAIN = """\
layer = function(matrix[double] X) return (matrix[double] Y) {
  A = X * 2 + 1
  B = tanh(A)
  Y = B * B - A
}
X = rand(rows=300, cols=200)
print("once")
Z = layer(X) %*% t(X)
print(sum(Z + 1))
"""

LOOP = """\
R = matrix(0, 50, 1)
s = 0.5
for (i in 1:5000) {
  s = 3.9 * s * (1 - s)
  R[i %% 50 + 1, 1] = R[i %% 50 + 1, 1] + s
  if (i %% 70 == 0) print(i)
}
print(s + " " + sum(R))
"""


@pytest.fixture
def hot(thresholds):
    thresholds(hot_loop_work=100)


def test_a_sound_run_prints_and_writes_once_and_draws_the_same_numbers(dslc):
    text = CHAIN + 'write(as.double(read("n.txt")) + 1, "n.txt")'
    dslc.prints('write(0, "n.txt")')
    plain = dslc.prints(text, "--seed", 3)
    status, out, err = dslc.script(text, "--seed", 3, "--verify")
    assert (status, out.splitlines()) == (0, plain)
    assert re.fullmatch(r"dslc: no difference from the eager run in \d+ recorded ops\n", err)
    assert float(Path("n.txt").read_text()) == 2


def test_a_fault_inside_a_fused_group_is_traced_to_its_line(dslc, plan_everything, monkeypatch):
    prepare, run = FusedLoop.__init__, FusedLoop.__call__

    def noting_tanh(self, host, lop, loop):
        prepare(self, host, lop, loop)
        self.error = 1e-3 * any(hop.op is cell.tanh for hop in lop.hops)

    monkeypatch.setattr("dslc.lops.planner.tile_rows", lambda lops, *_: lops)
    monkeypatch.setattr(FusedLoop, "__init__", noting_tanh)
    monkeypatch.setattr(FusedLoop, "__call__", lambda self, *given: [each + self.error for each in run(self, *given)])
    error = dslc.refuses(CHAIN, "--verify")
    assert error.startswith("main.dml:3:7: error: tanh differs from the eager run: 60,000 of 60,000 cells differ")
    assert error.endswith("in layer, called at main.dml:8\n")


def test_one_wrong_cell_is_found(dslc, plan_everything, monkeypatch):
    sound = ProductRunner.__call__

    def product(*arguments):
        (result,) = sound(*arguments)
        result[4, 2] = float("nan")
        return [result]

    monkeypatch.setattr("dslc.lops.planner.tile_rows", lambda lops, *_: lops)
    monkeypatch.setattr(ProductRunner, "__call__", product)
    error = dslc.refuses(CHAIN, "--verify")
    assert error.startswith("main.dml:8:5: error: matmul differs") and "row 5, column 3: NaN in place of" in error


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_rounding_is_no_difference_even_where_it_is_all_that_is_left(dslc, compile_everything, precision):
    text = """
        X = rand(rows=500, cols=40, min=1e6, max=2e6, seed=1)
        drift = colSums(X - colMeans(X))
        signs = drift > 0
        D = X %*% t(X[1:5, ]) / 3
        nearest = colSums(D == rowMins(D))
        print(sum(drift) + " " + sum(signs) + " " + sum(nearest))
    """
    assert "no difference" in dslc.script(text, "--verify", "--precision", precision).err


def test_a_compiled_loop_is_tried_without_a_trace_in_the_results(dslc, hot):
    status, out, err = dslc.script(LOOP, "--verify")
    assert (status, out.splitlines()) == (0, dslc.prints(LOOP, "--eager"))
    assert err.endswith(" in 1 compiled loop\n")


@pytest.mark.parametrize(
    ("text", "line"), [(LOOP, 3), ("s = 0.5; i = 0\nwhile (i < 900) { s = s + 1 / (i + 1); i = i + 1 }\nprint(s)", 2)]
)
def test_a_fault_in_a_compiled_loop_names_the_loop_and_the_variable(dslc, hot, monkeypatch, text, line):
    value = NativeLoop._value
    monkeypatch.setattr(
        NativeLoop, "_value", lambda *given: each * 1.01 if type(each := value(*given)) is float else each
    )
    error = dslc.refuses(text, "--verify")
    assert re.match(rf"main.dml:{line}:\d+: error: in this loop, which is compiled whole, [Rs] differs", error)


def test_a_loop_that_writes_files_is_not_run_twice(dslc, hot):
    text = 'write(0, "n"); for (i in 1:300) { if (i %% 100 == 0) write(read("n") + 1, "n") }; print(read("n"))'
    assert dslc.prints(text, "--verify") == ["3"]


MASKED = """\
X = rand(rows=1200, cols=1000, sparsity=0.01, seed=1)
W = rand(rows=1200, cols=3, seed=2); H = rand(rows=3, cols=1000, seed=3)
Q = X / (W %*% H + 1e-9)
print(sum(Q %*% t(H)))
"""


def test_sparse_ops_are_verified_too(dslc, monkeypatch):
    assert "sparse op" in dslc.script(MASKED, "--verify").err
    sound = masked.apply_masked
    monkeypatch.setattr(masked, "apply_masked", lambda *given: sound(*given) * 1.5)
    assert dslc.refuses(MASKED, "--verify").startswith("main.dml:3:5: error: divide differs")


def test_gradients_are_verified(dslc):
    text = "f = function(matrix[double] X) return (double y) { y = sum(tanh(X)) }\n"
    outcome = dslc.script(text + "[y, g] = grad('f', rand(rows=300, cols=300)); print(sum(g))", "--verify")
    assert outcome.status == 0 and "recorded ops" in outcome.err


def test_a_compiled_loop_is_followed_into_its_functions(dslc, hot):
    text = """
        half = function(int i, double k = 2) return (double r) { r = i / k }
        noisy = function() return (double r) { r = as.scalar(rand(rows=1, cols=1)) }
        s = 0.0; n = 0
        for (i in 1:3000) { s = s + half(i) + half(i); n = n + 1 }
        for (i in 1:300) { s = s + noisy() }
        print(s + " " + n)
    """
    status, out, err = dslc.script(text, "--verify", "--seed", 1)
    assert (status, out.splitlines()) == (0, dslc.prints(text, "--seed", 1))
    assert err.endswith(" in 1 compiled loop\n")


def test_a_wrong_integer_of_a_compiled_loop_is_found(dslc, hot, monkeypatch):
    value = NativeLoop._value
    monkeypatch.setattr(NativeLoop, "_value", lambda *given: each + 1 if type(each := value(*given)) is int else each)
    assert " in place of " in dslc.refuses("n = 0\nfor (i in 1:3000) n = n + i\nprint(n)", "--verify")


def test_a_compiled_loop_that_overwrites_an_earlier_copy_is_found(dslc, hot, monkeypatch):
    monkeypatch.setattr("dslc.hot_loops.native.share", lambda value: value)
    script = "W = matrix(0, 2, 1)\nfor (e in 1:3) {\n  old = W\n  for (i in 1:500) W = W + 1\n  print(W - old)\n}"
    error = dslc.refuses(script, "--verify")
    assert "main.dml:4" in error
    assert "old differs" in error
