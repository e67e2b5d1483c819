"""A card that others fill, and a process whose own code uses CuPy too."""

import gc
from unittest.mock import Mock

import numpy as np
import pytest

import dslc as api
from dslc.backends.cuda import products
from dslc.backends.cuda.probe import open_device
from dslc.base.config import Config
from tests.backends.cuda.compilers import require_cupy

SCRIPT = """
    A = rand(rows=40, cols=40, seed=1); idle = rand(rows=50, cols=50, seed=2)
    print(sum(A) + sum(idle))
    print(sum(solve(A + diag(matrix(40, 40, 1)), A)) + sum(A %*% A))
    print(sum(idle))"""
# As CuPy words them.
FULL = [
    "CUDA_ERROR_OUT_OF_MEMORY: out of memory",
    "cudaErrorMemoryAllocation: out of memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "CUSOLVER_STATUS_ALLOC_FAILED",
    "CUSOLVER_STATUS_INTERNAL_ERROR",
    "CUBLAS_STATUS_NOT_INITIALIZED",
]


def notes_of(dslc, script=SCRIPT):
    """Of a run that gives the CPU's numbers."""
    outcome = dslc.script(script, "--force-gpu")
    assert outcome.status == 0, outcome.err
    assert list(map(float, outcome.out.split())) == pytest.approx(list(map(float, dslc.prints(script))))
    return outcome.err


def fail_solve(stand_in, monkeypatch, text, times):
    faults, solve = [RuntimeError(text)] * times, np.linalg.solve

    def failing(*arguments):
        if faults:
            raise faults.pop()
        return solve(*arguments)

    forward = stand_in.forward
    monkeypatch.setattr(
        stand_in, "forward", lambda call, *rest, **named: forward(failing if call is solve else call, *rest, **named)
    )
    return faults


@pytest.mark.parametrize("text", FULL)
def test_a_full_card_leads_to_spilling(stand_in, dslc, monkeypatch, text):
    stand_in.cuda.runtime.memGetInfo = lambda: (10**6, 10**10)
    left = fail_solve(stand_in, monkeypatch, text, times=2)
    notes = notes_of(dslc)
    assert "GPU memory is full" in notes and "runs on the CPU" not in notes and not left
    assert stand_in.calls["free_all_blocks"] == 2


def test_the_pools_unused_blocks_are_given_up_before_any_matrix(stand_in, dslc, monkeypatch):
    left = fail_solve(stand_in, monkeypatch, FULL[0], times=1)
    assert (notes_of(dslc), left, stand_in.calls["free_all_blocks"]) == ("", [], 1)


def test_a_library_that_never_finds_room_leaves_its_op_to_the_cpu(stand_in, dslc, monkeypatch):
    fail_solve(stand_in, monkeypatch, "CUSOLVER_STATUS_ALLOC_FAILED", times=100)
    assert "does not fit in GPU memory, so it runs on the CPU" in notes_of(dslc)


@pytest.mark.parametrize("text", ["CUBLAS_STATUS_INTERNAL_ERROR", "CUDA_ERROR_ILLEGAL_ADDRESS: an illegal access"])
def test_another_fault_is_not_taken_for_a_full_card(stand_in, monkeypatch, text):
    monkeypatch.setattr(products, "multiply", Mock(side_effect=RuntimeError(text)))
    with pytest.raises(RuntimeError, match=text):
        api.run("X = rand(rows=300, cols=300); s = sum(X %*% X)", gpu=True)


def test_a_kernel_that_finds_no_room_does_not_make_a_lop_overwrite_twice(stand_in, dslc, monkeypatch):
    """The long sum takes a second launch, after the first has written X in place."""
    make = stand_in.RawKernel

    def refused_once(code, name, options):
        launch, faults = make(code, name, options), [RuntimeError(FULL[0])] * (name == "fused")

        def load():
            if faults:
                raise faults.pop()

        return Mock(side_effect=lambda *arguments: load() or launch(*arguments), compile=load, kernel=launch.kernel)

    monkeypatch.setattr(stand_in, "RawKernel", refused_once)
    notes_of(dslc, "X = rand(rows=400, cols=400, seed=1); print(max(X)); X = X + 1; print(sum(X)); print(min(X))")


