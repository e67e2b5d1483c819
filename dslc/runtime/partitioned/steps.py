"""The steps of recipes, which run on workers, and the ways in which the partial results of blocks are merged."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from dslc.ops import gather, linalg, nn, random, reduce, reorg, scaled, tables
from dslc.ops.random import BLOCK_SIDE, Block
from dslc.runtime.base_session import BaseSession, Operand
from dslc.runtime.blocks import read_block
from dslc.runtime.partitioned.tasks import Cells, cells_of, dense
from dslc.values.matrix import Array, Matrix, Shape
from dslc.values.sparsity import prefers_sparse

_FEW_ROWS = 12  # one in this many, from which a sparse partial result is kept sparse


def same_op(session: BaseSession, rows: range, *operands_then_op: Any) -> Matrix:
    *operands, op, params = operands_then_op
    return session.apply(op, operands, params)


def product(session: BaseSession, rows: range, left: Matrix, right: Matrix, absent: tuple[bool, bool]) -> Matrix:
    left.absent_zeros, right.absent_zeros = absent
    return session.apply(linalg.matmul, (left, right))


def cross_product(session: BaseSession, rows: range, left: Matrix, right: Matrix, absent: tuple[bool, bool]) -> Matrix:
    """A sparse `left` that picks rows reaches few rows of the result from one block, so only those are made."""
    if absent[0] and left.storage is not None and left.storage.sparse is not None:
        from scipy.sparse import csr_array

        from dslc.backends.sparse.selection import used_lines

        cells = left.storage.sparse
        reached = used_lines(cells, axis=1)
        if len(reached) * _FEW_ROWS < left.shape.cols:
            compact = csr_array(cells[:, reached].T @ cells_of(session, right)).tocoo()
            size = (left.shape.cols, right.shape.cols)
            return session.matrix(csr_array((compact.data, (reached[compact.row], compact.col)), shape=size))
    return product(session, rows, session.apply(reorg.transpose, (left,)), right, absent)


def columns(session: BaseSession, rows: range, cells: Matrix, left: int, count: int) -> Matrix:
    return read_block(session, cells, 0, left, Shape(len(rows), count))


def insert_columns(session: BaseSession, rows: range, cells: Matrix, block: Matrix, left: int) -> Matrix:
    return session.apply(reorg.insert, (cells, block, 0, left))


def put_rows(session: BaseSession, rows: range, cells: Matrix, lines: Matrix, positions: Matrix) -> Matrix:
    offsets = gather.offsets_of(session.peek(positions)) - rows.start
    inside = np.flatnonzero((offsets >= 0) & (offsets < len(rows)))
    own = session.apply(gather.take, (lines, session.matrix(gather.column_of(inside))), (0,))
    return session.apply(gather.put, (cells, own, session.matrix(gather.column_of(offsets[inside]))), (0,))


def densify(session: BaseSession, rows: range, cells: Matrix) -> Matrix:
    return session.matrix(session.array(cells))


def sequence(session: BaseSession, rows: range, first: float, step: float) -> Matrix:
    return session.matrix((first + step * np.arange(rows.start, rows.stop, dtype=float)).reshape(-1, 1))


def avg_pool_backward(session: BaseSession, rows: range, gradients: Matrix, window: Any) -> Matrix:
    return session.apply(nn.avg_pool_backward, (gradients,), (len(rows), window))


def one_per_row(session: BaseSession, rows: range, positions: Operand, weights: Operand, width: int) -> Matrix:
    """The block's rows of `table(seq(1, n), positions, weights)`."""
    own = sequence(session, range(len(rows)), 1.0, 1.0)
    return session.evaluate(tables.contingency, (own, positions, weights), (len(rows), width))


def table(session: BaseSession, rows: range, down: Operand, across: Operand, weights: Operand, size: Any) -> Matrix:
    return session.evaluate(tables.contingency, (down, across, weights), size)


def moments(session: BaseSession, rows: range, cells: Matrix, scope: reduce.Scope) -> Matrix:
    """Three rows, with a column for each result: the count, the mean, and the sum of squared deviations."""
    mean, variance = reduce.centre(session.apply, cells, scope), session.apply(reduce.variance, (cells,), (scope,))
    means, count = session.peek(mean).ravel(), scope.count(cells.shape)
    squares = session.peek(variance).ravel() * reduce.degrees_of_freedom(cells.shape, scope)
    return session.matrix(np.stack([np.full_like(means, count), means, squares]))


