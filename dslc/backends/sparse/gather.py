"""Rows and columns by a vector of positions."""

from __future__ import annotations

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.selection import take_lines
from dslc.ops import gather
from dslc.ops.op import SPARSE, kernel_for
from dslc.values.matrix import Array, Shape


@kernel_for(SPARSE, gather.take)
def take(cells: Csr | Array, positions: Csr | Array, axis: int) -> Csr:
    if csr.is_sparse(positions):
        return NotImplemented
    offsets = gather.offsets_of(positions)
    if axis:
        used, offsets = np.unique(offsets, return_inverse=True)
        cells = csr.transposed(take_lines(cells, used, 1))
    csr.require_room(Shape(len(offsets), cells.shape[1]), int(csr.row_lengths(cells)[offsets].sum()))
    return csr.transposed(cells[offsets]) if axis else cells[offsets]


@kernel_for(SPARSE, gather.put)
def put(cells: Csr | Array, lines: Csr | Array, positions: Csr | Array, axis: int) -> Csr:
    if not csr.is_sparse(cells) or csr.is_sparse(positions):
        return NotImplemented
    offsets, lines = gather.offsets_of(positions), csr.canonical(lines, cells.dtype)
    is_replaced = np.isin(cells.indices if axis else csr.row_numbers(cells), offsets)
    places = [csr.row_numbers(lines), lines.indices]
    places[axis] = offsets[places[axis]]
    moved = csr.from_coordinates(lines.data.copy(), *places, csr.shape_of(cells))  # type: ignore[call-arg]
    return csr.with_values(cells, np.where(is_replaced, 0.0, cells.data)) + moved
