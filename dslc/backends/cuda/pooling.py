"""Pooling of column-major images, and its gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dslc.backends.cuda.source import THREADS, channel_grid, geometry
from dslc.ops import nn
from dslc.ops.op import GPU, kernel_for
from dslc.ops.windows import Window
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device


def _fill(device: Device, name: str, operands: tuple[Array, ...], result: Array, window: Window, *more: Any) -> Array:
    grid = channel_grid(device.full_grid, result.size // window.channels, window.channels)
    device.function(name)(grid, (THREADS,), (*operands, result, geometry(window, len(result)), *more))
    return result


def _pooled(device: Device, name: str, images: Array, window: Window) -> Array:
    return _fill(device, name, (images,), device.empty((len(images), window.channels * window.out_pixels), "F"), window)


@kernel_for(GPU, nn.max_pool)
def max_pool(device: Device, images: Array, window: Window) -> Array:
    return _pooled(device, "max_pool", images, window)


@kernel_for(GPU, nn.avg_pool)
def avg_pool(device: Device, images: Array, window: Window) -> Array:
    return _pooled(device, "avg_pool", images, window)


@kernel_for(GPU, nn.max_pool_backward)
def max_pool_backward(
    device: Device, images: Array, pooled: Array, gradients: Array, window: Window, rectified: bool
) -> Array:
    winners = device.xp.ndarray(pooled.shape, "int32")
    _fill(device, "find_winners", (images, pooled), winners, window, int(rectified))
    return _fill(device, "max_unpool", (winners, gradients), device.empty(images.shape, "F"), window)


@kernel_for(GPU, nn.avg_pool_backward)
def avg_pool_backward(device: Device, gradients: Array, images: int, window: Window) -> Array:
    return _fill(
        device, "avg_unpool", (gradients,), device.empty((images, window.channels * window.pixels), "F"), window
    )
