"""Convolution through BLAS: each tile is one gather and one matrix product. Nothing has to be compiled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.gemm_tiles import Tile, tiles_of
from dslc.ops.windows import Window
from dslc.values.matrix import Array

_MIN_TASKS, _GRADIENT_TASKS = 4, 8
_MIN_CHANNELS_PER_TASK = 64


def _as_slices(*ranges: range) -> list[slice]:
    return [slice(each.start, each.stop, each.step) for each in ranges]


def _pixels(maps: Array, tile: Tile) -> Array:
    return maps[:, *_as_slices(tile.down.targets, tile.across.targets), tile.images]


def _as_matrix(block: Array) -> Array | None:
    """A view with one row for each index of the first axis, if BLAS can work on one."""
    return block.reshape(len(block), -1) if block[0].flags.c_contiguous else None


class Source:
    """Images as channel x row x column x image, with a border of zeros where the tiles read outside them."""

    def __init__(self, host: Resources, images: Array, tiles: Sequence[Tile]) -> None:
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


def gather_and_multiply(
    host: Resources, images: Array, weights: Array, target: Array, tiles: Sequence[Tile], bias: Array | None
) -> None:
    """`weights` is target channel x source channel x tap row x tap column."""
    source, all_channels = Source(host, images, tiles), slice(0, len(images))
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


def _partial_sum(
    host: Resources, source: Source, channels: slice, maps: Array, tiles: Sequence[Tile], window: Window
) -> Array:
    """The sum over these tiles, as filter x tap x tap x channel."""
    total = host.empty((len(maps), window.down.taps, window.across.taps, channels.stop - channels.start))
    total[...] = 0
    for tile in tiles:
        block = total[:, *_as_slices(*tile.taps)]
        product = host.empty((len(maps), block[0].size))
        np.matmul(_pixels(maps, tile).reshape(len(maps), -1), source.columns(tile, channels).T, out=product)
        block += product.reshape(block.shape)
    return total


def filter_gradient(host: Resources, images: Array, maps: Array, result: Array, window: Window) -> None:
    """Tasks split the input channels where there are many, and else each sum their own share of the pixels."""
    parts = pieces(window.channels, min(_GRADIENT_TASKS, window.channels // _MIN_CHANNELS_PER_TASK) // 2 * 2, 16)
    tiles = [each for each in tiles_of(window, images.shape[3], window.channels, False) if all(each.taps)]
    shares = max(1, min(_GRADIENT_TASKS // len(parts) if len(parts) <= 2 else 1, len(tiles)))
    source = Source(host, images, tiles)
    totals = host.threads.map(
        lambda task: _partial_sum(host, source, task[0], maps, tiles[task[1] :: shares], window),
        [(part, share) for part in parts for share in range(shares)],
    )

    def collect(part: int) -> None:
        first, *rest = totals[part * shares : (part + 1) * shares]
        for other in rest:
            first += other
        for tap in np.ndindex(result.shape[2:]):  # NumPy is slow along a short innermost axis
            result[:, parts[part], *tap] = first[:, *tap]

    host.threads.map(collect, range(len(parts)))
