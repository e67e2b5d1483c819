"""Sizes, aggregates over all cells, rows or columns, and running ones."""

from __future__ import annotations

from functools import cache

from dslc.base.errors import ScriptError, ShapeError
from dslc.base.lazy import np
from dslc.library.builtin import Builtin, Effects, Inline
from dslc.library.daphne import builtin, wholes
from dslc.library.daphne.casts import as_scalar, cast, rounded
from dslc.library.daphne.rules import Call, primitive, shared
from dslc.library.daphne.storage import Cells, matrix_of, rearranged
from dslc.library.daphne.types import AnyMatrix, Floats, Numbers, Operand, Table, Whole, matrix, scalar
from dslc.ops import cell, reduce, reorg, scans
from dslc.ops.op import Op
from dslc.ops.reduce import Reduction, Scope
from dslc.runtime.recorder import Recorder
from dslc.values.kinds import Value
from dslc.values.matrix import Matrix, Shape
from dslc.values.value_types import BOOL, F64, SI64, SIZE, STR, HostMatrix, ValueType


def _define_size(name: str, axes: tuple[int, ...], text: str, help_text: str) -> None:
    @primitive(name, effects=Effects.PURE, measures=axes, inline={(Matrix,): Inline(text, int)})
    def size(session: Recorder, target: Value) -> int:
        return target.shape[axes[0]] if len(axes) == 1 else target.shape.cells

    def rule(call: Call, arg: Table) -> Operand:
        return call.run(size, arg, gives=scalar(SIZE))

    rule.__doc__ = help_text
    builtin(name)(rule)


_define_size("nrow", (0,), "{0}.shape[0]", "The number of rows.")
_define_size("ncol", (1,), "{0}.shape[1]", "The number of columns.")
_define_size("ncell", (0, 1), "{0}.shape.cells", "The number of cells.")


def _scope(axis: int | None) -> Scope:
    if axis not in (None, 0, 1):
        raise ScriptError(
            f"the axis must be 0 or 1, but it is {axis}", "0 gives a value for each row, 1 for each column"
        )
    return reduce.ALL if axis is None else reduce.EACH_COLUMN if axis else reduce.EACH_ROW


def _checked_axis(axis: Operand | None) -> Operand | None:
    if axis is not None and isinstance(axis.constant, int):
        _scope(axis.constant)
    return axis


def _require_cells(target: Cells, scope: Scope, extreme: Reduction) -> None:
    if not scope.count(target.shape) and scope.result(target.shape).cells:
        noun = "smallest" if extreme is reduce.smallest else "largest"
        raise ShapeError(f"a {target.shape} matrix has no {noun} cell")


@cache
def _folding(op: Reduction, value_type: ValueType) -> Builtin:
    @primitive(f"{op.name} along an axis", effects=Effects.PURE)
    def fold(session: Recorder, target: Cells, axis: Value) -> Cells:
        scope = _scope(axis)
        if value_type.is_float:
            return session.apply(op, (target,), (scope,))
        if op is reduce.total:
            return wholes.apply_exactly(session, op, value_type, (target,), (scope,))
        _require_cells(target, scope, op)
        return wholes.inheriting(rearranged(session, op, (target,), (scope,)), target)

    return fold


def _define_fold(name: str, op: Reduction, noun: str) -> None:
    def rule(call: Call, arg: Numbers, axis: Whole | None = None) -> Operand:
        if op is reduce.total and arg.value is BOOL:
            arg = cast(call, arg, SI64)  # so that it counts
        if axis is None and arg.value and arg.value.is_float:
            result = call.run(shared(op.name), arg, gives=scalar(arg.value))
        else:
            result = call.run(_folding(op, arg.value), arg, _checked_axis(axis), gives=arg.type)
        result = rounded(call, result) if op is reduce.total else result
        return result if axis else as_scalar(call, result)

    rule.__doc__ = f"The {noun} of all cells, or with axis 0 of each row, or with axis 1 of each column."
    builtin(name)(rule)


_define_fold("sum", reduce.total, "sum")
_define_fold("aggMin", reduce.smallest, "smallest")
_define_fold("aggMax", reduce.largest, "largest")


