"""Finds the types that cells could have, and repairs cells that do not have the expected one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from dslc.ops.frames.categories import categories, per_text
from dslc.values import columns
from dslc.values.columns import FLOATS, INTEGERS, CellError
from dslc.values.frames import Frame
from dslc.values.matrix import Array

_TRUTH_WORDS = frozenset(("true", "false", "t", "f"))
_FAMILIES = {"STRING": "text", "BOOLEAN": "truth", **dict.fromkeys(FLOATS, "real"), **dict.fromkeys(INTEGERS, "whole")}
_FLOAT_CHARACTERS = 7  # a longer number is taken for a float only if it is small
_SMALL = 1e4
_FIRST_LOOK = 1000  # values, which mostly settle that a column needs doubles


def detected_type(column: Array, type_: str) -> str:
    """The narrowest type for text or doubles. Text of single letters is CHARACTER, and "·n" marks gaps."""
    found = categories(column)
    narrowest = _narrowest(found.values, type_) if len(found.values) and type_ in ("STRING", *FLOATS) else type_
    return narrowest + "·n" if narrowest != "STRING" and (found.index < 0).any() else narrowest


def _narrowest(values: Array, type_: str) -> str:
    with suppress(CellError):
        columns.convert(values, type_, "BOOLEAN")
        return "BOOLEAN"
    try:
        numbers = columns.doubles(values, type_)
    except CellError:
        return "CHARACTER" if all(len(word) == 1 for word in values) else "STRING"
    if type_ == "STRING" and not _TRUTH_WORDS.isdisjoint(map(str.lower, values)):
        return "STRING"
    for integer_type in ("INT32", "INT64"):
        with suppress(CellError):
            columns.convert(values, type_, integer_type)
            return integer_type
    if type_ == "FP32":
        return type_
    parts = (slice(_FIRST_LOOK), slice(_FIRST_LOOK, None))
    return "FP32" if all(_are_floats(values[part], type_, numbers[part]) for part in parts) else "FP64"


def _are_floats(values: Array, type_: str, numbers: Array) -> bool:
    """Whether the numbers print the same as floats."""
    large = columns.texts(values[np.isfinite(numbers) & (np.abs(numbers) >= _SMALL)], type_)
    if any(len(word.lstrip("-")) > _FLOAT_CHARACTERS for word in large):
        return False
    return np.array_equal(numbers.astype("f4").astype(str).astype(float), numbers, equal_nan=True)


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
    return per_text(frame.columns[j], frame.schema[j], lambda word: not _fits(word, family), False, bool)


def without_wrong_types(frame: Frame, schema: Sequence[str]) -> Frame:
    """Cells that do not have their column's type in `schema` become missing."""
    kept = [columns.with_gaps(frame.columns[j], _misfits(frame, j, _family(word))) for j, word in enumerate(schema)]
    return Frame(kept, frame.schema, frame.names)


def _lengths(frame: Frame, j: int) -> Array:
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
