"""Convolution of column-major images and its gradients: through BLAS at first, and in compiled tiles once it is hot."""

from __future__ import annotations

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows import gemm
from dslc.backends.cpu.windows.gemm_tiles import tiles_of
from dslc.backends.cpu.windows.register_tiles import RegisterTile, register_tile
from dslc.backends.cpu.windows.views import by_input, by_output
from dslc.backends.cpu.windows.winograd_tiles import tiling_that_pays
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import nn
from dslc.ops.op import CPU, kernel_for
from dslc.ops.windows import Window
from dslc.values.matrix import Array

_SECONDS_PER_PRODUCT = 5e-11
_CHANNELS_PER_TASK = 64
_CELLS_PER_COPY = 50_000
_THIN_BELOW = 8  # channels, given as many images
_TASKS = 8  # of the filters' gradient


def _is_hot(host: Resources, window: Window, maps: Array) -> bool:
    """Counts the work. Never for 1x1 filters, whose images are their own columns."""
    products = maps.size * window.channels * window.area
    return not window.pointwise and host.heat.family_is_hot("convolution", products * _SECONDS_PER_PRODUCT)


def _register_tile(host: Resources, rows: int, cols: int) -> RegisterTile | None:
    """None leaves it to BLAS."""

    return register_tile(host.dtype, rows, cols)


def _gather_and_multiply(
    host: Resources, source: Array, weights: Array, bias: Array | None, target: Array, window: Window, backward: bool
) -> None:
    images, is_hot = source.shape[3], _is_hot(host, window, source if backward else target)
    if is_hot and (tiling := tiling_that_pays(window, len(source), len(target), images, False, source.itemsize)):
        from dslc.backends.cpu.windows import winograd

        if winograd.gather_and_multiply(host, tiling, source, weights, bias, target, backward):
            return
    if is_hot and (tile := _register_tile(host, len(target), images)):
        from dslc.backends.cpu.windows import direct

        direct.gather_and_multiply(host, tile, source, weights, bias, target, window, backward)
    else:
        tiles = tiles_of(window, images, len(source), backward)
        gemm.gather_and_multiply(host, source, weights, target, tiles, bias)


@kernel_for(CPU, nn.conv2d_bias)
def conv2d_bias(host: Resources, images: Array, filters: Array, bias: Array | None, window: Window) -> Array:
    result = host.empty((len(images), len(filters) * window.out_pixels), "F")
    source, target = by_input(images, window), by_output(result, window)
    _gather_and_multiply(host, source, nn.by_tap(filters, window), bias, target, window, backward=False)
    return result


@kernel_for(CPU, nn.conv2d)
def conv2d(host: Resources, images: Array, filters: Array, window: Window) -> Array:
    return conv2d_bias(host, images, filters, None, window)


@kernel_for(CPU, nn.conv2d_backward_data)
def conv2d_backward_data(host: Resources, filters: Array, gradients: Array, window: Window) -> Array:
    result = host.empty((len(gradients), window.channels * window.pixels), "F")
    source, target = by_output(gradients, window), by_input(result, window)
    _gather_and_multiply(host, source, nn.by_tap(filters, window).swapaxes(0, 1), None, target, window, backward=True)
    return result


@kernel_for(CPU, nn.conv2d_backward_filter)
def conv2d_backward_filter(
    host: Resources, images: Array, gradients: Array, filter_count: int, window: Window
) -> Array:
    """Tasks split the input channels where there are many, and else each sum their own share of the pixels."""
    source, maps = by_input(images, window), by_output(gradients, window)
    is_hot = _is_hot(host, window, maps)
    if is_hot and window.channels < _THIN_BELOW <= len(images):
        from dslc.backends.cpu.windows import thin_gradient

        return thin_gradient.filter_gradient(host, source, maps, window)
    if is_hot and (tiling := tiling_that_pays(window, len(source), filter_count, len(images), True, maps.itemsize)):
        from dslc.backends.cpu.windows import winograd

        if (found := winograd.filter_gradient(host, tiling, source, maps)) is not None:
            return found
    parts = pieces(window.channels, min(_TASKS, window.channels // _CHANNELS_PER_TASK) // 2 * 2, 16)
    shares = _TASKS // len(parts) if len(parts) <= 2 else 1

    if is_hot and (tile := _register_tile(host, filter_count, window.channels)):
        from dslc.backends.cpu.windows import direct

        blocks = direct.gradient_blocks(window, len(images), THRESHOLDS.direct_products_per_tile)
        shares = min(shares, len(blocks))

        def partial_sum(channels: slice, share: int) -> Array:
            return direct.filter_gradient(host, tile, source[channels], maps, blocks[share::shares], window)
    else:
        tiles = [each for each in tiles_of(window, len(images), window.channels, False) if all(each.taps)]
        padded, shares = gemm.Source(host, source, tiles), max(1, min(shares, len(tiles)))

        def partial_sum(channels: slice, share: int) -> Array:
            return gemm.filter_gradient(host, padded, channels, maps, tiles[share::shares], window)

    totals = host.threads.map(
        lambda task: partial_sum(*task), [(part, share) for part in parts for share in range(shares)]
    )
    result = host.empty((filter_count, window.channels * window.area))

    def collect(part: int) -> None:
        first, *rest = totals[part * shares : (part + 1) * shares]
        for other in rest:
            first += other
        _copy_by_tap(first.transpose(0, 3, 1, 2), nn.by_tap(result, window)[:, parts[part]])

    host.threads.map(collect, range(len(parts)))
    return result


def _copy_taps(host: Resources, source: Array, target: Array, blank: Array | None = None) -> None:
    """Both are filter x channel x tap x tap. `blank` is zeroed first."""

    def copy(part: slice) -> None:
        if blank is not None:
            blank[part] = 0
        _copy_by_tap(source[part], target[part])

    host.threads.map(copy, pieces(len(source), (source if blank is None else blank).size // _CELLS_PER_COPY))


def _copy_by_tap(source: Array, target: Array) -> None:
    """NumPy is slow along a short innermost axis."""
    for tap in np.ndindex(source.shape[2:]):
        target[..., *tap] = source[..., *tap]


@kernel_for(CPU, nn.crop_taps)
def crop_taps(host: Resources, filters: Array, window: Window, rows: range, cols: range) -> Array:
    kept = nn.by_tap(filters, window)[..., rows.start : rows.stop, cols.start : cols.stop]
    result = host.empty(kept.shape)
    _copy_taps(host, kept, result)
    return result.reshape(len(filters), -1)


@kernel_for(CPU, nn.pad_taps)
def pad_taps(host: Resources, cropped: Array, window: Window, rows: range, cols: range) -> Array:
    result = host.empty((len(cropped), window.channels * window.area))
    kept = nn.by_tap(result, window)[..., rows.start : rows.stop, cols.start : cols.stop]
    _copy_taps(host, cropped.reshape(kept.shape), kept, blank=result)
    return result
