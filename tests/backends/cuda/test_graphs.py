"""A repeating step is one graph, and cuBLAS is called on handles of our own."""

import gc

import numpy as np
import pytest

from dslc.backends.cuda import graphs, relays
from dslc.backends.cuda.blas import Block
from dslc.backends.cuda.cublas import Product
from dslc.backends.cuda.probe import open_device
from dslc.backends.cuda.source import COMPILER_OPTIONS, THREADS, by_value, library_source
from dslc.base.config import Config
from dslc.ops import linalg
from tests.backends.cuda.compilers import compile_for_device, require_nvrtc
from tests.backends.cuda.steps import DECODER, RESIDUAL_NETWORK, TRANSFORMER, count_steps, numbers
from tests.running import Module

ONE_GRAPH = (1, 1, 0, 1)
NEVER = 10**9
CHAIN = "; ".join(["X = tanh(X %*% W) + step"] * 4)
LOOP = f"""
W = rand(rows=20, cols=20, min=-0.2, max=0.2, seed=1); X = rand(rows=20, cols=20, seed=2)
for (step in 1:8) {{ start = time(); {CHAIN}; BETWEEN; print(sum(X)) }}
start = time()"""
PLAIN_LOOP = LOOP.replace("BETWEEN; ", "")


@pytest.mark.parametrize("script", [TRANSFORMER, RESIDUAL_NETWORK], ids=["transformer", "residual"])
def test_a_training_step_gives_what_single_launches_give(gpu, dslc, thresholds, script):
    script = "#@ float32" + script
    outcome = dslc.script(script, "steps=7", "--force-gpu")
    assert outcome.err == "" and len(set(numbers(outcome))) == 14
    assert numbers(outcome) == pytest.approx(numbers(dslc.script(script, "steps=7", "--eager")), rel=1e-4)
    thresholds(gpu_graph_launches=NEVER)
    assert numbers(outcome) == numbers(dslc.script(script, "steps=7", "--force-gpu"))


@pytest.mark.parametrize("script", [TRANSFORMER, RESIDUAL_NETWORK], ids=["transformer", "residual"])
def test_a_steady_training_step_is_one_launch(stand_in, dslc, monkeypatch, script):
    counts = count_steps(stand_in, monkeypatch)
    dslc.prints(script, "steps=7", "--force-gpu", "--precision", "float32")
    assert counts[1][0] > 30
    assert counts[-4:] == [ONE_GRAPH] * 4


def test_a_decoded_token_follows_its_growing_cache(gpu, dslc):
    outcome = dslc.script(DECODER, "steps=45", "--force-gpu")
    assert outcome.err == ""
    assert numbers(outcome) == pytest.approx(numbers(dslc.script(DECODER, "steps=45", "--eager")), rel=1e-9)


def test_a_decoded_token_is_one_launch(stand_in, dslc, monkeypatch):
    counts = count_steps(stand_in, monkeypatch)
    dslc.prints(DECODER, "steps=60", "--force-gpu")
    assert {(launches, graphs, waits) for launches, graphs, _, waits in counts[7:]} == {(1, 1, 1)}
    assert 1 <= sum(captures for _, _, captures, _ in counts[7:]) <= 2  # as the cache has more than doubled


def test_sizes_that_only_cublas_could_follow_get_a_graph_each(stand_in, dslc, monkeypatch):
    script = f"""
        W = rand(rows=20, cols=20, min=-0.2, max=0.2, seed=1); data = rand(rows=40, cols=20, seed=2)
        for (step in 1:24) {{ start = time(); X = data[1:(20 + step %% 6), ] + 1; {CHAIN}; print(sum(X)) }}
        start = time()"""
    reference, counts = numbers(dslc.script(script, "--eager")), count_steps(stand_in, monkeypatch)
    assert numbers(dslc.script(script, "--force-gpu")) == pytest.approx(reference, rel=1e-10)
    assert counts[-6:] == [ONE_GRAPH] * 6


@pytest.mark.parametrize(
    "between",
    [
        "if (step == 5) { flushed = time(); W = W %*% W; flushed = time() }",
        "old = W; W = W %*% W + 0.01 * old",
        "X = X + X[1, ] * sum(cumsum(X)) / 1e6; " + CHAIN,
        "X = X + rand(rows=20, cols=20, seed=step, sparsity=ifelse(step < 6, 1, 0.9))",
        "flushed = time(); Y = rand(rows=60, cols=20, seed=step); " + CHAIN.replace("X", "Y") + "; X = X + sum(Y)",
    ],
    ids=["weights that move once", "weights that always move", "a call of CuPy", "a lop that changes", "two graphs"],
)
def test_graphs_stay_right_when_a_step_changes(gpu, dslc, between):
    script = LOOP.replace("BETWEEN", between)
    outcome = dslc.script(script, "--force-gpu")
    assert outcome.err == ""
    assert numbers(outcome) == pytest.approx(numbers(dslc.script(script, "--eager")), rel=1e-9)