def scaled_product(session: BaseSession, rows: range, cells: Matrix, scope: reduce.Scope) -> Matrix:
    """Two rows, with a column for each result: its fraction and its exponent."""
    return session.matrix(np.hstack(scaled.scaled_products(np, reduce.as_lines(np, session.peek(cells), scope))).T)


def merge_scaled(first: Cells, second: Cells) -> Array:
    fractions, powers = np.frexp(first[0] * second[0])
    return np.stack([fractions, first[1] + second[1] + powers])


@functools.lru_cache(maxsize=4)
def _block_seeds(seed: int, shape: Shape) -> Array:
    """The seed of each square of a random matrix, as a grid."""
    down, across = (math.ceil(size / BLOCK_SIDE) for size in shape)
    words = random.block_seeds(seed).batches()
    batches = [next(words)]
    while sum(map(len, batches)) < 2 * down * across:
        batches.append(next(words))
    halves = np.concatenate(batches)[: 2 * down * across].astype(np.uint64)
    return (halves[::2] << 32 | halves[1::2]).reshape(down, across)


def rand(
    session: BaseSession, rows: range, seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: Any
) -> Matrix:
    """Draws the squares that these rows meet, each from the seed that it has in the whole matrix."""
    seeds, squares = _block_seeds(seed, shape), []
    for top in range(rows.start - rows.start % BLOCK_SIDE, rows.stop, BLOCK_SIDE):
        for left in range(0, shape.cols, BLOCK_SIDE):
            size = Shape(min(BLOCK_SIDE, shape.rows - top), min(BLOCK_SIDE, shape.cols - left))
            squares.append(Block(top, left, size, int(seeds[top // BLOCK_SIDE, left // BLOCK_SIDE])))
    draw = _sparse_rows if prefers_sparse(shape, sparsity * shape.cells) else _dense_rows
    return session.matrix(draw(squares, rows, shape.cols, low, high, sparsity, pdf))


def _dense_rows(squares: list[Block], rows: range, cols: int, *how: Any) -> Array:
    result = np.empty((len(rows), cols))
    for square in squares:
        (height, width), top = square.shape, square.top - rows.start
        if top >= 0 and top + height <= len(rows):
            random.fill_block(result, square._replace(top=top), *how)
        else:
            random.fill_block(whole := np.empty(square.shape), square._replace(top=0, left=0), *how)
            shared = whole[max(-top, 0) : len(rows) - top]
            result[max(top, 0) : top + height, square.left : square.left + width] = shared
    return result


def _sparse_rows(
    squares: list[Block], rows: range, cols: int, low: float, high: float, sparsity: float, pdf: Any
) -> Cells:
    from dslc.backends.sparse import csr

    parts = []
    for square in squares:
        positions, values = random.draw_block(square, pdf, sparsity)
        assert positions is not None
        down, across = np.divmod(positions, square.shape.cols)
        down += square.top - rows.start
        kept = (down >= 0) & (down < len(rows))
        parts.append((values[kept] * (high - low) + low, down[kept], across[kept] + square.left))
    values, down, across = map(np.concatenate, zip(*parts, strict=True))
    return csr.from_coordinates(values, down, across, Shape(len(rows), cols))


def add_tables(first: Cells, second: Cells) -> Cells:
    """Tables grow with the largest values that they count, so their sizes may differ."""
    if first.shape == second.shape:
        return first + second
    from scipy.sparse import csr_array

    size = tuple(map(max, first.shape, second.shape))
    first, second = (csr_array(each, copy=True) for each in (first, second))
    first.resize(size)
    second.resize(size)
    return first + second


def fold(name: str, first: Cells, second: Cells) -> Array:
    return getattr(np, name)(dense(first), dense(second))


def merge_moments(first: Cells, second: Cells) -> Array:
    """By the update of Chan, Golub and LeVeque, in which nothing cancels."""
    (count, mean, squares), (more, other_mean, other_squares) = dense(first), dense(second)
    gap, share = other_mean - mean, more / (count + more)
    return np.stack([count + more, mean + gap * share, squares + other_squares + gap * gap * count * share])