@primitive(effects=Effects.PURE)
def _moment(session: Recorder, target: Matrix, axis: Value, name: str) -> Matrix:
    scope = _scope(axis)
    if name == "mean":
        return session.apply(reduce.mean, (target,), (scope,))
    count = scope.count(target.shape)
    share = reduce.degrees_of_freedom(target.shape, scope) / count if count else float("nan")
    variance = session.apply(cell.multiply, (session.apply(reduce.variance, (target,), (scope,)), share))
    return variance if name == "var" else session.apply(cell.sqrt, (variance,))


def _define_moment(name: str, noun: str) -> None:
    def rule(call: Call, arg: Floats, axis: Whole | None = None) -> Operand:
        result = rounded(call, call.run(_moment, arg, _checked_axis(axis), name, gives=arg.type))
        return result if axis else as_scalar(call, result)

    rule.__doc__ = f"The {noun} of all cells, or with axis 0 of each row, or with axis 1 of each column."
    builtin(name)(rule)


_define_moment("mean", "mean")
_define_moment("var", "variance, divided by n,")
_define_moment("stddev", "standard deviation, divided by n,")


@primitive(effects=Effects.PURE)
def _position_of(session: Recorder, target: Cells, axis: int, extreme: Reduction) -> Matrix:
    """Made of passes that fuse: one finds the extreme, passing over NaN, and one its first position."""
    scope = _scope(axis)
    _require_cells(target, scope, extreme)
    if type(target) is HostMatrix:
        find = np.argmin if extreme is reduce.smallest else np.argmax
        return matrix_of(session, find(target.cells, axis=1 - axis, keepdims=True))
    count = scope.count(target.shape)
    numbers = session.apply(cell.replace, (target, float("nan"), extreme.identity))
    matches = session.apply(cell.equal, (target, session.apply(extreme, (numbers,), (scope,))))
    positions = session.apply(reorg.sequence, (0.0, 1.0), (Shape(count, 1),))
    positions = positions if axis else session.apply(reorg.transpose, (positions,))
    candidates = session.apply(cell.select, (matches, positions, float(count)))
    first = session.apply(reduce.smallest, (candidates,), (scope,))
    return wholes.noted(session.apply(cell.replace, (first, float(count), 0.0)), 0, count - 1)  # 0 if all are NaN


def _define_position(name: str, extreme: Reduction, noun: str) -> None:
    def rule(call: Call, arg: Numbers, axis: Whole) -> Operand:
        return call.run(_position_of, arg, _checked_axis(axis), extreme, gives=matrix(SIZE))

    rule.__doc__ = f"The position, from 0, of the first {noun} cell in each row (axis 0) or column (axis 1)."
    builtin(name)(rule)


_define_position("idxMin", reduce.smallest, "smallest")
_define_position("idxMax", reduce.largest, "largest")


@primitive(effects=Effects.PURE)
def _scanned(session: Recorder, target: Cells, op: Op, value_type: ValueType) -> Cells:
    if value_type.is_whole and op in (scans.running_sum, scans.running_product):
        return wholes.apply_exactly(session, op, value_type, (target,), (scans.DOWN,))
    return rearranged(session, op, (target,), (scans.DOWN,))


def _define_scan(name: str, op: Op, noun: str) -> None:
    def rule(call: Call, arg: Numbers) -> Operand:
        return rounded(call, call.run(_scanned, arg, op, arg.value, gives=arg.type))

    rule.__doc__ = f"The running {noun} down each column."
    builtin(name)(rule)


_define_scan("cumSum", scans.running_sum, "sum")
_define_scan("cumProd", scans.running_product, "product")
_define_scan("cumMin", scans.running_minimum, "minimum")
_define_scan("cumMax", scans.running_maximum, "maximum")


@builtin("sparsity")
def sparsity(call: Call, arg: AnyMatrix) -> Operand:
    """The share of the cells that are not 0."""
    zero = call.constant("" if arg.value is STR else 0)
    return call.builtin("mean", call.cast(call.builtin("!=", arg, zero), F64))
