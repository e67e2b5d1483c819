"""A call that is repeated from its memo gives what running it gives."""

from pathlib import Path

import numpy as np
import pytest

from dslc.runtime.base_session import BaseSession
from dslc.runtime.call_memos import CallMemos
from tests.frontend.daphne.support import prints as daphne_prints
from tests.programs import Program
from tests.running import Module

TURNS = 6
# Each is the body of f, whose matrices are on the device or still recorded. X and Y are one matrix in some turns.
REPEATED = {
    "cell ops": "Z = X * a + Y",
    "an argument as the result": "s = sum(X * Y); Z = X",
    "a constant as the result": "Z = matrix(3, 4, 4); s = sum(Z * X)",
    "an indexed write": "Z = X + 1; Z[2, ] = Y[3, ]; X[1, 1] = a; s = sum(X)",
    "a loop over a list": "Z = X + 1; for (i in 1:2) { Z = Z %*% as.matrix(L[i]) / 4 }",
    "named entries": 'Z = as.matrix(L["second"]) - X; L = list(second=Z, first=list(Y, a, "text"))',
    "a branch that becomes a selection": "Z = X + Y; if (sum(Z) > 30) { s = 1.0 } else { s = 2.0 }",
    "random numbers": 'Z = X + rand(rows=4, cols=4) * rand(rows=4, cols=1, seed=3) + rand(cols=4, pdf="normal")',
    "a pinned statement": "Z = X + 1\n#@ cpu\nZ = Z * Y\n",
}
RUN_AGAIN = {
    "printing": 'Z = X + Y; print("inside")',
    "random counts": 'Z = X + rand(rows=4, cols=4, pdf="poisson")',
    "a sample": "Z = X + sample(9, 4)",
    "a branch on recorded cells": "Z = X + 1; if (sum(Z) > 30) { Z = Z * 2 }",
    "a branch on a cell of an argument": "Z = X + 1; if (as.scalar(first) > 3) { Z = Z * 2 }",
    "a size from the cells": "Z = X + nrow(removeEmpty(target=Y * (Y > 3), margin='rows'))",
    "a solver": "Z = X + inv(Y + diag(matrix(9, 4, 1)))",
    "a call by name": 'Z = X + eval("say", Y)',
}
SCRIPT = """
say = function(matrix[double] X) return (matrix[double] X) {{ print("said") }}
f = function(matrix[double] X, matrix[double] Y, matrix[double] first, double a, list[unknown] L)
    return (matrix[double] Z, double s, list[unknown] L) {{
  s = a
  {body}
}}
X = rand(rows=4, cols=4, seed=1)
for (a in 0:1) {{
  for (turn in 1:{turns}) {{
    X = X + 0.5
    Y = X
    if (turn %% 3 == 0) {{ Y = X * 2 }}
    first = X[1, 1] + 0
    flushed = time()
    [Z, s, L] = f(X, Y, first, a, list(first=X, second=Y))
    Z[1, 2] = -1
    print(toString(cbind(X, Y, Z), decimal=8) + s + " " + length(L) + " " + sum(as.matrix(L["second"])))
  }}
}}
"""


@pytest.fixture
def repeats(monkeypatch):
    calls, repeat = [], CallMemos._repeat
    monkeypatch.setattr(CallMemos, "_repeat", lambda *arguments: calls.append(1) or repeat(*arguments))
    return calls


def words(dslc, script, mode):
    printed = " ".join(dslc.prints(script, mode, "--seed", 1)).split()
    return [float(word) if word[-1].isdigit() else word for word in printed]


@pytest.mark.parametrize("kind", [*REPEATED, *RUN_AGAIN])
def test_a_call_is_repeated_only_if_it_did_nothing_but_record(gpu, dslc, repeats, kind):
    script = SCRIPT.format(body=(REPEATED | RUN_AGAIN)[kind], turns=TURNS)
    assert words(dslc, script, "--force-gpu") == pytest.approx(words(dslc, script, "--eager"), abs=1e-7)
    assert len(repeats) >= TURNS if kind in REPEATED else not repeats


@pytest.mark.parametrize("kind", [*REPEATED, *RUN_AGAIN])
def test_the_same_holds_on_the_host(plan_everything, dslc, repeats, kind):
    script = SCRIPT.format(body=(REPEATED | RUN_AGAIN)[kind], turns=TURNS)
    assert words(dslc, script, "--threads=1") == pytest.approx(words(dslc, script, "--eager"), abs=1e-7)
    assert len(repeats) >= TURNS if kind in REPEATED else not repeats


