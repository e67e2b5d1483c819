"""Convolution in compiled register tiles, without a matrix of gathered columns.

A task copies a block of the images once, into an order in which the taps of any pixel are a few contiguous runs, and
then multiplies along those runs. Taps on padding are simply not part of them.
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from dslc.backends.cpu.native.copies import add_up, clear
from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.llvm_direct import TILE_FIELDS, render_tile_products
from dslc.backends.cpu.windows.register_tiles import RegisterTile, pack, panels_for, register_tile
from dslc.backends.cpu.windows.taps import overlap, reads_along, tap_groups
from dslc.base.thresholds import THRESHOLDS
from dslc.ops.windows import Window
from dslc.values.matrix import Array

_MIN_TASKS = 8
_CHANNELS_PER_TASK = 64
_WEIGHTS_PER_TASK = 20_000


class Gathering(NamedTuple):
    """A convolution, or the gradient of its images. Those are channel x row x column x image."""

    source: View
    weights: View  # target channel x source channel x tap x tap
    bias: View | None
    target: View
    window: Window
    backward: bool


def _table(**fields: Array | int) -> Array:
    return np.stack(np.broadcast_arrays(*(fields[name] for name in TILE_FIELDS)), axis=-1).reshape(-1, len(TILE_FIELDS))


class _Block(NamedTuple):
    source: tuple[slice, slice, slice]  # rows, columns, images
    tiles: Array


def _block_sides(height: int, width: int, pixels: int) -> tuple[list[slice], list[slice]]:
    """Cuts a map into nearly square blocks of about so many pixels."""
    cols = pieces(width, math.ceil(width / max(math.sqrt(pixels), pixels / height, 1)))
    return pieces(height, math.ceil(height * (cols[-1].stop - cols[-1].start) / max(pixels, 1))), cols


def _gathering_blocks(work: Gathering, tile: RegisterTile, itemsize: int) -> list[_Block]:
    window, backward, channels, images = work.window, work.backward, len(work.source), work.source.shape[3]
    block_bytes, min_tiles = THRESHOLDS.direct_block_bytes, THRESHOLDS.direct_min_tiles_per_block
    down, across = reads_along(window.down, backward), reads_along(window.across, backward)
    height, width = len(down.counts), len(across.counts)
    source_pixels = window.out_pixels if backward else window.pixels
    fitting = block_bytes / (channels * tile.width * itemsize) * height * width / source_pixels
    all_tiles = height * width * -(-images // tile.width)
    tiles_per_block = int(max(min(fitting, all_tiles / _MIN_TASKS), min_tiles))
    # Two groups of images side by side use each fetched pair of cache lines fully.
    groups = min(-(-images // tile.width), max(2 if fitting > 100 else 1, tiles_per_block // (height * width)))
    batches = pieces(images, -(-images // (groups * tile.width)), tile.width)
    lane_run, tap_run = channels * tile.width, channels * tile.rows

    blocks = []
    for rows, cols in product(*_block_sides(height, width, tiles_per_block // groups)):
        top, left = down.span(rows), across.span(cols)
        row_run = (left.stop - left.start) * lane_run
        row, col = np.arange(rows.start, rows.stop)[:, None, None], np.arange(cols.start, cols.stop)[:, None]
        tables = {}
        for count in {batch.stop - batch.start for batch in batches}:
            group = np.arange(-(-count // tile.width))
            tables[count] = _table(
                left=(down.taps[row] * window.across.taps + across.taps[col]) * tap_run,
                right=(group * (top.stop - top.start) + down.sources[row] - top.start) * row_run
                + (across.sources[col] - left.start) * lane_run,
                out=(row * width + col) * images + group * tile.width,
                outer=down.counts[row],
                left_outer=window.across.taps * tap_run,
                middle=1,
                inner=across.counts[col] * channels,
                lanes=np.minimum(tile.width, count - group * tile.width),
            )
        blocks += [_Block((top, left, batch), tables[batch.stop - batch.start]) for batch in batches]
    return blocks


def _packed_filters(tasks: Tasks, work: Gathering, rows: int) -> View:
    weights = work.weights.transpose(0, 2, 3, 1)
    panels = tasks.temporary(*panels_for(weights, rows))
    groups = [tap_groups(axis, work.backward) for axis in work.window[1:]]
    for part in tasks.each(pieces(len(panels), weights.size // _WEIGHTS_PER_TASK)):
        for (down, top), (across, left) in product(*groups):
            pack(tasks, weights[part.start * rows : part.stop * rows, down, across], panels[part, top, left])
    return panels


def gather_and_multiply(tasks: Tasks, work: Gathering, only_if: View | None) -> None:
    source, _, bias, target, _, _ = work
    tile = register_tile(tasks.dtype, len(target), target.shape[3])
    blocks, panels = _gathering_blocks(work, tile, tasks.dtype.itemsize), _packed_filters(tasks, work, tile.rows)
    tasks.wait(only_if)
    parts = pieces(len(target), min(-(-_MIN_TASKS // len(blocks)), len(target) // (4 * tile.rows)), tile.rows)
    bias = tasks.constant(np.zeros(len(target), tasks.dtype)) if bias is None else bias
    for block, part in tasks.each(product(blocks, parts)):
        cells = source[:, *block.source].transpose(3, 1, 2, 0)
        packed = pack(tasks, cells, tasks.scratch(*panels_for(cells, tile.width)))
        arrays = panels[part.start // tile.rows], packed, target[part, 0, 0, block.source[2]], bias[part], block.tiles
        sizes = len(block.tiles), part.stop - part.start, panels.strides[0], target.strides[0], 0, packed.strides[1], 0
        tasks.run(render_tile_products, (*tile, False), *arrays, *sizes)
    tasks.wait(only_if)


class _GradientBlock(NamedTuple):
    outputs: tuple[slice, slice, slice]  # rows, columns, images
    inputs: tuple[slice, slice, slice]


def _gradient_blocks(window: Window, images: int, products_per_tile: int) -> list[_GradientBlock]:
    down, across = reads_along(window.down, False), reads_along(window.across, False)
    batch = min(images, max(16, products_per_tile // window.out_pixels))
    sides = _block_sides(window.down.out, window.across.out, products_per_tile // batch)
    return [
        _GradientBlock((rows, cols, some), (down.span(rows), across.span(cols), some))
        for rows, cols, some in product(*sides, pieces(images, -(-images // batch), 8))
    ]


@lru_cache(maxsize=4096)
def _gradient_tiles(
    window: Window, bounds: tuple[tuple[int, int], ...], images: int, panels: int, tile: RegisterTile
) -> Array:
    rows, cols, top, left = (slice(*each) for each in bounds)
    out_row, in_row, height = (each[:, None] for each in overlap(window.down, rows, top))
    out_col, in_col, width = overlap(window.across, cols, left)
    panel, tap = np.arange(panels)[:, None, None], np.arange(window.area).reshape(window.down.taps, -1)
    return _table(
        left=(out_row * (cols.stop - cols.start) + out_col) * images * tile.rows,
        right=((panel * (top.stop - top.start) + in_row) * (left.stop - left.start) + in_col) * images * tile.width,
        out=(tap * panels + panel) * tile.width,
        outer=height,
        left_outer=(cols.stop - cols.start) * images * tile.rows,
        middle=1 if window.across.stride == 1 else width,
        inner=width * images if window.across.stride == 1 else images,
        lanes=tile.width,
    )


def _add_block(
    tasks: Tasks, tile: RegisterTile, images: View, maps: View, block: _GradientBlock, total: View, window: Window
) -> None:
    """`total` is filter x tap x tap x channel."""
    left, right = (
        pack(tasks, cells, tasks.scratch(*panels_for(cells, width)))
        for cells, width in ((maps[:, *block.outputs], tile.rows), (images[:, *block.inputs], tile.width))
    )
    bounds = tuple((each.start, each.stop) for each in (*block.outputs[:2], *block.inputs[:2]))
    tiles = _gradient_tiles(window, bounds, left.shape[3], len(right), tile)
    sizes = len(tiles), len(maps), left.strides[0], total.strides[0], left.strides[2]
    runs = right.strides[1] * window.down.stride, right.strides[2] * window.across.stride
    tasks.run(render_tile_products, (*tile, True), left, right, total, 0, tiles, *sizes, *runs)


def filter_gradient(tasks: Tasks, images: View, maps: View, result: View, window: Window, only_if: View | None) -> None:
    """Tasks split the input channels where there are many, and else each sum their own share of the blocks."""
    tile = register_tile(tasks.dtype, len(maps), len(images))
    blocks = _gradient_blocks(window, images.shape[3], THRESHOLDS.direct_products_per_tile)
    parts = pieces(len(images), min(_MIN_TASKS, len(images) // _CHANNELS_PER_TASK) // 2 * 2, tile.width)
    shares = min(_MIN_TASKS // len(parts) if len(parts) <= 2 else 1, len(blocks))
    lengths = [-(-(part.stop - part.start) // tile.width) * tile.width for part in parts]
    totals = [tasks.temporary(shares, len(maps), *result.shape[2:], length) for length in lengths]
    for (part, total), share in tasks.each(product(zip(parts, totals, strict=True), range(shares))):
        clear(tasks, total[share].merged(0))
        for block in blocks[share::shares]:
            _add_block(tasks, tile, images[part], maps, block, total[share], window)
            tasks.pause()
    tasks.wait(only_if)
    for rows in tasks.each(pieces(len(maps), shares * result.size // _WEIGHTS_PER_TASK)):
        for part, total in zip(parts, totals, strict=True):
            add_up(tasks, total[:, rows, :, :, : part.stop - part.start], result[rows, part].transpose(0, 2, 3, 1))
    tasks.wait(only_if)
