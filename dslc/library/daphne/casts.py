"""Casts of the value type, and between scalars, matrices and frames."""

from __future__ import annotations

import math
import re
from typing import Any

from dslc.base.errors import ScriptError, ShapeError
from dslc.base.lazy import np
from dslc.base.memory import require_memory
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.daphne import builtin, numbers, wholes
from dslc.library.daphne.rules import Call, primitive
from dslc.library.daphne.storage import Cells, cells_of, column_types, frame_of, is_exact, matrix_of, without_gaps
from dslc.library.daphne.types import OPAQUE, Operand, Type, frame, matrix, scalar
from dslc.library.dml.constructors import checked_shape
from dslc.ops import cell, rounding
from dslc.runtime.recorder import Recorder
from dslc.runtime.requirements import is_compiling
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, Value, describe, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import ONE_CELL, Array, Matrix, Pending, constant_matrix
from dslc.values.value_types import (
    BOOL,
    F32,
    F64,
    SI64,
    STR,
    HostMatrix,
    ValueType,
    promoted,
    to_single,
    value_type_of,
    whole,
)

_NUMBER = re.compile(r"\s*[-+]?((\d{1,30})|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)\s*", re.I | re.A)


def converted(value: Any, value_type: ValueType) -> Any:
    """A scalar of any type in another."""
    if value_type is STR:
        return value if type(value) is str else f"{value:f}" if type(value) is float else str(int(value))
    if type(value) is str:
        if not (match := _NUMBER.fullmatch(value)):
            raise ScriptError(f'cannot cast "{value[:60]}" to {value_type}: it is not a number')
        value = int(value) if match[2] else float(value)
    if value_type.is_float:
        return to_single(value) if value_type is F32 else float(value)
    return value != 0 if value_type is BOOL else whole(numbers.truncated.function(None, value), value_type)


def converted_cells(cells: Array, value_type: ValueType) -> Array:
    if value_type_of(cells).dtype == value_type.dtype:
        return cells
    if value_type is STR or cells.dtype == object:
        flat = [converted(each, value_type) for each in cells.ravel().tolist()]
        return np.array(flat, value_type.dtype).reshape(cells.shape)
    if cells.dtype.kind == "f" and value_type.is_whole and value_type is not BOOL:
        # As `numbers.truncated` does it. NumPy leaves the result open for floats that do not fit.
        cells = np.where((cells >= 2.0**63) & (cells < 2.0**64), cells.astype("float64") - 2.0**64, cells)
        cells = np.where(abs(cells) < 2.0**63, cells, -(2.0**63)).astype("int64")
    return cells.astype(value_type.dtype)


@primitive(effects=Effects.PURE)
def _convert_scalar(session: Recorder, value: Value, value_type: ValueType) -> Lazy:
    return converted(value, value_type)


def _cast_scalar(call: Call, operand: Operand, new: ValueType) -> Operand:
    old, gives = operand.value, scalar(new)
    if old is None or STR in (old, new):
        return call.run(_convert_scalar, operand, new, gives=gives)
    if new is BOOL:
        if operand.truth is not None:
            return Operand(gives, operand.truth)
        return call.run(numbers.comparing(cell.not_equal), operand, 0.0 if old.is_float else 0, gives=gives)
    if new.is_float:
        result = operand if old.is_float else call.run(numbers.to_double, operand, gives=gives)
        return rounded(call, result._replace(type=gives))
    if old.is_float or old is BOOL:
        operand = call.run(numbers.truncated, operand, gives=gives)
        if new is SI64 or old is BOOL:
            return operand
    return call.run(numbers.wrapping_into(new), operand, gives=gives)


def rounded(call: Call, result: Operand) -> Operand:
    """Floats are computed in the session's precision, so an f32 result is rounded to 32 bits afterwards."""
    if result.value is not F32 or result.is_mask:
        return result
    return call.run(numbers.on_floats(rounding.to_single), result, gives=result.type)


@primitive(effects=Effects.PURE, total=True)
def to_floats(session: Recorder, target: Cells) -> Matrix:
    return target if type(target) is Matrix else session.matrix(converted_cells(target.cells, F64))


