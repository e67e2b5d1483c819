"""Finds NaN and infinities in values of every form, and puts what it finds into words."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dslc.base.memory import free_bytes
from dslc.ops import cell, reduce
from dslc.runtime.session import Session
from dslc.values.kinds import Lazy, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import HUGE_CELLS, Array, Matrix, Pending, untraced
from dslc.values.value_types import HostMatrix

_TESTS = {"NaN": np.isnan, "Inf": np.isinf}


class Finding(NamedTuple):
    value: Lazy
    kind: str  # "NaN" or "Inf"
    text: str  # completes "it makes ..."
    position: tuple[int, int] | None  # of the first such cell


def newly_non_finite(session: Session, results: Lazy, operands: Iterable[Lazy]) -> Finding | None:
    """The first result that holds NaN although no operand does, or likewise an infinity."""
    for value in _leaves(results):
        if found := _non_finite(session, value):
            given = (_non_finite(session, each) for each in _leaves(tuple(operands)))
            if new := found.difference(*given):
                return _finding(session, value, "NaN" if "NaN" in new else "Inf")
    return None


def _finding(session: Session, value: Lazy, kind: str) -> Finding:
    if (cells := _stored_cells(session, value)) is None:
        return Finding(value, kind, f"{kind} in {_count(session, value, kind):,} of {value.shape} cells", None)
    wrong = _TESTS[kind](cells)
    text = _text(cells.flat[first := int(np.argmax(wrong))])
    if not isinstance(value, Matrix | HostMatrix):
        return Finding(value, kind, text, None)
    row, column = _position(value, first)
    count = value.shape.cells if cells.size == 1 and not _is_sparse(value) else np.count_nonzero(wrong)
    text += f" in {count:,} of {value.shape} cells, first in row {row + 1}, column {column + 1}"
    return Finding(value, kind, text, (row, column))


def _total(session: Session, matrix: Matrix) -> float:
    return session.peek(session.apply(reduce.total, (matrix,), (reduce.ALL,))).item()


def _count(session: Session, matrix: Matrix, kind: str) -> int:
    return int(_total(session, session.apply(cell.is_nan if kind == "NaN" else cell.is_infinite, (matrix,))))


def _non_finite(session: Session, value: Lazy) -> set[str]:
    """Which of "NaN" and "Inf" it holds."""
    if type(value) is Matrix:
        if _must_stay_unformed(session, value):
            return set()
        storage = session.storage(value)
        if storage.is_partitioned or (storage.host is None and storage.device is not None):  # too costly to fetch
            if math.isfinite(_total(session, value)):
                return set()
            return {kind for kind in _TESTS if _count(session, value, kind)}
    cells = _stored_cells(session, value)
    if cells is None or np.isfinite(cells).all():
        return set()
    return {name for name, test in _TESTS.items() if test(cells).any()}


def summary_of(session: Session, operand: Lazy, finding: Finding) -> str | None:
    """The label under an operand of the call that made the finding."""
    operand, position = untraced(operand), finding.position
    if type(operand) in (float, int, Pending):
        return f"is {_text(settle(operand))}"
    if not isinstance(operand, Matrix | HostMatrix):
        return None
    shape = operand.shape
    unformed = isinstance(operand, Matrix) and _must_stay_unformed(session, operand)
    if unformed or not shape.cells or (cells := _stored_cells(session, operand)) is None:
        return f"is {shape}"
    if _is_sparse(operand):
        zeros = shape.cells - int(np.count_nonzero(cells))
        cells = np.append(cells, [0.0] * bool(zeros))
    else:
        zeros = int(np.count_nonzero(cells == 0)) * (shape.cells // cells.size)
    low, high = _text(np.fmin.reduce(cells, axis=None)), _text(np.fmax.reduce(cells, axis=None))
    missing = int(np.count_nonzero(np.isnan(cells)))
    if low == high and missing in (0, cells.size):
        return f"is {shape}, all {low}"
    summary = f"is {shape}, from {low} to {high}"
    summary += f", with {zeros:,} zero{'s' * (zeros > 1)}" if zeros else ""
    summary += f", with {missing:,} NaN" if missing else ""
    if position and shape == finding.value.shape:
        whole = operand.storage.sparse if _is_sparse(operand) else cells  # type: ignore[union-attr]
        summary += f"; in that cell {_text(whole[position])}"
    return summary


def _leaves(value: Lazy) -> Iterator[Lazy]:
    """The values inside lists and tuples."""
    waiting = [value]
    while waiting:
        if type(value := waiting.pop()) in (tuple, ListValue):
            waiting += reversed(value if type(value) is tuple else value.entries)
        else:
            yield untraced(value)


def _must_stay_unformed(session: Session, matrix: Matrix) -> bool:
    """Such as a product of which a sparse mask will need only a few cells."""
    cells = matrix.shape.cells
    return matrix.storage is None and cells >= HUGE_CELLS and cells * session.dtype.itemsize > free_bytes()


def _is_sparse(value: Any) -> bool:
    return type(value) is Matrix and value.storage.is_sparse and value.storage.constant is None  # type: ignore[union-attr]


def _stored_cells(session: Session, value: Lazy) -> Array:
    """The floats in a value, if at hand. A constant matrix has one, and a sparse one only its non-zeros."""
    if type(value) is Matrix:
        storage = session.storage(value)
        if storage.is_partitioned:
            return None
        if storage.constant is not None:
            return np.full(min(value.shape.cells, 1), storage.constant)
        return storage.sparse.data if storage.is_sparse else session.peek(value)
    if type(value) is HostMatrix:
        return value.cells if value.cells.dtype.kind == "f" else None
    return np.array([number]) if type(number := settle(value)) is float else None


def _position(matrix: Any, index: int) -> tuple[int, int]:
    """Of one of the stored cells."""
    if not _is_sparse(matrix):
        return divmod(index, matrix.shape.cols)
    cells = matrix.storage.sparse
    return int(np.searchsorted(cells.indptr, index, "right")) - 1, int(cells.indices[index])


def _text(number: float) -> str:
    return f"{number:.6g}".replace("nan", "NaN").replace("inf", "Inf")
