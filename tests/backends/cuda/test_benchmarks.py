"""The benchmarks on the GPU: whole ResNet-18 steps, and the kernels that they need."""

import re
import shutil
from pathlib import Path

import pytest

from dslc.backends.cuda.cuda_loops import mapping_of, render_loop
from dslc.backends.cuda.source import COMPILER_OPTIONS
from dslc.base import resources
from dslc.runtime.session import Session
from tests.backends.cuda.compilers import compile_for_device, require_nvrtc
from tests.backends.cuda.sources import loops_of

BENCHMARKS = Path(__file__).parents[3] / "benchmarks" / "workloads"


def results_of(dslc, *options, steps=2, batch=6):
    outcome = dslc.command("run", BENCHMARKS / "resnet18_step.dml", f"batch={batch}", f"steps={steps}", *options)
    assert outcome.status == 0, outcome.err
    lines = [line.split() for line in outcome.out.splitlines()]
    return [float(word) for words in lines if words[0] == "result" for word in words[1:]], outcome.err


@pytest.mark.parametrize("batch_norm", ["batch_norm2d_old", "batch_norm2d"])
def test_steps_agree_with_the_cpu(gpu, dslc, batch_norm):
    shutil.copytree(resources.ROOT / "scripts" / "nn" / "networks", "nn/networks")
    for file in Path("nn/networks").glob("*.dml"):
        file.write_text(re.sub(r"batch_norm2d\w*\.dml", f"{batch_norm}.dml", file.read_text()))
    size = {"steps": 4, "batch": 64} if gpu == "hardware" else {"steps": 1}
    assert results_of(dslc, "--gpu", **size)[0] == pytest.approx(results_of(dslc, **size)[0], rel=1e-7)


@pytest.mark.gpu
def test_steps_repeat_exactly(hardware, dslc):
    first, second = (results_of(dslc, "--gpu", steps=4, batch=512)[0] for _ in range(2))
    assert first == second


def test_a_step_that_does_not_fit_spills_and_falls_back(gpu, dslc):
    results, notes = results_of(dslc, "--force-gpu", "--gpu-memory", "45MB", steps=1)
    assert results == pytest.approx(results_of(dslc, steps=1)[0], rel=1e-8)
    assert "GPU memory is full" in notes
    assert "runs on the CPU" in notes


def test_a_steady_step_hardly_talks_to_the_device(stand_in, dslc, monkeypatch):
    counts, ops, synchronize, apply = [], [], Session.synchronize, Session.apply
    monkeypatch.setattr(Session, "apply", lambda session, op, *rest: ops.append(op) or apply(session, op, *rest))

    def count_since_the_last_clock_reading(session):
        synchronize(session)
        counts.append((stand_in.waits, stand_in.launches, stand_in.uploads, stand_in.downloads, len(ops)))
        ops.clear()
        stand_in.reset_counts()

    monkeypatch.setattr(Session, "synchronize", count_since_the_last_clock_reading)
    results = results_of(dslc, "--gpu", steps=4, batch=16)[0]
    waits, launches, uploads, downloads, applied = counts[-1]
    assert 1 <= waits <= 3
    assert launches == 1 and stand_in.calls["capture"] == 1
    assert 100 < counts[-5][1] <= 700  # of the second step, which is launched lop by lop
    assert uploads == []
    assert downloads == [(1, 1)] * 3
    assert applied < 60
    assert results == pytest.approx(results_of(dslc, steps=4, batch=16)[0], rel=1e-7)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("name", ["resnet18_step", "lenet_step", "adam_update", "kmeans", "linreg_cg"])
def test_nvrtc_compiles_the_fused_kernels_of_a_benchmark(name, precision):
    require_nvrtc()
    sources = {render_loop(loop.kernel, mapping_of(loop), precision) for loop in loops_of(name)}
    assert sources
    for source in sources:
        assert b"fused" in compile_for_device(source, COMPILER_OPTIONS)
