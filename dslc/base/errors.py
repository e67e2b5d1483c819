"""The errors that users see."""

from __future__ import annotations

from collections.abc import Iterable

from dslc.base.source import Place, Span


class ScriptError(Exception):
    """A fault in a script or its data.

    Whoever finds it says what is wrong. The place, the sizes of the operands and the call stack are added on the
    way out of the script.
    """

    def __init__(self, message: str, hint: str | None = None, place: Place | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.place = place
        self.labels: list[tuple[Span, str]] = []
        self.stack: list[str] = []


class ShapeError(ScriptError):
    """Operands whose sizes do not fit."""


class Stopped(ScriptError):
    """The script itself asked to end with an error."""


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    import difflib

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return f"did you mean {by_lower_case[close[0]]}?" if close else None


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
