"""Depthwise convolution of column-major images and its gradients: in NumPy at first, and compiled once it is hot."""

from __future__ import annotations

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.llvm_depthwise import render_correlation, render_gathering
from dslc.backends.cpu.windows.taps import overlap, reads_along, reordered
from dslc.backends.llvm.jit import kernel, vector_lanes
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import depthwise as ops
from dslc.ops.depthwise import by_input, by_output, by_tap
from dslc.ops.op import CPU, kernel_for
from dslc.ops.windows import Window
from dslc.values.matrix import Array

_SECONDS_PER_PRODUCT = 3e-9
_VECTORS = 4  # side by side, so that no sum waits for the one before it


def _is_hot(host: Resources, map_cells: int, window: Window) -> bool:
    return host.heat.family_is_hot("depthwise", map_cells * window.area * _SECONDS_PER_PRODUCT)


def _tasks(maps: Array) -> list[slice]:
    return pieces(len(maps), min(16, maps.size // THRESHOLDS.depthwise_task_cells))


def _width(host: Resources, run: int) -> int:
    lanes = vector_lanes(host.dtype)
    return lanes * (_VECTORS if run > 2 * lanes else 2 if run > lanes else 1)


def _gather(host: Resources, source: Array, filters: Array, target: Array, window: Window, backward: bool) -> None:
    """Both are channel x filter of that channel x row x column x image."""
    down, across = reads_along(window.down, backward), reads_along(window.across, backward)
    weights = np.ascontiguousarray(reordered(reordered(by_tap(filters, window), 2, down.order), 3, across.order))
    tables = [np.c_[each.sources, each.taps, each.counts] for each in (down, across)]
    gather = kernel(render_gathering, host.dtype, _width(host, source.shape[4]))
    sizes = (target.shape[1], source.shape[1], *target.shape[2:], source[0, 0].size, source[0, 0, 0].size)

    def compute(part: slice) -> None:
        channels = (part.stop - part.start) * target.shape[1]
        gather(source[part], weights[part], target[part], *tables, channels, *sizes, window.area, window.across.taps)

    host.threads.map(compute, _tasks(target))


@kernel_for(CPU, ops.depthwise)
def depthwise(host: Resources, images: Array, filters: Array, window: Window) -> Array:
    shape = (len(images), len(filters) * window.out_pixels)
    if not _is_hot(host, shape[0] * shape[1], window):
        return ops.depthwise.kernel(np, images, filters, window)
    result = host.empty(shape, "F")
    _gather(host, by_input(images, window), filters, by_output(result, window), window, backward=False)
    return result


@kernel_for(CPU, ops.depthwise_backward_data)
def depthwise_backward_data(host: Resources, filters: Array, gradients: Array, window: Window) -> Array:
    if not _is_hot(host, gradients.size, window):
        return ops.depthwise_backward_data.kernel(np, filters, gradients, window)
    result = host.empty((len(gradients), window.channels * window.pixels), "F")
    _gather(host, by_output(gradients, window), filters, by_input(result, window), window, backward=True)
    return result


@kernel_for(CPU, ops.depthwise_backward_filter)
def depthwise_backward_filter(
    host: Resources, images: Array, gradients: Array, filter_count: int, window: Window
) -> Array:
    if not _is_hot(host, gradients.size, window):
        return ops.depthwise_backward_filter.kernel(np, images, gradients, filter_count, window)
    source, maps, count, across = by_input(images, window), by_output(gradients, window), len(images), window.across
    down = reads_along(window.down, False)
    in_map, in_image, pixels = overlap(across, slice(0, across.out), slice(0, across.size))
    # At a stride of 1, the pixels of a row are one run.
    runs = (np.minimum(pixels, 1), pixels * count) if across.stride == 1 else (pixels, np.full_like(pixels, count))
    tables = np.c_[down.sources, down.taps, down.counts], np.c_[in_map * count, in_image * count, *runs]
    width = _width(host, int(runs[1].max()))
    sums = np.zeros((*maps.shape[:2], window.area, width), host.dtype)
    correlate = kernel(render_correlation, host.dtype, width)
    sizes = (*maps.shape[1:3], across.taps, window.area, maps[0, 0, 0].size, source[0].size, source[0, 0, 0].size)

    def compute(part: slice) -> None:
        filters = (part.stop - part.start) * maps.shape[1]
        correlate(source[part], maps[part], sums[part], *tables, filters, *sizes, count, count * across.stride)

    host.threads.map(compute, _tasks(maps))
    return sums.sum(axis=3).reshape(filter_count, window.area)
