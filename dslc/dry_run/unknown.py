"""Stand-ins for values that only a run could tell, and what two possible values have in common."""

from __future__ import annotations

from collections.abc import Hashable

from dslc.dry_run.absent import absent_matrix, has_cells
from dslc.values.frames import Frame
from dslc.values.kinds import SCALAR_TYPES, Lazy
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Pending, Shape
from dslc.values.unknown import Size, Unknown, kind_of, sizes_of


def size_text(value: Lazy) -> str:
    return "x".join("?" if size is None else str(size) for size in sizes_of(value))


def sized(rows: Size, cols: Size, kind: type = Matrix) -> Lazy:
    """A matrix or frame whose cells are not known."""
    if kind is Matrix and rows is not None and cols is not None:
        return absent_matrix(Shape(rows, cols))
    return Unknown(kind, rows, cols)


def hides_unknown(value: Lazy) -> bool:
    return isinstance(value, Unknown) or (isinstance(value, ListValue) and any(map(hides_unknown, value.entries)))


def gradient_like(value: Lazy) -> Lazy:
    """What is known of the gradient of a value."""
    if type(value) in (int, bool, str):
        return 0.0
    if type(value) is ListValue:
        return ListValue(list(map(gradient_like, value.entries)), value.names)
    kind = kind_of(value)
    return sized(*sizes_of(value)) if kind is Matrix else Unknown(kind if kind in (None, ListValue) else float)


def either(one: Lazy, other: Lazy) -> Lazy:
    """A value that stands for both."""
    if one is other or (type(one) is type(other) and type(one) in (*SCALAR_TYPES, tuple) and one == other):
        return one
    kind = kind_of(one)
    if kind is not kind_of(other):
        return Unknown()
    if type(one) is type(other) is ListValue and (one.length, one.names) == (other.length, other.names):
        return ListValue(list(map(either, one.entries, other.entries)), one.names)
    if type(one) is type(other) is Matrix and one.shape == other.shape:
        # Keeping one of them keeps its work in the plan, and its device.
        return next((each for each in (other, one) if not has_cells(each)), absent_matrix(one.shape))
    if kind is Matrix or kind is Frame:
        rows, cols = (
            mine if mine == theirs else None for mine, theirs in zip(*map(sizes_of, (one, other)), strict=True)
        )
        return sized(rows, cols, kind)
    return next((each for each in (other, one) if type(each) is Pending), Unknown(kind))


def outline(value: Lazy) -> Hashable:
    """What plans depend on: sizes and lengths, but no numbers."""
    if isinstance(value, ListValue):
        return tuple(map(outline, value.entries))
    return kind_of(value), sizes_of(value)
