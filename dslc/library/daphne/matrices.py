"""Builtins that rearrange the cells of a matrix, and some of them those of a frame."""

from __future__ import annotations

from functools import partial

from dslc.base.errors import ScriptError, ShapeError, plural
from dslc.base.lazy import np
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.daphne import builtin, wholes
from dslc.library.daphne.casts import converted_cells
from dslc.library.daphne.operators import common_type
from dslc.library.daphne.rules import Call, accepted, primitive
from dslc.library.daphne.storage import Cells, cells_of, column_types, frame_of, matrix_of, rearranged
from dslc.library.daphne.types import AnyMatrix, AnyScalar, Flag, Numbers, Operand, Table, Type, Whole, frame, matrix
from dslc.library.dml.cellwise import operand
from dslc.library.dml.constructors import checked_shape
from dslc.ops import cell, picking, reorg, structure
from dslc.ops.op import Op
from dslc.runtime.recorder import Recorder
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, Value, settle
from dslc.values.matrix import Matrix
from dslc.values.value_types import SIZE, STR, HostMatrix, ValueType, promoted


@primitive("t", effects=Effects.PURE, sizes=sizes.transposed)
def _transposed(session: Recorder, target: Cells) -> Cells:
    return wholes.inheriting(rearranged(session, reorg.transpose, (target,)), target)


@builtin("transpose", "t")
def transpose(call: Call, arg: AnyMatrix) -> Operand:
    """The transpose."""
    return call.run(_transposed, arg, gives=arg.type)._replace(is_mask=arg.is_mask)


@primitive("matrix", effects=Effects.PURE, sizes=sizes.reshaped)
def _reshaped(session: Recorder, target: Cells, rows: int, cols: int) -> Cells:
    return wholes.inheriting(rearranged(session, reorg.reshape, (target,), (checked_shape(rows, cols),)), target)


@builtin("reshape")
def reshape(call: Call, arg: AnyMatrix, num_rows: Whole, num_cols: Whole) -> Operand:
    """The same cells in another shape, read and filled by row."""
    return call.run(_reshaped, arg, num_rows, num_cols, gives=arg.type)


def _frames_side_by_side(left: Frame, right: Frame) -> Frame:
    return frame_of([*left.columns, *right.columns], [*left.names, *right.names])


def _frames_stacked(upper: Frame, lower: Frame) -> Frame:
    if upper.names != lower.names:
        raise ScriptError(f"rbind: the labels differ: {', '.join(upper.names)} and {', '.join(lower.names)}")
    types = map(promoted, column_types(upper), column_types(lower))
    parts = zip(types, upper.columns, lower.columns, strict=True)
    columns = [np.concatenate([converted_cells(each, kind) for each in both]) for kind, *both in parts]
    return frame_of(columns, upper.names)


def _joined_frame_type(op: Op, left: Type, right: Type) -> Type:
    if left.columns is None or right.columns is None or left.labels is None or right.labels is None:
        return frame()
    if op is reorg.join_columns:
        return frame(left.columns + right.columns, left.labels + right.labels)
    pairs = zip(left.columns, right.columns, strict=False)
    return frame([one and other and promoted(one, other) for one, other in pairs], left.labels[: len(right.labels)])


def _define_join(name: str, op: Op, help_text: str) -> None:
    @primitive(name, effects=Effects.PURE, sizes=partial(sizes.joined, int(op is reorg.join_columns)))
    def join(session: Recorder, left: Value, right: Value) -> Value:
        if type(left) is not Frame:
            return wholes.inheriting(rearranged(session, op, (left, right)), left, right)
        assert op.shape_rule is not None
        op.shape_rule(left.shape, right.shape)
        return (_frames_side_by_side if op is reorg.join_columns else _frames_stacked)(left, right)

    def rule(call: Call, lhs: Table, rhs: Table) -> Operand:
        if "frame" in (lhs.kind, rhs.kind):
            lhs, rhs = call.builtin("as.frame", lhs), call.builtin("as.frame", rhs)
            return call.run(join, lhs, rhs, gives=_joined_frame_type(op, lhs.type, rhs.type))
        value_type = common_type(lhs, rhs)
        return call.run(join, call.cast(lhs, value_type), call.cast(rhs, value_type), gives=matrix(value_type))

    rule.__doc__ = help_text
    builtin(name)(rule)


_define_join("cbind", reorg.join_columns, "Two matrices or frames side by side.")
_define_join("rbind", reorg.join_rows, "One matrix or frame above another.")


@primitive("rev", effects=Effects.PURE, sizes=sizes.like_first)
def _reversed(session: Recorder, target: Value) -> Value:
    if type(target) is Frame:
        return target.with_rows(slice(None, None, -1))
    return rearranged(session, structure.reverse_rows, (target,))


@builtin("reverse")
def reverse(call: Call, arg: Table) -> Operand:
    """The rows in reverse order."""
    return call.run(_reversed, arg, gives=arg.type)


