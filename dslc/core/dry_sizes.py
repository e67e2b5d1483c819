"""What can be said of a builtin's result when it needs data, or when an argument is not known.

Each rule takes the arguments in the order of the builtin's parameters.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from dslc.core.unknown import Size, Unknown, kind_of, sized, sizes_of
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix


def _size(value: Lazy) -> Size:
    return int(value) if type(value) in (int, float) and 0 <= value < 2**63 else None


def _count(size: Size) -> Lazy:
    return Unknown(float) if size is None else size


def _like_first(target: Lazy, *_: Lazy) -> Lazy:
    kind = kind_of(target)
    return sized(*sizes_of(target), kind) if kind is Matrix or kind is Frame else Unknown(kind)


def _extent(first: Lazy, last: Lazy, whole: Size) -> Size:
    if first is None:
        return whole
    if last is None:
        rows, cols = sizes_of(first) if kind_of(first) is Matrix else (1, 1)
        return None if rows is None or cols is None else rows * cols
    start, end = _size(first), _size(last)
    return None if start is None or end is None else _size(end - start + 1)


def _indexed(target: Lazy, top: Lazy, bottom: Lazy, left: Lazy, right: Lazy) -> Lazy:
    kind, (rows, cols) = kind_of(target), sizes_of(target)
    if kind is Matrix or kind is Frame:
        return sized(_extent(top, bottom, rows), _extent(left, right, cols), kind)
    return Unknown(kind)


def _as_matrix(target: Lazy) -> Lazy:
    if kind_of(target) is float:
        return sized(1, 1)
    return sized(target.length, 1) if type(target) is ListValue and target.length > 1 else sized(*sizes_of(target))


def _table(first: Lazy, second: Lazy, weights: Lazy, rows: Lazy, cols: Lazy, *_: Lazy) -> Lazy:
    if cols is None and rows is not None:  # table(A, B, rows, cols)
        rows, cols = weights, rows
    return sized(_size(rows), _size(cols))


def _remove_empty(target: Lazy, margin: Lazy, *_: Lazy) -> Lazy:
    rows, cols = sizes_of(target)
    kind = Frame if kind_of(target) is Frame else Matrix
    return sized(rows if margin == "cols" else None, cols if margin == "rows" else None, kind)


def _diag(target: Lazy) -> Lazy:
    rows, cols = sizes_of(target)
    return sized(rows, None if cols is None else rows if cols == 1 else 1)


def _joined(axis: int, *parts: Lazy) -> Lazy:
    if kind_of(parts[0]) is not Matrix:
        return Unknown(kind_of(parts[0]) if len(parts) > 1 else None)
    along = [size for part in parts if (size := sizes_of(part)[axis]) is not None]
    total = sum(along) if len(along) == len(parts) else None
    across = next((size for part in parts if (size := sizes_of(part)[1 - axis]) is not None), None)
    return sized(total, across) if axis == 0 else sized(across, total)


def _eigen(target: Lazy) -> Lazy:
    return sized(sizes_of(target)[0], 1), _like_first(target)


def cellwise(*operands: Lazy) -> Lazy:
    kinds = [kind_of(operand) for operand in operands]
    if Matrix not in kinds:
        return Unknown(str if str in kinds else float if set(kinds) == {float} else None)
    rows, cols = sizes_of(operands[kinds.index(Matrix)])
    may_be_repeated = kinds.count(float) < len(kinds) - 1 and cols == 1
    if may_be_repeated and any(sizes_of(each)[1] != 1 for each in operands if kind_of(each) is not float):
        return sized(None if rows == 1 else rows, None)
    return sized(rows, cols)


def _extreme(target: Lazy, *others: Lazy) -> Lazy:
    return cellwise(target, *others) if others else Unknown(float)


RULES: dict[str, Callable[..., Lazy]] = {
    "nrow": lambda target: _count(sizes_of(target)[0]),
    "ncol": lambda target: _count(sizes_of(target)[1]),
    "[]": _indexed,
    "as.matrix": _as_matrix,
    "as.scalar": lambda target: Unknown(float if kind_of(target) in (Matrix, float) else None),
    "matrix": lambda data, rows, cols, *_: sized(_size(rows), _size(cols)),
    "rand": lambda rows, cols, *_: sized(_size(rows), _size(cols)),
    "sample": lambda population, size, *_: sized(_size(size), 1),
    "seq": lambda *_: sized(None, 1),
    "t": lambda target: sized(*sizes_of(target)[::-1]),
    "%*%": lambda left, right: sized(sizes_of(left)[0], sizes_of(right)[1]),
    "solve": lambda left, right: sized(sizes_of(left)[1], sizes_of(right)[1]),
    "rbind": partial(_joined, 0),
    "cbind": partial(_joined, 1),
    "table": _table,
    "removeEmpty": _remove_empty,
    "diag": _diag,
    "eigen": _eigen,
    **dict.fromkeys(("min", "max"), _extreme),
    **dict.fromkeys(("[]=", "inv", "cholesky", "replace", "rev", "cumsum"), _like_first),
    **dict.fromkeys(("sum", "mean", "prod", "var", "sd", "trace", "as.double"), lambda *_: Unknown(float)),
    **dict.fromkeys(
        ("rowSums", "rowMeans", "rowMins", "rowMaxs", "rowIndexMax", "rowIndexMin"),
        lambda target: sized(sizes_of(target)[0], 1),
    ),
    **dict.fromkeys(
        ("colSums", "colMeans", "colMins", "colMaxs", "colVars", "colSds"), lambda target: sized(1, sizes_of(target)[1])
    ),
}
