"""Builds strings that may be too long for the memory. A loop that doubles one gets there in forty turns."""

from __future__ import annotations

from collections.abc import Sequence

from dslc.base.memory import require_memory

LONG_STRING = 1 << 20


def require_characters(length: int, *sources: str) -> None:
    """Room for a string made of the characters of `sources`."""
    if length >= LONG_STRING:
        require_memory(length * (1 if all(map(str.isascii, sources)) else 4), f"a string of {length:d} characters")


def checked_tail(length: int, tail: str) -> str:
    """For adding to a string of this length in place."""
    if length + len(tail) >= LONG_STRING:
        require_memory(len(tail) * (1 if tail.isascii() else 4), f"a string of {length + len(tail):d} characters")
    return tail


def joined(glue: str, parts: Sequence[str]) -> str:
    require_characters(sum(map(len, parts)) + len(glue) * (len(parts) - 1), glue, *parts)
    return glue.join(parts)
