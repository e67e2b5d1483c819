"""Chains of row reductions are one launch, and give what the eager run gives."""

import numpy as np
import pytest

from dslc.backends.cuda import row_kernels
from tests.backends.cuda.compilers import compile_for_device, require_nvrtc
from tests.programs import TallProgram
from tests.running import Module

LAYERS = """
source("nn/layers/layer_norm.dml") as layer_norm
source("nn/layers/rms_norm.dml") as rms_norm
source("nn/layers/softmax.dml") as softmax
source("nn/layers/softmax_cross_entropy_loss.dml") as entropy
source("nn/layers/label_cross_entropy_loss.dml") as label_entropy
by_labels = function(matrix[double] X, matrix[double] labels) return (double loss) {{
  loss = label_entropy::forward(X, labels)
}}
f = function(matrix[double] X, matrix[double] D, matrix[double] g, matrix[double] labels) return (list[unknown] all) {{
  {}
}}
"""
# A sum over the rows, as for a norm's scale or a loss, takes one launch more, and so does dividing a loss.
LAUNCHES = {
    "all = list(layer_norm::forward(X, g, g, 1e-5))": 1,
    "[dX, dg, db] = layer_norm::backward(D, X, g, g, 1e-5); all = list(dX, dg, db)": 2,
    "all = list(rms_norm::forward(X, g, 1e-6))": 1,
    "[dX, dg] = rms_norm::backward(D, X, g, 1e-6); all = list(dX, dg)": 2,
    "all = list(softmax::forward(X))": 1,
    "all = list(softmax::backward(D, X))": 1,
    "all = list(as.matrix(entropy::forward(X, D)))": 3,
    "all = list(entropy::backward(X, D))": 1,
}
OWN_LAYER = (
    "E = exp(X * g - rowMaxs(X)); P = E / rowSums(E); all = list(P - rowMins(P * D), rowSums(P * X), sum(P * D))"
)


def operands(rows, cols):
    draw = np.random.default_rng(rows)
    labels = draw.integers(1, cols + 1, (rows, 1)) * 1.0
    return [*draw.normal(size=(2, rows, cols)), draw.normal(size=(1, cols)), labels]


def check(body, arrays, tolerance=1e-10, **settings):
    """The second run is replayed."""
    module = Module(LAYERS.format(body), force_gpu=True, **settings)
    (wanted,) = Module(LAYERS.format(body), eager=True).call("f", *arrays)
    for _ in range(2):
        for ours, theirs in zip(*module.call("f", *arrays), wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    return module


def trials_of(module):
    return module.session.engine.gpu.device.trials


@pytest.mark.parametrize("body", LAUNCHES)
def test_a_layer_agrees_with_the_eager_run(gpu, body):
    trials = trials_of(check(body, operands(*((4099, 768) if gpu == "hardware" else (9, 40)))))
    assert trials.passed and not trials.failed


@pytest.mark.parametrize(("body", "launches"), LAUNCHES.items())
def test_the_launches_of_a_layer(stand_in, body, launches):
    module = check(body, arrays := operands(9, 40))
    stand_in.reset_counts()
    module.call("f", *arrays)
    assert stand_in.launches == launches


def test_a_loss_on_labels_and_its_gradient_take_one_launch_each_on_the_logits(gpu, capsys):
    body = '[loss, dX] = grad("by_labels", X, labels); all = list(dX, as.matrix(loss))'
    check(body, operands(9, 40), explain=True)
    plans = capsys.readouterr().err
    assert plans.count("row kernel over 9 rows") == plans.count("gpu  fused loop over 9x40") == 1


@pytest.mark.parametrize("shape", [(1, 70), (67, 3), (5, 300), (3, 2048), (2, 2049), (2, 4500)], ids=str)
def test_rows_of_any_length(gpu, shape):
    """In part of a warp, in several warps, in more registers, and too long for those."""
    trials = trials_of(check(OWN_LAYER, operands(*shape)))
    assert trials.passed and not trials.failed


def test_float32_with_cells_that_are_not_finite(gpu):
    arrays = operands(5, 300)
    arrays[0][0, 7], arrays[0][1, 299], arrays[0][2, :9], arrays[0][3] = np.nan, np.inf, -np.inf, -np.inf
    assert not trials_of(check("all = list(softmax::backward(D, X))", arrays, 1e-5, precision="float32")).failed


def test_slices_and_results_in_the_memory_of_operands(gpu):
    body = """Y = cumsum(X); r = cumsum(labels)
      for (i in 1:2) { Y = (Y - rowMeans(Y * r)) / (1 + rowSums(D[, i:(i + 4)] ^ 2)); r = r / rowMaxs(abs(Y)) }
      all = list(Y, r, X[, 3:9] / rowSums(X[, 2:8] ^ 2))"""
    assert not trials_of(check(body, operands(9, 40))).failed


def test_rows_that_grow_share_a_plan(gpu):
    body = """S = X[, 1:3]
      while (sum(S) < 1e9 & ncol(S) < 30) { S = softmax::forward(cbind(S, D[, ncol(S)]) * 3) }
      all = list(S)"""
    module = check(body, operands(9, 40))
    assert trials_of(module).passed and not trials_of(module).failed
    assert module.session.engine.statistics.plans < 20


@pytest.mark.parametrize("seed", range(6))
def test_generated_program(gpu, tile_everything, thresholds, capsys, seed):
    thresholds(gpu_band_cells=200)
    TallProgram(seed, statements=6).check(force_gpu=True)
    assert "is not used" not in capsys.readouterr().err


def test_a_kernel_that_fails_its_trial_steps_aside(stand_in, monkeypatch, capsys):
    render = row_kernels.render_rows
    monkeypatch.setattr(row_kernels, "render_rows", lambda *given: render(*given).replace("half > 0", "half > 1"))
    check("all = list(softmax::backward(D, X))", operands(9, 40))
    assert capsys.readouterr().err.count("the fused row kernel is not used on this GPU") == 1


def test_a_group_with_no_room_runs_on_the_cpu(stand_in, capsys):
    check("all = list(softmax::backward(D, X))", operands(9, 40), gpu_memory=9 * 40 * 8 * 3)
    assert "row kernel does not fit in GPU memory" in capsys.readouterr().err


@pytest.mark.parametrize(("precision", "cols"), [("float32", 300), ("float64", 4500)])
def test_nvrtc_compiles_a_row_kernel(stand_in, precision, cols):
    require_nvrtc()
    check(OWN_LAYER, operands(2, cols), 1e-3, precision=precision)
    ((source, options),) = [each for each in stand_in.sources if "__shfl_xor_sync" in each[0]]
    assert b"fused" in compile_for_device(source, options)
