"""Attention in bands of rows: the same results as the eager run, in memory that is linear in the tokens."""

import random

import numpy as np
import pytest

from dslc.backends.cuda import strided_products
from tests.lops import test_attention as on_cpu
from tests.running import Module

TEXT = """
source("nn/layers/grouped_attention.dml") as attention
loss = function(list[unknown] QKV, matrix[double] D, matrix[double] mask, int B, int H) return (double total) {
  [context, cache] = attention::forward(as.matrix(QKV[1]), as.matrix(QKV[2]), as.matrix(QKV[3]), B, H, TRUE, mask)
  total = sum(tanh(context) * D)
}
step = function(matrix[double] Q, matrix[double] K, matrix[double] V, matrix[double] D, matrix[double] mask, int B,
                int H) return (list[unknown] all) {
  [total, all] = grad("loss", list(Q, K, V), D, mask, B, H)
}
cached = function(matrix[double] Q, matrix[double] K, matrix[double] V, matrix[double] D, matrix[double] mask, int B,
                  int H) return (list[unknown] all) {
  [first, cache] = attention::forward(Q, K, V, B, H, TRUE)
  [second, cache] = attention::forward(D, V, K, B, H, TRUE, cbind(mask, mask), cache)
  [third, cache] = attention::forward(Q[1:B, ], K[1:B, ], V[1:B, ], B, H, TRUE, cache=cache)
  all = list(first, second, third)
}
own_loss = function(list[unknown] W, matrix[double] D) return (double total) {
  scores = as.matrix(W[1]) %*% t(as.matrix(W[2])) * as.scalar(as.matrix(W[4]))
  odds = exp(scores - stopGradient(rowMaxs(scores)))
  total = sum(tanh((odds / rowSums(odds)) %*% as.matrix(W[3])) * D)
}
own = function(matrix[double] Q, matrix[double] K, matrix[double] V, matrix[double] D, matrix[double] mask, int B,
               int H) return (list[unknown] all) {
  [total, all] = grad("own_loss", list(Q, K, V, matrix(0.5, 1, 1)), D)
}
"""


@pytest.fixture
def small_bands(plan_everything, thresholds):
    thresholds(quadratic_ratio=2, gpu_band_cells=1000)


def operands(steps, batch=2, heads=2, key_heads=2, features=4):
    draw = np.random.default_rng(steps)
    q, k, v, d = (draw.normal(size=(batch * steps, count * features)) for count in (heads, key_heads, key_heads, heads))
    return q, k, v, d, 1.0 * (draw.random((batch, steps)) < 0.8), batch, heads


def check(function, arrays, tolerance=1e-9, **settings):
    """The second run is replayed."""
    module, (wanted,) = Module(TEXT, force_gpu=True, **settings), Module(TEXT, eager=True).call(function, *arrays)
    for _ in range(2):
        for ours, theirs in zip(*module.call(function, *arrays), wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    return module


def ran_in_bands(module):
    trials = module.session.engine.gpu.device.trials
    return not trials.failed and any("bands" in path for path, _ in trials.passed)


@pytest.mark.parametrize("band_cells", [150, 400, 900, 1700], ids="{} cells".format)
@pytest.mark.parametrize("key_heads", [4, 2])
def test_a_training_step(gpu, small_bands, thresholds, band_cells, key_heads):
    """A band is part of a head, one or several heads, or whole sequences."""
    thresholds(gpu_band_cells=band_cells)
    assert ran_in_bands(check("step", operands(13, batch=3, heads=4, key_heads=key_heads)))


def test_a_cache_of_earlier_steps(gpu, small_bands):
    assert ran_in_bands(check("cached", operands(24)))


@pytest.mark.parametrize("seed", range(4))
def test_any_mask(gpu, small_bands, capsys, seed):
    pick = random.Random(seed)
    function, masked = ["by_grad", "by_hand"][seed % 2], on_cpu.MASKS[2 * seed]
    on_cpu.check(function, masked, pick.choice([2, 3]), pick.choice([33, 50]), 5, force_gpu=True)
    assert "is not used" not in capsys.readouterr().err


def test_a_hidden_nan_spreads_as_it_does_eagerly(gpu, small_bands):
    arrays = operands(24)
    arrays[2][20] = np.nan
    assert ran_in_bands(check("step", arrays))


@pytest.mark.parametrize(("function", "sizes"), [("step", {}), ("own", {"batch": 1, "heads": 1, "key_heads": 1})])
def test_peak_memory_is_linear_in_the_tokens(stand_in, small_bands, thresholds, function, sizes):
    """With the trial. The user's own layer has a learned scale, whose gradient is a sum over all pairs."""
    thresholds(gpu_band_cells=2000)
    peaks = []
    for steps in (100, 200):
        stand_in.peak = before = stand_in.used
        assert ran_in_bands(check(function, arrays := operands(steps, **sizes)))
        peaks.append(stand_in.peak - before)
    assert peaks[1] < 2 * peaks[0]
    assert peaks[1] < arrays[-1] * arrays[-2] * 200 * 200 * 8  # the weights alone


def test_weights_beyond_the_budget_stay_on_the_device(stand_in, small_bands, capsys):
    module = check("step", operands(100), gpu_memory=300_000, explain=True)
    assert ran_in_bands(module)
    assert "memory" not in capsys.readouterr().err


def test_a_steady_step_is_replayed_and_waits_only_for_its_results(stand_in, small_bands):
    module = check("step", arrays := operands(24))
    stand_in.reset_counts()
    stand_in.calls.clear()
    module.call("step", *arrays)
    assert stand_in.waits == 1
    assert stand_in.calls["replayed"] == stand_in.calls["fused"]


def test_small_attention_takes_no_more_launches_than_its_ops(stand_in, plan_everything, thresholds, monkeypatch):
    thresholds(gpu_graph_launches=10**9)

    def launches():
        module = check("step", arrays := operands(40))
        stand_in.reset_counts()
        module.call("step", *arrays)
        return stand_in.launches

    fused = launches()
    monkeypatch.setattr("dslc.lops.planner.tile_rows", lambda lops, *rest: lops)
    assert fused <= launches() - 3


def test_bands_that_fail_their_trial_step_aside(stand_in, small_bands, monkeypatch, capsys):
    blocks = strided_products.StridedProduct._blocks
    monkeypatch.setattr(strided_products.StridedProduct, "_blocks", lambda *given: blocks(*given[:-1], 0))
    check("step", operands(24))
    assert capsys.readouterr().err.count("work in bands of rows is not used on this GPU") == 1


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-9), ("float32", 2e-3)])
@pytest.mark.parametrize(("steps", "batch", "heads"), [(1024, 3, 8), (5000, 1, 1)])
def test_real_sizes_agree_with_the_cpu_and_repeat_exactly(hardware, steps, batch, heads, precision, tolerance):
    arrays = operands(steps, batch, heads, heads, 64)
    module = check("step", arrays, tolerance, precision=precision)
    assert ran_in_bands(module)
    np.testing.assert_array_equal(module.call("step", *arrays), module.call("step", *arrays))
