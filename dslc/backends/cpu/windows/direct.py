"""Convolution in compiled register tiles, without a matrix of gathered columns.

A task copies a block of the images once, into an order in which the taps of any pixel are a few contiguous runs, and
then multiplies along those runs. Taps on padding are simply not part of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.llvm_direct import TILE_FIELDS, render_tile_products
from dslc.backends.cpu.windows.register_tiles import RegisterTile, pack
from dslc.backends.cpu.windows.taps import overlap, reads_along, reordered
from dslc.backends.llvm.jit import kernel
from dslc.base.thresholds import THRESHOLDS
from dslc.ops.windows import Window
from dslc.values.matrix import Array

_MIN_TASKS = 8


def _table(**fields: Array | int) -> Array:
    return np.stack(np.broadcast_arrays(*(fields[name] for name in TILE_FIELDS)), axis=-1).reshape(-1, len(TILE_FIELDS))


class _Block(NamedTuple):
    source: tuple[slice, slice, slice]  # rows, columns, images
    tiles: Array


def _block_sides(height: int, width: int, pixels: int) -> tuple[list[slice], list[slice]]:
    """Cuts a map into nearly square blocks of about so many pixels."""
    cols = pieces(width, math.ceil(width / max(math.sqrt(pixels), pixels / height, 1)))
    return pieces(height, math.ceil(height * (cols[-1].stop - cols[-1].start) / max(pixels, 1))), cols


@lru_cache(maxsize=256)
def _gathering_blocks(
    window: Window,
    backward: bool,
    channels: int,
    images: int,
    tile: RegisterTile,
    block_bytes: int,
    min_tiles: int,
    itemsize: int,
) -> tuple[list[int], list[int], list[_Block]]:
    """The order of the taps down and across, and the blocks. `channels` are those of the source."""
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
    return down.order, across.order, blocks


def gather_and_multiply(
    host: Resources,
    tile: RegisterTile,
    source: Array,
    weights: Array,
    bias: Array | None,
    target: Array,
    window: Window,
    backward: bool,
) -> None:
    """Images are channel x row x column x image; `weights` is target channel x source channel x tap x tap."""
    channels, images = len(source), source.shape[3]
    limits = THRESHOLDS.direct_block_bytes, THRESHOLDS.direct_min_tiles_per_block
    down, across, blocks = _gathering_blocks(window, backward, channels, images, tile, *limits, source.itemsize)
    weights = reordered(reordered(weights, 2, down), 3, across)
    parts = pieces(len(target), min(-(-_MIN_TASKS // len(blocks)), len(target) // (4 * tile.rows)), tile.rows)
    if weights.size > 100_000:
        parts = parts if len(parts) > 1 else pieces(len(target), 2, tile.rows)
    panels = host.threads.map(lambda part: pack(host, weights[part], tile.rows, (2, 3, 1)), parts)
    bias = np.zeros(len(target), host.dtype) if bias is None else bias
    multiply = kernel(render_tile_products, host.dtype, tile.rows, tile.width, False)
    # Where there are blocks enough, one task takes every part, and packs its block only once.
    shares = [range(len(parts))] if len(blocks) >= _MIN_TASKS else [[number] for number in range(len(parts))]

    def compute(task: tuple[_Block, Sequence[int]]) -> None:
        block, share = task
        packed = pack(host, source[:, *block.source].transpose(3, 0, 1, 2), tile.width, (2, 3, 1))
        for number in share:
            part = parts[number]
            out = target[part.start :, 0, 0, block.source[2].start :]
            sizes = (len(block.tiles), part.stop - part.start, panels[number][0].size, target[0].size)
            multiply(panels[number], packed, out, bias[part], block.tiles, *sizes, 0, packed[0, 0].size, 0)

    host.threads.map(compute, product(blocks, shares))


class GradientBlock(NamedTuple):
    outputs: tuple[slice, slice, slice]  # rows, columns, images
    inputs: tuple[slice, slice, slice]


@lru_cache(maxsize=256)
def gradient_blocks(window: Window, images: int, products_per_tile: int) -> list[GradientBlock]:
    down, across = reads_along(window.down, False), reads_along(window.across, False)
    batch = min(images, max(16, products_per_tile // window.out_pixels))
    sides = _block_sides(window.down.out, window.across.out, products_per_tile // batch)
    return [
        GradientBlock((rows, cols, some), (down.span(rows), across.span(cols), some))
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


def filter_gradient(
    host: Resources, tile: RegisterTile, images: Array, maps: Array, blocks: Sequence[GradientBlock], window: Window
) -> Array:
    """The sum over these blocks, as filter x tap x tap x channel."""
    panels = -(-len(images) // tile.width)
    total = host.empty((len(maps), window.down.taps, window.across.taps, panels * tile.width))
    total[...] = 0
    multiply = kernel(render_tile_products, host.dtype, tile.rows, tile.width, True)
    for block in blocks:
        left = pack(host, maps[:, *block.outputs], tile.rows, (1, 2, 3))
        right = pack(host, images[:, *block.inputs], tile.width, (1, 2, 3))
        bounds = tuple((each.start, each.stop) for each in (*block.outputs[:2], *block.inputs[:2]))
        tiles = _gradient_tiles(window, bounds, left.shape[3], panels, tile)
        runs = (left[0, 0, 0].size, right[0, 0].size * window.down.stride, right[0, 0, 0].size * window.across.stride)
        multiply(left, right, total, 0, tiles, len(tiles), len(maps), left[0].size, total[0].size, *runs)
    return total[..., : len(images)]
