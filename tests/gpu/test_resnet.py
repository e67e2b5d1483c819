"""Whole ResNet-18 training steps on the GPU."""

import re
import shutil
from pathlib import Path

import pytest

from dslc.base import resources
from tests.gpu.compilers import compile_for_device, kernel_names, require_nvrtc

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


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
    batch = 64 if gpu == "hardware" else 6
    assert results_of(dslc, "--gpu", batch=batch)[0] == pytest.approx(results_of(dslc, batch=batch)[0], rel=1e-8)


@pytest.mark.gpu
def test_steps_repeat_exactly(hardware, dslc):
    assert results_of(dslc, "--gpu", batch=512)[0] == results_of(dslc, "--gpu", batch=512)[0]


def test_a_step_that_does_not_fit_spills_and_falls_back(gpu, dslc):
    results, notes = results_of(dslc, "--force-gpu", "--gpu-memory", "45MB", steps=1)
    assert results == pytest.approx(results_of(dslc, steps=1)[0], rel=1e-8)
    assert "GPU memory is full" in notes
    assert "runs on the CPU" in notes


def test_a_steady_step_hardly_talks_to_the_device(stand_in, dslc, monkeypatch):
    from dslc.runtime.session import Session

    counts, synchronize = [], Session.synchronize

    def count_since_the_last_clock_reading(session):
        synchronize(session)
        counts.append((stand_in.waits, stand_in.launches, stand_in.uploads, stand_in.downloads))
        stand_in.reset_counts()

    monkeypatch.setattr(Session, "synchronize", count_since_the_last_clock_reading)
    results_of(dslc, "--gpu", steps=3, batch=16)
    waits, launches, uploads, downloads = counts[-1]
    assert 1 <= waits <= 3
    assert 100 < launches <= 700
    assert uploads == []
    assert downloads == [(1, 1)] * 3

    require_nvrtc()
    for source, options in stand_in.sources:
        code = compile_for_device(source, options)
        assert all(name.encode() in code for name in kernel_names(source))
