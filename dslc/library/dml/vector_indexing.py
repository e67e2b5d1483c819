"""`X[rows, cols]`, read and written, where the rows or the columns are a vector of positions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from dslc.base.errors import ScriptError, ShapeError
from dslc.base.thresholds import THRESHOLDS
from dslc.library.dml.casts import as_matrix
from dslc.ops import gather
from dslc.runtime.blocks import read_block, write_block
from dslc.runtime.gather import write_lines
from dslc.runtime.requirements import is_out_of_sight, require_extremes
from dslc.runtime.session import Session
from dslc.values import scalars
from dslc.values.frames import Frame
from dslc.values.kinds import Value, describe
from dslc.values.matrix import ONE_CELL, Array, Matrix, Shape, is_on_cluster, untraced

Side = Matrix | range  # positions that count from 1, or offsets that count from 0
_NOUNS = ("row", "column")


def checked_positions(session: Session, index: Matrix, target: Matrix | Frame, axis: int) -> Matrix:
    index, noun, size = untraced(index), _NOUNS[axis], target.shape[axis]
    if not index.shape.is_vector and index.shape.cells:
        raise ScriptError(f"an index of {noun}s must be a scalar or a vector, but it is {describe(index)}")
    if not (index.shape.cells and session.sees_cells(index)):
        return index
    is_put_off = _may_put_off_check(session, index, target)
    if not is_put_off:
        session.peek(index)
    require_extremes(session, index, partial(_judge, noun, size, describe(target)))
    return session.apply_plainly(gather.clamp, (index, size), ()) if is_put_off else index


def _may_put_off_check(session: Session, index: Matrix, target: Matrix | Frame) -> bool:
    is_plain = type(target) is Matrix and min(target.shape) > 0 and not is_on_cluster(target)
    is_countable = session.dtype != "float32" or max(*target.shape, *index.shape) <= THRESHOLDS.max_float32_position
    return is_out_of_sight(session, untraced(index)) and is_plain and is_countable


def _judge(noun: str, size: int, target: str, lowest: float, highest: float) -> None:
    for extreme in (lowest, highest):
        if not 1 <= extreme < size + 1:
            hint = "indices start at 1" if extreme < 1 else f"the last {noun} is {size}"
            hint = "removeEmpty(..., select=mask) picks by a mask of 0 and 1" if extreme == 0 and highest <= 1 else hint
            named = int(extreme) if extreme.is_integer() and abs(extreme) < 1e15 else scalars.double_text(extreme)
            raise ScriptError(f"{noun} {named} is outside {target}", hint)


def _count(side: Side) -> int:
    return len(side) if isinstance(side, range) else side.shape.cells


def _offsets(session: Session, side: Side) -> Array:
    return np.arange(side.start, side.stop) if isinstance(side, range) else gather.offsets_of(session.peek(side))


def _narrowed(session: Session, matrix: Matrix, side: Side, axis: int) -> Matrix:
    if not isinstance(side, range):
        return session.apply(gather.take, (matrix, side), (axis,))
    if len(side) == matrix.shape[axis]:
        return matrix
    rows, cols = (range(matrix.shape.rows), side) if axis else (side, range(matrix.shape.cols))
    return read_block(session, matrix, rows.start, cols.start, Shape(len(rows), len(cols)))


def read_picked(session: Session, target: Matrix | Frame, sides: Sequence[Side]) -> Value:
    if isinstance(target, Frame):
        rows, cols = (_offsets(session, side) for side in sides)
        return target.with_columns(cols.tolist()).with_rows(rows)
    # The side that leaves fewer cells goes first.
    first = int(_count(sides[1]) * target.shape.rows < _count(sides[0]) * target.shape.cols)
    return _narrowed(session, _narrowed(session, target, sides[first], first), sides[1 - first], 1 - first)


def write_picked(session: Session, target: Matrix | Frame, value: Value, sides: Sequence[Side]) -> Value:
    area = Shape(*map(_count, sides))
    if isinstance(target, Frame):
        from dslc.library.dml.frame_overloads import write_frame_block

        rows, cols = (_offsets(session, side) for side in sides)
        return write_frame_block(session, target, value, rows, cols.tolist())
    if type(value) is not Matrix and area == ONE_CELL:
        value = as_matrix(session, value)
    if type(value) is not Matrix or value.shape != area:
        hint = None if type(value) is Matrix else f"fill it with matrix(..., rows={area.rows}, cols={area.cols})"
        hint = "as.matrix(...) converts it" if type(value) is Frame else hint
        raise ShapeError(f"cannot write {describe(value)} into a {area} block of {describe(target)}", hint)
    if not area.cells:
        return target
    axis = int(isinstance(sides[0], range))
    positions, across = sides[axis], sides[1 - axis]
    assert isinstance(positions, Matrix)
    if across != range(target.shape[1 - axis]):
        lines = _narrowed(session, target, positions, axis)
        if isinstance(across, range):
            value = write_block(session, lines, value, *((across.start, 0) if axis else (0, across.start)))
        else:
            value = write_lines(session, lines, value, across, 1 - axis)
    return write_lines(session, target, value, positions, axis)
