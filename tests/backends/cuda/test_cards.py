"""Older cards: which CuPy they need, and that the kernels compile for them."""

import ctypes
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest

from dslc.backends.cuda import probe
from tests.backends.cuda.compilers import compile_for_device, require_nvrtc
from tests.backends.cuda.sources import generated_sources, hand_written_sources


def install_card(stand_in, capability, built_for=13000):
    card = {"name": b"Tesla", "totalGlobalMem": 10**9, "major": capability // 10, "minor": capability % 10}
    stand_in.cuda.runtime.getDeviceProperties = lambda number: card
    stand_in.cuda.driver.get_build_version = lambda: built_for


@pytest.mark.parametrize("capability", [60, 61, 70])
def test_an_old_card_under_a_new_driver_is_sent_to_cuda_12(stand_in, dslc, capability):
    install_card(stand_in, capability)
    for text in (dslc.script("print(1)", "--gpu").err, dslc.command("doctor").out):
        assert f"cannot compile for the Tesla (sm_{capability})" in text
        assert 'pip uninstall cupy-cuda13x && pip install "cupy-cuda12x[ctk]"' in text


@pytest.mark.parametrize(("capability", "built_for", "package"), [(70, 12090, 12), (75, 13000, 13), (120, 13000, 13)])
def test_a_card_works_with_a_cupy_that_fits(stand_in, dslc, capability, built_for, package):
    install_card(stand_in, capability, built_for)
    assert dslc.script("print(1)", "--force-gpu") == (0, "1\n", "")
    stand_in.cuda.cublas.dgemm = lambda *arguments: None
    assert f'pip install "cupy-cuda{package}x[ctk]"' in dslc.refuses("print(1)", "--force-gpu")


@pytest.mark.parametrize(
    ("driver", "capability", "package"), [(13000, 70, 12), (13010, 75, 13), (12040, 90, 12), (13000, None, 13)]
)
def test_without_cupy_the_driver_tells_which_to_install(dslc, monkeypatch, driver, capability, package):
    def answer(pointer, value):
        pointer._obj.value = value
        return 0

    library = SimpleNamespace(
        cuInit=lambda flags: 0 if capability else 100,
        cuDriverGetVersion=lambda out: answer(out, driver),
        cuDeviceGet=answer,
        cuDeviceGetAttribute=lambda out, which, card: answer(out, {75: capability // 10, 76: capability % 10}[which]),
    )
    monkeypatch.setattr(probe, "ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": lambda name: library}))
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert f'hint: pip install "cupy-cuda{package}x[ctk]"\n' in dslc.script("print(1)", "--gpu").err


@pytest.fixture(scope="module")
def beside():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield process


@pytest.mark.parametrize("architecture", ["sm_60", "sm_75", "sm_89"])
def test_cuda_12_compiles_the_kernels(beside, architecture):
    require_nvrtc(12)
    for source, options in (*hand_written_sources(), *generated_sources()):
        assert beside.submit(compile_for_device, source, options, architecture, 12).result().startswith(b"\x7fELF")


def test_an_instruction_that_a_card_lacks_is_noticed(beside):
    require_nvrtc(12)
    source = 'extern "C" __global__ void add(int* out) { *out = __reduce_add_sync(~0u, *out); }'
    assert beside.submit(compile_for_device, source, (), "sm_89", 12).result()
    with pytest.raises(AssertionError, match="__reduce_add_sync"):
        beside.submit(compile_for_device, source, (), "sm_75", 12).result()


def test_a_fault_of_the_card_is_an_error_at_its_line(stand_in, dslc, monkeypatch):
    fault = type("CUDARuntimeError", (RuntimeError,), {"__module__": "cupy_backends.cuda.api.runtime"})

    def download(*_):
        raise fault("cudaErrorECCUncorrectable: uncorrectable ECC error encountered")

    monkeypatch.setattr("dslc.runtime.residency.Residency.download", download)
    outcome = dslc.script("X = rand(rows=300, cols=300)\nprint(sum(X %*% X))", "--force-gpu")
    assert outcome.status == 1
    assert "main.dml:2" in outcome.err and "the GPU failed: cudaErrorECCUncorrectable" in outcome.err
