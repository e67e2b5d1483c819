"""Conversions between kinds of value."""

from __future__ import annotations

from dslc.base.errors import ScriptError, ShapeError
from dslc.base.lazy import np
from dslc.library import sizes
from dslc.library.builtin import Effects, Inline
from dslc.library.dml import Family
from dslc.library.dml.cellwise import operand
from dslc.ops import reorg
from dslc.runtime.recorder import Recorder
from dslc.values import kinds, scalars
from dslc.values.frames import Frame
from dslc.values.kinds import SCALAR_TYPES, Lazy, Value, describe, settle, stored
from dslc.values.lists import ListValue, list_of
from dslc.values.matrix import ONE_CELL, Matrix, Pending, share

builtin = Family(Effects.PURE, any_labels=True)


@builtin("as.scalar", "castAsScalar", sizes=sizes.as_scalar, unwraps=True, takes_cell=True)
def as_scalar(session: Recorder, target: Lazy) -> Lazy:
    """The value of a 1x1 matrix or frame, or of a list with one entry."""
    if type(target) is float:
        return target
    while type(target) is ListValue and target.length == 1:
        target = target.buffer[0]
    kind = type(target)
    if kind in SCALAR_TYPES or kind is Pending:
        return target
    if kind is Matrix and target.shape == ONE_CELL:
        return session.scalar(target)
    if kind is Frame and target.shape == ONE_CELL:
        from dslc.library.dml.frame_overloads import frame_cell

        return frame_cell(target)
    raise ShapeError(f"as.scalar needs a single cell or entry, got {describe(target)}", "pick one first, as in X[1, 1]")


@builtin("as.matrix", sizes=sizes.as_matrix, unwraps=True)
def as_matrix(session: Recorder, target: Lazy) -> Matrix:
    """A matrix from a number, a frame, a list with one entry, or a list of numbers, which gives a column."""
    while type(target) is ListValue and target.length == 1:
        target = target.buffer[0]
    if type(target) is Matrix:
        return target
    if type(target) is Frame:
        from dslc.library.dml.frame_overloads import frame_to_matrix

        return frame_to_matrix(session, target)
    if type(target) is ListValue:
        entries = [stored(as_scalar(session, entry)) for entry in target.entries]
        if Pending in map(type, entries):
            return session.apply(reorg.join_rows, [as_matrix(session, entry) for entry in entries])
        numbers = [_number("as.matrix", entry) for entry in entries]
        return session.matrix(np.array(numbers, float).reshape(-1, 1))
    number = operand(_number("as.matrix", target) if type(target) is str else target)
    return share(number) if type(number) is Matrix else session.matrix(np.full(ONE_CELL, number))


@builtin("as.list", unwraps=True)
def as_list(session: Recorder, target: Value) -> ListValue:
    """The list inside a list with one entry. Any other list stays as it is; any other value becomes a list of one."""
    if type(target) is not ListValue:
        return list_of([target])
    return target.buffer[0] if target.length == 1 and type(target.buffer[0]) is ListValue else target


def _number(name: str, value: Value) -> int | float:
    if type(value) is not str:
        return kinds.SCALAR.convert(value, f"{name}: the argument")
    number = scalars.parse_number(value.strip())
    if number is None:
        raise ScriptError(f'{name}: "{value}" is not a number')
    return number


@builtin("as.integer", inline={(int,): Inline("{0}", int)}, casts_to=int, takes_cell=True)
def as_integer(session: Recorder, target: Value) -> int:
    """An integer from a number, cut toward zero, or from text."""
    if type(target) is int:
        return target
    if type(target) is float:
        return scalars.cut(target)
    return kinds.INT.convert(_number("as.integer", settle(as_scalar(session, target))), "as.integer: the argument")


@builtin(
    "as.double",
    inline={(float,): Inline("{0}", float), (int,): Inline("float({0})", float)},
    sizes=sizes.number,
    casts_to=float,
    takes_cell=True,
)
def as_double(session: Recorder, target: Lazy) -> Lazy:
    """A double from a number or from text."""
    target = as_scalar(session, target)
    return session.scalar(target.cell) if type(target) is Pending else float(_number("as.double", target))


@builtin("as.logical", "as.boolean", casts_to=bool)
def as_logical(session: Recorder, target: Value) -> bool:
    """Whether a number is non-zero, or text is "true" in any letter case."""
    target = settle(as_scalar(session, target))
    return target.strip().lower() == "true" if type(target) is str else target != 0