def test_the_arena_gives_way_before_any_matrix_is_spilled(stand_in, dslc):
    script = f"""
        W = rand(rows=100, cols=100, min=-0.1, max=0.1, seed=1); X = rand(rows=100, cols=100, seed=2)
        for (step in 1:4) {{ {CHAIN}; print(sum(X)) }}
        large = rand(rows=100, cols=700, seed=3)
        print(sum(large)); print(sum(large) + sum(W) + sum(X))"""
    outcome = dslc.script(script, "--force-gpu", "--gpu-memory", "760KB")
    assert stand_in.calls["graph"] and outcome.err == ""
    assert numbers(outcome) == pytest.approx(numbers(dslc.script(script, "--eager")))


def _spoil_relays(stand_in, monkeypatch):
    sound = relays.relay_source
    monkeypatch.setattr(relays, "relay_source", lambda *parts: sound(*parts).replace("(T)a.numbers[0]", "(T)7"))


def _wait_in_capture(stand_in, monkeypatch):
    sound = stand_in.cublas.cublasSetStream_v2.body
    stand_in.cublas.cublasSetStream_v2.body = lambda *arguments: stand_in.wait() or sound(*arguments)


def _refuse_direct_calls(stand_in, monkeypatch):
    stand_in.cublas.cublasGemmStridedBatchedEx.body = lambda *arguments: 13


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (_spoil_relays, f"{graphs.PATH} is not used on this GPU, as it gave other results"),
        (_wait_in_capture, f"{graphs.PATH} is not used on this GPU, as it failed with RuntimeError"),
        (_refuse_direct_calls, "direct access to cuBLAS is not used on this GPU, as it failed"),
    ],
)
def test_a_faulty_path_steps_aside(stand_in, dslc, monkeypatch, spoil, words):
    spoil(stand_in, monkeypatch)
    outcome = dslc.script(PLAIN_LOOP, "--force-gpu")
    assert outcome.err.count("warning") == 1 and words in outcome.err
    assert stand_in.calls["graph"] <= 1 and stand_in.calls["replayed"] and gc.isenabled()
    assert numbers(outcome) == pytest.approx(numbers(dslc.script(PLAIN_LOOP, "--eager")), rel=1e-10)


def test_a_kernel_that_calls_cupy_only_cuts_the_graph(stand_in, dslc, monkeypatch):
    monkeypatch.setitem(linalg.matmul.kernels, "gpu", lambda device, left, right: device.xp.matmul(left, right))
    outcome = dslc.script(PLAIN_LOOP, "--force-gpu")
    assert outcome.err == "" and numbers(outcome) == pytest.approx(numbers(dslc.script(PLAIN_LOOP, "--eager")))


@pytest.mark.parametrize("launches", [8, NEVER], ids=["graph", "flat list"])
def test_all_work_goes_to_the_current_stream(stand_in, thresholds, launches):
    thresholds(gpu_graph_launches=launches)
    text = f"f = function(matrix[double] X, matrix[double] W, int step) return (matrix[double] X) {{ {CHAIN} }}"
    module, X = Module(text, force_gpu=True), np.linspace(-0.1, 0.1, 400).reshape(20, 20)
    expected = [module.call("f", X, X, 2) for _ in range(3)][-1]
    stand_in.streams.used.clear()
    stand_in.calls.clear()
    with stand_in.cuda.Stream() as stream:
        np.testing.assert_array_equal(module.call("f", X, X, 2), expected)
    assert stand_in.streams.used == {stream.ptr}
    assert stand_in.calls["replayed" if launches == NEVER else "graph"]


def test_tf32_stays_on_our_own_handle(stand_in, dslc):
    shared = stand_in.cublas.handles[stand_in.cuda.Device().cublas_handle]
    dslc.prints(PLAIN_LOOP, "--force-gpu", "--precision", "float32", "--tf32")
    assert shared.math_mode == 0 and stand_in.calls["product in tf32"] and not stand_in.calls["product in float32"]
    shared.math_mode = 3
    dslc.prints(PLAIN_LOOP, "--force-gpu", "--precision", "float32")
    assert shared.math_mode == 3 and stand_in.calls["product in float32"]
    gc.collect()
    assert list(stand_in.cublas.handles.values()) == [shared]


