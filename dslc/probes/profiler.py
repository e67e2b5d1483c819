"""--profile: a session that times its flushes, and an emitter whose code tells the clock where it is."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from dslc import ir
from dslc.base.config import Config
from dslc.base.source import Span
from dslc.compile.emitter import Emitter
from dslc.compile.linker import Linker, LoopCompiler, Taken
from dslc.ir.units import Routine
from dslc.lops.plan import Lop, Transfer
from dslc.probes import ProbeSession
from dslc.probes.call_tree import Outline
from dslc.probes.clock import Clock
from dslc.probes.profile_report import profile_table, write_trace
from dslc.values.matrix import Matrix


class ProfiledSession(ProbeSession):
    def __init__(self, config: Config, trace: Path | None = None) -> None:
        super().__init__(config)
        self.emitter = _ProfilingEmitter
        self._trace = trace
        self._count_for_statistics, self.engine.observer = self.engine.observer, self._observe
        self.engine.resizer = None  # it goes by hops, which a plan for other sizes does not have
        self.clock = Clock(self, keeps_slices=trace is not None)

    def close(self) -> None:
        """A run that fails or is interrupted has a profile too."""
        clock = self.clock
        clock.stop()
        super().close()
        if clock.contexts:
            self.note(profile_table(clock.contexts, clock.since - clock.started, clock.planning))
            if self._trace:
                write_trace(self._trace, clock.started, clock.slices, clock.memory_readings)

    def _observe(self, instruction: Lop | Transfer, slots: list[Any], seconds: float) -> None:
        self.clock.count_instruction(instruction, slots, seconds)
        if self._count_for_statistics:
            self._count_for_statistics(instruction, slots, seconds)

    def flush(self) -> None:
        if self.tape.entries:
            self.clock.time_flush(super().flush)


@lru_cache(maxsize=16)
def _line_ends(text: str) -> list[int]:
    return [match.start() for match in re.finditer("\n", text)]


class _ProfilingEmitter(Emitter):
    def __init__(self, routine: Routine, linker: Linker) -> None:
        self._clock = cast(ProfiledSession, linker.session).clock
        self._line_ends = _line_ends(routine.unit.source.text)
        self._outline = Outline(routine, [self._line_of(routine.function.span)])
        self._is_in_body = False  # the defaults of parameters count as the caller's time
        self._clocked_line: int | None = None
        super().__init__(routine, linker)

    def _line_of(self, span: Span) -> int:
        return bisect_left(self._line_ends, span.start) + 1

    def _reach(self, span: Span) -> None:
        line, lines = self._line_of(span), self._outline.lines
        if self._is_in_body and line != self._clocked_line:
            self._line(f"{self._linker.constant(self._clock.at)}(points[{len(lines)}])")
            lines.append(line)
            self._clocked_line = line

    def _block(self, block: ir.Block) -> None:
        is_body = block is self._routine.function.body
        if is_body:
            self._is_in_body = True
            self._line(f"points = {self._linker.constant(self._clock.enter)}({self._linker.constant(self._outline)})")
        self._clocked_line = None
        super()._block(block)
        self._clocked_line = None
        if is_body:
            self._line(f"{self._linker.constant(self._clock.leave)}()")

    def _assign(self, statement: ir.Assign) -> None:
        self._reach(statement.value.span)
        super()._assign(statement)

    def _branch(self, branch: ir.If) -> None:
        self._reach(branch.condition.span)
        super()._branch(branch)

    def _hand_over(self, hot: LoopCompiler, turns: str) -> None:
        self._clocked_line = None
        self._reach(hot.loop.span if isinstance(hot.loop, ir.For) else hot.loop.condition.span)
        super()._hand_over(hot, turns)

    def _native_entry(self, hot: LoopCompiler) -> Callable[..., Taken]:
        return self._clock.noting_native_runs(hot.take_over)

    def _expression(self, statement: ir.Assign) -> str:
        code, call = super()._expression(statement), statement.value
        if not isinstance(call, ir.Call) or isinstance(self._linker.bindings[call].callee, Routine):
            return code
        if not {Matrix, None} & set(self._types.results[statement]):
            return code
        weigh = self._clock.weigh_written if statement.updates else self._clock.weigh
        return f"{self._linker.constant(weigh)}({code})"
