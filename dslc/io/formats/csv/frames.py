"""Frames in CSV."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from dslc.base.thresholds import THRESHOLDS
from dslc.io.ahead import worked_ahead
from dslc.io.fields import column_words, schema_for, stacked
from dslc.io.formats.csv import formulas
from dslc.io.formats.csv.table import Batch, Table, csv_field
from dslc.io.numerals import NUMBER_CHARACTERS, arrow_numerals, characters_of
from dslc.io.parts import Chunk, chunks, open_bytes
from dslc.io.settings import Settings
from dslc.values.columns import INTEGERS, CellError, objects
from dslc.values.frames import Frame, default_names
from dslc.values.matrix import Array

_BATCH_CELLS = 1 << 17
_CHUNK_SCALE = 2  # as each chunk's distinct words become Python objects again
_ODD_START = re.compile(r"\n[^\w\n]")  # of a word, or its end in the reversed text


def read(path: Path, settings: Settings) -> Frame:
    table = Table(settings, formulas.has_guards(path))
    pieces = list(_pieces(table, chunks(path, _CHUNK_SCALE)))
    table.finish()
    width = table.width or settings.cols or 0
    names = [name or default for name, default in zip(table.names or (), default_names(width), strict=False)]
    names = list(map(formulas.unguarded, names)) if table.has_guards else names
    return stacked(pieces, schema_for(settings, width), names)


def _pieces(table: Table, remaining: Iterator[Chunk]) -> Iterator[list[Array]]:
    """Runs of rows, as an array for each column."""
    for chunk in remaining:
        if table.is_worth_arrow(chunk):
            yield from _pieces_in_parallel(table, chain([chunk], remaining))
        else:
            yield from _careful_pieces(table, chunk, remaining)


def _pieces_in_parallel(table: Table, chunks: Iterator[Chunk]) -> Iterator[list[Array]]:
    from dslc.io.formats.csv.plain import plain_columns

    parsed = worked_ahead(chunks, lambda chunk: _has_tidy_quotes(chunk, table.sep) and plain_columns(table, chunk))
    for chunk, columns in parsed:
        if columns and not table.needs_every_field:
            table.count_plain_rows(len(columns[0]))
            yield columns
        else:
            yield from _careful_pieces(table, chunk, (later for later, _ in parsed))


def _careful_pieces(table: Table, chunk: Chunk, remaining: Iterator[Chunk]) -> Iterator[list[Array]]:
    """Unless the chunk is known to end with a row, the rest of the data has to be split in one go."""
    for batch in table.batches([chunk] if _has_tidy_quotes(chunk, table.sep) else chain([chunk], remaining)):
        schema = schema_for(table.settings, table.width)
        yield [_column(table, batch, col, type_) for col, type_ in enumerate(schema)]


def _has_tidy_quotes(chunk: Chunk, sep: str) -> bool:
    """Whether every quote belongs to a field that is quoted from its first character to its last."""
    if b'"' not in chunk.content:
        return True
    inside = rb"[^%s\r\n]" % re.escape(sep.encode())
    pattern = rb'(?:[^"]++|(?<!%s)(?:"[^"]*+")++(?!%s))*+' % (inside, inside)
    content = chunk.content.removeprefix(BOM_UTF8) if chunk.start.number == 1 else chunk.content
    return len(sep.encode()) == 1 and re.fullmatch(pattern, content) is not None


def _column(table: Table, batch: Batch, col: int, type_: str) -> Array:
    words = batch.fields[col :: table.width]
    if type_ == "STRING":
        words = list(map(dict[str, str]().setdefault, words, words))  # equal texts share their memory
    try:
        return table.frame_column(words, type_)
    except CellError as error:
        raise table.bad_field(batch, error.row * table.width + col, f"is not of type {type_}") from None


def write(frame: Frame, path: Path, settings: Settings) -> None:
    sep = settings.sep or ","
    height = max(1, _BATCH_CELLS // max(frame.shape.cols, 1))
    with open_bytes(path, "wb") as stream:
        if settings.header:
            stream.write(_lines([_fields(objects([name]), "STRING", sep) for name in frame.names], sep))
        bands = (frame.with_rows(slice(top, top + height)) for top in range(0, frame.shape.rows, height))
        has_numbers = frame.shape.cols > 1 and not set(frame.schema).isdisjoint(("FP64", *INTEGERS))
        is_worth_arrow = has_numbers and frame.shape.cells >= THRESHOLDS.arrow_formatting_numbers
        for _, lines in worked_ahead(bands, partial(_lines_by_arrow if is_worth_arrow else _lines_of, sep=sep)):
            stream.write(lines)


def _lines_of(band: Frame, sep: str) -> bytes:
    return _lines(list(map(partial(_fields, sep=sep), band.columns, band.schema)), sep)


def _lines_by_arrow(band: Frame, sep: str) -> bytes:
    """Its numbers never become Python objects."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def words(column: Array, type_: str) -> Any:
        if type_ == "FP64":
            return arrow_numerals(column, np.False_, [""], np.array(0), zero="0.0", nan="")
        return pa.array(column if column.dtype.kind == "i" else _fields(column, type_, sep))

    if set(sep) & set(NUMBER_CHARACTERS):  # numbers need quotes then
        return _lines_of(band, sep)
    text = partial(pa.scalar, type=pa.large_string())
    fields = [words(*each).cast(pa.large_string()) for each in zip(band.columns, band.schema, strict=True)]
    rows = pc.binary_join_element_wise(*fields, text(sep))
    return characters_of(pc.binary_join_element_wise(rows, text(""), text("\n")))


def author_of(frame: Frame, settings: Settings) -> str | None:
    texts = [column for column, type_ in zip(frame.columns, frame.schema, strict=True) if type_ == "STRING"]
    return formulas.author_of(chain(frame.names if settings.header else (), *texts))


def _fields(column: Array, type_: str, sep: str) -> list[str]:
    """One search through all the words shows whether any may need quotes or a guard."""
    words = column_words(column, type_)
    lines = "\n".join(["", *words, ""])
    is_plain = lines.count("\n") == len(words) + 1 and not any(mark in lines for mark in (*sep, '"', "\r", "\ufeff"))
    if is_plain and (type_ != "STRING" or not (_ODD_START.search(lines) or _ODD_START.search(lines[::-1]))):
        return words
    field_of = {word: csv_field(formulas.guarded(word) if type_ == "STRING" else word, sep) for word in set(words)}
    return list(map(field_of.__getitem__, words))


def _lines(columns: list[list[str]], sep: str) -> bytes:
    rows = map(sep.join, zip(*columns, strict=True)) if len(columns) != 1 else [word or '""' for word in columns[0]]
    return "\n".join([*rows, ""]).encode()