STEPS = {
    "a gradient": '[s, G] = grad("loss", W, X); W = W - 0.1 * G; print(s)',
    "a gradient that branches on its cells": '[s, G] = grad("branching", W, X); W = W - 0.1 * G; print(s)',
    "a gradient with a changing number": '[s, G] = grad("loss", W, X * step); W = W - 0.1 * G; print(s)',
    "turns": "for (k in 1:3) { W = tanh(W %*% X) + 0.1 }; print(sum(W))",
    "turns that count": "n = 0; for (k in 1:3) { n = n + 1; W = tanh(W %*% X) * n }; print(sum(W) + n)",
    "turns that keep an earlier value": "for (k in 1:3) { old = W; W[1, ] = W[2, ] / 2 + X[1, ] }; print(sum(W - old))",
}


@pytest.mark.parametrize("kind", STEPS)
def test_steps_of_training_and_turns_of_loops(plan_everything, dslc, repeats, kind):
    script = f"""
    loss = function(matrix[double] W, matrix[double] X) return (double s) {{ s = mean(tanh(X %*% W) ^ 2) }}
    branching = function(matrix[double] W, matrix[double] X) return (double s) {{
      s = loss(W, X)
      if (s > 0.85) {{ W = W * 2 }}
      s = s + mean(W ^ 2)
    }}
    X = rand(rows=4, cols=4, seed=1)
    W = rand(rows=4, cols=4, seed=2) + 0.5
    for (step in 1:8) {{ {STEPS[kind]} }}"""
    assert words(dslc, script, "--threads=1") == pytest.approx(words(dslc, script, "--eager"), abs=1e-12)
    assert repeats or "branches" in kind


def test_scalars_that_compare_equal_are_told_apart(gpu, dslc, repeats):
    script = """
    f = function(matrix[double] X, list[unknown] L) return (matrix[double] Z, string text) {
      Z = X / as.scalar(L[1]); text = "" + as.scalar(L[1])
    }
    X = rand(rows=2, cols=2, seed=1) + 1
    given = list(0.0, -0.0, 1, 1.0, TRUE)
    for (turn in 0:19) {
      [Z, text] = f(X * 2, given[turn %% 5 + 1])
      print(text + " " + (max(Z) > 0))
    }"""
    assert dslc.prints(script, "--force-gpu") == dslc.prints(script, "--eager")
    assert repeats


def test_integers_that_outgrow_the_floats_are_not_squared_by_a_memo(gpu, dslc):
    script = """def squared(X: matrix<si64>) -> matrix<si64> { return X * X; }
    for (n in 0:5) {
      start = now();
      print(squared(seq(1, 3, 1) + (n < 4 ? n : 3000000001)));
    }"""
    assert daphne_prints(dslc, script, "--force-gpu") == daphne_prints(dslc, script, "--eager")


def test_an_error_after_repeated_calls_has_its_place(gpu, dslc, repeats):
    script = """f = function(matrix[double] X, int n) return (matrix[double] Z) {
      Z = X %*% matrix(1, n, 3)
    }
    X = rand(rows=3, cols=3) + 1
    for (turn in 1:6) { X = f(X, 3 + (turn == 6)) / 3; flushed = time() }"""
    error = dslc.refuses(script, "--force-gpu")
    assert repeats
    assert error.startswith("main.dml:2:11: error: cannot multiply") and "in f, called at main.dml:5" in error


def test_a_function_whose_calls_never_repeat_is_left_alone(stand_in, dslc, monkeypatch):
    lookups, enter = [], CallMemos.enter
    monkeypatch.setattr(CallMemos, "enter", lambda *arguments: lookups.append(1) or enter(*arguments))
    script = """f = function(matrix[double] X, int n) return (matrix[double] Z) { Z = X + n }
    X = matrix(0, 1, 1)
    for (turn in 1:1000) { X = f(X, turn) }
    print(sum(X))"""
    assert dslc.prints(script, "--force-gpu") == ["500500.0"]
    assert 0 < len(lookups) < 500


@pytest.mark.parametrize("seed", range(50, 62))
def test_generated_program_called_in_a_loop(gpu, seed):
    program = Program(seed)
    text = f"""{program.text}
    g = function(matrix[double] X, matrix[double] Y, matrix[double] b) return (list[unknown] out) {{
      for (turn in 1:4) {{ out = f(X * turn, Y / turn, b + turn) }}
    }}"""
    (results,), (reference,) = (
        Module(text, **{mode: True}).call("g", *program.inputs) for mode in ("force_gpu", "eager")
    )
    for got, wanted in zip(results, reference, strict=True):
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-7 * scale, err_msg=text)


def test_a_function_that_grows_a_list_of_numbers_is_soon_left_alone(dslc, monkeypatch):
    lookups, enter = [], CallMemos.enter
    monkeypatch.setattr(CallMemos, "enter", lambda self, *given: lookups.append(1) or enter(self, *given))
    script = """push = function(list[unknown] l, int i) return (list[unknown] l) { l = append(l, list(i, i / 2)) }
        l = list(); for (i in 1:1200) l = push(l, i); print(length(l))"""
    assert dslc.prints(script) == ["1200"]
    assert 0 < len(lookups) < 300


