"""Depthwise convolution of column-major images, and its gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dslc.backends.cuda.blas import Block
from dslc.backends.cuda.products import sum_parts
from dslc.backends.cuda.source import THREADS, blocks_for, channel_grid, geometry
from dslc.ops import depthwise
from dslc.ops.op import GPU, kernel_for
from dslc.ops.windows import Window
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device


@kernel_for(GPU, depthwise.depthwise)
def forward(device: Device, images: Array, filters: Array, window: Window) -> Array:
    result = device.empty((len(images), len(filters) * window.out_pixels), "F")
    grid = channel_grid(device.full_grid, len(images) * window.out_pixels, len(filters))
    sizes = (geometry(window, len(images)), len(filters) // window.channels)
    device.function("depthwise")(grid, (THREADS,), (images, filters, result, *sizes))
    return result


@kernel_for(GPU, depthwise.depthwise_backward_data)
def backward_data(device: Device, filters: Array, gradients: Array, window: Window) -> Array:
    result = device.empty((len(gradients), window.channels * window.pixels), "F")
    grid = channel_grid(device.full_grid, len(gradients) * window.pixels, window.channels)
    sizes = (geometry(window, len(gradients)), len(filters) // window.channels)
    device.function("depthwise_backward_data")(grid, (THREADS,), (filters, gradients, result, *sizes))
    return result


@kernel_for(GPU, depthwise.depthwise_backward_filter)
def backward_filter(device: Device, images: Array, gradients: Array, filter_count: int, window: Window) -> Array:
    at_once = min(filter_count, 2 * device.full_grid)
    count = min(2 * device.full_grid // at_once, blocks_for(len(images) * window.out_pixels))
    result, parts = device.empty((filter_count, window.area)), device.empty((count, filter_count * window.area))
    sizes = (geometry(window, len(images)), filter_count // window.channels)
    device.function("depthwise_backward_filter")((count, at_once), (THREADS,), (images, gradients, parts, *sizes))
    sum_parts(device, parts, window.area, Block(result.data.ptr, window.area))
    return result
