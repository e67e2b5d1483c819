"""Pooling of column-major images, a few channels at a time so that every tap finds them in cache."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.llvm_pooling import render_max_pooling
from dslc.backends.cpu.windows.taps import reads_along
from dslc.backends.cpu.windows.views import by_input, by_output
from dslc.backends.llvm.jit import MIN_LANES, kernel, vector_lanes
from dslc.ops import nn
from dslc.ops.op import CPU, kernel_for
from dslc.ops.windows import Window
from dslc.values.matrix import Array

_TILE_CELLS = 100_000
_SECONDS_PER_TAP = 3e-9


def _in_tiles(host: Resources, pool: Callable[..., None], views: Sequence[Array], window: Window) -> None:
    """`pool` takes arrays whose last two axes are the image's."""
    tiles = pieces(window.channels, max(view.size for view in views) // _TILE_CELLS)
    host.threads.map(lambda tile: pool(np, *[view[tile].transpose(0, 3, 1, 2) for view in views], window), tiles)


def _pooled(host: Resources, pool: Callable[..., None], images: Array, window: Window) -> Array:
    result = host.empty((len(images), window.channels * window.out_pixels), "F")
    _in_tiles(host, pool, [by_input(images, window), by_output(result, window)], window)
    return result


def _is_hot(host: Resources, images: Array, window: Window) -> bool:
    taps = len(images) * window.channels * window.out_pixels * window.area
    return host.heat.family_is_hot("pooling", taps * _SECONDS_PER_TAP)


@lru_cache(maxsize=256)
def _windows(window: Window) -> Array:
    """The first pixel, the height and the width of the part of each window that is inside the image."""
    down, across = reads_along(window.down, backward=False), reads_along(window.across, backward=False)
    fields = down.sources[:, None] * window.across.size + across.sources, down.counts[:, None], across.counts
    return np.stack(np.broadcast_arrays(*fields), axis=-1).reshape(-1, len(fields))


def _compiled_max_pooling(host: Resources, window: Window, matrices: Sequence[Array], rectified: bool) -> None:
    """`matrices` are the images and the maxima, and backward also the gradients of the maxima and the images."""
    images, backward, wide = len(matrices[0]), len(matrices) > 2, 2 * vector_lanes(host.dtype)
    slabs, windows = [matrix.T.reshape(window.channels, -1) for matrix in matrices], _windows(window)
    strides = (window.pixels * images, window.across.size * images, images)
    passes, first = [], 0
    for width in dict.fromkeys((wide, wide // 2, 4, 1)):
        if groups := (images - first) // width:
            by_channel = width == 1 and not backward and window.channels >= MIN_LANES
            options = (MIN_LANES if by_channel else width, backward, rectified, by_channel)
            passes.append((kernel(render_max_pooling, host.dtype, *options), first, groups))
            first += groups * width

    def pool(channels: slice) -> None:
        if backward:
            slabs[3][channels] = 0
        for run, first, groups in passes:
            arrays = [*(slab[channels, first:] for slab in slabs), 0, 0][:4]
            run(*arrays, windows, channels.stop - channels.start, len(windows), groups, *strides)

    most = window.channels // MIN_LANES if images % 4 else window.channels
    host.threads.map(pool, pieces(window.channels, min(matrices[0].size // _TILE_CELLS, most)))


@kernel_for(CPU, nn.max_pool)
def max_pool(host: Resources, images: Array, window: Window) -> Array:
    if not _is_hot(host, images, window):
        return _pooled(host, nn.take_maxima, images, window)
    result = host.empty((len(images), window.channels * window.out_pixels), "F")
    _compiled_max_pooling(host, window, [images, result], rectified=False)
    return result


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
    if _is_hot(host, images, window):
        _compiled_max_pooling(host, window, [images, pooled, gradients, result], rectified)
    else:
        outputs = [by_output(pooled, window), by_output(gradients, window)]
        _in_tiles(host, route, [by_input(images, window), *outputs, by_input(result, window)], window)
    return result


@kernel_for(CPU, nn.avg_pool_backward)
def avg_pool_backward(host: Resources, gradients: Array, images: int, window: Window) -> Array:
    result = host.empty((images, window.channels * window.pixels), "F")
    _in_tiles(host, nn.spread_evenly, [by_output(gradients, window), by_input(result, window)], window)
    return result
