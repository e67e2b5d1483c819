"""What the checks of the GPU themselves promise."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dslc.backends.cuda.trials import Trials
from tests.backends.cuda.compilers import require_host_compiler
from tests.backends.cuda.fixtures import forbid_stepping_aside


def test_where_a_gpu_is_required_no_fast_path_may_step_aside(monkeypatch):
    forbid_stepping_aside(monkeypatch)
    trials = Trials(print)
    assert trials.passes("a path", 1, lambda: [np.ones(1)], lambda: [np.ones(1)])
    with pytest.raises(pytest.fail.Exception, match="a path is not used on this GPU"):
        trials.passes("a path", 2, lambda: [np.zeros(1)], lambda: [np.ones(1)])


def test_the_command_line_runs_on_the_stand_in(tmp_path):
    require_host_compiler()
    (tmp_path / "main.dml").write_text("X = matrix(2, 3, 3) + seq(1, 3)\nprint(sum(X %*% X))")
    command = [sys.executable, "-m", "tests.backends.cuda", "run", "--force-gpu", "--explain", "main.dml"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "432.0\n" and "gpu  matmul" in done.stderr
