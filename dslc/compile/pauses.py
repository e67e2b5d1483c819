"""Where a program stops after Ctrl-C, if someone is there to take its variables.

The signal is only counted. Generated code looks at the count between statements, so no kernel is cut short.
After one press, it stops between statements of the top level, or between iterations of a loop that has run for a
while: that is the loop over batches, and not the one over layers inside it. After two, it stops at any statement.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dslc import ir
from dslc.base import resources
from dslc.base.interrupts import CtrlC
from dslc.base.source import Place
from dslc.base.thresholds import THRESHOLDS
from dslc.ir.liveness import Liveness
from dslc.ir.units import Routine
from dslc.runtime.session import Session

_BUNDLED_PATIENCE = 5  # times as long, since a loop of the script's own is the better place to stop


class OpenCall(NamedTuple):
    """A call of a script function that has not returned."""

    routine: Routine
    place: Place
    variables: dict[str, Any]


class Pauses:
    def __init__(self, ctrl_c: CtrlC, session: Session, on_stop: Callable[[Sequence[OpenCall]], None]) -> None:
        """The program goes on if `on_stop` returns. It gets what `stop` is given."""
        self.ctrl_c = ctrl_c
        self._session, self._on_stop = session, on_stop
        self._began: dict[ir.Statement, float] = {}

    def enter(self, loop: ir.For | ir.While) -> None:
        self._began[loop] = time.monotonic()

    def depth_to_stop_at(self, routine: Routine, loop: ir.For | ir.While) -> int:
        """0 to go on, 1 to stop at this loop's next iteration, 2 at that of a loop inside it too, and so on."""
        if self.ctrl_c.presses != 1:
            return self.ctrl_c.presses and 2**30
        patience = THRESHOLDS.pause_loop_seconds
        is_bundled = routine.unit.is_builtin or routine.unit.folder.is_relative_to(resources.ROOT / "scripts")
        due = max(self._began[loop] + patience * (_BUNDLED_PATIENCE if is_bundled else 1), self.ctrl_c.first_press)
        waited = time.monotonic() - due
        return 0 if waited < 0 or self._session.traces else 1 + int(waited)

    def at_iteration(self, routine: Routine, loop: ir.For | ir.While) -> None:
        if self.depth_to_stop_at(routine, loop):
            self.stop()

    def stop(self, unseen: Sequence[OpenCall] = ()) -> None:
        """`unseen` is what native code or a parfor holds: newer variables of the innermost call, then calls in it."""
        with self.ctrl_c.answered():
            self._on_stop(unseen)


def place_of_loop(routine: Routine, loop: ir.For | ir.While) -> Place:
    return Place(routine.unit.source, loop.span if isinstance(loop, ir.For) else loop.condition.span)


def statement_starts(block: ir.Block) -> set[ir.Statement]:
    """Those with which a statement of the script begins, which is where no temporary of the block is in use."""
    in_use: set[str] = set()
    before: dict[ir.Statement, set[str]] = {}
    for statement in reversed(block):
        read = filter(ir.is_temporary, Liveness([statement], ()).live_on_entry)
        before[statement] = in_use = (in_use - ir.assigned_in([statement])).union(read)
    return {statement for statement, names in before.items() if names <= in_use}
