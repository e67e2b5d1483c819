"""Tests that take `gpu` run twice: on the stand-in, and with the mark `gpu` on real hardware."""

import sys
from functools import cache

import pytest

from dslc.backends.cuda.probe import GpuUnavailable, open_device
from dslc.backends.cuda.trials import Trials
from dslc.base.config import Config
from tests.backends.cuda.compilers import require_host_compiler
from tests.backends.cuda.stand_in import StandIn


def install_stand_in(monkeypatch):
    device = StandIn()
    monkeypatch.setattr("dslc.backends.cuda.probe.load_cupy", lambda: device)
    monkeypatch.setattr("dslc.backends.cuda.cublas.load_library", lambda: device.cublas)
    monkeypatch.setitem(sys.modules, "cupyx", device.cupyx)
    return device


@pytest.fixture
def stand_in(monkeypatch):
    require_host_compiler()
    device = install_stand_in(monkeypatch)
    # Trials would add to each test's time and counts. test_examples.py has them.
    monkeypatch.setattr("dslc.runtime.gpu_steps.families_of", lambda lop: [])
    yield device
    assert not device.faults


def forbid_stepping_aside(monkeypatch):
    """A fast path that fails its trial leaves the results right, so no comparison would notice."""
    start = Trials.__init__

    def start_strictly(trials, note):
        start(trials, lambda text: pytest.fail(text) if trials.failed else note(text))

    monkeypatch.setattr(Trials, "__init__", start_strictly)


@cache
def _why_no_hardware():
    try:
        open_device(Config())
    except GpuUnavailable as problem:
        return problem.cause
    return None


@pytest.fixture
def hardware(request, monkeypatch):
    is_required = request.config.getoption("--require-gpu")
    if cause := _why_no_hardware():
        (pytest.fail if is_required else pytest.skip)(f"needs a GPU, but {cause}")
    if is_required:
        forbid_stepping_aside(monkeypatch)


@pytest.fixture(params=["stand_in", pytest.param("hardware", marks=pytest.mark.gpu)])
def gpu(request):
    request.getfixturevalue(request.param)
    return request.param
