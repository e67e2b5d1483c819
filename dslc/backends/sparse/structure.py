"""Diagonals, triangles, the order of the rows, and scans."""

from __future__ import annotations

from functools import partial

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.selection import take_lines, used_lines
from dslc.ops import scans, structure
from dslc.ops.op import SPARSE, Op, kernel_for
from dslc.values.matrix import Array
from dslc.values.sparsity import prefers_sparse


@kernel_for(SPARSE, structure.diagonal)
def diagonal(cells: Csr) -> Array:
    return cells.diagonal().reshape(-1, 1)


@kernel_for(SPARSE, structure.triangle)
def triangle(cells: Csr, lower: bool, with_diagonal: bool) -> Csr:
    depth = (csr.row_numbers(cells) - cells.indices) * (1 if lower else -1)
    return csr.with_values(cells, np.where(depth >= (0 if with_diagonal else 1), cells.data, 0.0))


@kernel_for(SPARSE, structure.reverse_rows)
def reverse_rows(cells: Csr) -> Csr:
    return cells[np.arange(cells.shape[0])[::-1]]


@kernel_for(SPARSE, structure.roll_rows)
def roll_rows(cells: Csr, shift: int) -> Csr:
    return cells[np.roll(np.arange(cells.shape[0]), int(shift))]


def _scan(op: Op, cells: Csr, axis: int) -> Csr:
    """A line of zeros stays one under every scan, so only the others are made dense."""
    shape, across = csr.shape_of(cells), 1 - axis
    lines = used_lines(cells, across)
    if not prefers_sparse(shape, len(lines) * shape[axis]):
        return NotImplemented
    csr.require_room(shape, len(lines) * shape[axis])
    packed = op.kernel(np, take_lines(cells, lines, across).toarray(), axis)
    rows, columns = packed.nonzero()
    placed = (rows, lines[columns]) if across else (lines[rows], columns)
    return csr.from_ordered(packed[rows, columns], *placed, shape)


for _op in (scans.running_sum, scans.running_product, scans.running_minimum, scans.running_maximum):
    kernel_for(SPARSE, _op)(partial(_scan, _op))
