"""Renders an error with its source line, labels and call stack."""

from __future__ import annotations

from itertools import groupby

from dslc.base.errors import ScriptError
from dslc.base.source import Place, Span

_EXCERPT_WIDTH = 160
_STACK_LINES = 30


def render(error: ScriptError, severity: str = "error") -> str:
    place = error.place
    if place is None:
        lines = [f"dslc: {severity}: {error.message}"]
    else:
        lines = [f"{place}:{place.column}: {severity}: {error.message}", *_excerpt(place, error.labels)]
    if error.hint:
        lines.append(f"  hint: {error.hint}")
    return "\n".join([*lines, *_stack(error.stack)])


def _excerpt(place: Place, labels: list[tuple[Span, str]]) -> list[str]:
    line = place.source.line_around(place.span.start)
    start = line.start
    if line.end - start > _EXCERPT_WIDTH:
        start = max(start, place.span.start - _EXCERPT_WIDTH // 2)
    end = min(line.end, start + _EXCERPT_WIDTH)
    shown = sorted((span, text) for span, text in labels if start <= span.start < end)

    marks = [" "] * (end - start + 1)
    for span, mark in [(place.span, "^"), *((span, "-") for span, _ in shown)]:
        for column in range(span.start - start, max(min(span.end, end), span.start + 1) - start):
            marks[column] = mark
    rows = ["".join(marks).rstrip()]
    rows += [" " * (span.start - start) + text for span, text in reversed(shown)]

    gutter = f"{place.line:5}"
    text = place.source.text[start:end].replace("\t", " ")
    return [f"{gutter} | {text}", *(f"{' ' * len(gutter)} | {row}" for row in rows)]


def _stack(calls: list[str]) -> list[str]:
    lines = []
    for call, repeats in groupby(calls):
        count = len(list(repeats))
        lines.append(f"  {call}" + (f" ({count} times)" if count > 1 else ""))
    if len(lines) > _STACK_LINES:
        half = _STACK_LINES // 2
        lines[half:-half] = [f"  ... {len(lines) - 2 * half} more calls"]
    return lines
