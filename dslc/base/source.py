"""Script text, and places in it."""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple


@lru_cache(maxsize=64)
def _line_ends(text: str) -> list[int]:
    return [each.start() for each in re.finditer("\n", text)]


class Span(NamedTuple):
    """A half-open range of characters."""

    start: int
    end: int


class Source(NamedTuple):
    name: str
    text: str

    def line_of(self, offset: int) -> int:
        return bisect_left(_line_ends(self.text), offset) + 1

    def line_around(self, offset: int) -> Span:
        end = self.text.find("\n", offset)
        return Span(self.text.rfind("\n", 0, offset) + 1, len(self.text) if end < 0 else end)


class Place(NamedTuple):
    source: Source
    span: Span

    @property
    def line(self) -> int:
        return self.source.line_of(self.span.start)

    @property
    def column(self) -> int:
        return self.span.start - self.source.line_around(self.span.start).start + 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}"
