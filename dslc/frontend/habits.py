"""Recognises, in the text around a syntax error, a habit from another language."""

from __future__ import annotations

import re
from collections.abc import Iterable

_CONTEXT = 200
_HERE = "\0"


def habit_at(text: str, offset: int, habits: Iterable[tuple[str, str]]) -> str | None:
    """A habit is a pattern, in which @@ marks the error's place, and its hint. The first match wins."""
    around = text[max(0, offset - _CONTEXT) : offset] + _HERE + text[offset : offset + _CONTEXT]
    for pattern, hint in habits:
        if match := re.search(pattern.replace("@@", _HERE), around):
            return match.expand(hint)
    return None
