"""Literals, and matrices from constants and sequences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from dslc.base.errors import ScriptError, ShapeError, plural
from dslc.base.lazy import np
from dslc.base.memory import require_memory
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.daphne import builtin, wholes
from dslc.library.daphne.casts import converted, filled, rounded
from dslc.library.daphne.operators import common_type
from dslc.library.daphne.rules import Call, accepted, primitive, shared
from dslc.library.daphne.storage import Cells, cells_of, frame_of, matrix_of
from dslc.library.daphne.types import AnyScalar, Number, Operand, Whole, frame, matrix
from dslc.ops import reorg
from dslc.runtime.recorder import Recorder
from dslc.runtime.requirements import is_compiling
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, Value, settle
from dslc.values.matrix import Pending, Shape
from dslc.values.value_types import F32, F64, ValueType

_SLACK = 1e-13  # how far the last value of a sequence may overshoot


class _Written:
    """The constant cells of a literal, with None for the others. It is one argument, however many they are."""

    def __init__(self, cells: Sequence[Any], value_type: ValueType) -> None:
        self.cells = cells
        self.value_type = value_type


@primitive(effects=Effects.PURE)
def _column_of(session: Recorder, written: _Written, *computed: Lazy) -> Cells:
    rest = iter(computed)
    values = [next(rest) if each is None else each for each in written.cells]
    if is_compiling(session) or (written.value_type.is_float and any(type(each) is Pending for each in computed)):
        cells = [filled.function(session, each, 1, 1, written.value_type) for each in values]
        return session.apply(reorg.join_rows, cells)
    return matrix_of(session, np.array(list(map(settle, values)), written.value_type.dtype).reshape(-1, 1))


def matrix_literal(call: Call, elements: Sequence[Operand], rows: Operand | None, cols: Operand | None) -> Operand:
    if not elements:
        raise ScriptError("a matrix literal cannot be empty, as it would have no value type", "write fill(0.0, 0, 0)")
    for each in elements:
        if each.kind != "scalar":
            hint = "join matrices with rbind or cbind" if each.kind == "matrix" else None
            raise ScriptError(f"the cells of a matrix literal must be scalars, but one is {each.type}", hint)
    value_type = common_type(*elements)
    if len(elements) == 1:
        result = call.run(filled, call.cast(elements[0], value_type), 1, 1, value_type, gives=matrix(value_type))
    else:
        written = [None if each.constant is None else converted(each.constant, value_type) for each in elements]
        computed = [call.cast(each, value_type) for each in elements if each.constant is None]
        result = call.run(_column_of, _Written(written, value_type), *computed, gives=matrix(value_type))
    if rows is None and cols is None:
        return result
    rows, cols = (each and accepted(call, each, "Whole", "a size") for each in (rows, cols))
    if rows is None or cols is None:
        other = call.builtin("/", call.constant(len(elements)), call.builtin("max", rows or cols, call.constant(1)))
        rows, cols = rows or other, cols or other
    return call.builtin("reshape", result, rows, cols)


@primitive()
def _frame_of(session: Recorder, types: tuple[ValueType | None, ...], *labels_then_columns: Value) -> Frame:
    labels, columns = labels_then_columns[: len(types)], labels_then_columns[len(types) :]
    for label, column in zip(labels, columns, strict=True):
        if column.shape.cols != 1:
            hint = "t(...) makes a column of a row, and as.frame(...) a frame of a whole matrix"
            raise ShapeError(f'"{label}" of the frame must be one column, but it is {column.shape}', hint)
    return frame_of([cells_of(session, *each)[:, 0] for each in zip(columns, types, strict=True)], labels)


def frame_literal(call: Call, labels: Sequence[Operand], columns: Sequence[Operand]) -> Operand:
    labels = [accepted(call, each, "Text", "a label of a frame") for each in labels]
    types = tuple(accepted(call, each, "AnyMatrix", "a column of a frame").value for each in columns)
    return call.run(_frame_of, types, *labels, *columns, gives=frame(types, [each.text for each in labels]))


def frame_by_rows(call: Call, labels: Sequence[Operand], rows: Sequence[Sequence[Operand]]) -> Operand:
    if not labels or not rows:
        raise ScriptError("a frame literal needs labels and at least one row", 'write {["a", "b"], [1, 2.5]}')
    for number, row in enumerate(rows):
        if len(row) != len(labels):
            raise ScriptError(
                f"the frame has {plural(len(labels), 'label')}, but row {number} has {plural(len(row), 'cell')}"
            )
    return frame_literal(call, labels, [matrix_literal(call, cells, None, None) for cells in zip(*rows, strict=True)])


@builtin("fill")
def fill(call: Call, value: AnyScalar, num_rows: Whole, num_cols: Whole) -> Operand:
    """A matrix with one value in every cell. It has the type of that value."""
    if value.value is F64:
        return call.run(shared("matrix"), value, num_rows, num_cols, gives=matrix(F64))
    return call.run(filled, value, num_rows, num_cols, value.value, gives=matrix(value.value))


def _length(first: Any, last: Any, step: Any, value_type: ValueType) -> int:
    if step == 0 or not all(map(math.isfinite, (first, last, step, (last - first) / (step or 1)))):
        raise ScriptError(f"seq({first:g}, {last:g}, {step:g}) never ends: all three must be finite, and inc not 0")
    if (last - first) * step < 0:
        return 0
    if value_type.is_whole:
        return (last - first) // step + 1
    steps = math.ceil((last - first) / step)
    slack = max(_SLACK, max(abs(first), abs(last)) * (2.0**-23 if value_type is F32 else 2.0**-52))
    return steps + (abs(first + steps * step - last) <= min(slack, abs(step) / 2))


@primitive("seq", effects=Effects.PURE, sizes=sizes.column, sized_by_doubles=True)
def _sequence(session: Recorder, first: Value, last: Value, step: Value, value_type: ValueType) -> Cells:
    shape = Shape(_length(first, last, step, value_type), 1)
    ends = min(first, last), max(first, last)
    # The step and its multiples must be exact too, and may be as large as both ends together.
    is_small = max(map(abs, ends)) < 2**23
    if value_type.is_float or is_small or wholes.fits(session, (2 * ends[0], 2 * ends[1]), value_type):
        return wholes.noted(session.apply(reorg.sequence, (float(first), float(step)), (shape,)), *ends)
    require_memory(8 * shape.cells, f"a {shape} matrix")
    cells = np.arange(shape.rows, dtype="uint64") * np.uint64(step % 2**64) + np.uint64(first % 2**64)
    return matrix_of(session, cells.astype(value_type.dtype).reshape(shape))


@builtin("seq")
def seq(call: Call, from_: Number, to: Number, inc: Number | None = None) -> Operand:
    """The column from, from + inc, ... up to `to`. inc defaults to 1, and one that leads away gives no rows."""
    value_type = common_type(from_, to, inc or to)
    ends = [call.cast(each, value_type) for each in (from_, to, inc or call.constant(1))]
    return rounded(call, call.run(_sequence, *ends, value_type, gives=matrix(value_type)))
