"""Sparse random matrices. Unless they are vast, a seed gives the cells that it gives for a dense one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import random
from dslc.ops.generators import first_doubles
from dslc.ops.random import BLOCK_SIDE, Block
from dslc.values.matrix import Array, Shape

_FEW_CELLS = 200  # blocks that expect fewer are drawn side by side, since a million of them is ordinary
_BATCH = 2048  # blocks
_MAX_BLOCKS = 1 << 27  # visiting more, when most of them are empty, would take minutes or years

Cells = tuple[Array, Array, Array]  # values, rows and columns


def sparse_rand(seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: str | random.Source) -> Csr:
    csr.require_room(shape, int(sparsity * shape.cells))
    if math.prod(_grid(shape)) > max(_MAX_BLOCKS, sparsity * shape.cells):
        pattern = _pattern_without_blocks(seed, sparsity, shape)
        return csr.with_values(pattern, random.stream_of(pdf, seed).doubles(pattern.nnz) * (high - low) + low)
    index = csr.index_type(shape, 0)
    parts = [
        (values * (high - low) + low, rows.astype(index), columns.astype(index))
        for values, rows, columns in _draw(seed, sparsity, shape, pdf)
    ]
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    return csr.from_coordinates(values, rows, columns, shape)


def sparse_poisson(seed: int, mean: float, sparsity: float, shape: Shape) -> Csr:
    """For a script that gives no seed, and so does not ask for SystemDS's numbers."""
    pattern = sparse_rand(seed, 1.0, 1.0, sparsity, shape, "uniform")
    return csr.with_values(pattern, np.random.default_rng(seed).poisson(mean, pattern.nnz).astype(np.float64))


def _pattern_without_blocks(seed: int, sparsity: float, shape: Shape) -> Csr:
    """A Poisson number of throws, which hit each cell with the chance `sparsity`, independently of the others."""
    generator = np.random.default_rng(seed % 2**64)
    count = generator.poisson(-math.log1p(-sparsity) * shape.cells)
    rows, columns = (generator.integers(side, size=count) for side in shape)
    return csr.from_coordinates(np.ones(count), rows, columns, shape)


def _grid(shape: Shape) -> tuple[int, int]:
    """How many blocks there are down and across."""
    return -(-shape.rows // BLOCK_SIDE), -(-shape.cols // BLOCK_SIDE)


def _draw(seed: int, sparsity: float, shape: Shape, pdf: str | random.Source) -> Iterator[Cells]:
    for seeds, tops, lefts in _batches(seed, shape):
        heights, widths = np.minimum(BLOCK_SIDE, shape.rows - tops), np.minimum(BLOCK_SIDE, shape.cols - lefts)
        for size in product({int(heights.min()), int(heights.max())}, {int(widths.min()), int(widths.max())}):
            alike = (heights == size[0]) & (widths == size[1])
            yield from _draw_alike(seeds[alike], tops[alike], lefts[alike], Shape(*size), sparsity, pdf)


def _draw_alike(
    seeds: Array, tops: Array, lefts: Array, size: Shape, sparsity: float, pdf: str | random.Source
) -> Iterator[Cells]:
    """Blocks of one size."""
    alone = np.ones(len(seeds), bool)
    if isinstance(pdf, str) and sparsity * size.cells < _FEW_CELLS and random.is_drawn_by_skipping(size, sparsity):
        complete, owners, positions, values = _draw_side_by_side(seeds, size.cells, sparsity, pdf == "normal")
        alone[complete] = False
        rows, columns = np.divmod(positions, size.cols)
        yield values, rows + tops[owners], columns + lefts[owners]
    for seed, top, left in zip(*(each[alone].tolist() for each in (seeds, tops, lefts)), strict=True):
        positions, values = random.draw_block(Block(top, left, size, seed), pdf, sparsity)
        rows, columns = np.divmod(np.arange(size.cells) if positions is None else positions, size.cols)
        yield values, rows + top, columns + left


def _batches(seed: int, shape: Shape) -> Iterator[tuple[Array, Array, Array]]:
    """The seeds, top rows and left columns of the blocks, in row order."""
    down, across = _grid(shape)
    done = 0
    for words in random.block_seeds(seed).batches():
        longs = words[::2].astype(np.uint64) << 32 | words[1::2]
        for start in range(0, len(longs), _BATCH):
            seeds = longs[start : start + min(_BATCH, down * across - done)]
            rows, columns = np.divmod(np.arange(done, done + len(seeds)), across)
            yield seeds, rows * BLOCK_SIDE, columns * BLOCK_SIDE
            done += len(seeds)
            if done == down * across:
                return


def _draw_side_by_side(seeds: Array, cells: int, sparsity: float, normal: bool) -> tuple[Array, Array, Array, Array]:
    """`random.draw_block` for many blocks of so many cells, with a fixed number of draws for each.

    Gives whether that was enough for each block, and for the cells of those the block, the position and the value.
    """
    expected = sparsity * cells
    count = 2 * int((expected + THRESHOLDS.sparse_rand_margin * math.sqrt(expected)) / 2) + 3
    values = first_doubles(seeds, count + 1)
    if normal:
        random.box_muller(values, values)
    scaled = values[:, 0] * 2.0**63
    picker_seeds = np.where(scaled >= 2.0**63, 2**63 - 1, np.clip(scaled, -(2.0**63), 2.0**63 - 1024).astype(np.int64))
    ordinals = np.cumsum(random.gaps(first_doubles(picker_seeds.view(np.uint64), count), sparsity), axis=1)
    complete = ordinals[:, -1] > cells
    owners, ranks = np.nonzero((ordinals <= cells) & complete[:, None])
    return complete, owners, ordinals[owners, ranks].astype(np.int64) - 1, values[owners, ranks + 1]
