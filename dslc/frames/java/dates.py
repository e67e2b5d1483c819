"""Dates in the patterns of Java's SimpleDateFormat. They are in UTC unless they name an offset."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache

from dslc.base.errors import ScriptError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_PART = re.compile(r"(?P<field>(?P<letter>[A-Za-z])(?P=letter)*)|''|'(?P<quoted>(?:[^']|'')*)'|.", re.S)
_LETTERS = "yMdDHhmsSaEZXz"
_MONTHS = ["January", "February", "March", "April", "May", "June"]
_MONTHS += ["July", "August", "September", "October", "November", "December"]
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTH_NUMBERS = {spelling.lower(): number for number, name in enumerate(_MONTHS, 1) for spelling in (name, name[:3])}
_ZONE = r"(?:GMT|UTC)?[-+][0-9]{1,2}(?::?[0-9]{2})?|GMT|UTC|Z"
_WORDS = {
    "M": "|".join(_MONTH_NUMBERS),
    "E": "|".join(f"{name}|{name[:3]}" for name in _WEEKDAYS),
    "a": "AM|PM",
    **dict.fromkeys("ZXz", _ZONE),
}
_YEARS_BACK = 80  # a year of two digits lies in the century that began so long ago

_SEPARATED = ("yyyy-MM-dd", "dd-MM-yyyy", "MM/dd/yyyy", "yyyy/MM/dd", "dd MMM yyyy", "dd MMMM yyyy")
_GUESSES = [day + time for day in _SEPARATED for time in ("", " HH:mm", " HH:mm:ss")]
_PACKED = {len(each): each for each in ("yyyyMMdd" + time for time in ("", "HHmm", " HHmm", "HHmmss", " HHmmss"))}


@lru_cache(64)
def _parts(pattern: str) -> list[tuple[str, str]]:
    """Each field as its letter and its own text, and the text between fields after an empty letter."""
    parts = []
    for part in _PART.finditer(pattern):
        if not part["field"]:
            parts.append(("", (part["quoted"] or part[0]).replace("''", "'")))
        elif part["letter"] in _LETTERS:
            parts.append((part["letter"], part["field"]))
        else:
            raise ScriptError(
                f'the date pattern "{pattern}" has the unknown letter {part["letter"]}',
                f"use {', '.join(_LETTERS)}, and put other letters in single quotes",
            )
    return parts


def _is_number(letter: str, own: str) -> bool:
    return len(own) < 3 if letter == "M" else bool(letter) and letter not in _WORDS


@lru_cache(64)
def _layout(pattern: str) -> re.Pattern[str]:
    """It has a group for each field. A number that another follows takes as many digits as it has letters."""
    parts, layout = _parts(pattern), ""
    for (letter, own), following in zip(parts, [*parts[1:], ("", "")], strict=False):
        if not letter:
            layout += r"\s++" * (not layout.endswith(r"\s++")) if own.isspace() else re.escape(own)
        elif not _is_number(letter, own):
            layout += rf"\s*+({_WORDS[letter]})"
        else:
            digits = len(own) if _is_number(*following) else "4" if own.startswith("yyy") else "1,9"
            layout += rf"\s*+([0-9]{{{digits}}}+)"
    return re.compile(layout, re.I | re.A)


def _now() -> datetime:
    return datetime.now(UTC)


def _zone(word: str) -> timezone:
    if not (offset := re.search(r"([-+])([0-9]{1,2}?):?([0-5][0-9])?$", word)):
        if word.isalpha():
            return UTC
        raise ValueError(word)
    return timezone(int(offset[1] + "1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))


def _moment(year: int, fields: dict[str, str]) -> datetime:
    """Raises ValueError for a date that does not exist."""
    month = fields.get("M", "1").lower()
    if (half_day_hour := int(fields.get("h", 0))) > 12:
        raise ValueError(half_day_hour)
    hour = int(fields.get("H", half_day_hour % 12 + 12 * (fields.get("a", "").upper() == "PM")))
    millis = int(fields.get("S", "0")[:3])  # further digits can only be those of a fraction
    clock = hour, int(fields.get("m", 0)), int(fields.get("s", 0)), 1000 * millis
    zone = _zone(fields.get("Z") or fields.get("X") or fields.get("z") or "Z")
    if "D" not in fields:
        return datetime(year, _MONTH_NUMBERS.get(month) or int(month), int(fields.get("d", 1)), *clock, zone)
    moment = datetime(year, 1, 1, *clock, zone) + timedelta(int(fields["D"]) - 1)
    if moment.year != year:
        raise ValueError(fields["D"])
    return moment


def _in_recent_century(year: int, fields: dict[str, str]) -> datetime:
    now = _now()
    first = now.year - _YEARS_BACK
    moment = _moment(first + (year - first) % 100, fields)
    is_too_early = moment.year == first and moment.utctimetuple()[1:6] < now.utctimetuple()[1:6]
    return _moment(first + 100, fields) if is_too_early else moment


def _parse(text: str, pattern: str) -> datetime:
    if found := _layout(pattern).fullmatch(text.strip()):
        fields = dict(zip((letter for letter, _ in _parts(pattern) if letter), found.groups(), strict=True))
        year = fields.get("y", "1970")
        with suppress(ValueError, OverflowError):
            return (_in_recent_century if len(year) == 2 else _moment)(int(year), fields)
    raise ScriptError(f'"{text[:60]}" is not a date of the form {pattern}')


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
    return "".join(_written(moment, letter, own) if letter else own for letter, own in _parts(pattern))


def _written(moment: datetime, letter: str, own: str) -> str:
    if _is_number(letter, own):
        numbers = {
            "y": moment.year % 100 if own == "yy" else moment.year,
            "M": moment.month,
            "d": moment.day,
            "D": moment.toordinal() - moment.replace(month=1, day=1).toordinal() + 1,
            "H": moment.hour,
            "h": moment.hour % 12 or 12,
            "m": moment.minute,
            "s": moment.second,
            "S": moment.microsecond // 1000,
        }
        return str(numbers[letter]).zfill(len(own))
    if letter in "ME":
        name = _MONTHS[moment.month - 1] if letter == "M" else _WEEKDAYS[moment.weekday()]
        return name if len(own) > 3 else name[:3]
    zone_name = "Coordinated Universal Time" if len(own) > 3 else "UTC"
    return {"a": "AM" if moment.hour < 12 else "PM", "Z": "+0000", "X": "Z", "z": zone_name}[letter]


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
