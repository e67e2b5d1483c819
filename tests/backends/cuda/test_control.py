"""Placement, pins, residency, and what happens where there is no GPU."""

import sys
from unittest.mock import Mock

import numpy as np
import pytest

from dslc.backends.cuda.probe import GpuUnavailable
from tests.backends.cuda.compilers import compile_for_device, require_cupy, require_nvrtc
from tests.backends.cuda.stand_in import StandIn
from tests.running import Module
from tests.runtime.test_optimised_paths import CELL_OPS, check_cell_op

LARGE = "X = rand(rows=300, cols=300, seed=1)\n"


def devices(outcome):
    """The device and the reason of each lop, by the name of each of its hops."""
    assert outcome.status == 0, outcome.err
    found = {}
    for line in outcome.err.splitlines():
        if line.startswith(("  cpu", "  gpu")):
            lop = line
        elif " = " in line:
            found[line.split(" = ")[1].partition("(")[0]] = (lop.split()[0], lop.rpartition("(")[2][:-1])
    return found


@pytest.fixture
def no_gpu(monkeypatch):
    def refuse():
        raise GpuUnavailable("CuPy is not installed", "pip install it")

    monkeypatch.setattr("dslc.backends.cuda.probe.load_cupy", refuse)


def test_without_a_gpu_the_run_warns_once_and_uses_the_cpu(no_gpu, dslc):
    script = LARGE + "for (i in 1:3) print(sum(X %*% X))"
    outcome = dslc.script(script, "--gpu")
    assert outcome.out.splitlines() == dslc.prints(script)
    assert outcome.err.count("CuPy is not installed") == outcome.err.count("pip install it") == 1


def test_without_a_gpu_force_is_an_error(no_gpu, dslc):
    assert "--force-gpu needs a GPU, but CuPy is not installed" in dslc.refuses("print(1)", "--force-gpu")


@pytest.mark.parametrize(
    ("driver", "count", "words"),
    [(0, 1, "no NVIDIA driver"), (12040, 1, "cupy-cuda12x[ctk]"), (13000, 0, "CUDA_VISIBLE_DEVICES")],
)
def test_each_cause_is_named_with_its_fix(stand_in, dslc, driver, count, words):
    stand_in.cuda.runtime.driverGetVersion = lambda: driver
    stand_in.cuda.runtime.getDeviceCount = lambda: count
    assert words in dslc.script("print(1)", "--gpu").err
    assert words in dslc.command("doctor").out


@pytest.mark.parametrize(
    ("fault", "words"),
    [(MemoryError(), "the GPU has no free memory"), (OSError("===\nlibnvrtc.so is missing"), "failed (libnvrtc.so is")],
)
def test_a_device_that_cannot_work_is_named_and_left(stand_in, dslc, monkeypatch, fault, words):
    monkeypatch.setattr(stand_in, "RawModule", Mock(side_effect=fault))
    outcome = dslc.script(LARGE + "print(nrow(X %*% X))", "--gpu")
    assert outcome.out == "300\n" and words in outcome.err


def test_a_device_that_computes_wrongly_is_not_used(stand_in, dslc):
    stand_in.cuda.cublas.dgemm = lambda *arguments: None
    assert "a product of two small matrices is wrong" in dslc.refuses("print(1)", "--force-gpu")


