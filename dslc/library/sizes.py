"""Size rules that several families or both languages share.

A size rule says what is known of a builtin's results when it needs data, or when an argument is `Unknown`. It takes
the builtin's arguments, without the session, and gives an `Unknown`, or a tuple of them for several results.
"""

from __future__ import annotations

from dslc.values.frames import Frame
from dslc.values.kinds import Lazy
from dslc.values.lists import ENTRY, ListValue
from dslc.values.matrix import Matrix
from dslc.values.unknown import Size, Unknown, kind_of, sizes_of


def as_size(value: Lazy) -> Size:
    return int(value) if type(value) in (int, float) and 0 <= value < 2**63 else None


def cell_count(value: Lazy) -> Size:
    rows, cols = sizes_of(value)
    return None if rows is None or cols is None else rows * cols


def number(*_: Lazy) -> Unknown:
    return Unknown(float)


def like_first(target: Lazy, *_: Lazy) -> Unknown:
    return Unknown(kind_of(target), *sizes_of(target))


def written(target: Lazy, value: Lazy, *_: Lazy) -> Unknown:
    """`F$name = ...` may add a column."""
    if type(value) is ListValue and value.has_name(ENTRY):
        return Unknown(kind_of(target), sizes_of(target)[0], None)
    return like_first(target)


def transposed(target: Lazy) -> Unknown:
    return Unknown(Matrix, *sizes_of(target)[::-1])


def one_per_row(target: Lazy) -> Unknown:
    return Unknown(Matrix, sizes_of(target)[0], 1)


def one_per_column(target: Lazy) -> Unknown:
    return Unknown(Matrix, 1, sizes_of(target)[1])


def column(*_: Lazy) -> Unknown:
    return Unknown(Matrix, None, 1)


def stated(rows: Lazy, cols: Lazy, *_: Lazy) -> Unknown:
    return Unknown(Matrix, as_size(rows), as_size(cols))


def reshaped(data: Lazy, rows: Lazy, cols: Lazy, *_: Lazy) -> Unknown:
    return stated(rows, cols)


def sampled(population: Lazy, size: Lazy, *_: Lazy) -> Unknown:
    return stated(size, 1)


def eigenpairs(target: Lazy) -> tuple[Unknown, Unknown]:
    return one_per_row(target), like_first(target)


def as_scalar(target: Lazy) -> Unknown:
    return Unknown(float if kind_of(target) in (Matrix, float) else None)


def as_matrix(target: Lazy) -> Unknown:
    if kind_of(target) is float:
        return stated(1, 1)
    is_column = type(target) is ListValue and target.length > 1
    return stated(target.length, 1) if is_column else Unknown(Matrix, *sizes_of(target))


def indexed(target: Lazy, top: Lazy, bottom: Lazy, left: Lazy, right: Lazy) -> Unknown:
    kind, (rows, cols) = kind_of(target), sizes_of(target)
    if kind is Matrix or kind is Frame:
        return Unknown(kind, _extent(top, bottom, rows), _extent(left, right, cols))
    return Unknown(kind)


def _extent(first: Lazy, last: Lazy, whole: Size) -> Size:
    if first is None:
        return whole
    if last is None:
        return cell_count(first) if kind_of(first) in (Matrix, None) else 1  # what has no known kind may be a vector
    start, end = as_size(first), as_size(last)
    return None if start is None or end is None else as_size(end - start + 1)


def joined(axis: int, *parts: Lazy) -> Unknown:
    if kind_of(parts[0]) is not Matrix:
        return Unknown(kind_of(parts[0]) if len(parts) > 1 else None)
    along = [size for part in parts if (size := sizes_of(part)[axis]) is not None]
    total = sum(along) if len(along) == len(parts) else None
    across = next((size for part in parts if (size := sizes_of(part)[1 - axis]) is not None), None)
    return Unknown(Matrix, total, across) if axis == 0 else Unknown(Matrix, across, total)


def cellwise(*operands: Lazy) -> Unknown:
    """The rule of a total builtin that states no other."""
    kinds = [kind_of(operand) for operand in operands]
    if Matrix not in kinds:
        return Unknown(str if str in kinds else float if set(kinds) == {float} else None)
    shapes = [sizes_of(each) for each, kind in zip(operands, kinds, strict=True) if kind is not float]
    return Unknown(Matrix, *(_common_extent(extents) for extents in zip(*shapes, strict=True)))


def _common_extent(extents: tuple[Size, ...]) -> Size:
    """An extent of 1 is repeated to fit the others."""
    return next((each for each in extents if each not in (1, None)), None if None in extents else 1)
