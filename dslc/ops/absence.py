"""Absent cells: the zeros of a matrix that was made sparse, which give 0 whatever they multiply, even NaN.

Having them is a trait of a matrix. It follows from how the matrix was made, and never from its size or its storage.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from dslc.base.lazy import np
from dslc.ops import cell, gather, linalg, reorg, scans, selection, structure
from dslc.ops.axes import move_axes
from dslc.ops.cell import CellOp
from dslc.ops.op import Op, op, same_shape
from dslc.values.matrix import ONE_CELL, Array, Matrix

# In these, the first operand has absent cells, and in the second both have.
scale_present = CellOp("multiply", lambda xp, a, b: xp.where(a == 0.0, 0.0, a * b))
multiply_present = CellOp("multiply", lambda xp, a, b: xp.where((a == 0.0) | (b == 0.0), 0.0, a * b))
divide_present = CellOp("divide", lambda xp, a, b: xp.where(a == 0.0, 0.0, a / b))

_AGAINST_A_SCALAR = {cell.minimum, cell.maximum, cell.equal, cell.not_equal}
_AGAINST_A_SCALAR |= {cell.less, cell.less_equal, cell.greater, cell.greater_equal}
_FOLLOW_THE_FIRST: set[Op] = {
    *(cell.divide, cell.int_divide, cell.modulus, cell.power, cell.replace),
    *(reorg.transpose, reorg.reshape, reorg.window, reorg.insert, gather.take, gather.put, move_axes),
    *(structure.triangle, structure.reverse_rows, structure.roll_rows),
    *(selection.sort_rows, selection.keep_marked, selection.drop_empty),
    *(scans.running_sum, scans.running_product, scans.running_minimum, scans.running_maximum),
}


@op(same_shape, portable=True, view=True, orders=("", "C"))
def mend_product(xp: Array, product: Array, left: Array, right: Array, absent: tuple[bool, bool]) -> Array:
    """The product of dense operands, less the NaN that their absent cells have caused."""
    if not xp.isnan(product.sum()):
        return product
    is_plain = xp.isfinite(left).all(axis=0) & xp.isfinite(right).all(axis=1)
    mended = xp.where(xp.isfinite(left), left, 0) @ xp.where(xp.isfinite(right), right, 0)
    left, right = left[:, ~is_plain], right[~is_plain]

    def terms(of_left: Array, of_right: Array) -> Array:
        return of_left.astype("float64") @ of_right.astype("float64")

    counts = [(cells != 0) | (not flag) for cells, flag in zip((left, right), absent, strict=True)]
    signs = [(cells > 0) * 1.0 - (cells < 0) for cells in (left, right)]
    unbounded = terms(~xp.isfinite(left), counts[1]) + terms(counts[0], ~xp.isfinite(right))
    signed = terms(xp.isinf(left) * signs[0], signs[1]) + terms(signs[0], xp.isinf(right) * signs[1])
    infinite = xp.where(xp.abs(signed) == unbounded, signed * xp.inf, xp.nan)
    return xp.where(unbounded > 0, infinite, mended).astype(product.dtype)


def has_absent(operand: Any) -> bool:
    return type(operand) is Matrix and operand.absent_zeros


def _is_scalar(operand: Any) -> bool:
    return type(operand) is not Matrix or operand.shape == ONE_CELL


@cache
def _keeps_zero(unary: CellOp) -> bool:
    with np.errstate(all="ignore"):
        return bool(unary.formula(np, np.float64(0)) == 0)


def passes_on(op: Op, operands: Sequence[Any]) -> bool:
    """Whether the result has absent cells, given that an operand has."""
    if op in (cell.multiply, cell.logical_and):
        return True
    if op in _FOLLOW_THE_FIRST:
        return has_absent(operands[0])
    if op in (reorg.join_rows, reorg.join_columns, reorg.append_columns):
        return sum(each.shape.cells * (1 if each.absent_zeros else -1) for each in operands) >= 0
    if op is cell.select:
        return has_absent(operands[2]) or (_is_scalar(operands[2]) and any(map(has_absent, operands[:2])))
    if op in _AGAINST_A_SCALAR:
        return all(has_absent(each) or _is_scalar(each) for each in operands)
    if isinstance(op, CellOp) and len(operands) == 1:
        return _keeps_zero(op)
    return op in (cell.add, cell.subtract, cell.logical_or, cell.logical_xor, linalg.matmul) and all(
        map(has_absent, operands)
    )


def cell_op_for(op: Op, operands: Sequence[Any]) -> tuple[Op, Sequence[Any]]:
    """What takes an op's place, given that an operand has absent cells."""
    if op is cell.multiply:
        left, right = map(has_absent, operands)
        return (multiply_present if left and right else scale_present), (operands if left else operands[::-1])
    if op is cell.divide and has_absent(operands[0]) and not has_absent(divisor := operands[1]):
        # A vector or a scalar is left out, so that `X / rowSums(X)` shows an empty row.
        is_whole = type(divisor) is Matrix and divisor.shape == operands[0].shape
        return (divide_present if is_whole else op), operands
    return op, operands


def apply_to_absent(plainly: Callable[..., Matrix], op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Matrix:
    """An op on operands of which some have absent cells. `plainly` applies an op and takes no notice of them."""
    result = plainly(*cell_op_for(op, operands), params)
    # The kernels for other storages see to absent cells themselves.
    if op is linalg.matmul and all(each.storage is None or each.storage.is_dense for each in operands):
        result = plainly(mend_product, (result, *operands), (tuple(map(has_absent, operands)),))
    result.absent_zeros = passes_on(op, operands) and result.shape != ONE_CELL
    return result
