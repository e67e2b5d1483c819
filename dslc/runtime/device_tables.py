"""`table` in a run with a GPU, which records its work and does not look at the positions.

A large one-hot table is kept as its positions. Where it meets a dense matrix it is a comparison, a gather or a scatter.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dslc.base.thresholds import THRESHOLDS
from dslc.ops import cell, gather, linalg, reduce, reorg, scatter, tables
from dslc.ops.cell import CellOp
from dslc.ops.op import CPU, Op
from dslc.runtime.base_session import BaseSession
from dslc.runtime.blocks import read_block
from dslc.runtime.gather import scattered
from dslc.runtime.picks import is_local_and_dense
from dslc.runtime.requirements import is_out_of_sight, require_extremes
from dslc.values.matrix import HUGE_CELLS, ONE_CELL, Matrix, Shape, constant_matrix
from dslc.values.sparsity import made_sparse, prefers_sparse

_ROLES = ("table: the first argument", "table: the second argument")


def recorded_table(session: Any, operands: Sequence[Any], size: Sequence[int | None]) -> Matrix | None:
    """`table(rows, cols, weights, size)`. None if it is for the host, as a sparse result of any other kind is."""
    if not (session.takes_shortcuts and session.has_gpu and session.pinned != CPU):
        return None
    *pair, weights = operands
    matrices = [each for each in operands if type(each) is Matrix]
    if not (matrices and all(map(is_local_and_dense, matrices))):
        return None
    shape = max((each.shape for each in matrices), key=lambda each: each.cells)
    if not all(each.shape.cells for each in matrices) or not _are_countable(session, shape.cells, *size):
        return None
    if weights == 1 and len(matrices) == 2 and shape.is_vector:
        for axis in (0, 1):
            if size[axis] in (None, shape.cells) and _counts_up(session, pair[axis]):
                return _one_hot_table(session, pair[1 - axis], size, axis)
    if not any(is_out_of_sight(session, each) for each in matrices):
        return None
    filled = [each if type(each) is Matrix else constant_matrix(shape, each) for each in operands]
    return _summed_table(session, filled, size)


def _are_countable(session: BaseSession, *sides: int | None) -> bool:
    limit = THRESHOLDS.max_float32_position if session.dtype == np.float32 else 2**31
    return all(side is None or 0 < side < limit for side in sides)


def _counts_up(session: BaseSession, vector: Matrix) -> bool:
    """Whether it is known to be 1, 2, 3 and so on."""
    if vector.storage is not None:
        if vector.storage.host is None:
            return False
        cells = vector.storage.host.ravel()
        if is_counting := cells[0] == 1 and np.array_equal(cells, np.arange(1, cells.size + 1)):
            session.watched = False  # as cells have been seen
        return is_counting
    tape = session.tape
    entry = tape.entries[vector.slot]
    while entry[0] in (reorg.transpose, reorg.reshape):
        entry = tape.entries[entry[2]]
    return entry[0] is reorg.sequence and [tape.inputs[slot] for slot in entry[2:]] == [1, 1]


def _whole(session: BaseSession, positions: Matrix) -> Matrix:
    """As `tables.whole_numbers`."""
    return session.apply(cell.floor, (session.apply(cell.add, (positions, 2.0**-53)),))


def _judge(role: str, *extremes: float) -> None:
    tables.check_positions(tables.whole_numbers(extremes), role)


def _side(session: BaseSession, positions: Matrix, stated: int | None) -> int:
    if stated is not None:
        return stated
    highest = session.peek(session.apply(reduce.largest, (positions,), (reduce.ALL,))).item()
    session.verify()
    return int(highest)


def _one_hot_table(session: BaseSession, given: Matrix, size: Sequence[int | None], axis: int) -> Matrix | None:
    count = given.shape.cells
    column = session.apply_plainly(reorg.reshape, (given,), (Shape(count, 1),))
    require_extremes(session, session.apply(cell.replace, (column, math.nan, 1.0)), partial(_judge, _ROLES[1 - axis]))
    positions = _whole(session, session.apply(cell.replace, (column, math.nan, 0.0)))
    choices = _side(session, positions, size[1 - axis])
    if choices < 2 or not _are_countable(session, choices):
        return None
    if size[axis] is None and not session.peek(read_block(session, positions, count - 1, 0, ONE_CELL)).item():
        return None  # a NaN at the end shortens the table
    return _matrix_of(session, positions, choices, axis)


def _matrix_of(session: BaseSession, positions: Matrix, choices: int, axis: int) -> Matrix:
    shape = Shape(*(positions.shape.rows, choices)[:: -1 if axis else 1])
    if prefers_sparse(shape, positions.shape.rows):
        from dslc.runtime.sparse.one_hot import OneHot

        matrix = Matrix(shape, OneHot(session, positions, choices, axis))
    else:
        matrix = session.apply(tables.one_hot, (positions,), (shape, axis))
    matrix.absent_zeros = True
    return matrix


def _summed_table(session: BaseSession, operands: Sequence[Matrix], size: Sequence[int | None]) -> Matrix | None:
    def apply(op: Op, *operands: Any) -> Matrix:
        return session.apply_plainly(op, operands, ())

    *pair, weights = operands
    is_dropped, positions = apply(cell.is_nan, weights), []
    for each in pair:
        is_dropped = apply(cell.logical_or, is_dropped, apply(cell.is_nan, each))
    for each, role in zip(pair, _ROLES, strict=True):
        require_extremes(session, apply(cell.select, is_dropped, 1.0, each), partial(_judge, role))
        positions.append(_whole(session, apply(cell.select, is_dropped, 0.0, each)))
    amounts, count = apply(cell.select, is_dropped, 0.0, weights), is_dropped.shape.cells
    shape = Shape(*map(partial(_side, session), positions, size))
    if not _are_countable(session, *shape) or prefers_sparse(shape, count):
        return None
    result = session.apply_plainly(scatter.scatter_cells, (amounts, *positions), (shape,))
    if 2 * count > shape.cells:  # so whether its zeros are absent depends on how many there are
        count = session.peek(session.apply(reduce.total, (apply(cell.not_equal, result, 0.0),), (reduce.ALL,))).item()
    return made_sparse(result, count / shape.cells)


def _as_one_hot(operand: Any) -> Any:
    return operand.storage if type(operand) is Matrix and operand.storage and operand.storage.is_one_hot else None


def by_positions(session: BaseSession, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Matrix | None:
    """An op on a one-hot table that is kept as its positions. None if it needs the table as a sparse matrix."""
    found = [_as_one_hot(each) for each in operands]
    if not any(found) or any(each and each.session is not session for each in found):
        return None
    if op is reorg.transpose:
        return _matrix_of(session, found[0].positions, found[0].choices, 1 - found[0].axis)
    others = [operand for operand, each in zip(operands, found, strict=True) if type(operand) is Matrix and not each]
    if not all(map(is_local_and_dense, others)):
        return None
    if op is linalg.matmul:
        return _product(session, operands, found) if others and not others[0].absent_zeros else None
    shape = next(operand.shape for operand, each in zip(operands, found, strict=True) if each)
    if isinstance(op, reduce.Reduction):
        is_compared = shape.cells < HUGE_CELLS
    else:
        is_compared = isinstance(op, CellOp) and any(each.shape == shape for each in others)
        is_compared |= isinstance(op, CellOp) and shape.cells < HUGE_CELLS and _is_recorded(others)
    if not is_compared:
        return None
    operands = list(operands)
    for at, each in enumerate(found):
        if each:
            operands[at] = session.apply(tables.one_hot, (each.positions,), (operands[at].shape, each.axis))
            operands[at].absent_zeros = True
    return session.apply(op, operands, params)


def _is_recorded(matrices: Sequence[Matrix]) -> bool:
    return any(each.storage is None or each.storage.device is not None for each in matrices)


def _product(session: BaseSession, operands: Sequence[Matrix], found: Sequence[Any]) -> Matrix:
    assert linalg.matmul.shape_rule is not None
    shape, side = linalg.matmul.shape_rule(*(each.shape for each in operands)), 0 if found[0] else 1
    table, other = found[side], operands[1 - side]
    if side:
        other, shape = session.apply(reorg.transpose, (other,)), Shape(shape.cols, shape.rows)
    positions = session.apply(gather.clamp, (table.positions, table.choices))
    is_kept = session.apply(cell.equal, (positions, table.positions))
    if table.axis == side:
        result = session.apply(cell.select, (is_kept, session.apply(gather.take, (other, positions), (0,)), 0.0))
    else:
        result = scattered(session, session.apply(cell.select, (is_kept, other, 0.0)), positions, shape)
    return session.apply(reorg.transpose, (result,)) if side else result
