"""What a profile is kept in: the calls of a run as a tree, with counters for the lines in each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from dslc.base import resources
from dslc.ir.units import Routine


@dataclass(eq=False)
class Outline:
    """A routine, and the line of each point at which its code reads the clock."""

    routine: Routine
    lines: list[int]


@dataclass(eq=False, slots=True)
class Point:
    """A stretch of one line, reached through one chain of calls."""

    context: Context
    line: int
    seconds: float = 0.0
    hits: int = 0
    peak: int = 0  # bytes in all matrices
    allocated: int = 0
    is_compiled: bool = False  # it heads a loop that has run as machine code
    callees: dict[Routine, Context] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.context.file}:{self.line}"

    def chain(self) -> Iterator[Point]:
        """This point, and those of the calls that led to it."""
        point: Point | None = self
        while point:
            yield point
            point = point.context.caller


class Context:
    """A routine, as called from one point. Recursion returns to the context of the outermost call."""

    def __init__(self, outline: Outline, caller: Point | None) -> None:
        self.routine = outline.routine
        self.caller = caller
        self.points = [Point(self, line) for line in outline.lines]
        self.calls = 0
        self.file, self.is_bundled = _name_of(self.routine.unit.source.name)


@lru_cache
def _name_of(file: str) -> tuple[str, bool]:
    """A bundled file goes by its short name, such as nn/util.dml. Tells whether it is one."""
    for folder in (resources.ROOT / "scripts", resources.BUILTINS):
        if (path := Path(file).resolve()).is_relative_to(folder):
            return str(path.relative_to(folder)), True
    return file, False


class Slice(NamedTuple):
    """Something that took time, for the trace."""

    start: float
    seconds: float
    subject: Point | Context | Instruction | str


class Instruction(NamedTuple):
    name: str
    device: str
    points: list[Point]  # that recorded its work, the one with the largest share first
