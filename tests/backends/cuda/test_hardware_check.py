"""benchmarks/gpu_check.py, with a small program in place of dslc and its peers."""

import sys
import time
from importlib import import_module
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
PATIENCE = 120  # seconds, after which something hangs
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="ends groups of processes")

WORKLOAD = """
import sys
words = " ".join(sys.argv)
seconds = 0.002 if "--gpu" in words else 0.003 if "reduce-overhead" in words else 0.004
result, drift = 10, 0.01 * ("bfloat16" in words)
{mischief}
for number in range(200 if "rounds=200" in words else 4):
    print("result", result - number / 100 + drift)
    print("seconds", seconds if number else 9, flush=True)
    if not number and "wait" in sys.argv:
        print("waiting", flush=True)
        sys.stdin.read()
"""


@pytest.fixture
def check(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    compare, gpu_check = import_module("compare"), import_module("gpu_check")
    monkeypatch.setattr(gpu_check, "NETS", ["gpt_step", "lstm_step"])
    monkeypatch.setitem(compare.RESULTS, "resnet18_step", [10, 9.99, 9.98, 9.97])

    def figures(*parts, mischief=""):
        program = [sys.executable, "-S", "-c", WORKLOAD.format(mischief=mischief)]
        monkeypatch.setattr(compare, "DSLC", [*program, "dslc"])
        monkeypatch.setattr(compare, "PEERS", [*program, "peer"])
        options = compare.Options(compile=True, gpu=True, jobs=3)
        return gpu_check.check(list(parts), options, time.monotonic() + PATIENCE)

    return figures


def test_each_figure_is_against_the_fastest_peer(check):
    figures = check("loss", "gpt2", "nets")
    values = ["0.12% over 200 steps", "1.50x (2.0 ms)", "1.73x", "1.50x (gpt_step)", "2.00 ms"]
    assert [figure.value for figure in figures] == values
    assert all(str(figure).endswith(" met") for figure in figures)


def test_a_slow_step_and_a_loss_that_strays_miss_their_targets(check):
    figures = check("loss", "gpt2", mischief='seconds *= 3 if "--gpu" in words else 1; drift *= 30')
    assert all(str(figure).endswith(" MISSED") for figure in figures)


@pytest.mark.parametrize(
    ("who", "mischief", "fault"),
    [
        ("reduce-overhead", "raise MemoryError('no room')", "graphs: MemoryError: no room"),
        ("--gpu", "result = 11", "results differ"),
        ("--gpu", "print('a graph is not used on this GPU, as it failed', file=sys.stderr)", "dslc: a graph is not"),
        ("--gpu", "sys.exit('main.dml:1:1: error: no')", "dslc: main.dml:1:1: error: no"),
    ],
)
def test_a_fault_is_named_and_stops_nothing_else(check, who, mischief, fault):
    faulty, sound = check("gpt2", "loss", mischief=f'if "{who}" in words and "rounds=10" in words: {mischief}')
    assert fault in faulty.fault and "FAULT" in str(faulty)
    assert sound.is_met and not sound.fault


def test_a_process_is_ended_at_its_deadline(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    forever = [sys.executable, "-S", "-c", "import signal; signal.pause()"]
    assert import_module("runs").measure(forever, time.monotonic()).fault == "ran out of time"


def test_gpt2_learns_on_the_device_as_on_the_cpu(gpu, dslc):
    def losses(*flags):
        sizes = "layers=1", "heads=1", "batch=2", "length=8", "words=20", "rounds=3"
        outcome = dslc.command("run", BENCHMARKS / "workloads" / "gpt2_step.dml", *sizes, *flags)
        assert outcome.status == 0, outcome.err
        return [float(line.split()[1]) for line in outcome.out.splitlines() if line.startswith("result")]

    on_device = losses("--force-gpu")
    assert len(on_device) == 3 and on_device == pytest.approx(losses(), rel=1e-7)
