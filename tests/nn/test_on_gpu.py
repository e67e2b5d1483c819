"""The library on the GPU. The conformance cases run there from tests/backends/cuda."""

import pytest

from tests.nn.library import assert_close, narrow_alexnet, normal
from tests.running import Module

ALEXNET_STEP = """
    source("nn/networks/alexnet.dml") as alexnet
    step = function(matrix[double] X, matrix[double] dout, list[unknown] model) return (list[unknown] model) {
      [probs, cache, emas] = alexnet::forward_with_bn(X, 1, 63, 67, model, "train", 1.0)
      [dX, gradients] = alexnet::backward_with_bn(dout, cache, model, 1, 63, 67, 1.0)
      velocity = alexnet::init_lars_optim_params(model)
      [model, velocity] = alexnet::update_params_with_lars(model, gradients, 0.5, 0.9, 0.001, 0.1, velocity)
    }"""


@pytest.mark.usefixtures("gpu")
def test_an_alexnet_step_gives_what_the_cpu_gives():
    arguments = [*normal((2, 63 * 67), (2, 3)), narrow_alexnet(True)]
    on_device, on_host = (Module(ALEXNET_STEP, **{mode: True}) for mode in ("force_gpu", "eager"))
    assert_close(on_device.call("step", *arguments), on_host.call("step", *arguments), 1e-8)
