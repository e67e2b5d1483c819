"""Products and convolutions that take bfloat16, and the ways to ask for that."""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import dslc as api
from dslc.backends.cuda import products
from dslc.backends.cuda.blas import block_of
from dslc.backends.cuda.probe import open_device
from dslc.base.config import Config
from tests.backends.cuda.steps import TRANSFORMER, count_steps, numbers
from tests.running import Module

NOTE = "dslc: note: this run is in float32, as bfloat16 needs --gpu and compute capability 8.0 or more\n"
# float32 holds 1 + 2^-10, and bfloat16 makes it 1.
SCRIPT = "X = (rand(rows=16, cols=16, seed=1) >= 0) + 2^-10 + 2^-30\nprint(max(X))\nprint(max(X %*% X))\n"
ROUNDED, SINGLE = [1 + 2**-10, 16], pytest.approx([1 + 2**-10, 16 * (1 + 2**-10) ** 2], rel=1e-6)
SHAPES = "input_shape=[5, 4, 6, 6], filter_shape=[3, 4, {0}, {0}], stride=[1, 1], padding=[{1}, {1}]"


@pytest.fixture
def modern_gpu(gpu):
    runtime = open_device(Config()).xp.cuda.runtime
    if runtime.getDeviceProperties(runtime.getDevice())["major"] < 8:
        pytest.skip("needs a card with bfloat16")


def test_a_transformers_loss_follows_that_of_float32(modern_gpu, dslc):
    single, rounded = (
        dslc.script(TRANSFORMER, "steps=40", "--force-gpu", "--precision", name) for name in ("float32", "bfloat16")
    )
    assert rounded.err == ""
    single, rounded = numbers(single)[:40], numbers(rounded)[:40]
    assert rounded[-1] < rounded[0] / 3
    assert rounded == pytest.approx(single, rel=0.01) and rounded != pytest.approx(single, rel=1e-5)


def test_a_step_in_bfloat16_is_one_launch(stand_in, dslc, monkeypatch):
    counts = count_steps(stand_in, monkeypatch)
    dslc.prints(TRANSFORMER, "steps=5", "--force-gpu", "--precision", "bfloat16")
    assert counts[-1] == (1, 1, 0, 1) and stand_in.calls["product in bfloat16"] > 50


@pytest.mark.parametrize(
    ("expression", "left", "right"),
    [
        ("A %*% B", (17, 1030), (1030, 9)),
        ("t(A) %*% B", (4096, 10), (4096, 11)),
        ('einsum("b (i k), b (j k) -> b (i j)", A, B, k=5)', (3, 50), (3, 55)),
        *((f"conv2d(A, B, {SHAPES.format(side, side // 2)})", (5, 144), (3, 4 * side**2)) for side in (1, 3)),
        *((f"conv2d_backward_filter(A, B, {SHAPES.format(side, side // 2)})", (5, 144), (5, 108)) for side in (1, 3)),
        (f"conv2d_backward_data(A, B, {SHAPES.format(3, 1)})", (3, 36), (5, 108)),
    ],
    ids=lambda each: str(each)[:24],
)
def test_operands_are_rounded_and_sums_are_not(modern_gpu, thresholds, expression, left, right):
    thresholds(gpu_scratch_bytes=10_000)
    text = f"f = function(matrix[double] A, matrix[double] B) return (matrix[double] C) {{ C = {expression} }}"
    operands = [np.random.default_rng(shape).normal(size=shape).astype("float32") for shape in (left, right)]
    (got,) = Module(text, force_gpu=True, precision="float32", bfloat16=True).call("f", *operands)
    (wanted,) = Module(text, eager=True).call("f", *(each.astype(bfloat16).astype(float) for each in operands))
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, wanted, rtol=0, atol=2e-5 * np.abs(wanted).max())


def test_rounding_keeps_special_values_and_takes_ties_to_even(gpu):
    device = open_device(Config(precision="float32"))
    device.rounds_to_bfloat16 = True
    cells = np.array([[1 + 2**-8, 1 + 3 * 2**-8, -0.0, np.inf, -np.inf, 3.4e38, 0.1, 0]], "float32")
    cells.view(np.uint32)[0, -1] = 0x7FFFFFFF  # a NaN that a carry would turn into -0
    on_device = device.upload(cells)
    got = products.rounded(device, block_of(on_device), 1, 8).rounded.get()
    assert got[0, :-1].tolist() == cells[0, :-1].astype(bfloat16).view(np.uint16).tolist()
    assert np.isnan(got.view(bfloat16).astype(float)[0, -1])


def test_each_way_to_ask_for_it(stand_in, dslc):
    assert numbers(dslc.script(SCRIPT, "--force-gpu", "--precision", "bfloat16")) == pytest.approx(ROUNDED, rel=1e-7)
    assert numbers(dslc.script("#@ bfloat16\n" + SCRIPT, "--force-gpu"))[1] == 16
    assert numbers(dslc.script("#@ bfloat16\n" + SCRIPT, "--force-gpu", "--precision", "float32")) == SINGLE
    assert api.run(SCRIPT + "Y = X %*% X", force_gpu=True, precision="bfloat16")["Y"].max() == 16
    assert api.run(f"#@ bfloat16\n{SCRIPT}Y = X %*% X", force_gpu=True)["Y"].max() == 16
    Path("dslc.toml").write_text('precision = "bfloat16"')
    assert numbers(dslc.script(SCRIPT, "--force-gpu"))[1] == 16
    assert numbers(dslc.script("#@ float32\n" + SCRIPT, "--force-gpu")) == SINGLE


@pytest.mark.parametrize("flags", [[], ["--verify"], ["--force-gpu"]], ids=str)
def test_without_the_hardware_the_run_is_float32_with_one_note(stand_in, dslc, flags):
    modern = stand_in.cuda.runtime.getDeviceProperties(0)
    stand_in.cuda.runtime.getDeviceProperties = lambda number: modern | {"major": 7, "minor": 5}
    outcome = dslc.script(SCRIPT, "--precision", "bfloat16", *flags)
    assert numbers(outcome) == SINGLE and outcome.err.count(NOTE) == outcome.err.count("bfloat16") == 1


def test_verify_allows_for_the_rounding(stand_in, dslc):
    script = "X = rand(rows=30, cols=30, min=-1, max=1, seed=1)\nY = X %*% X\nprint(sum(Y ^ 2))\nprint(max(Y))"
    assert len(numbers(dslc.script(script, "--force-gpu", "--verify", "--precision", "bfloat16"))) == 2


def test_a_card_that_gets_it_wrong_runs_in_float32(stand_in, dslc):
    sound = stand_in.cublas.cublasGemmEx.body
    stand_in.cublas.cublasGemmEx.body = lambda *arguments: 0 if arguments[8] == 14 else sound(*arguments)
    outcome = dslc.script(SCRIPT, "--force-gpu", "--precision", "bfloat16")
    assert (
        outcome.err == "dslc: warning: bfloat16 is not used on this GPU, as it gave other results than the plain way\n"
    )
    assert numbers(outcome) == SINGLE
