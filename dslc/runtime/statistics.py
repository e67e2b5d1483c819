"""What `--stats` reports."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

from dslc.base.errors import plural
from dslc.base.memory import byte_count
from dslc.lops.plan import Lop, Transfer

# Told of each instruction once it has finished, with the plan's slots and the seconds that it took.
Observer: TypeAlias = Callable[[Lop | Transfer, list[Any], float], None]

_HEAVIEST = 15


def instruction_name(lop: Lop) -> str:
    if not (lop.loop or lop.stages):
        return lop.name
    results = ", ".join(dict.fromkeys(hop.op.name for hop in lop.results))
    return f"{lop.name} {plural(len(lop.hops), 'op')} into {results}"


class Statistics:
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.started = time.perf_counter()
        self.seconds: defaultdict[tuple[str, str], float] = defaultdict(float)  # by device and instruction
        self.calls: Counter[tuple[str, str]] = Counter()
        self.transfers: Counter[str] = Counter()  # by direction
        self.transferred: Counter[str] = Counter()
        self.flushes = self.plans = 0
        self.planning = 0.0

    def count_call(self, device: str, instruction: str, seconds: float) -> None:
        self.seconds[device, instruction] += seconds
        self.calls[device, instruction] += 1

    def count_instruction(self, instruction: Lop | Transfer, slots: list[Any], seconds: float) -> None:
        if isinstance(instruction, Lop):
            self.count_call(instruction.device, instruction_name(instruction), seconds)

    def count_transfer(self, direction: str, size: int) -> None:
        self.transfers[direction] += 1
        self.transferred[direction] += size

    def report(self) -> str:
        elapsed = time.perf_counter() - self.started
        lines = [
            f"elapsed: {elapsed:.3f} s, of which {sum(self.seconds.values()):.3f} s in instructions",
            f"flushes: {self.flushes}; plans made: {self.plans}, in {self.planning:.3f} s",
        ]
        for direction in ("to the GPU", "from the GPU", "spilled"):
            lines.append(
                f"transfers {direction}: {self.transfers[direction]}, {byte_count(self.transferred[direction])}"
            )
        lines += [
            "heaviest instructions (small ones run at once and are not listed):",
            f"{'seconds':>10} {'calls':>8}  device",
        ]
        for key in sorted(self.seconds, key=self.seconds.__getitem__, reverse=True)[:_HEAVIEST]:
            lines.append(f"{self.seconds[key]:10.3f} {self.calls[key]:8}  {key[0]:<6}  {key[1]}")
        return "\n".join(lines)
