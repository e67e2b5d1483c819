"""CSV, as SystemDS, spreadsheets and people write it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from dslc.io.data import Cells, Data, Description
from dslc.io.formats.csv import frames, matrices
from dslc.io.formats.csv.table import Table
from dslc.io.parts import chunks, stored_bytes
from dslc.io.settings import Settings
from dslc.values.frames import Frame

_COUNTED_BYTES = 1 << 25


def describe(path: Path, settings: Settings) -> Description:
    rows, cols = settings.rows, settings.cols
    if rows is None or cols is None:
        table = Table(settings)
        batches = table.batches(chunks(path))
        if rows is None and stored_bytes(path) <= _COUNTED_BYTES:
            rows = sum(len(batch.lines) for batch in batches)
        else:
            next(batches, None)
        cols = table.width
    return Description(settings.data_type or "matrix", rows, cols)


def read(path: Path, settings: Settings) -> Data:
    return (frames if settings.data_type == "frame" else matrices).read(path, settings)


def bands(path: Path, settings: Settings) -> Iterator[Cells]:
    """The rows of a matrix, a few at a time."""
    return matrices.bands(path, settings)


def write(data: Data, path: Path, settings: Settings) -> None:
    (frames if type(data) is Frame else matrices).write(data, path, settings)


def author_of(data: Data, settings: Settings) -> str | None:
    return frames.author_of(data, settings) if type(data) is Frame else None
