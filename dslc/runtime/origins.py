"""Leads an error in recorded work back to the statement that recorded it, which has long since finished."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dslc.base.errors import ScriptError
from dslc.base.memory import out_of_memory
from dslc.base.source import Place
from dslc.hops.node import Entry, Hop


class Origin(NamedTuple):
    place: Place
    stack: list[str]


class LateError(ScriptError):
    """Raised during a flush. Once it has a place, its stack is complete too."""

    def __init__(self, message: str, hint: str | None = None, slots: Sequence[int] = ()) -> None:
        super().__init__(message, hint)
        self.slots = slots  # of the tape: the ops that may be to blame, the likeliest first

    def locate(self, entries: Sequence[Entry], origins: Mapping[int, Origin | None]) -> None:
        """An origin is filed under the length that the tape had before the op and its new operands went on it."""
        for slot in self.slots:
            while slot not in origins and slot > 0 and isinstance(entries[slot - 1][0], str):
                slot -= 1
            if origin := origins.get(slot):
                self.place, self.stack = origin.place, list(origin.stack)
                return


def failure_of(hops: Iterable[Hop], cause: ScriptError | MemoryError) -> LateError:
    """For an instruction that found no room for these results."""
    slots = [hop.origin for hop in sorted(hops, key=lambda hop: -hop.shape.cells)]
    error = cause if isinstance(cause, ScriptError) else out_of_memory(cause)
    return LateError(error.message, error.hint, slots)
