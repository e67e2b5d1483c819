"""The cells of a frame's columns, converted between types. Missing cells stay missing in every conversion."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError
from dslc.values import scalars
from dslc.values.frames import DTYPES, Frame
from dslc.values.matrix import Array

FLOATS = ("FP64", "FP32")
INTEGERS = ("INT64", "INT32")
SCALAR_COLUMN_TYPES = {str: "STRING", float: "FP64", int: "INT64", bool: "BOOLEAN"}

_ALIASES = {
    **dict.fromkeys(("STR", "CHARACTER", "HASH32", "HASH64", "UNKNOWN"), "STRING"),
    **dict.fromkeys(("INT", "INTEGER", "LONG"), "INT64"),
    "DOUBLE": "FP64",
    "FLOAT": "FP32",
    "UINT8": "INT32",
    "BOOL": "BOOLEAN",
}
_TRUTH_WORDS = {"true": 1.0, "false": 0.0}
_TRUTH_LETTERS = {**_TRUTH_WORDS, "t": 1.0, "f": 0.0}


class CellError(ScriptError):
    """A cell that does not fit a type. `row` counts from 0."""

    def __init__(self, row: int, cell: Any, wanted: str) -> None:
        self.row = row
        self.problem = f'"{scalars.text(cell)[:60]}" is not {wanted}'
        super().__init__(self.problem)

    def in_column(self, name: str, hint: str | None = None) -> ScriptError:
        return ScriptError(f"row {self.row + 1} of column {name}: {self.problem}", hint)


def column_type(word: str) -> str:
    """The type that a word of a schema names, in any letter case. detectSchema marks columns with gaps by "·n"."""
    name = word.partition("·")[0].strip().upper()
    name = _ALIASES.get(name, name)
    if name not in DTYPES:
        raise ScriptError(f'"{word}" is not a column type', f"the types are {', '.join(DTYPES)}")
    return name


def objects(cells: Iterable[Any]) -> Array:
    """A column of Python values, such as strings and None."""
    return np.fromiter(cells, object)


def bits(column: Array) -> Array:
    """Of each cell, as unsigned integers. Those of a Python value are its address."""
    return np.frombuffer(np.ascontiguousarray(column), f"u{column.itemsize}")


def missing(column: Array) -> Array:
    """Which cells are missing. Empty text counts, as files cannot tell it from no text."""
    if column.dtype == object:
        addresses = bits(column)  # Python has only one empty string
        return (addresses == id(None)) | (addresses == id(""))
    return np.isnan(column) if column.dtype.kind == "f" else np.zeros(len(column), bool)


def with_gaps(column: Array, gaps: Array) -> Array:
    """The column with the cells that the mask `gaps` picks made missing."""
    if not gaps.any():
        return column
    floating = column.dtype.kind == "f"
    column = column.astype(column.dtype if floating else object)
    column[gaps] = math.nan if floating else None
    return column


def texts(column: Array, type_: str) -> Array:
    """The cells as a STRING column. They are written as in Java, with every digit, and with true and false."""
    if type_ == "STRING":
        return column
    gaps = missing(column)
    present = column[~gaps]
    if type_ == "FP32":
        present = present.astype(str).astype(float)  # the shortest decimal that gives the same float
    words = objects(map(str, present.tolist()))
    if type_ in FLOATS:
        sizes = np.abs(present)
        other = ~((sizes >= 1e-3) & (sizes < 1e7))  # between those, Java and Python write the same
        words[other] = objects(map(scalars.double_text, present[other].tolist()))
    elif type_ == "BOOLEAN":
        words = objects(map(str.lower, words))
    result = np.full(len(column), None)
    result[~gaps] = words
    return result


def doubles(column: Array, type_: str) -> Array:
    """The cells as an FP64 column. Text must be a number, TRUE or FALSE."""
    if type_ != "STRING":
        return column.astype(float, copy=False)
    # An id that was repeated for several rows is one object, and is parsed once.
    places = bits(column)
    firsts = np.flatnonzero(np.append(True, places[1:] != places[:-1]))
    if 2 * len(firsts) < len(column):
        with suppress(CellError):
            return np.repeat(_parse_doubles(column[firsts], _TRUTH_WORDS, ""), np.diff(firsts, append=len(column)))
    return _parse_doubles(column, _TRUTH_WORDS, "a number")


def parse_double(word: str, truths: Mapping[str, float] = _TRUTH_WORDS) -> float:
    """The number in a cell's text, or NaN if it is blank. Raises ValueError for any other text."""
    bare = word.strip().lower()
    return truths[bare] if bare in truths else float(bare.replace("_", "?") or "nan")


def _parse_doubles(column: Array, truths: Mapping[str, float], wanted: str) -> Array:
    try:
        if "_" not in "".join(filter(None, column)):  # Python alone reads 1_000
            return column.astype(float)
    except ValueError:
        pass
    numbers = dict.fromkeys(column, math.nan)
    for word in filter(None, numbers):
        try:
            numbers[word] = parse_double(word, truths)
        except ValueError:
            raise CellError(column.tolist().index(word), word, wanted) from None
    return np.fromiter(map(numbers.__getitem__, column), float, len(column))


def convert(column: Array, source: str, target: str) -> Array:
    """The column in another type. Raises CellError for the first cell that does not fit it."""
    if source == target:
        return column
    if target == "STRING":
        return texts(column, source)
    if target in FLOATS:
        numbers = doubles(column, source)
        with np.errstate(over="ignore"):
            narrowed = numbers.astype(DTYPES[target], copy=False)
        _require(np.isinf(narrowed) == np.isinf(numbers), column, _in_range(target))
        return narrowed
    if target == "BOOLEAN":
        wanted = "TRUE or FALSE"
        numbers = _parse_doubles(column, _TRUTH_LETTERS, wanted) if source == "STRING" else doubles(column, source)
        _require(np.isnan(numbers) | (numbers == 0) | (numbers == 1), column, wanted)
        return with_gaps(numbers == 1, np.isnan(numbers))
    return _integers(column, source, target)


def _in_range(type_: str) -> str:
    return f"within the range of {type_}"


def _integers(column: Array, source: str, target: str) -> Array:
    numbers = doubles(column, source)
    gaps = np.isnan(numbers)
    whole = np.where(gaps, 0.0, np.trunc(numbers))
    _require(gaps | (whole == numbers), column, "an integer")
    limits, wanted = np.iinfo(DTYPES[target]), _in_range(target)
    _require((whole >= limits.min) & (whole <= limits.max), column, wanted)
    large = np.abs(whole) >= 2.0**53
    integers = np.where(large, 0.0, whole).astype(DTYPES[target])
    for row in np.flatnonzero(large).tolist():  # a double has rounded these, so they are read again
        exact = scalars.parse_number(column[row].strip()) if source == "STRING" else None
        value = int(whole[row] if exact is None else exact)
        if value > limits.max:
            raise CellError(row, column[row : row + 1].item(), wanted)
        integers[row] = value
    return with_gaps(integers, gaps)


def _require(fits: Array, column: Array, wanted: str) -> None:
    if not fits.all():
        row = int(np.argmin(fits))
        raise CellError(row, column[row : row + 1].item(), wanted)


def converted_column(frame: Frame, position: int, target: str, hint: str | None = None) -> Array:
    """As `convert`, with an error that names the row and the column."""
    try:
        return convert(frame.columns[position], frame.schema[position], target)
    except CellError as error:
        raise error.in_column(frame.names[position], hint) from None
