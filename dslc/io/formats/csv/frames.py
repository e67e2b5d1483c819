"""Frames in CSV."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from dslc.io.fields import column_words, schema_for, stacked
from dslc.io.formats.csv import formulas
from dslc.io.formats.csv.table import Batch, Table, csv_field
from dslc.io.parts import Chunk, chunks, open_bytes
from dslc.io.settings import Settings
from dslc.values.columns import CellError
from dslc.values.frames import Frame, default_names
from dslc.values.matrix import Array

_BATCH_CELLS = 1 << 17


def read(path: Path, settings: Settings) -> Frame:
    table = Table(settings, formulas.has_guards(path))
    pieces = list(_pieces(table, chunks(path)))
    table.finish()
    width = table.width or settings.cols or 0
    names = [name or default for name, default in zip(table.names or (), default_names(width), strict=False)]
    names = list(map(formulas.unguarded, names)) if table.has_guards else names
    return stacked(pieces, schema_for(settings, width), names)


def _pieces(table: Table, remaining: Iterator[Chunk]) -> Iterator[list[Array]]:
    """Runs of rows, as an array for each column."""
    for chunk in remaining:
        is_whole = _has_tidy_quotes(chunk, table.sep)
        if is_whole and table.is_worth_arrow(chunk) and not table.needs_every_field:
            from dslc.io.formats.csv.plain import plain_columns

            if columns := plain_columns(table, chunk):
                table.count_plain_rows(len(columns[0]))
                yield columns
                continue
        # Unless the chunk is known to end with a row, the rest of the data has to be split in one go.
        for batch in table.batches([chunk] if is_whole else chain([chunk], remaining)):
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
            stream.write(_lines([[name] for name in frame.names], ["STRING"] * frame.shape.cols, sep))
        for top in range(0, frame.shape.rows, height):
            band = frame.with_rows(slice(top, top + height))
            stream.write(_lines(map(column_words, band.columns, band.schema), band.schema, sep))


def author_of(frame: Frame, settings: Settings) -> str | None:
    texts = [column for column, type_ in zip(frame.columns, frame.schema, strict=True) if type_ == "STRING"]
    return formulas.author_of(chain(frame.names if settings.header else (), *texts))


def _lines(columns: Iterable[list[str]], schema: Iterable[str], sep: str) -> bytes:
    fields = []
    for words, type_ in zip(columns, schema, strict=True):
        field_of = {word: csv_field(formulas.guarded(word) if type_ == "STRING" else word, sep) for word in set(words)}
        fields.append(map(field_of.__getitem__, words))
    return "".join((sep.join(row) or '""') + "\n" for row in zip(*fields, strict=True)).encode()
