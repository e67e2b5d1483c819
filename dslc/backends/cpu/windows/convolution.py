"""Convolution of column-major images and its gradients: through BLAS, and by the method that suits once it is hot."""

from __future__ import annotations

from collections.abc import Callable

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.runners import compiled_for
from dslc.backends.cpu.windows import gemm, methods
from dslc.backends.cpu.windows.gemm_tiles import tiles_of
from dslc.backends.cpu.windows.views import by_input, by_output
from dslc.ops import nn
from dslc.ops.op import CPU, Op, kernel_for
from dslc.ops.windows import Window
from dslc.values.matrix import Array

_KERNELS = 4  # that the first convolution compiles
_PYTHON_WORK = 300_000  # nanoseconds around the products of one


@kernel_for(CPU, nn.conv2d_bias)
def conv2d_bias(host: Resources, images: Array, filters: Array, bias: Array | None, window: Window) -> Array:
    result = host.empty((len(images), len(filters) * window.out_pixels), "F")
    source, target = by_input(images, window), by_output(result, window)
    tiles = tiles_of(window, len(images), window.channels, backward=False)
    gemm.gather_and_multiply(host, source, nn.by_tap(filters, window), target, tiles, bias)
    return result


@kernel_for(CPU, nn.conv2d)
def conv2d(host: Resources, images: Array, filters: Array, window: Window) -> Array:
    return conv2d_bias(host, images, filters, None, window)


@kernel_for(CPU, nn.conv2d_backward_data)
def conv2d_backward_data(host: Resources, filters: Array, gradients: Array, window: Window) -> Array:
    result = host.empty((len(gradients), window.channels * window.pixels), "F")
    source, target = by_output(gradients, window), by_input(result, window)
    tiles = tiles_of(window, len(gradients), len(filters), backward=True)
    gemm.gather_and_multiply(host, source, nn.by_tap(filters, window).swapaxes(0, 1), target, tiles, None)
    return result


@kernel_for(CPU, nn.conv2d_backward_filter)
def conv2d_backward_filter(
    host: Resources, images: Array, gradients: Array, filter_count: int, window: Window
) -> Array:
    result = host.empty((filter_count, window.channels * window.area))
    source, maps = by_input(images, window), by_output(gradients, window)
    gemm.filter_gradient(host, source, maps, nn.by_tap(result, window), window)
    return result


def _work(op: Op) -> Callable[..., int]:
    count = op.multiply_adds
    assert count is not None
    return lambda itemsize, *arguments: count(*arguments) * itemsize // 100 + _PYTHON_WORK


for _op, _build in (
    (nn.conv2d, methods.forward),
    (nn.conv2d_bias, methods.forward_with_bias),
    (nn.conv2d_backward_data, methods.image_gradient),
    (nn.conv2d_backward_filter, methods.filter_gradient),
):
    compiled_for(_op, "convolution", _work(_op), _KERNELS)(_build)