@pytest.mark.parametrize(
    ("extra", "repeats"),
    [("", True), ("if (sum(H) > 3) H = H / 2", False), ("H = H * rand(rows=6, cols=2)", True), ("H = H[y, ]", True)],
)
def test_a_gradient_of_small_matrices_is_traced_only_until_it_has_recurred(dslc, monkeypatch, extra, repeats):
    repeated, repeat = [], CallMemos._repeat
    monkeypatch.setattr(CallMemos, "_repeat", lambda self, *given: repeated.append(1) or repeat(self, *given))
    script = f"""
        loss = function(matrix[double] W, matrix[double] X, matrix[double] y) return (double l) {{
          H = tanh(X %*% W)
          {extra}
          l = mean((H - y) ^ 2)
        }}
        W = rand(rows=3, cols=2); X = rand(rows=120, cols=3); y = ceil(rand(rows=120, cols=1) * 6)
        for (i in 1:20) {{
          [l, g] = grad(loss, W, X[i * 6 - 5:i * 6, ], y[i * 6 - 5:i * 6, ]); W = W - 0.1 * g; print(l)
        }}"""
    losses = [list(map(float, dslc.prints(script, "--seed", "1", *how))) for how in ([], ["--eager"])]
    assert losses[0] == pytest.approx(losses[1], rel=1e-12)
    assert bool(repeated) == repeats


@pytest.mark.parametrize("use", ["sum(H[y, ])", "ce::forward(H, y)"])
@pytest.mark.parametrize("after", ["print(l)", 'print("on")', 'write(X, "written.csv")', ""])
@pytest.mark.parametrize("bad_step", [2, 9, 14])
def test_a_check_that_a_repeated_gradient_puts_off_still_stops_the_run(dslc, use, after, bad_step):
    script = f"""
        source("nn/layers/label_cross_entropy_loss.dml") as ce
        loss = function(matrix[double] W, matrix[double] X, matrix[double] y) return (double l) {{
          H = X %*% W
          l = {use}
        }}
        W = matrix(1, 2, 3); X = matrix(1, 3, 2)
        for (i in 1:14) {{
          [l, g] = grad(loss, W, X, seq(1, 3) + 5 * (i == {bad_step}))
          if (i == {bad_step}) {{ {after} }}
        }}"""
    eager, outcome = dslc.script(script, "--eager"), dslc.script(script)
    assert (outcome.status, outcome.out) == (eager.status, eager.out) == (1, "")
    # The sizes of the operands, under the line, are gone by then.
    mine, theirs = ([line for line in each.err.splitlines() if "  | " not in line] for each in (outcome, eager))
    assert mine == theirs
    assert not Path("written.csv").exists()


def test_stop_if_any(dslc):
    call = 'X = matrix("3 -1 7 NaN", 2, 2); stopIfAny({}, "found ", X); print("fine")'.format
    assert dslc.prints(call("X > 7")) == ["fine"]
    for condition, message in [("X < 7", "found 3.0"), ("is.nan(X)", "found NaN"), ("X[1, ]", "values must be 1x2")]:
        assert message in dslc.script(call(condition)).err


@pytest.mark.parametrize(
    "look",
    [
        "Y = table(seq(1, 200), matrix(y[, 2:21], 200, 1), 200, 200)",
        "z = y * 2; Y = z[1, 1] * matrix(1, 200, 200); if (max(z) > 390) Y = Y + nrow(unique(z[, 1]))",
        "z = t(y); Y = matrix(nrow(unique(z[, 2])), 200, 200); z[1, 2] = 0; Y = Y + sum(z) - sum(y)",
        "z = rand(rows=200, cols=1); Y = matrix(1, 200, 200) * z * median(z)",
    ],
)
def test_a_look_at_small_work_under_grad_leaves_the_forward_pass_on_the_tape(dslc, monkeypatch, look):
    script = f"""
        loss = function(matrix[double] W, matrix[double] y) return (double l) {{
          H = tanh(W %*% W / 200)
          {look}
          l = mean((H - Y) ^ 2)
        }}
        W = rand(rows=200, cols=200); y = ceil(rand(rows=10, cols=21) * 200)
        for (i in 1:4) {{ [l, g] = grad(loss, W, y); W = W - g; print(l + " " + sum(y)) }}"""
    expected = dslc.prints(script, "--seed", "1", "--eager")
    flush, traced = BaseSession.flush, []
    monkeypatch.setattr(BaseSession, "flush", lambda session: (traced.append(session.traces), flush(session)))
    lines = dslc.prints(script, "--seed", "1")
    assert np.loadtxt(lines) == pytest.approx(np.loadtxt(expected), rel=1e-12)
    assert traced and not any(traced)
