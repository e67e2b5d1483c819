"""Dates in the patterns of Java's SimpleDateFormat. They are in UTC unless they name an offset."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from dslc.base.errors import ScriptError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_PART = re.compile(r"(?P<field>(?P<letter>[A-Za-z])(?P=letter)*)|'(?P<quoted>[^']*)'|.", re.S)
_BY_LETTER = dict(zip("yMdDHhmsSaEZX", "YmdjHIMSfpazz", strict=True))
_BY_FIELD = {"yy": "y", "MMM": "b", "MMMM": "B", "EEEE": "A"}
_NUMERIC = "YmdjHIMS"

_SEPARATED = ("yyyy-MM-dd", "dd-MM-yyyy", "MM/dd/yyyy", "yyyy/MM/dd", "dd MMM yyyy", "dd MMMM yyyy")
_GUESSES = [day + time for day in _SEPARATED for time in ("", " HH:mm", " HH:mm:ss")]
_PACKED = {len(each): each for each in ("yyyyMMdd" + time for time in ("", "HHmm", " HHmm", "HHmmss", " HHmmss"))}


def _parts(pattern: str) -> Iterator[tuple[str | None, str]]:
    """Each field as the letter of its strftime directive and its own text; the text between them after None."""
    for part in _PART.finditer(pattern):
        if not part["field"]:
            yield None, part[0] if part["quoted"] is None else part["quoted"] or "'"
        elif part["letter"] in _BY_LETTER:
            yield _BY_FIELD.get(part["field"][:4], _BY_LETTER[part["letter"]]), part["field"]
        else:
            raise ScriptError(
                f'the date pattern "{pattern}" has the unknown letter {part["letter"]}',
                f"use {', '.join(_BY_LETTER)}, and put other letters in single quotes",
            )


@lru_cache(64)
def _layout(pattern: str) -> tuple[str, str]:
    """What to put before a text, and the format in which strptime then reads it."""
    layout = "".join(f"%{letter}" if letter else own.replace("%", "%%") for letter, own in _parts(pattern))
    has_year = any(letter in ("Y", "y") for letter, _ in _parts(pattern))
    return ("", layout) if has_year else ("1970;", f"%Y;{layout}")  # Java's default, where Python warns of its own


def _parse(text: str, pattern: str) -> datetime:
    prefix, layout = _layout(pattern)
    try:
        moment = datetime.strptime(prefix + text.strip(), layout)
    except (ValueError, re.error):
        raise ScriptError(f'"{text[:60]}" is not a date of the form {pattern}') from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def guess_pattern(text: str) -> str:
    packed = _PACKED.get(len(text.strip()))
    for pattern in [*_GUESSES, packed] if packed else _GUESSES:
        with suppress(ScriptError):
            _parse(text, pattern)
            return pattern
    raise ScriptError(f'"{text[:60]}" is not a date of a known form', 'give its pattern, such as "dd.MM.yyyy"')


def to_millis(text: str, pattern: str | None = None) -> int:
    return (_parse(text, pattern or guess_pattern(text)) - _EPOCH) // _MILLISECOND


def from_millis(millis: int, pattern: str) -> str:
    try:
        moment = _EPOCH + millis * _MILLISECOND
    except OverflowError:
        raise ScriptError(f"{millis:d} milliseconds from 1970 is outside the years 1 to 9999") from None

    def field(letter: str, own: str) -> str:
        if letter == "f":
            return str(moment.microsecond // 1000).zfill(len(own))
        written = moment.strftime(f"%{letter}")
        return str(int(written)).zfill(len(own)) if letter in _NUMERIC else written

    return "".join(field(letter, own) if letter else own for letter, own in _parts(pattern))


def _is_date(cell: str | None) -> bool:
    return cell is not None and cell.strip().lower() not in ("", "null", "0")


def timestamps(cells: list[str]) -> list[str | None]:
    return [str(to_millis(cell)) if _is_date(cell) else None for cell in cells]


def in_commonest_pattern(cells: list[str]) -> list[str | None]:
    found = {cell: guess_pattern(cell) for cell in dict.fromkeys(cells) if _is_date(cell)}
    uses = Counter(found[cell] for cell in cells if cell in found)
    commonest = max(uses, key=uses.__getitem__, default="")
    rewritten = {cell: from_millis(to_millis(cell, pattern), commonest) for cell, pattern in found.items()}
    return list(map(rewritten.get, cells))
