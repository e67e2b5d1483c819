"""CSV with commas. Where no .meta states them, the fields tell the types, and a line of names the labels."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from dslc.base.errors import ScriptError
from dslc.frames.schemas import are_codes
from dslc.io.cells import dense_bands, is_dense
from dslc.io.fields import typed_column
from dslc.io.formats.csv import formulas, frames, matrices
from dslc.io.formats.csv.table import Table, csv_field
from dslc.io.numerals import numerals
from dslc.io.parts import chunks, open_bytes, quoted
from dslc.io.settings import AUTHOR, Settings
from dslc.io.typed.data import EXACT_INTEGERS, Columns, Grid, Meta, Typed, converted_column
from dslc.values.columns import CellError, objects
from dslc.values.matrix import Array
from dslc.values.value_types import F64, SI64, STR, UI64, ValueType

_BAND_CELLS = 1 << 17
_INTEGER = re.compile(r"\s*[-+]?[0-9]+\s*")
_NUMBER = re.compile(r"\s*[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
_DML_ARGUMENT = re.compile(r"\b(sep|fill|header|rows|naStrings|data_type|format)=|STRING")
_LAYOUT = "fields are separated by commas, with no title or totals; numbers have a decimal point, and a gap is empty"


def describe(path: Path) -> Meta:
    return Meta()


def read(path: Path, meta: Meta, as_frame: bool) -> Typed:
    try:
        return _read(path, meta, as_frame)
    except ScriptError as error:
        if error.hint and _DML_ARGUMENT.search(error.hint):
            error.hint = "save the file as UTF-8" if "UTF-8" in error.hint else _LAYOUT
        raise


def _read(path: Path, meta: Meta, as_frame: bool) -> Typed:
    settings = Settings("csv", rows=meta.rows, cols=meta.cols, empty_field=math.nan)
    stated = meta.column_types or (meta.value_type,)
    settings = settings._replace(header=_has_header(path, settings, meta))
    if not as_frame and STR not in stated:
        cells = matrices.read(path, settings)
        is_rounded = any(each and each.is_whole for each in stated) and (np.abs(cells) >= EXACT_INTEGERS).any()
        if not is_rounded:
            return Grid(cells, F64)
    # With a .meta the file is as a program wrote it, and the blanks around a string are part of it.
    settings = settings._replace(data_type="frame", author=AUTHOR if meta != Meta() else None)
    if meta.column_types:
        settings = settings._replace(schema=tuple(map(_parsed_as, meta.column_types)))
    frame = frames.read(path, settings)
    columns = [_without_gaps(column, type_) for column, type_ in zip(frame.columns, frame.schema, strict=True)]
    if stated == (None,):
        columns = [_inferred(column, position) for position, column in enumerate(columns)]
    return Columns(columns, frame.names if settings.header else None)


def _parsed_as(value_type: ValueType) -> str:
    return "FP64" if value_type.is_float else "STRING" if value_type in (STR, UI64) else "INT64"


def _without_gaps(column: Array, type_: str) -> Array:
    """Integers with gaps become text, for the error that their conversion gives."""
    if column.dtype != object:
        return column
    if type_ != "STRING":
        return objects("" if cell is None else str(cell) for cell in column)
    return np.where(np.equal(column, None), "", column)  # type: ignore[call-overload]


def _numbers(words: Sequence[str]) -> Array | None:
    with suppress(CellError):
        return typed_column(words, "FP64")
    return None


def _has_header(path: Path, settings: Settings, meta: Meta) -> bool:
    """Whether the first line has the stated labels, or else has only words, above a column of numbers."""
    table = Table(settings)
    if (batch := next(table.batches(chunks(path)), None)) is None:
        return False
    first, width = batch.fields[: table.width], table.width
    if tuple(first) == meta.labels:  # with a stated size, a line that can be data is data
        numeric = [word for word, each in zip(first, meta.column_types or (), strict=False) if each is not STR]
        return meta.rows is None or _numbers(numeric) is None
    if meta.value_type is STR or meta.labels or any(word and _numbers([word]) is not None for word in first):
        return False
    below = (_numbers(batch.fields[width + col :: width]) for col in range(width) if first[col])
    return any(numbers is not None and not np.isnan(numbers).all() for numbers in below)


def _inferred(words: Array, position: int) -> Array:
    distinct = set(words.tolist())
    are_integers = all(map(_INTEGER.fullmatch, distinct))
    numbers = list(filter(_NUMBER.fullmatch, distinct))
    if are_codes(numbers, are_integers) or {"true", "false"} & set(map(str.lower, distinct)):
        return words
    if _numbers(list(distinct)) is None:
        _require_text(words, set(numbers), position)
        return words
    return converted_column(words, SI64 if are_integers else F64, "")


def _require_text(words: Array, numbers: set[str], position: int) -> None:
    """A column that is mostly numbers is more likely to have a fault than to be text."""
    present = list(filter(None, words.tolist()))
    if 2 * sum(map(numbers.__contains__, present)) > len(present):
        below_first = enumerate(words[1:], 1)  # the first may be a header that a fault below it has hidden
        row = next((row for row, word in below_first if word not in numbers and _numbers([word]) is None), 0)
        raise ScriptError(
            f"column {position + 1} is mostly numbers, but row {row + 1} has {quoted(words[row])}",
            "if it is a column of strings, say so in a .meta; a header is one line, and numbers look like -1234.5",
        )


def write(data: Typed, path: Path) -> None:
    rows, cols = data.shape
    if isinstance(data, Grid) and data.value_type is F64:
        matrices.write(data.cells, path, Settings("csv"))
        return
    with open_bytes(path, "wb") as stream:
        if isinstance(data, Grid) and data.value_type.is_whole and _is_exact(data):
            for band in dense_bands(data.cells):
                stream.write(numerals(band, np.True_, (",", "\n"), (np.arange(cols) == cols - 1).astype(int)))
            return
        height = max(1, _BAND_CELLS // max(cols, 1))
        for top in range(0, rows, height):
            fields = map(_fields, _band(data, slice(top, top + height)))
            stream.write("".join((",".join(row) or '""') + "\n" for row in zip(*fields, strict=True)).encode())


def author_of(data: Typed) -> str | None:
    arrays = data.columns if isinstance(data, Columns) else [data.cells]
    texts = chain.from_iterable(array.flat for array in arrays if array.dtype == object)
    return formulas.author_of(texts)


def _is_exact(grid: Grid) -> bool:
    return 0 in grid.shape or max(int(grid.cells.max()), -int(grid.cells.min())) < EXACT_INTEGERS


def _band(data: Typed, rows: slice) -> Sequence[Array]:
    if isinstance(data, Columns):
        return [column[rows] for column in data.columns]
    band = data.cells[rows]
    return (band if is_dense(band) else band.toarray().astype(data.value_type.dtype)).T


def _fields(column: Array) -> list[str]:
    if column.dtype != object:
        return column.astype(str).tolist()
    return [csv_field(formulas.guarded(word), ",") for word in column]
