"""A parfor in generated code, and what its runs so far have shown."""

from __future__ import annotations

import math

from dslc import ir
from dslc.compile.linker import Linker, LocalName
from dslc.compile.pauses import place_of_loop
from dslc.ir.units import Routine
from dslc.parfor.meter import Cost

_MAX_SETBACKS = 3


class ParforSite:
    def __init__(self, linker: Linker, routine: Routine, loop: ir.For, local: LocalName) -> None:
        self.linker, self.routine, self.loop = linker, routine, loop
        liveness = linker.liveness(routine)
        self.outputs = sorted(liveness.live_between_turns(loop, ir.assigned_in([loop])) | {loop.variable})
        self.locals = {name: local(name) for name in sorted({*self.outputs, *liveness.read_before_set(loop)})}
        self.limit = _limit(loop.at_once, linker)
        self.countdown = ""  # the global at whose end the loop is compiled whole
        self.start_afresh()
        linker.session.adaptive.add(self)

    def start_afresh(self) -> None:
        self.runs = 0
        self.cost = Cost()  # of a turn, when one was last metered
        self.metered = 0.0  # counted seconds, in all
        self.setbacks = 0  # jobs in a row that ended early
        self.longest_stretch = math.inf  # in turns

    @property
    def has_given_up(self) -> bool:
        return self.setbacks >= _MAX_SETBACKS

    def explain(self, text: str) -> None:
        if self.linker.session.config.explain:
            self.linker.session.note_once(f"{place_of_loop(self.routine, self.loop)}: {text}")

    def give_up(self, reason: str) -> None:
        self.setbacks = _MAX_SETBACKS
        self.explain(f"this parfor runs in order, as {reason}")


def _limit(option: ir.Expression | None, linker: Linker) -> float:
    given = linker.arguments.get(option.name) if isinstance(option, ir.Argument) else getattr(option, "value", None)
    return int(given) if isinstance(given, int | float) and 1 <= given < math.inf else math.inf
