"""Matrices in CSV."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.io.ahead import worked_ahead
from dslc.io.cells import dense_bands
from dslc.io.data import Cells
from dslc.io.fields import typed_column
from dslc.io.formats.csv.table import Batch, Table, csv_field
from dslc.io.numerals import NUMBER_CHARACTERS, numerals
from dslc.io.parts import Chunk, chunks, open_bytes
from dslc.io.settings import Settings
from dslc.values.columns import CellError, objects
from dslc.values.frames import default_names
from dslc.values.matrix import Array

_BYTES_PER_CELL = 4
_MAX_GUESS = 1 << 28  # cells


def read(path: Path, settings: Settings) -> Cells:
    table = Table(settings)
    # Pages that are never written cost nothing, so the first guess is generous.
    cells, count = np.empty(min(path.stat().st_size // _BYTES_PER_CELL, _MAX_GUESS)), 0
    for numbers in _all_numbers(table, chunks(path)):
        require_memory(2 * count, f"the rows after row {table.rows}")  # room to grow by a quarter
        if count + len(numbers) > len(cells):
            require_memory(8 * (count + len(numbers)), f"the rows after row {table.rows}")  # only these are touched
            larger = np.empty(2 * (count + len(numbers)))
            larger[:count] = cells[:count]
            cells = larger
        cells[count : count + len(numbers)] = numbers
        count += len(numbers)
    table.finish()
    if not table.width:
        return np.empty((settings.rows or 0, settings.cols or 0))
    return cells[:count].reshape(table.rows, table.width)


def bands(path: Path, settings: Settings) -> Iterator[Array]:
    table = Table(settings)
    for numbers in _all_numbers(table, chunks(path)):
        yield numbers.reshape(-1, table.width)
    table.finish()


def _all_numbers(table: Table, remaining: Iterator[Chunk]) -> Iterator[Array]:
    for chunk in remaining:
        if table.is_worth_arrow(chunk):
            yield from _numbers_in_parallel(table, chunk, remaining)
        else:
            yield from _careful_numbers(table, chunk)


def _careful_numbers(table: Table, chunk: Chunk) -> Iterator[Array]:
    for batch in table.batches([chunk]):
        yield _numbers(table, batch)


def _numbers(table: Table, batch: Batch) -> Array:
    try:
        numbers = typed_column(batch.fields, "FP64", table.settings.na_strings)
    except CellError as error:
        raise table.bad_field(batch, error.row, "is not a number") from None
    if "" in batch.fields:
        if (value := table.empty_number) is None:
            hint = "fill=TRUE reads empty fields as 0, or as the value of default="
            raise table.bad_field(batch, batch.fields.index(""), "is empty, but fill is FALSE", hint)
        numbers[objects(batch.fields) == ""] = value
    return numbers


def _numbers_in_parallel(table: Table, first: Chunk, remaining: Iterator[Chunk]) -> Iterator[Array]:
    from dslc.io.formats.csv.plain import plain_numbers

    for chunk, numbers in worked_ahead(chain([first], remaining), partial(plain_numbers, table)):
        if numbers is None or table.needs_every_field:
            yield from _careful_numbers(table, chunk)
        else:
            table.count_plain_rows(len(numbers) // table.width)
            yield numbers


def write(cells: Cells, path: Path, settings: Settings) -> None:
    sep, cols = settings.sep or ",", cells.shape[1]
    if set(sep) & set(NUMBER_CHARACTERS):
        raise ScriptError(f'sep="{sep}" could not be told from the numbers')
    is_last = np.arange(cols) == cols - 1
    zero = "" if settings.sparse and cols > 1 else "0"
    with open_bytes(path, "wb") as stream:
        if settings.header:
            stream.write((sep.join(csv_field(name, sep) for name in default_names(cols)) + "\n").encode())
        spell = partial(numerals, whole=np.False_, ends=(sep, "\n"), end_of=is_last.astype(int), zero=zero)
        for _, lines in worked_ahead(dense_bands(cells), spell):
            stream.write(lines)