@primitive(effects=Effects.PURE, total=True)
def _convert_matrix(session: Recorder, target: Cells, old: ValueType, new: ValueType) -> Cells:
    """Into integers, booleans or strings. `old` is what the cells of a Matrix stand for."""
    if type(target) is Matrix and new is not STR:
        if new is BOOL:
            return wholes.noted(session.apply(cell.not_equal, (target, 0.0)), 0, 1)
        if old.is_whole and new.lowest <= old.lowest and min(old.highest, 2**53) <= new.highest:
            return target
        if is_compiling(session):
            return wholes.kept_exact(session, session.apply(rounding.truncate, (target,)), new)
        low, high = wholes.range_of(session, target)
        if wholes.fits(session, (low, high), new):
            if old.is_whole:
                return target
            return wholes.noted(session.apply(rounding.truncate, (target,)), math.floor(low), math.ceil(high))
    return matrix_of(session, converted_cells(cells_of(session, target, old), new))


@primitive(effects=Effects.PURE, total=True)
def mask(session: Recorder, target: Matrix) -> Matrix:
    """Notes that the cells are 0 and 1."""
    return wholes.noted(target, 0, 1)


def cast(call: Call, operand: Operand, new: ValueType) -> Operand:
    """Keeps the data type."""
    old = operand.value
    if operand.kind not in ("scalar", "matrix"):
        hint = f"write as.matrix<{new}>(...)" + (f" or as.scalar<{new}>(...)" if operand.type == OPAQUE else "")
        raise ScriptError(f"cannot cast a {operand.kind} to {new}", None if operand.kind == "list" else hint)
    if old is new:
        return operand
    if operand.kind == "scalar":
        return _cast_scalar(call, operand, new)
    if operand.is_mask and new is not STR:
        return call.run(mask, operand, gives=matrix(new))._replace(is_mask=True)
    if not new.is_float:
        return call.run(_convert_matrix, operand, old or F64, new, gives=matrix(new))
    is_in_floats = old is not None and (old.is_float or (old.is_whole and old.highest < 2**24))
    floats = operand._replace(type=matrix(new)) if is_in_floats else call.run(to_floats, operand, gives=matrix(new))
    return rounded(call, floats)


@primitive()
def _on_host(session: Recorder, target: Cells, value_type: ValueType) -> Cells:
    return HostMatrix(cells_of(session, target, value_type))


def conformed(call: Call, operand: Operand, wanted: Type) -> Operand:
    """For a variable of the same data type, whose value type may be one that only the run can tell."""
    if operand.kind in ("scalar", "matrix") and wanted.value is not None:
        return cast(call, operand, wanted.value)
    if operand.kind == "matrix" and operand.value is not None:
        return call.run(_on_host, operand, operand.value, gives=wanted)
    return operand._replace(type=wanted)


def _unwrapped(value: Lazy) -> Lazy:
    """For a value that may come from DML, where indexing a list gives a list of one."""
    while type(value) is ListValue and value.length == 1:
        value = value.buffer[0]
    return without_gaps(value) if type(value) is Frame else value


@primitive(effects=Effects.PURE)
def _gaps_filled(session: Recorder, table: Frame) -> Frame:
    return without_gaps(table)


def adopted(call: Call, operand: Operand) -> Operand:
    """A value that comes from DML."""
    return call.run(_gaps_filled, operand, gives=operand.type) if operand.kind == "frame" else operand


@primitive("as.scalar", effects=Effects.PURE, sizes=sizes.as_scalar, unwraps=True)
def _only_cell(session: Recorder, target: Lazy) -> Lazy:
    target = _unwrapped(target)
    if type(target) is ListValue or getattr(target, "shape", ONE_CELL) != ONE_CELL:
        found = f"a {target.shape} matrix" if type(target) is HostMatrix else describe(target)
        raise ShapeError(f"only a single cell can become a scalar, but this is {found}", "pick one, as in X[0, 0]")
    if type(target) is Matrix:
        return session.scalar(target)
    if not isinstance(target, Frame | HostMatrix):
        return target
    cells = target.columns[0] if isinstance(target, Frame) else target.cells
    value = cells.item()
    return whole(value, value_type_of(cells)) if type(value) is int else value


