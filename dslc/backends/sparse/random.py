"""Sparse random matrices, with the same cells as dense ones from the same seed."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.ops import random
from dslc.ops.generators import first_doubles
from dslc.ops.random import BLOCK_SIDE, Block
from dslc.values.matrix import Array, Shape

_FEW_CELLS = 200  # blocks that expect fewer are drawn side by side, since a million of them is ordinary
_MARGIN = 4  # standard deviations of a block's count that are allowed for then
_BATCH = 2048  # blocks

Cells = tuple[Array, Array, Array]  # values, rows and columns


def sparse_rand(seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: str | random.Source) -> Csr:
    csr.require_room(shape, int(sparsity * shape.cells))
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


def _draw(seed: int, sparsity: float, shape: Shape, pdf: str | random.Source) -> Iterator[Cells]:
    side_by_side = pdf in ("uniform", "normal") and sparsity * BLOCK_SIDE**2 < _FEW_CELLS
    for seeds, tops, lefts in _batches(seed, shape):
        alone = np.ones(len(seeds), bool)
        if side_by_side:
            whole = np.flatnonzero((tops + BLOCK_SIDE <= shape.rows) & (lefts + BLOCK_SIDE <= shape.cols))
            complete, owners, positions, values = _draw_whole_blocks(seeds[whole], sparsity, pdf == "normal")
            alone[whole[complete]] = False
            rows, columns = np.divmod(positions, BLOCK_SIDE)
            yield values, rows + tops[whole[owners]], columns + lefts[whole[owners]]
        for block_seed, top, left in zip(*(each[alone].tolist() for each in (seeds, tops, lefts)), strict=True):
            size = Shape(min(BLOCK_SIDE, shape.rows - top), min(BLOCK_SIDE, shape.cols - left))
            positions, values = random.draw_block(Block(top, left, size, block_seed), pdf, sparsity)
            rows, columns = np.divmod(np.arange(size.cells) if positions is None else positions, size.cols)
            yield values, rows + top, columns + left


def _batches(seed: int, shape: Shape) -> Iterator[tuple[Array, Array, Array]]:
    """The seeds, top rows and left columns of the blocks, in row order."""
    down, across = (-(-size // BLOCK_SIDE) for size in shape)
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


def _draw_whole_blocks(seeds: Array, sparsity: float, normal: bool) -> tuple[Array, Array, Array, Array]:
    """`random.draw_block` for many blocks, with a fixed number of draws for each.

    Gives whether that was enough for each block, and for the cells of those the block, the position and the value.
    """
    expected = sparsity * BLOCK_SIDE**2
    count = 2 * int((expected + _MARGIN * math.sqrt(expected)) / 2) + 3
    values = first_doubles(seeds, count + 1)
    if normal:
        random.box_muller(values, values)
    scaled = values[:, 0] * 2.0**63
    picker_seeds = np.where(scaled >= 2.0**63, 2**63 - 1, np.clip(scaled, -(2.0**63), 2.0**63 - 1024).astype(np.int64))
    ordinals = np.cumsum(random.gaps(first_doubles(picker_seeds.view(np.uint64), count), sparsity), axis=1)
    complete = ordinals[:, -1] > BLOCK_SIDE**2
    owners, ranks = np.nonzero((ordinals <= BLOCK_SIDE**2) & complete[:, None])
    return complete, owners, ordinals[owners, ranks].astype(np.int64) - 1, values[owners, ranks + 1]
