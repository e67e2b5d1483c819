"""Ctrl-C under run -i and --debug. Here a script presses it itself, by printing "^C"."""

import io
import signal
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pytest

from dslc.base.config import Config
from dslc.base.source import Source
from dslc.cli.main import run_command
from dslc.frontend.languages import DML
from dslc.interactive.interrupted import InterruptedEntries
from dslc.interactive.workspace import Workspace
from dslc.runtime.session import Session
from tests.parfor.conftest import end_workers, spread  # noqa: F401
from tests.running import Outcome


class Keyboard(io.StringIO):
    def write(self, text):
        for _ in range(text.count("^C")):
            signal.raise_signal(signal.SIGINT)
        return super().write(text)


@pytest.fixture
def paused(dslc, monkeypatch, thresholds):
    """Runs a script, and gives the entries to its prompts."""
    thresholds(pause_loop_seconds=0)

    def run(script, entries, *flags, file="main.dml"):
        Path(file).write_text(script)
        monkeypatch.setattr("sys.stdin", io.StringIO(entries))
        out, err = Keyboard(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            status = run_command(["run", file, "--seed", "1", *(flags or ["-i"])])
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        return Outcome(status, out.getvalue(), err.getvalue())

    return run


def assert_unchanged(paused, script, entries, *flags):
    """The script writes W.npy. Gives the output of the run that stops."""
    flags = flags or ["-i"]
    unbroken = paused(script.replace("^C", "--"), "", *flags)
    assert unbroken.status == 0, unbroken.err
    wanted = np.load("W.npy")
    Path("W.npy").unlink()
    outcome = paused(script, entries + "\n:continue\n", *flags)
    assert outcome.status == 0 and "error" not in outcome.err, outcome.err
    assert np.isfinite(wanted).all() and np.load("W.npy").tobytes() == wanted.tobytes()
    return outcome.out.splitlines()


TRAINING = """X = rand(rows=300, cols=200); W = rand(rows=200, cols=200) / 100; seen = matrix(0, 6, 1)
loss = function(matrix[double] W, matrix[double] X, int step) return (double value) {
  H = X %*% W * (rand(rows=300, cols=200) > 0.1)
  total = sum(H)
  if (step == 3) print("PRESS")
  A = tanh(H)
  value = mean(A ^ 2) + total / 1e9
}
for (step in 1:6) {
  [value, gradient] = grad("loss", W, X, step)
  W = W - 0.1 * gradient
  seen[step, 1] = step
}
write(W + sum(seen), "W.npy")
"""
MEDDLING = "R = rand(rows=300, cols=200); for (i in 1:30) Z = tanh(X %*% W) * R; W[1, 1] = 9; W = W * 0"


def test_it_stops_between_iterations_and_the_prompt_leaves_no_trace(paused, thresholds):
    thresholds(hot_kernel_work=20_000_000, first_compile_factor=1)  # kernels are compiled in mid-run
    lines = assert_unchanged(paused, TRAINING.replace("PRESS", "^C"), f"step\nsum(seen)\n{MEDDLING}\nsum(W)")
    assert lines[1:5] == ["in the script, at main.dml:9", "    9 | for (step in 1:6) {", "4", "6.0"]
    assert lines[5:] == ["only the prompt sees this: the script goes on with its own W", "0.0"]


@pytest.mark.parametrize("flags", [["--debug"], ["--debug", "--eager"], ["--debug", "--verify"]])
def test_a_second_press_stops_amid_the_recorded_work_of_grad(paused, flags):
    entries = f"abs(sum(H) / total - 1) < 1e-12\nexists(A)\n{MEDDLING}\n:up\nsum(seen)"
    lines = assert_unchanged(paused, TRAINING.replace("PRESS", "^C^C"), entries, *flags)
    assert lines[1:5] == ["in loss, at main.dml:6", "    6 |   A = tanh(H)", "TRUE", "FALSE"]
    assert lines[-1] == "3.0"


def test_on_the_gpu(paused, stand_in):
    lines = assert_unchanged(paused, TRAINING.replace("PRESS", "^C^C"), f"max(H) > 0\n{MEDDLING}", "--debug", "--gpu")
    assert lines[3] == "TRUE"


def test_a_third_press_or_the_end_of_the_input_ends_the_run(paused):
    outcome = paused('print("^C^C^C"); print("on")', "1 + 1")
    assert outcome[:2] == (130, "")
    outcome = paused('x = 5\nprint("^C")\nprint("on")', "x")
    assert outcome.status == 130 and outcome.out.splitlines()[1::2] == ["in the script, at main.dml:3", "5"]


def test_a_young_loop_is_passed_over(paused, thresholds):
    thresholds(pause_loop_seconds=1e6)
    outcome = paused('n = 0\nfor (i in 1:3) { if (i == 1) print("^C"); n += i }\nprint("on")', "n\n:continue\nn")
    assert outcome.out.splitlines()[1:] == ["in the script, at main.dml:3", '    3 | print("on")', "6", "on", "6"]


def test_a_run_can_stop_again_and_then_fail(paused):
    script = 'f = function() {\nfor (i in 1:3) print("^C")\nstop("no")\n}\nf()'
    outcome = paused(script, "i\ng = function() { }\n:continue\ni\n:continue\n:continue\ni\n:continue", "--debug")
    assert [line for line in outcome.out.splitlines() if line.isdigit()] == ["2", "3", "3"]
    assert outcome.status == 1 and "no script waits" in outcome.err


COMPILED = """W = matrix(0.5, 3, 3); rows = matrix(0, 0, 1); count = 0; other = 7
turn = function(matrix[double] W) return (matrix[double] V) {
  V = W
  for (k in 1:2) V = tanh(V %*% W + k / 7)
}
for (i in 1:400) {
  W = turn(W)
  W[1, 1] = i / 400
  rows = rbind(rows, as.matrix(i))
  count += 1
  if (i == 300) print("PRESS")
}
write(W + sum(rows), "W.npy")
"""


def test_a_compiled_loop_shows_its_variables_and_goes_on(paused, thresholds, monkeypatch):
    from dslc.hot_loops.native import NativeLoop

    shown, calls_at = [], NativeLoop._calls_at
    monkeypatch.setattr(NativeLoop, "_calls_at", lambda *given: shown.append(1) or calls_at(*given))
    thresholds(hot_loop_work=5000)
    entries = "i\ncount\nother\nas.scalar(W[1, 1])\nsum(rows)\nW[2, 2] = 5; rows = rbind(rows, rows)"
    lines = assert_unchanged(paused, COMPILED.replace("PRESS", "^C"), entries)
    assert shown and lines[1] == "in the script, at main.dml:6" and lines[3:8] == ["301", "300", "7", "0.75", "45150.0"]


def test_a_parfor_stops_with_all_earlier_iterations_merged(paused, spread):  # noqa: F811
    script = """W = matrix(0, 60, 1)
    parfor (i in 1:60) { W[i, 1] = 1 + sum(rand(rows=9, cols=9)); if (i == 9) print("^C") }
    write(W, "W.npy")"""
    lines = assert_unchanged(paused, script, "i > 9 & sum(W != 0) == i - 1", "-i", "--threads", "2")
    assert lines[1] == "in the script, at main.dml:2" and lines[3] == "TRUE"


def test_daphne(paused):
    script = (
        'def f(n: si64) { return n + 1; }\ns = 0;\nfor (i in 1:4) { s = s + f(i); if (i == 2) print("^C"); }\nprint(s);'
    )
    outcome = paused(script, "f(s)\n:continue", file="main.daph")
    assert outcome.status == 0 and outcome.out.splitlines()[3:] == ["6", "14"]


def test_what_a_stopped_entry_had_done_can_be_kept(thresholds):
    thresholds(pause_loop_seconds=0)
    workspace = Workspace(Session(Config(), Keyboard()), DML)
    entries = InterruptedEntries(workspace)

    def total(name):
        return workspace.session.peek(workspace.variables[name]).sum()

    with entries.kept():
        workspace.run(Source("", "W = matrix(1, 200, 200); n = 0"))
        entry = """train = function(matrix[double] V) return (matrix[double] V) {
          for (i in 1:9) { V = V * 2; if (i == 3) print("^C") }
        }
        W[1, 1] = 2; n = 1; V = train(W); n = 2"""
        with pytest.raises(KeyboardInterrupt):
            workspace.run(Source("", entry))
        assert (total("W"), workspace.variables["n"], workspace.scope.routines) == (40_000, 0, {})
        assert entries.take_news() and {"W", "in_train_V", "in_train_i"} <= set(entries.keep())
        assert (total("W"), total("in_train_V")) == (40_001, 320_008) and "train" in workspace.scope.routines
        with pytest.raises(KeyboardInterrupt):
            workspace.run(Source("", 'print("^C")'))
        assert not entries.take_news()
