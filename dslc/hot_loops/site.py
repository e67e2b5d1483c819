"""What the text of a loop tells: the variables that go in and out of it, and the work of a turn."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from dslc import ir
from dslc.compile.linker import Linker
from dslc.ir.units import Routine

_CALL_WORK = 30
_INNER_TURNS = 8  # a guess


def statement_work(on_scalars: bool) -> int:
    return 2 if on_scalars else _CALL_WORK


def _block_work(block: ir.Block, routine: Routine, linker: Linker, seen: dict[Routine, int]) -> int:
    work, inlined = 0, linker.inference(routine).inlined
    for statement in block:
        if not isinstance(statement, ir.Assign):
            parts = [_block_work(each, routine, linker, seen) for each in ir.blocks_in(statement)]
            work += sum(parts) // 2 if isinstance(statement, ir.If) else sum(parts) * _INNER_TURNS
        elif isinstance(statement.value, ir.Call):
            work += statement_work(on_scalars=statement in inlined)
            if isinstance(callee := linker.bindings[statement.value].callee, Routine):
                if callee not in seen:
                    seen[callee] = 0
                    seen[callee] = _block_work(callee.function.body, callee, linker, seen)
                work += seen[callee]
    return work + 1


class LoopSite:
    def __init__(self, linker: Linker, routine: Routine, loop: ir.For | ir.While) -> None:
        self.linker, self.routine, self.loop = linker, routine, loop
        self._changing = ir.assigned_in([loop])
        liveness = linker.liveness(routine)
        names = liveness.live_between_turns(loop, self._changing) | liveness.read_before_set(loop)
        self._names = sorted(names | {loop.variable} if isinstance(loop, ir.For) else names)
        self.outputs = [(position, name) for position, name in enumerate(self._names) if name in self._changing]

    @cached_property
    def growing(self) -> dict[int, int]:
        """By position, the axis of each variable to which the loop only adds rows, or only columns."""
        axes: defaultdict[str, set[int | None]] = defaultdict(set)
        for statement in ir.walk([self.loop]):
            if isinstance(statement, ir.For):
                axes[statement.variable].add(None)
            elif isinstance(statement, ir.Assign):
                binding = self.linker.bindings[statement.value] if isinstance(statement.value, ir.Call) else None
                for name in statement.targets:
                    axes[name].add(binding.growth_axis(statement) if binding else None)
        return {at: axis for at, name in self.outputs for axis in (0, 1) if axes[name] == {axis}}

    @cached_property
    def _whole_turn_work(self) -> int:
        block = [each for part in ir.blocks_in(self.loop) for each in part]
        return _block_work(block, self.routine, self.linker, {})