@pytest.mark.parametrize("flips", [(False, False), (False, True), (True, False), (True, True)], ids=str)
@pytest.mark.parametrize(("rows", "cols"), [(2, 11), (11, 3)])
def test_the_thin_product_agrees_with_cublas(gpu, rows, cols, flips):
    device, cells = open_device(Config()), np.random.default_rng(1).integers(-9, 9, (3, 2 * 40 * 40)).astype(float)
    left, right, ours, theirs = map(device.upload, (*cells, cells[2].copy()))
    blocks = [Block(left.data.ptr, 40, flips[0]), Block(right.data.ptr, 39, flips[1]), Block(theirs.data.ptr, 12)]
    device.blas.stacked_gemm(rows, cols, 37, blocks, (1600, 1500, 200), 2, add=True)
    product = Product(
        left.data.ptr, right.data.ptr, ours.data.ptr, 40, 39, 12, 1600, 1500, 200, rows, cols, 37, 2, *flips, 1, 0
    )
    device.function("thin_product")((2,), (THREADS,), (by_value(np.array(product, np.int64).tobytes()),))
    np.testing.assert_array_equal(ours.get(), theirs.get())


def test_nvrtc_compiles_relays(stand_in, dslc):
    require_nvrtc()
    dslc.prints(DECODER, "steps=8", "--force-gpu")
    sources = {source for source, _ in stand_in.sources if " relay(" in source}
    assert any("true_grid" in source for source in sources) and any("thin_product(Relayed" in each for each in sources)
    sources.add(relays.relay_source(library_source("float32"), "gather_rounded_columns", (3, 4, 5, 11, 12), True))
    bounded = 'extern "C" __global__ void __launch_bounds__((64), 2) fill(float* __restrict__ a, int b) { *a = b; }'
    sources.add(relays.relay_source(bounded, "fill", (3, 4), False))
    for source in sources:
        assert b"relay" in compile_for_device(source, COMPILER_OPTIONS)


@pytest.mark.parametrize("mistake", ["wait", "allocation", "legacy stream", "no workspace", "CuPy's cuBLAS"])
def test_the_stand_in_refuses_what_spoils_a_capture(stand_in, mistake):
    device = open_device(Config())
    cells, stream, direct = device.upload(np.ones((2, 2))), stand_in.cuda.Stream(), device.blas.direct
    product = Product(*[cells.data.ptr] * 3, 2, 2, 2, 0, 0, 0, 2, 2, 2, 1, 0, 0, 0, 0)
    stand_in.cublas.cublasSetWorkspace_v2.body = lambda *arguments: None
    factor = np.ones(1).ctypes
    mistakes = {
        "wait": cells.get,
        "allocation": lambda: stand_in.cuda.Memory(8),
        "legacy stream": lambda: direct.enqueue(product, 0),
        "no workspace": lambda: direct.enqueue(product, stream.ptr),
        "CuPy's cuBLAS": lambda: stand_in.cuda.cublas.dgemm(
            1, 0, 0, 2, 2, 2, factor.data, *[cells.data.ptr, 2] * 2, factor.data, cells.data.ptr, 2
        ),
    }
    stream.begin_capture()
    with pytest.raises(RuntimeError, match="CaptureUnsupported"):
        mistakes[mistake]()
    with pytest.raises(RuntimeError, match="CaptureInvalidated"):
        stream.end_capture()


def test_the_stand_in_freezes_arguments_and_addresses(stand_in):
    device = open_device(Config())
    source, target, stream = device.upload(np.arange(3.0)), device.upload(np.zeros(3)), stand_in.cuda.Stream()
    words = np.array([source.data.ptr, target.data.ptr, 2], np.uint64)
    pointers = words.ctypes.data + 8 * np.arange(3, dtype=np.uint64)
    kernel = device.function("copy_cells").kernel.ptr
    stream.begin_capture()
    stand_in.cuda.driver.launchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream.ptr, pointers.ctypes.data, 0)
    graph = stream.end_capture()
    words[2] = 3
    assert target.get().tolist() == [0, 0, 0]
    graph.launch()
    assert target.get().tolist() == [0, 1, 0]
    del source
    with pytest.raises(AssertionError, match="freed"):
        graph.launch()
