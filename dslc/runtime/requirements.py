"""Checks on the cells of a matrix that do not wait for them.

The check of a recorded matrix is a reduction, which is recorded too and fuses with the work around it. Its outcome is
looked at once it has been computed, and at the latest by `verify`.
"""

from __future__ import annotations

import math
from typing import Any

from dslc.ops import cell, reduce
from dslc.runtime.context import Check, Refusal
from dslc.runtime.recorder import Recorder
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix

_MAX_OUTSTANDING = 1024  # on a GPU, looking at an outcome waits for the device


def is_compiling(session: Any) -> bool:
    """Whether this is what stands in for the session while a hot loop is compiled."""
    return not isinstance(session, Session)


def leave_unless_within(tracer: Any, cells: Matrix, low: float, high: float) -> None:
    """Makes compiled code hand its statement to the interpreter if a cell is out of range or NaN."""
    for bound, compare in ((low, cell.greater_equal), (high, cell.less_equal)):
        if math.isfinite(bound):
            holds = tracer.apply(compare, (cells, bound))
            tracer.require(holds if holds.shape == (1, 1) else tracer.apply(reduce.smallest, (holds,), (reduce.ALL,)))


def require_within(session: Recorder, cells: Matrix, low: float, high: float, refusal: Refusal) -> None:
    """The range must hold 0. NaN passes."""
    if not isinstance(session, Session):
        return leave_unless_within(session, cells, low, high)
    host = None if cells.storage is None or session.watched else cells.storage.host
    if host is not None and host.size < session.small_cells:
        outside = host < low if high == math.inf else (host < low) | (host > high)
        if outside.any():
            raise refusal(float(host[outside][0]))
        return None
    checks = session.unverified
    numbers = session.apply(cell.replace, (cells, math.nan, 0.0))
    for bound, extreme in ((low, reduce.smallest), (high, reduce.largest)):
        if math.isfinite(bound) and cells.shape.cells:
            checks.append(Check(session.apply(extreme, (numbers,), (reduce.ALL,)), low, high, refusal))
    del numbers  # or a flush would store it
    if len(checks) > _MAX_OUTSTANDING:
        verify(session)
    while checks and (storage := checks[0].extreme.storage) and storage.host is not None:
        _verify_oldest(session)
    return None


def verify(session: Session) -> None:
    """Raise the error of the first check that fails. This comes before anything that the user can see."""
    while session.unverified:
        _verify_oldest(session)


def _verify_oldest(session: Session) -> None:
    extreme, low, high, refusal = session.unverified.popleft()
    was_discarded = extreme.storage is None and extreme.slot < 0
    if not was_discarded and not low <= (value := session.peek(extreme).item()) <= high:
        session.unverified.clear()
        raise refusal(value)