def test_a_missing_cupy_names_its_package(dslc, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert 'pip install "cupy-cuda13x[ctk]"' in dslc.script("print(1)", "--gpu").err


def test_doctor_runs_a_real_probe(gpu, dslc):
    outcome = dslc.command("doctor")
    assert outcome.status == 0
    assert "a kernel was compiled and run" in outcome.out
    assert "BLAS" in outcome.out


def test_size_then_residency_decide(gpu, dslc):
    placed = devices(dslc.script(LARGE + "print(sum(exp(colMaxs(X))))", "--gpu", "--explain"))
    assert placed["rand"] == ("gpu", "90,000 cells reach the threshold of 32,768")
    assert placed["exp"] == ("gpu", "an operand is on the GPU")
    placed = devices(dslc.script(LARGE + "print(sum(X))", "--gpu", "--gpu-threshold", "100000", "--explain"))
    assert placed["sum"] == ("cpu", "90,000 cells are under the threshold of 100,000")


def test_pins_hold_for_statements_and_functions(gpu, dslc):
    script = f"""
        #@ cpu
        slow = function(matrix[double] A) return (matrix[double] B) {{ B = exp(A) }}
        {LARGE}
        small = matrix("1 2", rows=1, cols=2)
        #@ gpu
        small = tanh(small)
        print(sum(sqrt(slow(X) + X)) + sum(small))"""
    outcome = dslc.script(script, "--gpu", "--explain")
    placed = devices(outcome)
    assert placed["exp"] == ("cpu", "pinned by #@ cpu")
    assert placed["tanh"] == ("gpu", "pinned by #@ gpu")
    assert placed["sqrt"][0] == "gpu"
    assert float(outcome.out) == pytest.approx(float(dslc.script(script).out))


def test_a_training_step_moves_its_batch_in_and_its_loss_out(stand_in, dslc):
    script = """
        #@ cpu
        data = rand(rows=4000, cols=200, seed=1)
        W = rand(rows=200, cols=200, seed=2)
        print(sum(data[1, ]))
        for (i in 0:4) {
          X = data[i * 200 + 1:(i + 1) * 200, ]
          error = X %*% W - X
          W = W - 1e-6 * t(X) %*% error
          print(sum(error ^ 2))
        }"""
    dslc.prints(script, "--gpu")
    assert [shape for shape in stand_in.uploads if shape != (2, 2) and len(shape) == 2] == [(200, 200)] * 5
    assert [shape for shape in stand_in.downloads if shape != (2, 2)] == [(1, 1)] * 5


def test_an_unchanged_matrix_is_uploaded_once(stand_in, dslc):
    dslc.prints("#@ cpu\n" + LARGE + "for (i in 1:4) print(sum(t(X) %*% (X * i)))", "--gpu")
    assert stand_in.uploads.count((300, 300)) == 1


def test_the_least_recently_used_matrices_are_spilled(stand_in, dslc):
    script = """
        all = list()
        for (i in 1:50) all = append(all, rand(rows=200, cols=200, seed=i))
        total = matrix(0, rows=200, cols=200)
        for (i in 1:50) total = total + as.matrix(all[i]) * i
        print(sum(total))"""
    outcome = dslc.script(script, "--gpu", "--gpu-memory", "2MB", "--stats")
    assert float(outcome.out) == pytest.approx(float(dslc.script(script).out))
    assert stand_in.peak <= 2_000_000
    assert outcome.err.count("GPU memory is full") == 1
    assert "runs on the CPU" not in outcome.err


def test_an_op_with_no_room_for_its_scratch_runs_on_the_cpu(stand_in, dslc, monkeypatch):
    def refuse(*arguments):
        raise MemoryError

    monkeypatch.setattr("dslc.backends.cuda.products.multiply", refuse)
    script = LARGE + "print(sum(exp(-X %*% X / 100) + X))"
    outcome = dslc.script(script, "--gpu")
    assert "matmul does not fit in GPU memory, so it runs on the CPU" in outcome.err
    assert float(outcome.out) == pytest.approx(float(dslc.script(script).out))


@pytest.mark.parametrize("budget", ["1MB", "1400KB", "2MB"])
def test_repeated_steps_go_on_when_memory_is_short(stand_in, dslc, budget):
    script = """
        A = rand(rows=200, cols=200, seed=1); B = A * 2; C = A + B
        for (i in 1:50) {
          A = tanh((A %*% B) %*% t(C) / 1e4 + A)
          if (i > 5) { break }
          print(sum(solve(A %*% t(A) + diag(matrix(1, 200, 1)), C)))
        }"""
    on_device = dslc.prints(script, "--gpu", "--gpu-memory", budget)
    assert list(map(float, on_device)) == pytest.approx(list(map(float, dslc.prints(script))), rel=1e-7)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("area", ["i:(i + 2), 2:4", "i, ", ", i", "i, i", "2:5, i:(i + 1)"])
def test_a_replayed_slice_moves_with_its_indices(gpu, order, area):
    text = f"""f = function(matrix[double] X) return (list[unknown] out) {{
      X = X * 2; out = list()
      for (i in 1:4) {{ flushed = time(); S = X[{area}] + 1; out = append(out, t(S) %*% S - 1) }}
    }}"""
    X = np.asarray(np.arange(42.0).reshape(7, 6), order=order)
    (results,), (reference,) = (Module(text, **{mode: True}).call("f", X) for mode in ("force_gpu", "eager"))
    np.testing.assert_array_equal(results, reference)


@pytest.mark.parametrize(("flags", "mode"), [([], 0), (["--tf32"], 3)])
def test_tf32_is_off_unless_asked_for(stand_in, dslc, flags, mode):
    dslc.prints("print(1)", "--gpu", "--precision", "float32", *flags)
    assert [call for call in stand_in.calls if call.startswith("math")] == [f"math mode {mode}"]


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_nvrtc_compiles_the_library_and_every_cell_op(stand_in, precision):
    require_nvrtc()
    for op in CELL_OPS:
        check_cell_op(op, precision, force_gpu=True)
    assert len(stand_in.sources) > len(CELL_OPS)
    for source, options in stand_in.sources:
        assert compile_for_device(source, options).startswith(b"\x7fELF")


def test_the_stand_in_is_strict():
    require_cupy()
    device = StandIn()
    on_device, on_host = device.asarray(np.ones((2, 2))), np.ones((2, 2))
    for mixed in (lambda: on_device + on_host, lambda: on_host @ on_device, lambda: np.asarray(on_device)):
        with pytest.raises(TypeError):
            mixed()
    with pytest.raises(TypeError):
        device.sum(on_device, where=True)
    with pytest.raises(AttributeError):
        device.insert(on_device, 0, 1)
