"""--trap-nan: stops at the first call whose result holds a NaN or an infinity that its operands did not.

The check follows each call of a builtin, and so sees scalars and dense, sparse and device matrices alike. It needs
the result at once, which takes fused groups apart: a group's own results would not do, as exp(log(0)) is finite.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dslc.base import resources
from dslc.base.errors import ScriptError
from dslc.base.memory import free_bytes
from dslc.base.source import Place
from dslc.core import ir
from dslc.core.emitter import Emitter
from dslc.core.hot.heat import HotLoop
from dslc.core.probes import ProbeSession
from dslc.core.units import Binding, Routine
from dslc.ops import reduce
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import HUGE_CELLS, Array, Matrix, Pending, untraced
from dslc.values.value_types import HostMatrix

_EXEMPTION = "allow-nan"
_ALWAYS_FINITE = (int, bool, str, range, tuple, Frame)
_TESTS = {"NaN": np.isnan, "Inf": np.isinf}


class _TrappingEmitter(Emitter):
    def _select(self, branch: ir.If) -> bool:
        """It would compute the arm that is not taken too."""
        return False

    def _hand_over(self, hot: HotLoop, turns: str) -> None:
        """Machine code has no checks, so only the loops that would have none anyway become that."""
        if _is_bundled(self._routine):
            super()._hand_over(hot, turns)

    def _expression(self, statement: ir.Assign) -> str:
        code, call = super()._expression(statement), statement.value
        if not isinstance(call, ir.Call) or not self._is_watched(statement, call):
            return code
        place = Place(self._routine.unit.source, call.span)
        check = _Check(self._linker.session, call, self._linker.bindings[call], place)
        operands = "".join(f"{self._atom(atom)}, " for atom in call.arguments)
        return f"{self._linker.constant(check)}(({operands}), {code})"

    def _is_watched(self, statement: ir.Assign, call: ir.Call) -> bool:
        """A bundled builtin is judged by its results, as it may pass through NaN on purpose."""
        callee, source = self._linker.bindings[call].callee, self._routine.unit.source
        if _is_bundled(self._routine) or statement.updates:
            return False
        if isinstance(callee, Routine) and not _is_bundled(callee):
            return False
        match call.arguments:
            case (ir.Const(), ir.Const(0)):  # 1/0 and 0/0 are how scripts spell Inf and NaN
                return False
        may_be_spoilt = any(each not in _ALWAYS_FINITE for each in self._types.results[statement])
        return may_be_spoilt and _EXEMPTION not in source.text[slice(*source.line_around(call.span.start))]


class TrappingSession(ProbeSession):
    emitter = _TrappingEmitter


def _is_bundled(routine: Routine) -> bool:
    return routine.unit.folder.is_relative_to(resources.BUILTINS)


class _Check:
    """Of one call in the script."""

    def __init__(self, session: Session, call: ir.Call, binding: Binding, place: Place) -> None:
        self._session, self._call, self._place = session, call, place
        self._runs_scripts = isinstance(binding.callee, Routine) or binding.callee.wants_scope
        self._subject = (
            None if self._runs_scripts else next(iter(binding.fixed), None)
        )  # the position of the main argument
        self._has_noted = False

    def __call__(self, operands: Sequence[Lazy], result: Any) -> Any:
        if type(result) is float and math.isfinite(result):
            return result
        if not self._runs_scripts and (type(result) is ListValue or ListValue in map(type, operands)):
            return result  # it only puts values into a list or takes them out
        for value in _leaves(result):
            if (found := self._non_finite(value)) and (
                new := found.difference(*map(self._non_finite, _leaves(tuple(operands))))
            ):
                self._report(value, "NaN" if "NaN" in new else "Inf", operands)
        return result

    def _non_finite(self, value: Lazy) -> set[str]:
        """Which of "NaN" and "Inf" it holds."""
        session = self._session
        if type(value) is Matrix:
            if _must_stay_unformed(session, value):
                return set()
            storage = session.storage(value)
            if storage.host is None and storage.constant is None and not storage.is_sparse:  # it would be fetched
                total = session.peek(session.apply(reduce.total, (value,), (reduce.ALL,)))
                if np.isfinite(total).all():
                    return set()
        cells = _stored_cells(session, value)
        if cells is None or np.isfinite(cells).all():
            return set()
        return {name for name, test in _TESTS.items() if test(cells).any()}

    def _report(self, result: Lazy, kind: str, operands: Sequence[Lazy]) -> None:
        session, name = self._session, self._call.name
        name = name if name[0].isalpha() else f'"{name}"'
        if Frame in map(type, operands) or (self._subject is not None and type(operands[self._subject]) is str):
            if not self._has_noted:
                self._has_noted = True
                session.note(f"{self._place}: note: {name} brings in data that holds {kind}, which is not trapped")
            return

        wrong = _TESTS[kind](cells := _stored_cells(session, result))
        first = int(np.argmax(wrong))
        message, position = f"{name} makes {_text(cells.flat[first])}", None
        if isinstance(result, Matrix | HostMatrix):
            position = _position(result, first)
            count = result.shape.cells if cells.size == 1 and not _is_sparse(result) else np.count_nonzero(wrong)
            message += f" in {count:,} of {result.shape} cells, first in row {position[0] + 1}"
            message += f", column {position[1] + 1}"
        error = ScriptError(message, f"if that is meant, write {_EXEMPTION} in a comment on this line", self._place)
        for atom, operand in zip(self._call.arguments, operands, strict=True):
            if isinstance(atom, ir.Var) and (summary := self._summary(untraced(operand), result, position)):
                error.labels.append((atom.span, summary))
        raise error

    def _summary(self, operand: Lazy, result: Lazy, position: tuple[int, int] | None) -> str | None:
        if type(operand) in (float, int, Pending):
            return f"is {_text(settle(operand))}"
        if not isinstance(operand, Matrix | HostMatrix):
            return None
        shape = operand.shape
        unformed = isinstance(operand, Matrix) and _must_stay_unformed(self._session, operand)
        if unformed or not shape.cells or (cells := _stored_cells(self._session, operand)) is None:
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
        if position and shape == result.shape:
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
    """The floats in a value, if it has any. A constant matrix has one, and a sparse one only its non-zeros."""
    if type(value) is Matrix:
        storage = session.storage(value)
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
