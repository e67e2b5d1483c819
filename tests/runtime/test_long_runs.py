"""Loops stay in bounded memory, and Ctrl-C gets through whatever is being computed."""

import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import dslc as package

TURN_BYTES = 8 * 2000 * 1000


@pytest.mark.parametrize("fresh", ['read("part.npy")', "rand(rows=2000, cols=1000, seed=i)"])
@pytest.mark.parametrize("step", ["s = s + mean(X * {})", "s = s + X * {}", "s = s + t(X + {}) %*% X[, 1]"])
def test_a_loop_entered_in_mid_recording_drops_earlier_turns(dslc, fresh, step):
    np.save("part.npy", np.ones((2000, 1000)))
    script = f"X = rand(rows=2000, cols=1000)\ns = 0.0\ni = 0\nwhile (i < 24) {{ i += 1; {step.format(fresh)} }}"
    tracemalloc.start()
    try:
        dslc.prints(script + "\nprint(sum(s))")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12 * TURN_BYTES


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGINT to send")
@pytest.mark.parametrize(
    "work",
    [
        'a = rand(rows=1e6, cols=1); print("ready"); print(sum(sin(outer(a, t(a), "+"))))',
        'A = rand(rows=7000, cols=7000); print("ready " + sum(A)); [U, S, V] = svd(A)',
    ],
    ids=["fused", "library"],
)
def test_ctrl_c_ends_a_kernel_that_would_take_many_minutes(tmp_path, work):
    (tmp_path / "long.dml").write_text(work)
    command = [sys.executable, "-m", "dslc", "run", "--threads", "1", tmp_path / "long.dml"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(package.__file__).parent.parent, **pipes) as process:
        try:
            assert process.stdout.readline().startswith("ready")
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(2)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()
