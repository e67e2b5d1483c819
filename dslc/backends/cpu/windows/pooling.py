"""Pooling of column-major images, a few channels at a time so that every tap finds them in cache."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from dslc.backends.cpu.native.copies import clear
from dslc.backends.cpu.native.jobs import Native
from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.runners import compiled_for
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.llvm_pooling import render_pooling
from dslc.backends.cpu.windows.taps import reads_along
from dslc.backends.cpu.windows.views import by_input, by_output, input_view, output_view
from dslc.backends.llvm.jit import MIN_LANES
from dslc.ops import nn
from dslc.ops.op import CPU, kernel_for
from dslc.ops.windows import Window
from dslc.values.matrix import Array, Shape

_TILE_CELLS = 100_000
_COMPILED_TILE_CELLS = 25_000
_WORK_PER_TAP = 3  # nanoseconds in NumPy


def _in_tiles(host: Resources, pool: Callable[..., None], views: Sequence[Array], window: Window) -> None:
    """`pool` takes arrays whose last two axes are the image's."""
    tiles = pieces(window.channels, max(view.size for view in views) // _TILE_CELLS)
    host.threads.map(lambda tile: pool(np, *[view[tile].transpose(0, 3, 1, 2) for view in views], window), tiles)


def _pooled(host: Resources, pool: Callable[..., None], images: Array, window: Window) -> Array:
    result = host.empty((len(images), window.channels * window.out_pixels), "F")
    _in_tiles(host, pool, [by_input(images, window), by_output(result, window)], window)
    return result


@kernel_for(CPU, nn.max_pool)
def max_pool(host: Resources, images: Array, window: Window) -> Array:
    return _pooled(host, nn.take_maxima, images, window)


@kernel_for(CPU, nn.avg_pool)
def avg_pool(host: Resources, images: Array, window: Window) -> Array:
    return _pooled(host, nn.take_means, images, window)


@kernel_for(CPU, nn.max_pool_backward)
def max_pool_backward(
    host: Resources, images: Array, pooled: Array, gradients: Array, window: Window, rectified: bool
) -> Array:
    def route(xp: Array, source: Array, *rest: Array) -> None:
        nn.route_to_maxima(xp, xp.maximum(source, 0) if rectified else source, *rest)

    result = host.empty(images.shape, "F")
    outputs = [by_output(pooled, window), by_output(gradients, window)]
    _in_tiles(host, route, [by_input(images, window), *outputs, by_input(result, window)], window)
    return result


@kernel_for(CPU, nn.avg_pool_backward)
def avg_pool_backward(host: Resources, gradients: Array, images: int, window: Window) -> Array:
    result = host.empty((images, window.channels * window.pixels), "F")
    _in_tiles(host, nn.spread_evenly, [by_output(gradients, window), by_input(result, window)], window)
    return result


def _work(itemsize: int, first: Shape, *others: object) -> int:
    window = next(each for each in others if isinstance(each, Window))
    return first.rows * window.channels * window.out_pixels * window.area * _WORK_PER_TAP


def _windows(window: Window) -> Array:
    """The first pixel, the height and the width of the part of each window that is inside the image."""
    down, across = reads_along(window.down, backward=False), reads_along(window.across, backward=False)
    fields = down.sources[:, None] * window.across.size + across.sources, down.counts[:, None], across.counts
    return np.stack(np.broadcast_arrays(*fields), axis=-1).reshape(-1, len(fields))


def _compiled(
    host: Resources, images: int, window: Window, operands: Sequence[int], area: int = 0, rectified: bool = False
) -> Native:
    """`operands` are the images and the maxima, and backward also the gradients of the maxima and of the images."""
    maps, backward = Shape(images, window.channels * window.out_pixels), len(operands) > 2
    views: list[View] = [
        output_view(operand, maps, window) if at in (1, 2) else input_view(operand, images, window)
        for at, operand in enumerate([*operands, *operands][:4])
    ]
    tasks, windows = Tasks(host, max(operands) + 1, maps.cells * window.area / 8), _windows(window)
    passes, first = [], 0
    for width in dict.fromkeys((2 * tasks.lanes, tasks.lanes, 4, 1)):
        if groups := (images - first) // width:
            by_channel = width == 1 and not backward and window.channels >= MIN_LANES
            passes.append(((MIN_LANES if by_channel else width, area, backward, rectified, by_channel), first, groups))
            first += groups * width
    most = window.channels // MIN_LANES if images % 4 else window.channels
    for channels in tasks.each(pieces(window.channels, min(views[0].size // _COMPILED_TILE_CELLS, most))):
        if backward:
            clear(tasks, views[3][channels].merged(0))
        for options, first, groups in passes:
            sizes = channels.stop - channels.start, len(windows), groups, *views[0].strides[:3]
            tasks.run(render_pooling, options, *(view[channels, 0, 0, first:] for view in views), windows, *sizes)
    return tasks.native()


@compiled_for(nn.max_pool, "pooling", _work)
def _maxima(host: Resources, images: Shape, window: Window) -> Native:
    return _compiled(host, images.rows, window, (0, 1))


@compiled_for(nn.avg_pool, "pooling", _work)
def _means(host: Resources, images: Shape, window: Window) -> Native:
    return _compiled(host, images.rows, window, (0, 1), window.area)


@compiled_for(nn.max_pool_backward, "pooling", _work)
def _routing(
    host: Resources, images: Shape, pooled: Shape, gradients: Shape, window: Window, rectified: bool
) -> Native:
    return _compiled(host, images.rows, window, (0, 1, 2, 3), rectified=rectified)


@compiled_for(nn.avg_pool_backward, "pooling", _work)
def _spreading(host: Resources, gradients: Shape, images: int, window: Window) -> Native:
    return _compiled(host, images, window, (1, 0, 0, 1), window.area)
