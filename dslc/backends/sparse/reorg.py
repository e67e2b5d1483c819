"""Ops that move cells."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import hstack, vstack

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.base.memory import require_memory
from dslc.ops import axes, reorg
from dslc.ops.op import SPARSE, kernel_for
from dslc.values.matrix import Array, Shape
from dslc.values.sparsity import prefers_sparse

kernel_for(SPARSE, reorg.transpose)(csr.transposed)


@kernel_for(SPARSE, reorg.reshape)
def reshape(cells: Csr, shape: Shape) -> Csr:
    whole = np.int64 if shape.cells < 2**63 else object  # Python's own integers do not overflow
    positions, width = csr.row_numbers(cells).astype(whole, copy=False) * cells.shape[1] + cells.indices, shape.cols
    rows = positions // max(width, 1)
    return csr.from_ordered(cells.data, rows.astype(np.int64, copy=False), positions - rows * width, shape)


def moved_positions(cells: Csr, how: axes.Move) -> list[Array]:
    """The row and the column to which each stored cell moves, along a new axis to its first place."""
    digits = {}
    for numbers, side in zip((csr.row_numbers(cells), cells.indices.astype(np.int64)), how.before, strict=True):
        for axis in reversed(side):
            numbers, digits[axis] = np.divmod(numbers, max(axis.size, 1))
    positions = [np.zeros(cells.nnz, np.int64), np.zeros(cells.nnz, np.int64)]
    for position, side in zip(positions, how.after, strict=True):
        for axis in side:
            position *= axis.size
            position += digits.get(axis, 0)
    return positions


@kernel_for(SPARSE, axes.move_axes)
def move_axes(cells: Csr, how: axes.Move) -> Csr:
    shape, repeats = how.after.shape, [axis for axis in how.after.axes if axis not in how.before.axes]
    csr.require_room(shape, cells.nnz * axes.size_of(repeats))
    positions = [each[:, None] for each in moved_positions(cells, how)]
    places = iter(np.indices([axis.size for axis in repeats]).reshape(len(repeats), axes.size_of(repeats)))
    for number, side in enumerate(how.after):
        for at, axis in enumerate(side):
            if axis in repeats:
                positions[number] = positions[number] + next(places) * axes.size_of(side[at + 1 :])
    values, rows, columns = (each.ravel() for each in np.broadcast_arrays(cells.data[:, None], *positions))
    return csr.from_coordinates(values.copy(), rows, columns, shape)


def entries_in(cells: Csr, top: int, left: int, shape: Shape) -> tuple[Array, Array, Array]:
    """The values that a block stores, in row order, and their rows and columns within it."""
    starts = cells.indptr[top : top + shape.rows + 1]
    values, columns = cells.data[starts[0] : starts[-1]], cells.indices[starts[0] : starts[-1]]
    if shape.cols == cells.shape[1]:
        return values, np.repeat(np.arange(shape.rows), starts[1:] - starts[:-1]), columns
    inside = np.flatnonzero((columns >= left) & (columns < left + shape.cols))
    if len(inside) < shape.rows:
        rows = np.searchsorted(starts, inside + starts[0], "right") - 1
    else:
        rows = np.repeat(np.arange(shape.rows), np.diff(np.searchsorted(inside, starts - starts[0])))
    return values[inside], rows, columns[inside] - left


@kernel_for(SPARSE, reorg.window)
def window(cells: Csr, top: int, left: int, shape: Shape) -> Csr | Array:
    values, rows, columns = entries_in(cells, top, left, shape)
    if prefers_sparse(shape, len(values)):
        return csr.from_ordered(values.copy(), rows, columns.copy(), shape)
    require_memory(shape.cells * values.itemsize, f"a dense {shape} block")
    block = np.zeros(shape, values.dtype)
    block[rows, columns] = values
    return block


@kernel_for(SPARSE, reorg.insert)
def insert(cells: Csr | Array, block: Csr | Array, top: int, left: int) -> Csr:
    if not csr.is_sparse(cells):
        return NotImplemented
    shape, (height, width) = csr.shape_of(cells), block.shape
    rows, columns = csr.row_numbers(cells), cells.indices
    covered = (rows >= top) & (rows < top + height) & (columns >= left) & (columns < left + width)
    if not prefers_sparse(shape, cells.nnz - np.count_nonzero(covered) + csr.non_zeros(block)):
        return NotImplemented
    block = csr.canonical(block, cells.dtype)
    moved = csr.from_ordered(block.data, csr.row_numbers(block) + top, block.indices.astype(np.int64) + left, shape)
    return csr.with_values(cells, np.where(covered, 0.0, cells.data)) + moved


def _all_sparse(parts: Sequence[Csr | Array], shape: Shape) -> list[Csr] | None:
    count = sum(map(csr.non_zeros, parts))
    if not prefers_sparse(shape, count):
        return None
    csr.require_room(shape, count)
    return [part if csr.is_sparse(part) else csr.canonical(part, part.dtype) for part in parts]


@kernel_for(SPARSE, reorg.join_columns)
def join_columns(*parts: Csr | Array) -> Csr:
    sparse = _all_sparse(parts, Shape(parts[0].shape[0], sum(part.shape[1] for part in parts)))
    return NotImplemented if sparse is None else hstack(sparse, format="csr")


@kernel_for(SPARSE, reorg.join_rows)
def join_rows(*parts: Csr | Array) -> Csr:
    sparse = _all_sparse(parts, Shape(sum(part.shape[0] for part in parts), parts[0].shape[1]))
    return NotImplemented if sparse is None else vstack(sparse, format="csr")
