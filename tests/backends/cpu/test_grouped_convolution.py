"""Grouped and depthwise convolution, against a plain one whose filters are zero outside their group."""

import random

import numpy as np
import pytest

from tests.running import Module

TEXT = """f = function(matrix[double] X, matrix[double] W)
    return (matrix[double] Y, matrix[double] dX, matrix[double] dW) {{
  Y = conv2d(X, W, {0})
  dX = conv2d_backward_data(W, sin(Y), {0})
  dW = conv2d_backward_filter(X, sin(Y), {0})
}}"""


def check(seed, tolerance=1e-12, **settings):
    pick, draw = random.Random(seed), np.random.default_rng(seed)
    images, groups, inputs, outputs = (pick.choice(each) for each in ([1, 5, 8, 37], [2, 5], [1, 1, 1, 3], [1, 1, 2]))
    size, padding = [pick.choice([1, 4, 9]) for _ in "hw"], [pick.choice([0, 1, 3]) for _ in "hw"]
    taps = [pick.randint(1, min(5, side + 2 * pad)) for side, pad in zip(size, padding, strict=True)]
    common = f"input_shape={[images, groups * inputs, *size]}, stride={pick.choices([1, 2, 3], k=2)}, padding={padding}"
    X = draw.normal(size=(images, groups * inputs * np.prod(size)))
    W = draw.normal(size=(groups * outputs, inputs * np.prod(taps))) / 4
    within = np.kron(np.eye(groups), np.ones((outputs, W.shape[1]))) == 1
    plain = Module(TEXT.format(f"{common}, filter_shape={[len(W), groups * inputs, *taps]}"), eager=True)
    Y, dX, dW = plain.call("f", X, np.tile(W, groups) * within)
    grouped = Module(TEXT.format(f"{common}, filter_shape={[len(W), inputs, *taps]}, groups={groups}"), **settings)
    if settings.get("force_gpu"):
        grouped.call("f", -X, 2 * W)  # the second call is replayed as a batch
    for got, wanted in zip(grouped.call("f", X, W), (Y, dX, dW[within].reshape(W.shape)), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(initial=1))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("settings", [{"eager": True}, {}])
def test_in_numpy(plan_everything, settings, seed):
    check(seed, **settings)


@pytest.mark.parametrize("seed", range(60))
def test_compiled(compile_everything, thresholds, seed):
    thresholds(depthwise_task_cells=50)
    check(seed, *([1e-5] * (seed % 4 == 0)), precision="float64" if seed % 4 else "float32")


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("seed", range(16))
def test_on_the_device(seed):
    check(seed, force_gpu=True)


def test_groups_must_divide_the_channels_and_the_filters(dslc):
    script = (
        "Y = conv2d(matrix(1, 1, 4), matrix(1, 3, 2), input_shape=[1, 4, 1, 1], filter_shape=[3, 2, 1, 1], groups=2)"
    )
    assert "groups is 2, but it must divide the 4 channels and 3 filters" in dslc.refuses(script)
