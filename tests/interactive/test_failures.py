"""An error or an interrupt leaves the variables whole, and --debug opens those of the failing call."""

import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dslc as api

START = """
X = matrix(seq(1, 40000), 200, 200) + 1
X[1, 1] = 5
L = list(X * 2, list(X + 1))
S = matrix(0, 5000, 5000); S[3, 4] = 1
n = 1
f = function() return (int r) { r = 1 }
"""
CHANGES = """
X[2, 2] = -1
X = X * 3 + as.matrix(L[1])
L[1] = X
S[3, 4] = 7
for (i in 1:3) { X[i, ] = X[i, ] * 2; n = n + sum(X) }
f = function() return (int r) { r = 2 }
fresh = 1
"""
SUMS = (
    "inner = as.list(L[2]); list(sum(X), sum(as.matrix(L[1])), sum(as.matrix(inner[1])), sum(S), n, f(), exists(fresh))"
)


def started():
    session = api.Session()
    session.run(START)
    return session


def test_an_error_undoes_the_whole_entry(plan_everything):
    session = started()
    before = session.run(SUMS)
    with pytest.raises(api.Stopped):
        session.run(CHANGES + 'stop("no")')
    assert session.run(SUMS) == before
    session.run(CHANGES)
    assert all(
        old != new
        for old, new in zip(before[:2] + before[3:], session.run(SUMS)[:2] + session.run(SUMS)[3:], strict=True)
    )


def run_interrupted(session, at_line):
    """Interrupts the run as the runtime comes to its line number `at_line`. Gives how many lines it came to."""
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        if "/dslc/runtime/" not in frame.f_code.co_filename.replace("\\", "/") or frame.f_code.co_flags & 0x20:
            return None  # 0x20 marks a generator, whose closing would swallow the interrupt
        lines += event == "line"
        if lines == at_line:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        session.run(CHANGES)
    finally:
        sys.settrace(previous)
    return lines


def test_an_interrupt_at_any_point_of_the_runtime_undoes_the_entry(plan_everything):
    lines, before, done = run_interrupted(started(), -1), started().run(SUMS), started()
    done.run(CHANGES)

    @settings(max_examples=25)
    @given(st.integers(1, lines))
    def check(line):
        session = started()
        with pytest.raises(KeyboardInterrupt):
            run_interrupted(session, line)
        assert session.run(SUMS) == before
        session.run(CHANGES)
        np.testing.assert_array_equal(session["X"], done["X"])

    check()


FAILING = """source("layer.dml") as layer
outer = function(matrix[double] X) return (matrix[double] Y) {
  n = nrow(X)
  for (i in 1:3) Y = layer::inner(X, i)
}
twice = function(int a) return (int b) { b = plus(a, a) }
plus = function(int a, int b) return (int c) { c = a + b }
unused = 5
Y = outer(matrix(1, 400, 300) + 1)
print(sum(Y))
"""
LAYER = """inner = function(matrix[double] A, int k) return (matrix[double] B) {
  early = A * 2
  total = sum(early)
  B = A
  if (k == 2) B = A %*% A
}
own = function() return (int r) { r = 9 }
"""


@pytest.fixture
def failing(typed):
    Path("main.dml").write_text(FAILING)
    Path("layer.dml").write_text(LAYER)
    return typed


def test_debug_opens_the_failing_call_with_variables_that_are_no_longer_needed(failing):
    outcome = failing(
        "k\ntotal\nmax(early)\nown()\nk = 0\n:up\ni + n\n:up\ntwice(unused)\n:down\n:down\nk\n:where",
        "run",
        "--debug",
        "main.dml",
    )
    assert outcome.status == 1 and outcome.err.count("error") == 1 and "cannot multiply" in outcome.err
    lines = [line for line in outcome.out.splitlines() if "|" not in line]
    assert lines[:9] == [
        "in inner, at layer.dml:5",
        *("2", "480000.0", "4.0", "9"),
        *("in outer, at main.dml:4", "402"),
        *("in the script, at main.dml:9", "10"),
    ]
    assert lines[-4:] == [
        "0",
        "> in inner, at layer.dml:5",
        "  in outer, at main.dml:4",
        "  in the script, at main.dml:9",
    ]


def test_debug_sees_into_a_loop_that_was_compiled(typed, thresholds):
    thresholds(hot_loop_work=0)
    Path("main.dml").write_text("V = matrix(0, 50, 1)\nfor (i in 1:99) { square = i * i; V[i, 1] = square }")
    outcome = typed("i\nsquare\nmax(V)", "run", "--debug", "main.dml")
    assert outcome.out.splitlines()[2:] == ["51", "2601", "2500.0"]


def test_interactive_keeps_the_top_level_of_a_script_that_fails(failing):
    assert failing("twice(unused)", "run", "-i", "main.dml").out.splitlines()[-1] == "10"


def test_interactive_follows_a_script_that_ends_well_and_debug_does_not(typed):
    Path("main.dml").write_text("x = $1\nX = matrix(1, 300, 300) + 1\nprint(1)")
    assert typed("x\nsum(X)", "run", "-i", "main.dml", "-args", "-Infinity")[:2] == (0, "1\n-Infinity\n180000.0\n")
    assert typed("x", "run", "--debug", "main.dml", "-args", "2")[:2] == (0, "1\n")


def test_debug_opens_the_call_in_which_a_nan_is_trapped(typed):
    Path("main.dml").write_text("f = function(matrix[double] A) { B = A - 2; print(sum(log(B))) }\nf(seq(1, 40000))")
    outcome = typed("min(B)", "run", "--debug", "--trap-nan", "main.dml")
    assert "NaN" in outcome.err and outcome.out.splitlines()[::2] == ["in f, at main.dml:1", "-1.0"]


def test_debug_opens_a_call_that_grad_was_recording(typed):
    loss = "f = function(list[unknown] m) return (double s) { W = as.matrix(m[1]) * 2; s = sum(W); W = W %*% W }"
    Path("main.dml").write_text(loss + '\n[s, g] = grad("f", list(matrix(1, 300, 200) + 1))')
    outcome = typed("max(W) + s + max(as.matrix(m[1]))", "run", "--debug", "main.dml")
    assert outcome.out.splitlines()[2:] == ["240006.0"], outcome


def test_a_fault_in_dslc_itself_does_not_end_the_sitting(typed, monkeypatch):
    monkeypatch.setattr("dslc.values.formatting.java_format", None)
    outcome = typed('x = 1\nx = 2; print("%d", x)\nx')
    assert "this is a fault in dslc" in outcome.err and outcome.out == "1\n"


def test_where_shortens_a_deep_stack_and_its_ends_are_named(typed):
    script = 'f = function(int n) { if (n == 0) stop("deep"); f(n - 1) }\nf(40)'
    outcome = typed(":down\n:where", "-s", script, "--debug")
    listed = outcome.out.splitlines()[2:]
    assert len(listed) == 17 and listed[-2:] == ["  ...", "  in the script, at <script>:2"]
    assert "this is the innermost call" in outcome.err


def test_variables_whose_work_an_error_cut_short_are_named(typed, monkeypatch):
    def run_out(*_):
        raise MemoryError

    monkeypatch.setattr("dslc.runtime.engine.Engine.run", run_out)
    script = "n = 300; X = rand(rows=n, cols=n); L = list(X); s = sum(X); print(s)"
    outcome = typed("n", "-s", script, "--debug")
    assert outcome.out.splitlines()[2:] == ["the error cut short the work on X, L, s; --eager would keep them", "300"]
