"""Script text, and places in it."""

from __future__ import annotations

from typing import NamedTuple


class Span(NamedTuple):
    """A half-open range of characters."""

    start: int
    end: int


class Source(NamedTuple):
    name: str
    text: str

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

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
