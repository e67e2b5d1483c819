"""Convolution of column-major images and its gradients: each tile is one gather and one matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dslc.backends.cpu.conv_tiles import Tile, tiles_of
from dslc.backends.cpu.threads import pieces
from dslc.lops.placement import CPU
from dslc.ops import nn
from dslc.ops.windows import Window
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cpu.host import Host

_MIN_TASKS = 4
_MIN_CHANNELS_PER_TASK = 64
_PARTIAL_SUMS = 8


def _inputs(images: Array, window: Window) -> Array:
    return images.T.reshape(-1, window.down.size, window.across.size, len(images))


def _outputs(maps: Array, window: Window) -> Array:
    return maps.T.reshape(-1, window.down.out, window.across.out, len(maps))


def _filters(filters: Array, window: Window) -> Array:
    return filters.reshape(len(filters), window.channels, window.down.taps, window.across.taps)


def _as_slices(*ranges: range) -> list[slice]:
    return [slice(each.start, each.stop, each.step) for each in ranges]


def _pixels(maps: Array, tile: Tile) -> Array:
    return maps[:, *_as_slices(tile.down.targets, tile.across.targets), tile.images]


def _as_matrix(block: Array) -> Array | None:
    """A view with one row for each index of the first axis, if BLAS can work on one."""
    return block.reshape(len(block), -1) if block[0].flags.c_contiguous else None


class _Source:
    """Images as channel x row x column x image, with a border of zeros where the tiles read outside them."""

    def __init__(self, host: Host, images: Array, tiles: Sequence[Tile]) -> None:
        self._host = host
        channels, height, width, count = images.shape
        used = [tile for tile in tiles if all(tile.taps)]
        (self._top, bottom), (self._left, right) = (
            (-min([0, *(run.reach[0] for run in runs)]), max([size, *(run.reach[1] + 1 for run in runs)]))
            for size, runs in ((height, {tile.down for tile in used}), (width, {tile.across for tile in used}))
        )
        self._cells = images
        if (self._top + bottom, self._left + right) != (height, width):
            self._cells = host.empty((channels, self._top + bottom, self._left + right, count))

            def pad(part: slice) -> None:
                self._cells[part] = 0
                self._cells[part, self._top : self._top + height, self._left : self._left + width] = images[part]

            host.threads.map(pad, pieces(channels, self._cells.size // 100_000))

    def columns(self, tile: Tile, channels: slice) -> Array:
        """One row for each tap and channel, and one column for each pixel and image."""
        down, across = tile.down, tile.across
        by_channel, by_row, by_col, by_image = self._cells.strides
        shape = [len(down.taps), len(across.taps), channels.stop - channels.start]
        shape += [len(down.targets), len(across.targets), tile.images.stop - tile.images.start]
        strides = (
            down.tap_step * by_row,
            across.tap_step * by_col,
            by_channel,
            down.step * by_row,
            across.step * by_col,
            by_image,
        )
        offset = (down.source + self._top) * by_row + (across.source + self._left) * by_col
        offset += channels.start * by_channel + tile.images.start * by_image
        view = np.ndarray(shape, self._cells.dtype, self._cells, offset, strides)
        if shape[:2] == [1, 1] and (matrix := _as_matrix(view[0, 0])) is not None:
            return matrix
        gathered = self._host.empty(shape)
        np.copyto(gathered, view)
        return gathered.reshape(-1, tile.columns)


def _split_channels(channels: int, tasks: int) -> list[slice]:
    return pieces(channels, min(-(-_MIN_TASKS // tasks), channels // _MIN_CHANNELS_PER_TASK), 8)


def _gather_and_multiply(
    host: Host, images: Array, weights: Array, target: Array, tiles: Sequence[Tile], bias: Array | None
) -> None:
    """`weights` is target channel x source channel x tap row x tap column."""
    source, all_channels = _Source(host, images, tiles), slice(0, len(images))
    parts = _split_channels(len(target), len(tiles))

    def pack(key: tuple[tuple[range, range], int]) -> Array:
        taps, part = key
        chosen = weights[parts[part], :, *_as_slices(*taps)]
        if chosen.shape[2:] == (1, 1) and weights.shape[2:] == (1, 1):
            return chosen[:, :, 0, 0]
        # The copy runs along the filters' own memory, so a transposed result stays transposed.
        by_target = weights.strides[0] > weights.strides[1]
        arranged = chosen.transpose(0, 2, 3, 1) if by_target else chosen.transpose(2, 3, 1, 0)
        packed = host.empty(arranged.shape)
        np.copyto(packed, arranged)
        return packed.reshape(len(chosen), -1) if by_target else packed.reshape(-1, len(chosen)).T

    keys = list({(tile.taps, part): None for tile in tiles if all(tile.taps) for part in range(len(parts))})
    packed = dict(zip(keys, host.threads.map(pack, keys), strict=True))

    def compute(task: tuple[Tile, int]) -> None:
        tile, part = task
        block = _pixels(target[parts[part]], tile)
        if not all(tile.taps):
            block[...] = 0 if bias is None else bias[parts[part], :, None, None]
            return
        direct = _as_matrix(block)
        product = host.empty((len(block), tile.columns)) if direct is None else direct
        np.matmul(packed[tile.taps, part], source.columns(tile, all_channels), out=product)
        if bias is not None:
            product += bias[parts[part]]
        if direct is None:
            block[...] = product.reshape(block.shape)

    host.threads.map(compute, [(tile, part) for tile in tiles for part in range(len(parts))])


@nn.conv2d_bias.tune(CPU)
def conv2d_bias(host: Host, images: Array, filters: Array, bias: Array | None, window: Window) -> Array:
    result = host.empty((len(images), len(filters) * window.out_pixels), "F")
    tiles = tiles_of(window, len(images), window.channels, False)
    _gather_and_multiply(
        host, _inputs(images, window), _filters(filters, window), _outputs(result, window), tiles, bias
    )
    return result


@nn.conv2d.tune(CPU)
def conv2d(host: Host, images: Array, filters: Array, window: Window) -> Array:
    return conv2d_bias(host, images, filters, None, window)


@nn.conv2d_backward_data.tune(CPU)
def conv2d_backward_data(host: Host, filters: Array, gradients: Array, window: Window) -> Array:
    result = host.empty((len(gradients), window.channels * window.pixels), "F")
    tiles = tiles_of(window, len(gradients), len(filters), True)
    weights = _filters(filters, window).swapaxes(0, 1)
    _gather_and_multiply(host, _outputs(gradients, window), weights, _inputs(result, window), tiles, None)
    return result


@nn.conv2d_backward_filter.tune(CPU)
def conv2d_backward_filter(host: Host, images: Array, gradients: Array, filter_count: int, window: Window) -> Array:
    """Tasks split the input channels where there are many, and else each sum their own share of the tiles."""
    tiles = [tile for tile in tiles_of(window, len(images), window.channels, False) if all(tile.taps)]
    source, maps = _Source(host, _inputs(images, window), tiles), _outputs(gradients, window)
    parts = pieces(window.channels, min(_PARTIAL_SUMS, window.channels // _MIN_CHANNELS_PER_TASK) // 2 * 2, 8)
    shares = max(1, min(len(tiles), _PARTIAL_SUMS // len(parts) if len(parts) < _MIN_TASKS else 1))

    def accumulate(task: tuple[slice, int]) -> Array:
        channels, share = task
        total = host.empty((filter_count, window.down.taps, window.across.taps, channels.stop - channels.start))
        total[...] = 0
        for tile in tiles[share::shares]:
            block = total[:, *_as_slices(*tile.taps)]
            product = host.empty((filter_count, block[0].size))
            np.matmul(_pixels(maps, tile).reshape(filter_count, -1), source.columns(tile, channels).T, out=product)
            block += product.reshape(block.shape)
        return total

    totals = host.threads.map(accumulate, [(channels, share) for channels in parts for share in range(shares)])
    result = host.empty((filter_count, window.channels * window.area))

    def collect(part: int) -> None:
        first, *rest = totals[part * shares : (part + 1) * shares]
        for other in rest:
            first += other
        _filters(result, window)[:, parts[part]] = first.transpose(0, 3, 1, 2)

    host.threads.map(collect, range(len(parts)))
    return result
