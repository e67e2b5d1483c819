"""Reads and adds cells at positions that are themselves matrices. The gradients of sorting and selecting need them.

Positions count from 1, and a row or a column of them is repeated as in a cell op.
"""

from __future__ import annotations

from dslc.base.lazy import np
from dslc.ops.cell import broadcast
from dslc.ops.op import op
from dslc.ops.reorg import given_shape, sequence
from dslc.ops.terms import Term
from dslc.values.matrix import Array, Shape


def counting(count: int) -> Term:
    """The column 1, 2, ..., count."""
    return sequence(1.0, 1.0, params=[Shape(count, 1)])


def _flat_positions(rows: Array | float, cols: Array | float, shape: Shape) -> Array:
    """Row by row. A position outside the shape gives the one after the last cell."""
    down, across = (np.floor(np.array(each, np.float64, ndmin=2)) - 1 for each in (rows, cols))
    inside = (down >= 0) & (down < shape.rows) & (across >= 0) & (across < shape.cols)
    return np.where(inside, down * shape.cols + across, shape.cells).astype(np.int64)


@op(lambda cells, rows, cols: broadcast(rows, cols))
def gather_cells(xp: Array, cells: Array, rows: Array | float, cols: Array | float) -> Array:
    """A position outside the matrix gives 0."""
    return np.append(cells, cells.dtype.type(0))[_flat_positions(rows, cols, Shape(*cells.shape))]


@op(given_shape)
def scatter_cells(xp: Array, values: Array, rows: Array | float, cols: Array | float, shape: Shape) -> Array:
    """Adds up the values at their positions, and drops those outside the shape."""
    positions = np.broadcast_to(_flat_positions(rows, cols, shape), values.shape)
    totals = np.bincount(positions.ravel(), values.ravel(), shape.cells + 1)
    return totals[:-1].reshape(shape).astype(values.dtype, copy=False)


gather_cells.gradient(lambda g, y, cells, rows, cols: [scatter_cells(g, rows, cols, params=[cells.shape])])
scatter_cells.gradient(lambda g, y, values, rows, cols, shape: [gather_cells(g, rows, cols)])
