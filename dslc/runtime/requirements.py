"""Checks on the cells of a matrix that do not wait for them.

The check of a recorded matrix is a reduction, which is recorded too and fuses with the work around it. Its outcome is
looked at once it has been computed, and at the latest by the session's `verify`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from dslc.base.errors import ScriptError
from dslc.ops import cell, reduce
from dslc.runtime.base_session import BaseSession
from dslc.runtime.context import Check
from dslc.runtime.recorder import Recorder
from dslc.values.matrix import Matrix

Refusal: TypeAlias = Callable[[float], ScriptError]  # takes a value that is out of range


def is_compiling(session: Any) -> bool:
    """Whether this is what stands in for the session while a hot loop is compiled."""
    return not isinstance(session, BaseSession)


def leave_unless_within(tracer: Any, cells: Matrix, low: float, high: float) -> None:
    """Makes compiled code hand its statement to the interpreter if a cell is out of range or NaN."""
    for bound, compare in ((low, cell.greater_equal), (high, cell.less_equal)):
        if math.isfinite(bound):
            holds = tracer.apply(compare, (cells, bound))
            tracer.require(holds if holds.shape == (1, 1) else tracer.apply(reduce.smallest, (holds,), (reduce.ALL,)))


def require_within(session: Recorder, cells: Matrix, low: float, high: float, refusal: Refusal) -> None:
    """The range must hold 0. NaN passes."""
    if not isinstance(session, BaseSession):
        return leave_unless_within(session, cells, low, high)
    host = None if cells.storage is None or session.watched else cells.storage.host
    if host is not None and host.size < session.small_cells:
        outside = host < low if high == math.inf else (host < low) | (host > high)
        if outside.any():
            raise refusal(float(host[outside][0]))
        return None
    numbers = session.apply(cell.replace, (cells, math.nan, 0.0))
    extremes = tuple(
        session.apply(extreme, (numbers,), (reduce.ALL,))
        for bound, extreme in ((low, reduce.smallest), (high, reduce.largest))
        if math.isfinite(bound) and cells.shape.cells
    )
    del numbers  # or a flush would store it
    return _put_off(session, Check(extremes, partial(_judge_range, low, high, refusal))) if extremes else None


def _judge_range(low: float, high: float, refusal: Refusal, *extremes: float) -> None:
    for value in extremes:
        if not low <= value <= high:
            raise refusal(value)


def is_out_of_sight(session: BaseSession, matrix: Matrix) -> bool:
    """Whether a look at its cells would make a run with a GPU wait, cut its step in two, or end a call's memo.

    Without a GPU, only a memo under `grad` is worth that.
    """
    if not ((session.has_gpu or (session.watched and session.traces)) and session.takes_shortcuts):
        return False
    storage = matrix.storage
    return storage is None or (
        storage.is_dense and storage.constant is None and (storage.host is None or session.watched)
    )


def require_extremes(session: BaseSession, cells: Matrix, judge: Callable[[float, float], None]) -> None:
    """`judge` takes the smallest and the largest cell, which are NaN if any is. Its error gets the present place."""
    if is_out_of_sight(session, cells):
        extremes = (session.apply_plainly(each, (cells,), (reduce.ALL,)) for each in (reduce.smallest, reduce.largest))
        _put_off(session, Check(tuple(extremes), judge, session.current_origin()))
    else:
        values = session.peek(cells)
        judge(values.min().item(), values.max().item())


def require_none(session: BaseSession, marks: Matrix, values: Matrix, refusal: Refusal) -> None:
    """If a mark is not 0, the error is about the largest value at such a mark."""

    def judge(is_marked: float, value: float) -> None:
        if is_marked:
            raise refusal(value)

    def largest(cells: Matrix) -> Matrix:
        return session.apply(reduce.largest, (cells,), (reduce.ALL,))

    is_put_off = is_out_of_sight(session, marks)
    is_marked = largest(marks := session.apply(cell.not_equal, (marks, 0.0)))
    if is_put_off or session.peek(is_marked).item():
        value = largest(session.apply(cell.select, (marks, values, -math.inf)))
        if is_put_off:
            _put_off(session, Check((is_marked, value), judge, session.current_origin()))
        else:
            judge(1, session.peek(value).item())


def _put_off(session: BaseSession, check: Check) -> None:
    session.unverified.append(check)
    session.verify_cheaply()
