"""Estimates how long turns take by counting their work. A clock would make runs differ from each other."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dslc.ops import linalg
from dslc.ops.op import Op
from dslc.runtime.session import Operand, Session
from dslc.values.matrix import Matrix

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


class Meter:
    """Stands in for three methods of a session while it counts, so that other code pays nothing for it."""

    def __init__(self, session: Session, alarm_at: float, on_alarm: Callable[[], None]) -> None:
        self.seconds = 0.0
        self.alarm_at = alarm_at
        self._on_alarm = on_alarm
        self._session = session
        self._threaded = 0.0
        self._draws = self._largest = 0
        self.ran_natively = False
        self._apply, self._evaluate, self._fresh_seed = session.apply, session.evaluate, session.fresh_seed
        self._stand_ins = {"apply": self.apply, "evaluate": self.evaluate, "fresh_seed": self.fresh_seed}
        self._replaced = {name: vars(session)[name] for name in self._stand_ins if name in vars(session)}
        vars(session).update(self._stand_ins)
        session.count_native_work = self._count_native_work

    def stop(self, goes_on_with_draws: bool = False) -> None:
        attributes = vars(self._session)
        for name, stand_in in self._stand_ins.items():
            if attributes.get(name) is stand_in and not (goes_on_with_draws and name == "fresh_seed"):
                del attributes[name]
                if name in self._replaced:
                    attributes[name] = self._replaced[name]
        self._session.count_native_work = None

    def cost(self, turns: int) -> Cost:
        serial = self.seconds - self._threaded
        return Cost(self.seconds / turns, serial / turns, self._draws // turns, self._largest, self.ran_natively)

    def apply(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = ()) -> Matrix:
        result = self._apply(op, operands, params)
        rows, cols = result.shape
        cells, lines = rows * cols, 0  # of the largest dense matrix, and the rows and columns of the sparse ones
        for operand in (result, *operands):
            if type(operand) is Matrix:
                height, width = operand.shape
                if operand.storage is not None and operand.storage.is_sparse:
                    lines += height + width
                elif height * width > cells:
                    cells = height * width
        if lines:
            self._count(_SPARSE_OP + lines * _SPARSE_LINE)
            return result
        seconds = _OP + cells * _CELL
        if op is linalg.matmul:
            seconds += rows * cols * height * _MULTIPLY_ADD  # the last height was the right operand's
        if seconds > _THREADED_FROM:
            self._threaded += seconds
        if cells > self._largest:
            self._largest = cells
        self._count(seconds)
        return result

    def evaluate(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = ()) -> Any:
        result = self._evaluate(op, operands, params)
        sizes = [
            sum(each.shape) if each.storage is not None and each.storage.is_sparse else each.shape.cells
            for each in operands
            if type(each) is Matrix
        ]
        self._count(_EVALUATED_OP + sum(sizes) * _EVALUATED_CELL)
        return result

    def fresh_seed(self) -> int:
        self._draws += 1
        return self._fresh_seed()

    def _count_native_work(self, work: int) -> None:
        self.ran_natively = True
        self._count(work * _NATIVE_WORK)

    def _count(self, seconds: float) -> None:
        self.seconds += seconds
        if self.seconds >= self.alarm_at:
            self.alarm_at = math.inf
            self._on_alarm()
