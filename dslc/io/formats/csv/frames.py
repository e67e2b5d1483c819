"""Frames in CSV."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from dslc.io.fields import column_words, schema_for, stacked, typed_column
from dslc.io.formats.csv.table import Batch, Table, csv_field
from dslc.io.parts import chunks, open_bytes
from dslc.io.settings import Settings
from dslc.values import scalars
from dslc.values.columns import CellError
from dslc.values.frames import Frame, default_names
from dslc.values.matrix import Array

_BATCH_CELLS = 1 << 17


def read(path: Path, settings: Settings) -> Frame:
    table = Table(settings)
    pieces = [_columns(table, batch) for batch in table.batches(chunks(path))]
    table.finish()
    width = table.width or settings.cols or 0
    names = [name or default for name, default in zip(table.names or (), default_names(width), strict=False)]
    return stacked(pieces, schema_for(settings, width), names)


def _columns(table: Table, batch: Batch) -> list[Array]:
    settings = table.settings
    columns = []
    for col, type_ in enumerate(schema_for(settings, table.width)):
        words = batch.fields[col :: table.width]
        if settings.default and settings.fill is not False:
            words = [word or scalars.text(settings.default) for word in words]
        if type_ == "STRING":
            words = list(map({}.setdefault, words, words))  # type: ignore[arg-type]  # equal texts share their memory
        try:
            columns.append(typed_column(words, type_, settings.na_strings))
        except CellError as error:
            raise table.bad_field(batch, error.row * table.width + col, f"is not of type {type_}") from None
    return columns


def write(frame: Frame, path: Path, settings: Settings) -> None:
    sep = settings.sep or ","
    height = max(1, _BATCH_CELLS // max(frame.shape.cols, 1))
    with open_bytes(path, "wb") as stream:
        if settings.header:
            stream.write(_lines([[name] for name in frame.names], sep))
        for top in range(0, frame.shape.rows, height):
            band = frame.with_rows(slice(top, top + height))
            stream.write(_lines(map(column_words, band.columns, band.schema), sep))


def _lines(columns: Iterable[list[str]], sep: str) -> bytes:
    fields = [map({word: csv_field(word, sep) for word in set(words)}.__getitem__, words) for words in columns]
    return "".join((sep.join(row) or '""') + "\n" for row in zip(*fields, strict=True)).encode()