@primitive(effects=Effects.PURE)
def filled(session: Recorder, value: Lazy, rows: int, cols: int, value_type: ValueType | None) -> Cells:
    shape = checked_shape(rows, cols)
    if value_type is None:
        value = settle(value)
    elif type(value) is Pending:
        result = session.apply(cell.multiply, (constant_matrix(shape, 1.0), value.cell))
        return wholes.kept_exact(session, result, value_type)
    if value_type is None or value_type is STR or (value_type.is_whole and not is_exact(session, value)):
        require_memory(8 * shape.cells, f"a {shape} matrix")
        dtype = value_type.dtype if value_type else "object" if type(value) is str else None
        return HostMatrix(np.full(shape, value, dtype))
    return constant_matrix(shape, float(value))


@primitive("as.matrix", sizes=sizes.as_matrix, unwraps=True)
def _joined_columns(session: Recorder, table: Lazy) -> Cells:
    """Of a frame, or of a value of unknown type. It has the most general of the value types."""
    table = _unwrapped(table)
    if type(table) is ListValue:
        raise ScriptError(f"cannot cast {describe(table)} to a matrix")
    if type(table) is Matrix:
        return HostMatrix(session.array(table))
    if type(table) is not Frame:
        return filled.function(session, table, 1, 1, None)
    return HostMatrix(_stacked(table, promoted(*column_types(table)) if table.columns else F64))


def _stacked(table: Frame, value_type: ValueType) -> Array:
    cells = np.empty(table.shape, value_type.dtype)
    for position, column in enumerate(table.columns):
        cells[:, position] = converted_cells(column, value_type)
    return cells


@primitive()
def _matrix_in(session: Recorder, table: Lazy, value_type: ValueType) -> Cells:
    table = _unwrapped(table)
    if type(table) is Matrix and value_type is F64:
        return table
    if type(table) is Frame:
        return matrix_of(session, _stacked(table, value_type))
    return matrix_of(session, converted_cells(_joined_columns.function(session, table).cells, value_type))


@primitive()
def _split_columns(session: Recorder, target: Lazy, value_type: ValueType | None) -> Frame:
    target = _unwrapped(target)
    if type(target) is Frame:
        return target
    if not isinstance(target, Matrix | HostMatrix):
        target = _joined_columns.function(session, target)
    return frame_of(list(np.array(cells_of(session, target, value_type).T, order="C")))


def _value_type_in(operand: Operand) -> ValueType | None:
    """A frame's is that of its first column."""
    return operand.type.columns[0] if operand.type.columns else operand.value


def _refuse_list(call: Call, operand: Operand) -> None:
    if operand.kind == "list":
        raise ScriptError(f"{call.name} cannot cast a list", "take a matrix out of it with remove(list, position)")


@builtin("as.scalar")
def as_scalar(call: Call, arg: Operand) -> Operand:
    """The value of a 1x1 matrix or frame. as.scalar<f64>(x) casts it too."""
    _refuse_list(call, arg)
    if arg.kind == "scalar":
        return arg
    value_type = _value_type_in(arg)
    if value_type is None or not value_type.is_whole:
        return call.run(_only_cell, arg, gives=scalar(value_type))
    return cast(call, call.run(_only_cell, arg, gives=scalar(F64)), value_type)  # the cast is exact for ints too


def matrix_in(call: Call, arg: Operand, value_type: ValueType | None) -> Operand:
    _refuse_list(call, arg)
    if arg.kind in ("scalar", "matrix"):
        arg = cast(call, arg, value_type) if value_type else arg
        return arg if arg.kind == "matrix" else call.run(filled, arg, 1, 1, arg.value, gives=matrix(arg.value))
    if value_type is None:
        return call.run(_joined_columns, arg, gives=matrix(None))
    return call.run(_matrix_in, arg, value_type, gives=matrix(value_type))


@builtin("as.matrix")
def as_matrix(call: Call, arg: Operand) -> Operand:
    """A matrix from a scalar, or from a frame in the value type of its first column. as.matrix<f64>(x) sets it."""
    return matrix_in(call, arg, _value_type_in(arg))


@builtin("as.frame")
def as_frame(call: Call, arg: Operand) -> Operand:
    """A frame with the columns of a matrix, or with one scalar."""
    if arg.kind == "frame":
        return arg
    gives = frame([arg.value], ["col_0"]) if arg.kind == "scalar" else Type("frame", arg.value)
    return call.run(_split_columns, arg if arg.type == OPAQUE else as_matrix(call, arg), arg.value, gives=gives)
