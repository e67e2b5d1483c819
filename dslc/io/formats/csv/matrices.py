"""Matrices in CSV.

Large chunks of plain numbers go to Arrow, on several threads. Any other chunk goes through `Table`, which defines what
a file means and knows the line of a fault.
"""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.io.cells import dense_bands
from dslc.io.data import Cells
from dslc.io.fields import MISSING_NUMBERS, typed_column
from dslc.io.formats.csv.table import Batch, Table, csv_field
from dslc.io.numerals import numerals
from dslc.io.parts import Chunk, chunks, open_bytes
from dslc.io.settings import Settings
from dslc.values.columns import CellError, objects
from dslc.values.frames import default_names
from dslc.values.matrix import Array

_WORTH_ARROW = 1 << 19  # bytes, below which importing it costs more than it saves
_MAX_THREADS = 8
_NEWLINE = ord("\n")


def read(path: Path, settings: Settings) -> Cells:
    table = Table(settings)
    content = bytearray()  # it grows in place, where joining arrays would need twice the memory
    for numbers in _all_numbers(table, chunks(path)):
        require_memory(len(content) // 4, f"the rows after row {table.rows}")
        content += numbers.data
    table.finish()
    if not table.width:
        return np.empty((settings.rows or 0, settings.cols or 0))
    return np.frombuffer(content).reshape(table.rows, table.width)


def _all_numbers(table: Table, remaining: Iterator[Chunk]) -> Iterator[Array]:
    for chunk in remaining:
        if table.width and len(chunk.content) >= _WORTH_ARROW and len(table.sep.encode()) == 1:
            yield from _numbers_in_parallel(table, chunk, remaining)
        else:
            yield from _careful_numbers(table, chunk)


def _careful_numbers(table: Table, chunk: Chunk) -> Iterator[Array]:
    for batch in table.batches([chunk]):
        yield _numbers(table, batch)


def _empty_value(settings: Settings) -> float | None:
    """What an empty field stands for, or None if there must be none."""
    if "" in settings.na_strings:
        return math.nan
    return None if settings.fill is False else settings.default or 0.0


def _numbers(table: Table, batch: Batch) -> Array:
    try:
        numbers = typed_column(batch.fields, "FP64", table.settings.na_strings)
    except CellError as error:
        raise table.bad_field(batch, error.row, "is not a number") from None
    if "" in batch.fields:
        if (value := _empty_value(table.settings)) is None:
            hint = "fill=TRUE reads empty fields as 0, or as the value of default="
            raise table.bad_field(batch, batch.fields.index(""), "is empty, but fill is FALSE", hint)
        numbers[objects(batch.fields) == ""] = value
    return numbers


def _numbers_in_parallel(table: Table, first: Chunk, remaining: Iterator[Chunk]) -> Iterator[Array]:
    from concurrent.futures import ThreadPoolExecutor

    threads = min(_MAX_THREADS, os.cpu_count() or 1)
    parser = _PlainParser(table)
    with ThreadPoolExecutor(threads) as pool:
        ahead = deque((chunk, pool.submit(parser.parse, chunk)) for chunk in [first, *islice(remaining, threads)])
        while ahead:
            chunk, parsing = ahead.popleft()
            ahead.extend((later, pool.submit(parser.parse, later)) for later in islice(remaining, 1))
            numbers = parsing.result()
            if numbers is None or table.needs_every_field:
                yield from _careful_numbers(table, chunk)
            else:
                table.rows += len(numbers) // table.width
                yield numbers


class _PlainParser:
    """Reads all fields as one long column, which is as fast for any width and gives the cells row by row."""

    def __init__(self, table: Table) -> None:
        import pyarrow as pa
        from pyarrow import csv

        self._table = table
        self._arrow, self._csv = pa, csv
        missing = ["", *MISSING_NUMBERS, *table.settings.na_strings]
        # Arrow would miss a marker such as -999 if it had blanks or quotes around it.
        self._padding = (b" ", b"\t", b'"') if table.settings.na_strings else ()
        self._conversion = csv.ConvertOptions(
            column_types={"cells": pa.float64()}, null_values=missing, quoted_strings_can_be_null=False
        )

    def parse(self, chunk: Chunk) -> Array | None:
        """The cells, or None unless every line is a full row of numbers and empty fields."""
        table = self._table
        content = chunk.content.replace(b"\r\n", b"\n") if b"\r" in chunk.content else chunk.content
        if (table.names and chunk.start.number == 1) or b"\r" in content:
            return None
        if any(mark in content for mark in self._padding if mark != table.sep.encode()):
            return None
        text = np.frombuffer(content if content.endswith(b"\n") else content + b"\n", np.uint8).copy()
        ends = np.flatnonzero((text == ord(table.sep)) | (text == _NEWLINE))
        line_ends = np.flatnonzero(text[ends] == _NEWLINE)
        if not np.array_equal(line_ends, np.arange(table.width - 1, len(ends), table.width)):
            return None
        text[ends] = _NEWLINE
        numbers = self._parse_column(text)
        if numbers is None or len(numbers) != len(ends):
            return None
        empty = np.diff(ends, prepend=-1) == 1
        if empty.any():
            value = _empty_value(table.settings)
            has_empty_rows = empty.reshape(-1, table.width).all(axis=1).any()
            if value is None or (has_empty_rows and (table.width == 1 or not table.takes_empty_rows)):
                return None
            numbers[empty] = value
        return numbers

    def _parse_column(self, text: Array) -> Array | None:
        reading = self._csv.ReadOptions(column_names=["cells"], use_threads=False, block_size=min(len(text), 1 << 30))
        parsing = self._csv.ParseOptions(ignore_empty_lines=False, delimiter="\x1f")
        try:
            column = self._csv.read_csv(self._arrow.py_buffer(text), reading, parsing, self._conversion).column(0)
        except self._arrow.ArrowInvalid:
            return None
        return np.concatenate([_with_nans(piece) for piece in column.chunks])


def _with_nans(piece: Array) -> Array:
    """Straight from Arrow's buffers, as its own conversion imports pandas where that is installed."""
    present, values = piece.buffers()
    numbers = np.frombuffer(values, float, len(piece))
    if not piece.null_count:
        return numbers
    return np.where(
        np.unpackbits(np.frombuffer(present, np.uint8), count=len(piece), bitorder="little"), numbers, np.nan
    )


def write(cells: Cells, path: Path, settings: Settings) -> None:
    sep, cols = settings.sep or ",", cells.shape[1]
    if set(sep) & set("0123456789.-ENaInfity"):
        raise ScriptError(f'sep="{sep}" could not be told from the numbers')
    is_last = np.arange(cols) == cols - 1
    zero = "" if settings.sparse and cols > 1 else "0"
    with open_bytes(path, "wb") as stream:
        if settings.header:
            stream.write((sep.join(csv_field(name, sep) for name in default_names(cols)) + "\n").encode())
        for band in dense_bands(cells):
            stream.write(numerals(band, np.False_, (sep, "\n"), is_last.astype(int), zero))
