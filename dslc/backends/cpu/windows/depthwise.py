"""Depthwise convolution of column-major images and its gradients, once it is hot."""

from __future__ import annotations

from itertools import product

import numpy as np

from dslc.backends.cpu.native.copies import add_up, clear, copy
from dslc.backends.cpu.native.jobs import Native
from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.runners import compiled_for
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.llvm_depthwise import render_correlation, render_gathering
from dslc.backends.cpu.windows.taps import overlap, reads_along, tap_groups
from dslc.backends.cpu.windows.views import input_view, output_view
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import depthwise as ops
from dslc.ops.windows import Window
from dslc.values.matrix import Shape

_WORK_PER_PRODUCT = 3  # nanoseconds in NumPy
_VECTORS = 4  # side by side, so that no sum waits for the one before it
_MAX_TASKS = 32


def _work(itemsize: int, first: Shape, second: Shape, *params: Window) -> int:
    window = params[-1]
    return max(first.cells, second.cells) * window.area * _WORK_PER_PRODUCT


def _by_channel(view: View, window: Window) -> View:
    """Channel x filter of that channel x the other axes."""
    return view.split(0, window.channels, len(view) // window.channels)


def _filters(operand: int, count: int, window: Window) -> View:
    return _by_channel(View(operand, (count, window.down.taps, window.across.taps)), window)


def _parts(maps: View) -> list[slice]:
    return pieces(len(maps), min(_MAX_TASKS, maps.size // THRESHOLDS.depthwise_task_cells))


def _width(lanes: int, run: int) -> int:
    return lanes * (_VECTORS if run > 2 * lanes else 2 if run > lanes else 1)


def _gathering(host: Resources, source: View, filters: View, target: View, window: Window, backward: bool) -> Native:
    source, target = _by_channel(source, window), _by_channel(target, window)
    tasks = Tasks(host, 3, max(source.size, target.size) * window.area / 8)
    tables = [np.column_stack(reads_along(axis, backward)) for axis in window[1:]]
    sizes = target.shape[1], source.shape[1], *target.shape[2:], *source.strides[1:3], window.area, window.across.taps
    for part in tasks.each(_parts(target)):
        weights = stored = filters[part]
        if backward:
            weights = tasks.scratch(*stored.shape)
            for (down, top), (across, left) in product(*(tap_groups(axis, backward) for axis in window[1:])):
                copy(tasks, stored[:, :, down, across], weights[:, :, top, left])
        arrays, channels = (source[part], weights, target[part], *tables), len(weights) * target.shape[1]
        tasks.run(render_gathering, [_width(tasks.lanes, source.shape[4])], *arrays, channels, *sizes)
    return tasks.native()


@compiled_for(ops.depthwise, "depthwise", _work)
def _forward(host: Resources, images: Shape, filters: Shape, window: Window) -> Native:
    target = output_view(2, Shape(images.rows, filters.rows * window.out_pixels), window)
    return _gathering(
        host, input_view(0, images.rows, window), _filters(1, filters.rows, window), target, window, False
    )


@compiled_for(ops.depthwise_backward_data, "depthwise", _work)
def _image_gradient(host: Resources, filters: Shape, gradients: Shape, window: Window) -> Native:
    source, target = output_view(1, gradients, window), input_view(2, gradients.rows, window)
    return _gathering(host, source, _filters(0, filters.rows, window), target, window, True)


@compiled_for(ops.depthwise_backward_filter, "depthwise", _work)
def _filter_gradient(host: Resources, images: Shape, gradients: Shape, filters: int, window: Window) -> Native:
    count, across = images.rows, window.across
    source, maps = input_view(0, count, window), _by_channel(output_view(1, gradients, window), window)
    tasks, result = Tasks(host, 3, maps.size * window.area / 8), _filters(2, filters, window)
    in_map, in_image, pixels = overlap(across, slice(0, across.out), slice(0, across.size))
    # At a stride of 1, the pixels of a row are one run.
    runs = (np.minimum(pixels, 1), pixels * count) if across.stride == 1 else (pixels, np.full_like(pixels, count))
    tables = np.column_stack(reads_along(window.down, False)), np.c_[in_map * count, in_image * count, *runs]
    width = _width(tasks.lanes, int(runs[1].max()))
    sizes = (
        *maps.shape[1:3],
        across.taps,
        window.area,
        maps.strides[2],
        *source.strides[:2],
        count,
        count * across.stride,
    )
    for part in tasks.each(_parts(maps)):
        sums = tasks.scratch(result[part].size, width)
        clear(tasks, sums.merged(0))
        arrays = source[part], maps[part], sums, *tables
        tasks.run(render_correlation, [width], *arrays, len(sums) // window.area, *sizes)
        add_up(tasks, sums.transpose(1, 0), result[part].merged(0))
    return tasks.native()