@pytest.mark.parametrize("text", [FULL[0], FULL[-1]])
def test_a_card_that_is_full_from_the_start_is_named_so(stand_in, dslc, monkeypatch, text):
    stand_in.cuda.runtime.memGetInfo = Mock(side_effect=RuntimeError(FULL[1]))
    monkeypatch.setattr(stand_in, "RawModule", Mock(side_effect=RuntimeError(text)))
    assert "the GPU has no free memory" in dslc.refuses("print(1)", "--force-gpu")


@pytest.fixture
def cupy(gpu):
    xp = open_device(Config()).xp
    before = xp.get_default_memory_pool().get_limit()
    yield xp
    xp.get_default_memory_pool().set_limit(before)


@pytest.mark.parametrize("budget", [None, 3_000_000])
@pytest.mark.parametrize("own", [0, 10**9])
def test_the_pool_keeps_the_hosts_limit(cupy, own, budget):
    pool = cupy.get_default_memory_pool()
    pool.set_limit(own)
    session = api.Session(gpu=True, gpu_memory=budget)
    session.run("X = rand(rows=300, cols=300, seed=1); s = sum(X %*% X)")
    assert pool.get_limit() == own
    with pytest.raises(api.Error, match="singular"):
        session.run("Y = solve(0 * X, X)")
    assert pool.get_limit() == own


def test_a_run_stays_under_the_hosts_limit(stand_in, dslc):
    stand_in.get_default_memory_pool().set_limit(1_000_000)
    outcome = dslc.script("X = rand(rows=300, cols=300); print(sum(X %*% X))", "--gpu", "--gpu-memory", "1GB")
    assert outcome.status == 0 and 0 < stand_in.peak <= 1_000_000


def test_the_hosts_arrays_are_not_counted_in_the_budget(stand_in, dslc):
    own = stand_in.ndarray((1000, 1000), np.float64)
    outcome = dslc.script("X = rand(rows=300, cols=300); print(sum(X %*% X))", "--gpu", "--gpu-memory", "3MB")
    assert outcome.err == "" and stand_in.peak > own.nbytes + 1_400_000


def test_uploads_of_any_size_and_layout_arrive(gpu, thresholds):
    thresholds(gpu_staging_bytes=4096)
    device, whole = open_device(Config()), np.arange(1200.0).reshape(40, 30)
    arrays = [whole, whole.T, whole[:9], whole[:9].T, whole[::3, 1::2], whole[:0], np.arange(7, dtype=np.int32)] * 3
    for uploaded, cells in zip([device.upload(cells) for cells in arrays], arrays, strict=True):
        np.testing.assert_array_equal(uploaded.get(), cells, strict=True)
        assert uploaded.flags.c_contiguous == cells.flags.c_contiguous


def test_the_pinned_buffer_is_not_overwritten_before_the_device_has_read_it(stand_in, thresholds):
    thresholds(gpu_staging_bytes=4096)
    device, waits = open_device(Config()), []
    for _ in range(5):
        device.upload(np.ones((10, 20))) + 1
        waits.append(stand_in.waits)
    assert np.diff(waits).tolist() == [0, 1, 0, 1]


def test_pinned_memory_is_bounded_and_ends_with_the_session(stand_in, thresholds):
    thresholds(gpu_staging_bytes=1 << 20)
    session = api.Session(gpu=True)
    for rows in (200, 300, 900):
        session.run("s = sum(X + 1)", {"X": np.ones((rows, 300))})
        assert (rows, 300) in stand_in.uploads and stand_in.pinned == 1 << 20
    del session
    gc.collect()
    assert stand_in.pinned == 0


def test_cupy_has_the_calls_that_the_stand_in_imitates():
    require_cupy()
    import cupy

    assert {"get_limit", "set_limit", "used_bytes", "free_all_blocks"} <= set(dir(cupy.get_default_memory_pool()))
    assert callable(cupy.RawKernel.compile) and callable(cupy.ndarray.set)
    assert len(np.frombuffer(cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(0), 0), np.uint8, 0)) == 0
    assert str(cupy.cuda.runtime.CUDARuntimeError(2)) in FULL
