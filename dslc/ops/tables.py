"""Contingency tables."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.ops.op import op
from dslc.ops.reduce import ALL, total
from dslc.ops.reorg import zeros
from dslc.ops.scatter import gather_cells
from dslc.ops.terms import Term
from dslc.ops.workspace import workspace
from dslc.values import scalars
from dslc.values.matrix import MAX_SIDE, Array, Shape
from dslc.values.sparsity import prefers_sparse


def whole_numbers(values: Array) -> Array:
    """`scalars.cut` for an array of values that are not negative. The results stay doubles."""
    return np.floor(np.asarray(values, np.float64) + 2.0**-53)


def check_positions(positions: Array, what: str) -> None:
    """Refuse whole numbers that cannot count rows or columns from 1."""
    for extreme in (positions.min(), positions.max()) if positions.size else ():
        if not 1 <= extreme <= MAX_SIDE:
            hint = "add 1 to labels that start at 0" if extreme == 0 else None
            raise ScriptError(f"{what} must count from 1, but it holds {scalars.double_text(float(extreme))}", hint)


@op(lists_cells=True)
@workspace(6)
def contingency(
    xp: Array, rows: Array | float, cols: Array | float, weights: Array | float, height: int | None, width: int | None
) -> Array:
    """Adds each weight to the cell at its row and column, counted from 1. The result is sparse if that pays.

    A size of None follows the largest position. Triples with a NaN, and those beyond a given size, are dropped.
    """
    down, across, amounts = (each.ravel() for each in np.broadcast_arrays(rows, cols, weights))
    down, across = whole_numbers(down), whole_numbers(across)
    known = ~(np.isnan(down) | np.isnan(across) | np.isnan(amounts))
    if not known.all():
        down, across, amounts = down[known], across[known], amounts[known]
    check_positions(down, "table: the first argument")
    check_positions(across, "table: the second argument")
    shape = Shape(
        int(down.max(initial=0)) if height is None else height, int(across.max(initial=0)) if width is None else width
    )
    inside = (down <= shape.rows) & (across <= shape.cols)
    if not inside.all():
        down, across, amounts = down[inside], across[inside], amounts[inside]
    down, across = down.astype(np.int64) - 1, across.astype(np.int64) - 1

    sparse = prefers_sparse(shape, len(amounts))
    require_memory(8 * (shape.rows if sparse else shape.cells), f"a {shape} table")
    if not sparse:
        return np.bincount(down * shape.cols + across, amounts, shape.cells).reshape(shape)
    from scipy.sparse import csr_array

    counts = csr_array((amounts, (down, across)), shape=shape, dtype=np.float64)
    counts.eliminate_zeros()
    return counts


@contingency.gradient
def _(g: Term, y: Term, rows: Term, cols: Term, weights: Term, *size: int | None) -> list[Term | None]:
    picked = gather_cells(g, rows, cols)
    if weights.shape == picked.shape:
        return [None, None, picked]
    return [None, None, total(picked, params=[ALL]) if weights.shape.cells == 1 else zeros(weights.shape) + picked]
