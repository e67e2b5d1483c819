"""Cell ops. An op's formula at zero says whether its result stays sparse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.ops import absence, cell
from dslc.ops.cell import CellOp
from dslc.values.matrix import Array, Shape
from dslc.values.sparsity import prefers_sparse

# By op, the operands of which a zero gives 0 whatever it meets.
ABSORBING: dict[CellOp, tuple[int, ...]] = {
    absence.scale_present: (0,),
    absence.divide_present: (0,),
    absence.multiply_present: (0, 1),
    cell.logical_and: (0, 1),
    cell.chain_multiply: (0, 1),
    cell.chain_divide: (0,),
}
ADDITIVE = (cell.add, cell.subtract)


def apply_cells(op: CellOp, operands: Sequence[Any], shape: Shape) -> Csr:
    """Sparse operands have the result's shape. Gives NotImplemented if the result is not worth storing sparse."""
    sparse = [operand for operand in operands if csr.is_sparse(operand)]
    if op in ADDITIVE and len(sparse) == 2:
        return op.formula(np, *sparse)
    if masks := [operands[at] for at in ABSORBING.get(op, ()) if csr.is_sparse(operands[at])]:
        pattern = csr.intersection(masks)
    else:
        filled = _filled_though_absent(op, operands, shape, sparse[0])
        if filled is None:
            return NotImplemented
        pattern = csr.union(sparse + filled)
    needs_rows = any(type(operand) is np.ndarray and len(operand) > 1 for operand in operands)
    rows = csr.row_numbers(pattern) if needs_rows else None
    values = op.formula(np, *[_at(operand, pattern, rows) for operand in operands])
    return csr.with_values(pattern, values.astype(sparse[0].dtype, copy=False))


def _at(operand: Any, pattern: Csr, rows: Array) -> Any:
    if csr.is_sparse(operand):
        return csr.values_at(operand, pattern)
    return csr.dense_at(operand, rows, pattern.indices) if type(operand) is np.ndarray else operand


def _filled_though_absent(op: CellOp, operands: Sequence[Any], shape: Shape, first: Csr) -> list[Csr] | None:
    """Patterns of the cells that are non-zero where the sparse operands are 0, or None if there are too many.

    In `X / rowSums(X)` they are the empty rows, which fill with NaN.
    """
    dense = [operand.shape for operand in operands if type(operand) is np.ndarray]
    if dense and np.broadcast_shapes(*dense) not in dense:
        return None  # a column meets a row
    zero = np.zeros((1, 1), first.dtype)
    filled = op.formula(np, *[zero if csr.is_sparse(operand) else operand for operand in operands]) != 0
    if not filled.any():
        return []
    count = int(np.count_nonzero(filled)) * (shape.cells // filled.size)
    if filled.size == 1 or not prefers_sparse(shape, count + first.nnz):
        return None
    csr.require_room(shape, count)
    rows, columns = filled.nonzero()
    if filled.shape[1] < shape.cols:
        rows, columns = np.repeat(rows, shape.cols), np.tile(np.arange(shape.cols), len(rows))
    elif filled.shape[0] < shape.rows:
        rows, columns = np.repeat(np.arange(shape.rows), len(columns)), np.tile(columns, shape.rows)
    return [csr.from_ordered(np.ones(count, np.int8), rows, columns, shape)]
