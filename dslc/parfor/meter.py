"""Estimates how long turns take by counting their work. A clock would make runs differ from each other."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dslc.ops.op import Op
from dslc.runtime.base_session import Operand
from dslc.runtime.session import Session
from dslc.values.matrix import ONE_CELL, Matrix

# In seconds. Those of an op include the statements around it.
_OP, _CELL, _MULTIPLY_ADD = 6e-6, 1e-9, 1e-10
_SPARSE_OP, _SPARSE_LINE = 1e-4, 2e-8
_EVALUATED_OP, _EVALUATED_CELL = 3e-5, 2e-8  # solvers, sorts and tables
_NATIVE_WORK = 1.5e-9
_THREADED_FROM = 1e-3  # a longer op uses all cores by itself


class Cost(NamedTuple):
    """Of one turn."""

    seconds: float = 0.0
    serial_seconds: float = 0.0  # the part that keeps only one core busy
    draws: int = 0  # of fresh seeds
    largest: int = 0  # the cells of a dense operand or result
    runs_natively: bool = False


def _is_sparse(matrix: Matrix) -> bool:
    return matrix.storage is not None and matrix.storage.is_sparse


class Meter:
    """The session's `WorkMeter`, from when it is made until `stop`."""

    def __init__(self, session: Session, alarm_at: float, on_alarm: Callable[[], None]) -> None:
        self.seconds = 0.0
        self.alarm_at = alarm_at
        self._on_alarm = on_alarm
        self._session = session
        self._threaded = 0.0
        self._largest = 0
        self._earlier_draws = session.draws
        self.ran_natively = False
        session.meter = self

    def stop(self) -> None:
        """Later draws of seeds still count, as the other turns' seeds depend on them."""
        self._session.meter = None

    def cost(self, turns: int) -> Cost:
        serial, draws = self.seconds - self._threaded, self._session.draws - self._earlier_draws
        return Cost(self.seconds / turns, serial / turns, draws // turns, self._largest, self.ran_natively)

    def count_op(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> None:
        if lines := sum(sum(each.shape) for each in operands if type(each) is Matrix and _is_sparse(each)):
            self._count(_SPARSE_OP + lines * _SPARSE_LINE)
            return
        assert op.shape_rule is not None
        shapes = [each.shape if type(each) is Matrix else ONE_CELL for each in operands]
        cells = max(rows * cols for rows, cols in (op.shape_rule(*shapes, *params), *shapes))
        seconds = _OP + cells * _CELL
        if op.multiply_adds:
            seconds += op.multiply_adds(*shapes, *params) * _MULTIPLY_ADD
        if seconds > _THREADED_FROM:
            self._threaded += seconds
        self._largest = max(self._largest, cells)
        self._count(seconds)

    def count_evaluated(self, operands: Sequence[Operand]) -> None:
        sizes = [sum(each.shape) if _is_sparse(each) else each.shape.cells for each in operands if type(each) is Matrix]
        self._count(_EVALUATED_OP + sum(sizes) * _EVALUATED_CELL)

    def count_native_work(self, work: int) -> None:
        self.ran_natively = True
        self._count(work * _NATIVE_WORK)

    def _count(self, seconds: float) -> None:
        self.seconds += seconds
        if self.seconds >= self.alarm_at:
            self.alarm_at = math.inf
            self._on_alarm()
