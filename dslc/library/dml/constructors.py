"""Matrices from constants, text, sequences or the cells of another matrix."""

from __future__ import annotations

import math

from dslc.base.errors import ScriptError, ShapeError, plural
from dslc.base.lazy import np
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.casts import as_matrix
from dslc.library.dml.cellwise import operand
from dslc.ops import cell, reorg
from dslc.runtime.recorder import Recorder
from dslc.values import kinds, scalars
from dslc.values.kinds import Dimensions, Lazy, Value
from dslc.values.lists import ListValue
from dslc.values.matrix import MAX_SIDE, Matrix, Shape, constant_matrix

builtin = Family(Effects.PURE)


def checked_shape(rows: int, cols: int) -> Shape:
    if rows < 0 or cols < 0:
        raise ShapeError(f"a matrix cannot be {rows}x{cols}: sizes must not be negative")
    if max(rows, cols) > MAX_SIDE:
        raise ShapeError(f"a matrix cannot be {rows}x{cols}: the limit is 2^53 rows or columns")
    return Shape(rows, cols)


@builtin("[,]")
def in_brackets(session: Recorder, *values: Value) -> Dimensions | ListValue:
    """Integers are sizes. Anything else, such as the text of a frame's cells, is a list."""
    for value in values:
        if type(value) is not int:
            return ListValue([kinds.SCALAR.convert(each, "each value in brackets") for each in values])
    return values


@builtin("t", any_labels=True, sizes=sizes.transposed)
def transpose(session: Recorder, target: Matrix) -> Matrix:
    """The transpose."""
    return session.apply(reorg.transpose, (target,))


@builtin("matrix", sizes=sizes.reshaped)
def matrix(session: Recorder, data: Lazy, rows: int, cols: int, byrow: bool = True, dimnames: Lazy = None) -> Matrix:
    """A matrix filled with one number, with the numbers in a string, or with the cells of a matrix or list.

    Cells are read and filled by row. With byrow=FALSE those of a matrix or list go by column; text never does.
    """
    shape = checked_shape(rows, cols)
    if type(data) is str:
        return _from_text(session, data, shape)
    if type(data) is ListValue:
        data = as_matrix(session, data)
    if type(data) is Matrix:
        if byrow or data.shape.cells != shape.cells:
            return session.apply(reorg.reshape, (data,), (shape,))
        return transpose(session, session.apply(reorg.reshape, (transpose(session, data),), (Shape(cols, rows),)))
    value = operand(data)
    if isinstance(value, Matrix):
        return session.apply(cell.add, (constant_matrix(shape, 0.0), value))
    return constant_matrix(shape, value)


def _from_text(session: Recorder, text: str, shape: Shape) -> Matrix:
    numbers = []
    for word in text.split():
        number = scalars.parse_number(word)
        if number is None:
            raise ScriptError(f'matrix: "{word}" is not a number', "separate the numbers with blanks")
        numbers.append(number)
    if len(numbers) == 1:
        return constant_matrix(shape, float(numbers[0]))
    if len(numbers) != shape.cells:
        raise ShapeError(f"matrix: the text has {plural(len(numbers), 'number')}, but {shape} needs {shape.cells}")
    return session.matrix(np.array(numbers, float).reshape(shape))


def step_count(first: float, last: float, step: float) -> int:
    """How many values a sequence has: 0 if the step leads away from the end."""
    if step == 0 or not all(map(math.isfinite, (first, last, step))):
        values = ", ".join(map(scalars.double_text, (first, last, step)))
        raise ScriptError(f"seq({values}) never ends: all three must be finite, and the step not 0")
    if (last - first) * math.copysign(1, step) < 0:
        return 0
    if not (quotient := last / step - first / step) < 2.0**63:
        raise ScriptError(f"seq({', '.join(map(scalars.double_text, (first, last, step)))}) has too many values")
    if first.is_integer() and last.is_integer() and step.is_integer():
        return (int(last) - int(first)) // int(step) + 1
    # Fractions such as 0.1 are rounded, so an end that is missed only by that rounding counts as reached.
    steps = round((last - first) / step if math.isfinite(last - first) else quotient)
    overshoot = (first + steps * step - last) * math.copysign(1, step)
    return steps + (overshoot <= 2 * (math.ulp(first) + math.ulp(last) + math.ulp(last - first)))


@builtin("seq", any_labels=True, sizes=sizes.column, sized_by_doubles=True)
def seq(session: Recorder, from_: float, to: float, incr: float | None = None) -> Matrix:
    """The column from, from + incr, ... up to `to`. The step defaults to 1, or to -1 when counting down.

    An end that is missed only by rounding is included: `seq(0.1, 0.3, 0.1)` has three values.
    """
    step = (-1.0 if from_ > to else 1.0) if incr is None or incr == 1 else incr
    count = step_count(from_, to, step)
    if count == 0:
        raise ScriptError(f"seq: a step of {scalars.text(step)} never gets from {from_:g} to {to:g}")
    values = session.apply(reorg.sequence, (from_, step), (checked_shape(count, 1),))
    if (from_ + (count - 1) * step - to) * step > 0:  # rounding must not carry the last value past the end
        return session.apply(cell.minimum if step > 0 else cell.maximum, (values, to))
    return values