@primitive()
def _ordered(session: Recorder, target: Value, gives_positions: bool, *columns_then_ways: Value) -> Value:
    count = len(columns_then_ways) // 2
    keys, ascending = columns_then_ways[:count], columns_then_ways[count:]
    for key in keys:
        if not 0 <= key < target.shape.cols:
            among = plural(target.shape.cols, "column")
            raise ScriptError(f"order: there is no column {key} among {among}", "they count from 0")
    columns = target.columns if type(target) is Frame else cells_of(session, target, None).T
    positions = picking.sorting_positions([columns[key] for key in keys], ascending)
    if gives_positions:
        return matrix_of(session, positions.reshape(-1, 1))
    if type(target) is Frame:
        return target.with_rows(positions)
    if type(target) is HostMatrix:
        return HostMatrix(target.cells[positions])
    return session.matrix(session.peek(target)[positions])


@builtin("order")
def order(call: Call, arg: Table, *keys: Operand) -> Operand:
    """order(X, column..., ascending..., returnIndexes): the rows, or their positions, in stable order."""
    if len(keys) < 3 or len(keys) % 2 == 0:
        hint = "write order(X, 0, true, false) to sort by column 0, ascending, and get the rows"
        raise ScriptError("order takes columns, as many directions, and returnIndexes", hint)
    count = len(keys) // 2
    columns = [accepted(call, each, "Whole", "order: a column") for each in keys[:count]]
    *ways, gives_positions = (accepted(call, each, "Flag", "order: a flag") for each in keys[count:])
    if gives_positions.constant is None:
        raise ScriptError("order: returnIndexes must be a constant, as it decides the type of the result")
    gives = matrix(SIZE) if gives_positions.constant else arg.type
    return call.run(_ordered, arg, gives_positions, *columns, *ways, gives=gives)


@primitive("replace", effects=Effects.PURE, sizes=sizes.like_first)
def _replaced(session: Recorder, target: Cells, old: Lazy, new: Lazy, value_type: ValueType) -> Cells:
    if not value_type.is_float:
        old, new = settle(old), settle(new)
    if type(target) is Matrix and (value_type.is_float or max(abs(old), abs(new)) <= 2**24):
        return session.apply(cell.replace, (target, operand(old), operand(new)))
    cells = cells_of(session, target, value_type)
    return matrix_of(session, np.where(cells == np.array(old, cells.dtype), np.array(new, cells.dtype), cells))


@builtin("replace")
def replace(call: Call, arg: AnyMatrix, pattern: AnyScalar, replacement: AnyScalar) -> Operand:
    """The matrix with every cell that equals the pattern, which may be nan, replaced."""
    value_type = common_type(arg, pattern, replacement)
    if value_type is STR and arg.value not in (STR, None):
        raise ScriptError(f"replace: cannot look for a string in {arg.type}, or put one there")
    operands = [call.cast(each, value_type) for each in (arg, pattern, replacement)]
    return call.run(_replaced, *operands, value_type, gives=matrix(value_type))


@primitive(effects=Effects.PURE)
def _diagonal_matrix(session: Recorder, column: Cells) -> Cells:
    if column.shape.cols != 1:
        raise ShapeError(f"diagMatrix needs one column, but this is {column.shape}", "diagVector takes a diagonal out")
    if type(column) is HostMatrix:
        return HostMatrix(np.diag(column.cells.ravel()))
    return session.evaluate(structure.diagonal_matrix, (column,))


@builtin("diagMatrix")
def diag_matrix(call: Call, arg: Numbers) -> Operand:
    """The square matrix with this column on its diagonal."""
    return call.run(_diagonal_matrix, arg, gives=arg.type)


@primitive(effects=Effects.PURE)
def _diagonal(session: Recorder, square: Cells) -> Cells:
    return rearranged(session, structure.diagonal, (square,))


@builtin("diagVector")
def diag_vector(call: Call, arg: AnyMatrix) -> Operand:
    """The diagonal of a square matrix, as a column."""
    return call.run(_diagonal, arg, gives=arg.type)


@primitive(effects=Effects.PURE)
def _triangle(session: Recorder, square: Cells, lower: bool, with_diagonal: bool, keeps_values: bool) -> Cells:
    structure.require_square(square.shape)
    if not keeps_values:
        is_host = type(square) is HostMatrix
        square = session.matrix(square.cells != 0) if is_host else session.apply(cell.not_equal, (square, 0.0))
    return rearranged(session, structure.triangle, (square,), (lower, with_diagonal))


def _define_triangle(side: str) -> None:
    def rule(call: Call, arg: Numbers, diag: Flag, values: Flag) -> Operand:
        return call.run(_triangle, arg, side == "lower", diag, values, gives=arg.type)

    rule.__doc__ = (
        f"The {side} triangle, with or without the diagonal. With values=false, its cells that are not 0 are 1."
    )
    builtin(f"{side}Tri")(rule)


_define_triangle("lower")
_define_triangle("upper")
