"""Java's regular expressions, run by the `regex` package."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from dslc.base.errors import ScriptError
from dslc.values import strings

MAX_UNROLLED_SIZE = 100_000
MAX_SECONDS = 10  # of CPU time, for one pattern on one text

# In Java all but \h and \v are ASCII only, while \p{L} and its like are Unicode.
_CLASSES = {
    "d": "0-9",
    "w": "0-9A-Za-z_",
    "s": r"\t-\r\x20",
    "h": r"\t\x20\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000",
    "v": r"\n-\r\x85\u2028\u2029",
    "Lower": "a-z",
    "Upper": "A-Z",
    "Alpha": "A-Za-z",
    "Digit": "0-9",
    "Alnum": "0-9A-Za-z",
    "XDigit": "0-9A-Fa-f",
    "Punct": r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
    "Graph": r"\x21-\x7e",
    "Print": r"\x20-\x7e",
    "Blank": r"\t\x20",
    "Space": r"\t-\r\x20",
    "Cntrl": r"\x00-\x1f\x7f",
}
_RESPELT = {r"\z": r"\Z", r"\Z": r"(?=\n?\Z)", r"\e": r"\x1b"}
_PATTERN_PART = re.compile(
    r""" \\Q (?P<quoted>.*?) (?:\\E|\Z) | \\k<(?P<group>\w+)>
    | (?P<class> \\(?P<letter>[dDwWsShHvV]) | \\(?P<sign>[pP])\{(?P<name>\w+)\} ) (?P<hyphen>-)?
    | (?P<opening>\[\^?\]?) | (?P<doubled> --+ | \|\|+ | ~~+ ) | \\?. """,
    re.S | re.X,
)
_REPLACEMENT_PART = re.compile(r"\\(?P<escaped>.)|\$(?P<digits>\d+)|\$\{(?P<name>\w+)\}|(?P<plain>[^\\$]+)|.", re.S)

_ELEMENT = re.compile(r"\\.|\[\^?(?:\\.|[^\]\\])*\]|\{(?P<least>\d{1,12})\d*(?:,\d*)?\}|.", re.S)


def _respelt(pattern: str) -> str:
    """In the package's syntax."""
    parts, open_sets = [], 0
    for part in _PATTERN_PART.finditer(pattern):
        parts.append(_respelt_part(part, in_set=open_sets > 0))
        if part["opening"]:
            open_sets += 1
        elif part[0] == "]" and open_sets:
            open_sets -= 1
    return "".join(parts)


def _respelt_part(part: re.Match[str], in_set: bool) -> str:
    if part["quoted"] is not None:
        return re.escape(part["quoted"])
    if part["group"]:
        return f"(?P={part['group']})"
    if part["class"]:
        members = _CLASSES.get(part["name"] or part["letter"].lower())
        negation = "^" if (part["sign"] or part["letter"]).isupper() else ""
        hyphen = r"\-" if part["hyphen"] else ""  # which starts no range, as in [\w-.]
        return (f"[{negation}{members}]" if members else part["class"]) + hyphen
    if part["doubled"] and in_set:  # plain characters in Java, but operators on sets in the package
        return "\\".join(part[0])
    return _RESPELT.get(part[0], part[0])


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

    respelt = _respelt(pattern)
    if _unrolled_size(respelt) > MAX_UNROLLED_SIZE:
        raise ScriptError(
            f'the regular expression "{pattern[:60]}" is too large: '
            f"with its repeats written out, the limit is {MAX_UNROLLED_SIZE} elements"
        )
    try:
        return regex.compile(respelt, regex.VERSION1)
    except (regex.error, RecursionError) as error:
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


def spans(text: str, pattern: str) -> list[tuple[int, int]]:
    """Where each match starts and ends."""
    try:
        return [match.span() for match in compiled(pattern).finditer(text, timeout=_patience(pattern))]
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
def _template(pattern: str, replacement: str) -> str:
    """A replacement, in which $1 and ${name} stand for groups, in Python's spelling."""
    expression = compiled(pattern)

    def respell(part: re.Match[str]) -> str:
        if literal := part["escaped"] or part["plain"]:
            return literal.replace("\\", r"\\")
        if part["name"] in expression.groupindex:
            return rf"\g<{part['name']}>"
        digits = part["digits"] or ""
        for used in range(min(len(digits), 4), 0, -1):
            if int(digits[:used]) <= expression.groups:
                return rf"\g<{int(digits[:used])}>{digits[used:]}"
        raise ScriptError(
            f'{part[0]} in the replacement "{replacement[:60]}" names no group of "{pattern[:60]}"',
            "replace(...) takes both as plain text",
        )

    return _REPLACEMENT_PART.sub(respell, replacement)


def replace(text: str, pattern: str, replacement: str, count: int = 0) -> str:
    if len(text) * len(replacement) >= strings.LONG_STRING:
        found = count or len(spans(text, pattern))
        strings.require_characters(
            len(text) * (1 + replacement.count("$")) + found * len(replacement), text, replacement
        )
    try:
        return compiled(pattern).sub(_template(pattern, replacement), text, count=count, timeout=_patience(pattern))
    except TimeoutError:
        raise _too_slow(text, pattern) from None
