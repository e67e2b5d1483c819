"""Finds the types that cells could have, and repairs cells that do not have the expected one."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from operator import length_hint

import numpy as np

from dslc.frames.categories import categories, per_text
from dslc.values import columns
from dslc.values.columns import FLOATS, INTEGERS, CellError
from dslc.values.frames import Frame
from dslc.values.matrix import Array

_TRUTH_WORDS = frozenset(("true", "false", "t", "f"))
_FAMILIES = {"STRING": "text", "BOOLEAN": "truth", **dict.fromkeys(FLOATS, "real"), **dict.fromkeys(INTEGERS, "whole")}
_FLOAT_CHARACTERS = 7  # a longer number is taken for a float only if it is small
_SMALL = 1e4
# These search lines of one word each.
_PADDED = re.compile(r"\n[-+]?0[0-9]")
_LONG_WHOLE = re.compile(r"\n([-+]?[0-9]{16,})(?=\n)")
_PHONE_NUMBERS = re.compile(r"(?:\n\+[0-9]{7,15})++\n")


def are_codes(words: Collection[str], as_integers: bool) -> bool:
    """Whether words that read as numbers would lose something by it, as postal codes, long IDs and phone numbers do.

    `as_integers` says that they would be held in 64-bit integers, and not in doubles.
    """
    lines = "\n".join(["", *filter(None, map(str.strip, words)), ""])
    if _PADDED.search(lines) or _PHONE_NUMBERS.fullmatch(lines):
        return True
    limit = 2**63 if as_integers else 2**53
    return not all(-limit <= Decimal(word) < limit for word in _LONG_WHOLE.findall(lines))


def detected_type(column: Array, type_: str) -> str:
    """The narrowest type that loses nothing. Text of single letters is CHARACTER, and "·n" marks gaps."""
    found = categories(column)
    narrowest = _narrowest(found.values, type_) if len(found.values) and type_ in ("STRING", *FLOATS) else type_
    return narrowest + "·n" if narrowest != "STRING" and (found.index < 0).any() else narrowest


def _narrowest(values: Array, type_: str) -> str:
    narrowest = _narrowest_to_parse(values, type_)
    is_parsed = type_ == "STRING" and narrowest not in ("STRING", "CHARACTER")
    return "STRING" if is_parsed and are_codes(values, narrowest in INTEGERS) else narrowest


def _narrowest_to_parse(values: Array, type_: str) -> str:
    with suppress(CellError):
        columns.convert(values, type_, "BOOLEAN")
        return "BOOLEAN"
    try:
        numbers = columns.doubles(values, type_)
    except CellError:
        return "CHARACTER" if all(len(word) == 1 for word in values) else "STRING"
    if type_ == "STRING" and not _TRUTH_WORDS.isdisjoint(map(str.lower, values)):
        return "STRING"
    if type_ == "STRING" and any("inf" not in word.lower() for word in values[np.isinf(numbers)]):
        return "STRING"  # such as the code 12E345
    for integer_type in ("INT32", "INT64"):
        with suppress(CellError):
            columns.convert(values, type_, integer_type)
            return integer_type
    return "FP32" if type_ == "FP32" or _are_floats(values, type_, numbers) else "FP64"


def _are_floats(values: Array, type_: str, numbers: Array) -> bool:
    """Whether floats hold the numbers exactly, as they do 12.5 and not 19.99."""
    with np.errstate(over="ignore"):
        if not np.array_equal(numbers.astype("f4"), numbers, equal_nan=True):
            return False
    large = columns.texts(values[np.isfinite(numbers) & (np.abs(numbers) >= _SMALL)], type_)
    return all(len(word.lstrip("-")) <= _FLOAT_CHARACTERS for word in large)


def _family(word: str) -> str:
    """What cells must look like under this word of a schema."""
    if word.upper().startswith("CHARACTER"):
        return "character"
    return _FAMILIES[columns.column_type(word)]


def _fits(word: str, family: str) -> bool:
    bare = word.strip().strip('"').lower()
    if family in ("text", "character"):
        return family == "text" or len(bare) == 1
    if family == "truth" and bare in _TRUTH_WORDS:
        return True
    try:
        number = columns.parse_double(bare)
    except ValueError:
        return False
    return family == "real" or math.isnan(number) or (number in (0, 1) if family == "truth" else number.is_integer())


def _misfits(frame: Frame, j: int, family: str) -> Array:
    if family in ("text", _FAMILIES[frame.schema[j]]):
        return np.zeros(frame.shape.rows, bool)
    return per_text(frame.columns[j], frame.schema[j], lambda word: not _fits(word, family), False, bool)


def without_wrong_types(frame: Frame, schema: Sequence[str]) -> Frame:
    """Cells that do not have their column's type in `schema` become missing."""
    kept = [columns.with_gaps(frame.columns[j], _misfits(frame, j, _family(word))) for j, word in enumerate(schema)]
    return Frame(kept, frame.schema, frame.names)


def _lengths(frame: Frame, j: int) -> Array:
    if frame.schema[j] == "STRING":
        return np.fromiter(map(length_hint, frame.columns[j].tolist()), int, frame.shape.rows)  # 0 for None
    return per_text(frame.columns[j], frame.schema[j], len, 0, int)


def without_long_cells(frame: Frame, limits: Sequence[float]) -> Frame:
    """Cells with more characters than their column's limit become missing. A negative limit allows any."""
    kept = [
        column if limit < 0 else columns.with_gaps(column, _lengths(frame, j) > limit)
        for j, (column, limit) in enumerate(zip(frame.columns, limits, strict=True))
    ]
    return Frame(kept, frame.schema, frame.names)


def with_swaps_undone(frame: Frame, schema: Sequence[str]) -> Frame:
    """Exchanges a cell of the wrong type with another in its row, if both then have the type that `schema` wants.

    Of several partners it takes the one whose column's usual length suits the cell best.
    """
    families = [_family(word) for word in schema]
    cells = [columns.texts(column, type_).copy() for column, type_ in zip(frame.columns, frame.schema, strict=True)]
    usual = [np.median(_lengths(frame, j)) if frame.shape.rows else 0 for j in range(frame.shape.cols)]
    changed: set[int] = set()
    for j, family in enumerate(families):
        for row in np.flatnonzero(_misfits(frame, j, family)):
            stray = cells[j][row]
            partners = [
                (_fits(other[row], families[k]) and families[k] != "text", abs(len(stray) - usual[k]), k)
                for k, other in enumerate(cells)
                if other[row] and _fits(other[row], family) and _fits(stray, families[k])
            ]
            if partners and not _fits(stray, family):
                k = min(partners)[-1]
                cells[j][row], cells[k][row] = cells[k][row], stray
                changed.update((j, k))
    repaired, types = list(frame.columns), list(frame.schema)
    for j in changed:
        try:
            repaired[j] = columns.convert(cells[j], "STRING", types[j])
        except CellError:
            repaired[j], types[j] = cells[j], "STRING"
    return Frame(repaired, types, frame.names)
