"""--trap-nan, --verify and --profile with work on the device."""

import json
from pathlib import Path

from dslc.ops import linalg

SCRIPT = """\
X = rand(rows=20, cols=20, seed=1)
P = X %*% t(X) + diag(matrix(1, 20, 1))
S = solve(P, X)
print(sum(exp(log(max(S, 0)))))
"""


def test_the_trap_sees_device_results(dslc, gpu):
    assert dslc.refuses(SCRIPT, "--force-gpu", "--trap-nan").startswith("main.dml:4:15: error: log makes -Inf")


def test_the_device_is_held_against_the_eager_run(dslc, gpu, monkeypatch):
    status, _, err = dslc.script(SCRIPT, "--force-gpu", "--verify")
    assert status == 0 and "recorded ops" in err and "unplanned GPU op" in err
    sound = linalg.matmul.kernels["gpu"]
    monkeypatch.setitem(linalg.matmul.kernels, "gpu", lambda device, left, right: sound(device, left, left))
    assert dslc.refuses(SCRIPT, "--force-gpu", "--verify").startswith("main.dml:2:5: error: matmul differs")


def test_the_profile_shows_device_instructions(dslc, gpu):
    dslc.prints(SCRIPT, "--force-gpu", "--profile-trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert "matmul (main.dml:2)" in [each["name"] for each in events if each.get("cat") == "gpu"]
