"""Java's regular expressions, run by the `regex` package."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from dslc.base.errors import ScriptError
from dslc.frames.java.pattern_syntax import respelt
from dslc.values import strings

MAX_UNROLLED_SIZE = 100_000
MAX_SECONDS = 10  # of CPU time, for one pattern on one text

_REPLACEMENT_PART = re.compile(r"\\(?P<escaped>.)|\$(?P<digits>\d+)|\$\{(?P<name>\w+)\}|(?P<plain>[^\\$]+)|.", re.S)

_ELEMENT = re.compile(r"\\.|\[\^?(?:\\.|[^\]\\])*\]|\{(?P<least>\d{1,12})\d*(?:,\d*)?\}|.", re.S)


def _unrolled_size(pattern: str) -> int:
    """The package writes out the least number of every repeat, so nested ones multiply."""
    groups, last = [0], 0
    for element in _ELEMENT.finditer(pattern):
        if element[0] == "(":
            groups.append(last := 0)
        elif element["least"]:
            groups[-1] += last * (times := int(element["least"]))
            last *= times + 1
        else:
            last = groups.pop() if element[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
        if groups[-1] > MAX_UNROLLED_SIZE:
            break
    return sum(groups)


@lru_cache(256)
def compiled(pattern: str) -> Any:
    import regex

    try:
        spelling = respelt(pattern)
        if _unrolled_size(spelling) > MAX_UNROLLED_SIZE:
            raise ScriptError(
                f'the regular expression "{pattern[:60]}" is too large: '
                f"with its repeats written out, the limit is {MAX_UNROLLED_SIZE} elements"
            )
        return regex.compile(spelling, regex.VERSION1)
    except (re.error, regex.error, RecursionError) as error:
        raise ScriptError(
            f'"{pattern[:60]}" is not a regular expression: {getattr(error, "msg", "it is nested too deeply")}',
            "to match a character such as ( or * itself, put it in square brackets",
        ) from None


@lru_cache(256)
def _patience(pattern: str) -> float | None:
    """Watching the clock is slow, and only a repeated group can take exponential time."""
    return MAX_SECONDS if re.search(r"\)[*+{]", pattern) else None


def _too_slow(text: str, pattern: str) -> ScriptError:
    return ScriptError(
        f'the regular expression "{pattern[:60]}" takes more than {MAX_SECONDS} seconds on "{text[:60]}"',
        "repeats that can match the same text in many ways, as in (a|aa)+, try every one of them",
    )


def matches(text: str, pattern: str) -> bool:
    try:
        return compiled(pattern).fullmatch(text, timeout=_patience(pattern)) is not None
    except TimeoutError:
        raise _too_slow(text, pattern) from None


def _found(text: str, pattern: str) -> Iterator[Any]:
    """After an empty match Java moves on by a character, where the package first tries a longer one."""
    start = 0
    while start <= len(text):
        previous = -1
        for match in compiled(pattern).finditer(text, start, timeout=_patience(pattern)):
            if match.start() == previous:
                break
            previous = match.start()
            yield match
        else:
            return
        start = previous + 1


def spans(text: str, pattern: str) -> list[tuple[int, int]]:
    """Where each match starts and ends."""
    try:
        return [match.span() for match in _found(text, pattern)]
    except TimeoutError:
        raise _too_slow(text, pattern) from None


def split(text: str, pattern: str, limit: int = 0) -> list[str]:
    """A positive limit is the most parts to give. With 0, empty parts at the end are dropped."""
    parts: list[str] = []
    start = 0
    for left, right in spans(text, pattern):
        if len(parts) + 1 == limit:
            break
        if right > 0:
            parts.append(text[start:left])
            start = right
    if not parts:
        return [text]
    parts.append(text[start:])
    while limit == 0 and parts and not parts[-1]:
        parts.pop()
    return parts


@lru_cache(256)
def _template(pattern: str, replacement: str) -> list[tuple[int | None, str]]:
    """The pieces of a replacement: the group that $1 or ${name} stands for, if any, and then plain text."""
    expression = compiled(pattern)

    def piece(part: re.Match[str]) -> tuple[int | None, str]:
        if literal := part["escaped"] or part["plain"]:
            return None, literal
        if part["name"] in expression.groupindex:
            return expression.groupindex[part["name"]], ""
        digits = part["digits"] or ""
        for used in range(min(len(digits), 4), 0, -1):
            if int(digits[:used]) <= expression.groups:
                return int(digits[:used]), digits[used:]
        raise ScriptError(
            f'{part[0]} in the replacement "{replacement[:60]}" names no group of "{pattern[:60]}"',
            "replace(...) takes both as plain text",
        )

    return list(map(piece, _REPLACEMENT_PART.finditer(replacement)))


@lru_cache(256)
def _substitution(pattern: str, replacement: str) -> Callable[..., str] | None:
    """The package's own, where it is sure to agree with Java: no match is empty, and the replacement is plain text."""
    may_be_empty = not pattern or re.search(r"[*?{|^$()]|\\[bBAzZGQ]", pattern.replace("[^", "["))
    return None if may_be_empty or set(replacement) & set("$\\") else partial(compiled(pattern).sub, replacement)


def replace(text: str, pattern: str, replacement: str, count: int = 0) -> str:
    if len(text) * len(replacement) >= strings.LONG_STRING:
        found = count or len(spans(text, pattern))
        strings.require_characters(
            len(text) * (1 + replacement.count("$")) + found * len(replacement), text, replacement
        )
    if substitute := _substitution(pattern, replacement):
        return substitute(text, count)
    template, pieces, done = _template(pattern, replacement), [], 0
    try:
        for match in islice(_found(text, pattern), count or None):
            pieces.append(text[done : match.start()])
            for group, literal in template:
                pieces.append(literal if group is None else (match[group] or "") + literal)
            done = match.end()
    except TimeoutError:
        raise _too_slow(text, pattern) from None
    return "".join(pieces) + text[done:]
