"""Pooling of column-major images, a few channels at a time so that every tap finds them in cache."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from dslc.backends.cpu.threads import pieces
from dslc.lops.placement import CPU
from dslc.ops import nn
from dslc.ops.windows import Window
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cpu.host import Host

_TILE_CELLS = 100_000


def _inputs(images: Array, window: Window) -> Array:
    return images.T.reshape(window.channels, window.down.size, window.across.size, -1).transpose(0, 3, 1, 2)


def _outputs(maps: Array, window: Window) -> Array:
    return maps.T.reshape(window.channels, window.down.out, window.across.out, -1).transpose(0, 3, 1, 2)


def _in_tiles(host: Host, pool: Callable[..., None], views: Sequence[Array], window: Window) -> None:
    tiles = pieces(window.channels, max(view.size for view in views) // _TILE_CELLS)
    host.threads.map(lambda tile: pool(np, *[view[tile] for view in views], window), tiles)


def _pooled(host: Host, pool: Callable[..., None], images: Array, window: Window) -> Array:
    result = host.empty((len(images), window.channels * window.out_pixels), "F")
    _in_tiles(host, pool, [_inputs(images, window), _outputs(result, window)], window)
    return result


@nn.max_pool.tune(CPU)
def max_pool(host: Host, images: Array, window: Window) -> Array:
    return _pooled(host, nn.take_maxima, images, window)


@nn.avg_pool.tune(CPU)
def avg_pool(host: Host, images: Array, window: Window) -> Array:
    return _pooled(host, nn.take_means, images, window)


@nn.max_pool_backward.tune(CPU)
def max_pool_backward(
    host: Host, images: Array, pooled: Array, gradients: Array, window: Window, rectified: bool
) -> Array:
    def route(xp: Array, source: Array, *rest: Array) -> None:
        nn.route_to_maxima(xp, xp.maximum(source, 0) if rectified else source, *rest)

    result = host.empty(images.shape, "F")
    views = [_inputs(images, window), _outputs(pooled, window), _outputs(gradients, window), _inputs(result, window)]
    _in_tiles(host, route, views, window)
    return result


@nn.avg_pool_backward.tune(CPU)
def avg_pool_backward(host: Host, gradients: Array, images: int, window: Window) -> Array:
    result = host.empty((images, window.channels * window.pixels), "F")
    _in_tiles(host, nn.spread_evenly, [_outputs(gradients, window), _inputs(result, window)], window)
    return result
