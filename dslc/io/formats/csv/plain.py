"""Parses large chunks of ordinary CSV with Arrow.

Both parsers give None for a chunk with anything unusual in it. That chunk then goes through `Table`, which defines
what a file means and knows the line of a fault.
"""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from dslc.io.fields import MISSING_NUMBERS, schema_for
from dslc.io.formats.csv.table import Table
from dslc.io.parts import Chunk
from dslc.values.columns import CellError
from dslc.values.matrix import Array

_MAX_COLUMNS = 1000  # beyond this, a chunk has too few rows to pay for setting up each column
_BLANK_LINES = (b"\n\n", b"\n\r", b"\r\r")
_NEWLINE = ord("\n")
_WORDS = pa.dictionary(pa.int32(), pa.string())


def plain_numbers(table: Table, chunk: Chunk) -> Array | None:
    """The cells of a matrix, row by row."""
    content = chunk.content.replace(b"\r\n", b"\n") if b"\r" in chunk.content else chunk.content
    if (table.names and chunk.start.number == 1) or b"\r" in content or not _can_parse_numbers(table, content):
        return None
    parsing = csv.ParseOptions(ignore_empty_lines=False, delimiter=table.sep)
    if table.width <= _MAX_COLUMNS:
        columns = _parse(table, content, [pa.float64()] * table.width, parsing)
        if columns and not any(column.null_count for column in columns):
            return np.stack([_values(column, float) for column in columns], axis=1).ravel()
    return _numbers_as_one_column(table, content, parsing)


def numbers_between_blanks(content: bytes, skipped_lines: int, width: int) -> Array | None:
    names = list(map(str, range(width)))
    reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content), skip_rows=skipped_lines)
    conversion = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()), null_values=[])
    try:
        parsed = csv.read_csv(
            pa.py_buffer(content), reading, csv.ParseOptions(delimiter=" ", quote_char=False), conversion
        )
    except pa.ArrowInvalid:
        return None
    if not len(parsed):
        return None
    return np.stack([_values(column.chunk(0), float) for column in parsed.combine_chunks().columns]).T


def _numbers_as_one_column(table: Table, content: bytes, parsing: Any) -> Array | None:
    """Slower, but as fast for any width, and it tells an empty field from a missing value."""
    text = np.frombuffer(content if content.endswith(b"\n") else content + b"\n", np.uint8).copy()
    ends = np.flatnonzero((text == ord(table.sep)) | (text == _NEWLINE))
    if not np.array_equal(np.flatnonzero(text[ends] == _NEWLINE), np.arange(table.width - 1, len(ends), table.width)):
        return None
    text[ends] = _NEWLINE
    parsed = _parse(table, text, [pa.float64()], parsing)
    if parsed is None or len(parsed[0]) != len(ends):
        return None
    numbers = _doubles(parsed[0])
    empty = np.diff(ends, prepend=-1) == 1
    if empty.any():
        has_empty_rows = empty.reshape(-1, table.width).all(axis=1).any()
        if table.empty_number is None or (has_empty_rows and (table.width == 1 or not table.takes_empty_rows)):
            return None
        numbers[empty] = table.empty_number
    return numbers


def plain_columns(table: Table, chunk: Chunk) -> list[Array] | None:
    """The columns of a frame. But for doubles, only the distinct words of a column become Python objects."""
    if table.width == 1 and any(map((b"\n" + chunk.content).__contains__, _BLANK_LINES)):  # which is a missing cell
        return None
    schema = schema_for(table.settings, table.width)
    takes_doubles = not table.settings.default and _can_parse_numbers(table, chunk.content)
    # The first column is always read as words, since it shows the rows that are not ordinary.
    types = [pa.float64() if col and type_ == "FP64" and takes_doubles else _WORDS for col, type_ in enumerate(schema)]
    parsed = _parse(table, chunk.content, types, csv.ParseOptions(delimiter=table.sep, newlines_in_values=True))
    if parsed is None:
        return None
    columns: list[Array] = []
    for column, type_ in zip(parsed, schema, strict=True):
        if column.type != _WORDS:
            columns.append(_doubles(column))
            continue
        words = column.dictionary.to_pylist()
        words = list(map(str.strip, words)) if table.trims else words
        if type_ == "STRING" and 2 * len(words) < len(column):
            words = list(map(table.common_words.setdefault, words, words))
        if not columns and table.may_start_odd_row(words):
            return None
        try:
            columns.append(table.frame_column(words, type_)[_values(column.indices, np.int32)])
        except CellError:
            return None
    return columns


def _can_parse_numbers(table: Table, content: bytes) -> bool:
    """Arrow would miss a marker such as -999 if it had blanks or quotes around it."""
    padding = {b" ", b"\t", b'"'} - {table.sep.encode()}
    return not table.settings.na_strings or not any(mark in content for mark in padding)


def _parse(table: Table, text: Any, types: Sequence[Any], parsing: Any) -> list[Any] | None:
    """An Arrow array for each column."""
    if bytes(text[: len(BOM_UTF8)]) == BOM_UTF8:
        return None
    names = list(map(str, range(len(types))))
    reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(text), 1 << 30))
    conversion = csv.ConvertOptions(
        column_types=dict(zip(names, types, strict=True)),
        null_values=["", *MISSING_NUMBERS, *table.settings.na_strings],
        quoted_strings_can_be_null=False,
    )
    try:
        parsed = csv.read_csv(pa.py_buffer(text), reading, parsing, conversion).combine_chunks()
    except pa.ArrowInvalid:
        return None
    return [column.chunk(0) for column in parsed.columns] if len(parsed) else None


def _values(array: Any, dtype: Any) -> Array:
    """Straight from the buffer, as Arrow's own conversion imports pandas where that is installed."""
    return np.frombuffer(array.buffers()[1], dtype, len(array))


def _doubles(array: Any) -> Array:
    numbers = _values(array, float).copy()
    if array.null_count:
        present = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), count=len(array), bitorder="little")
        numbers[present == 0] = np.nan
    return numbers
