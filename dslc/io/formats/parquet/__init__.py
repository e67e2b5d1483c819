"""Parquet: a file, or a folder of parts, of flat columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.io.bands import Banded
from dslc.io.cells import dense_bands, zeros
from dslc.io.data import Data, Description
from dslc.io.fields import schema_for, stacked
from dslc.io.formats.parquet.meanings import as_text
from dslc.io.formats.parquet.table import GROUP_CELLS, Table
from dslc.io.settings import Settings
from dslc.values import columns
from dslc.values.frames import DTYPES, Frame, default_names
from dslc.values.matrix import Array

_ARROW_TYPES = {
    "STRING": pa.string(),
    "FP64": pa.float64(),
    "FP32": pa.float32(),
    "INT64": pa.int64(),
    "INT32": pa.int32(),
    "BOOLEAN": pa.bool_(),
}
_DOUBLE_DIGITS = 15  # that a double always holds
_BAND_CELLS = 1 << 20


@contextmanager
def _reported(subject: str = "Parquet reports") -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise ScriptError(f"{subject}: {error}") from None


def _is_number(stored: Any) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    return any(is_kind(stored) for is_kind in kinds)


def _column_type(table: Table, position: int) -> str:
    """Whole numbers beyond 64 bits are IDs, which only text keeps."""
    stored = table.types[position]
    if stored == pa.uint64() or (
        pa.types.is_decimal(stored) and not stored.scale and stored.precision > _DOUBLE_DIGITS
    ):
        return "INT64" if table.largest_whole(position) < 2**63 else "STRING"
    if pa.types.is_integer(stored):
        return "INT32" if stored.bit_width < 32 or stored == pa.int32() else "INT64"
    if pa.types.is_boolean(stored):
        return "BOOLEAN"
    return "FP32" if stored == pa.float32() else "FP64" if _is_number(stored) else "STRING"


def describe(path: Path, settings: Settings) -> Description:
    with _reported():
        return Description(settings.data_type or "matrix", *Table(path).shape)


def read(path: Path, settings: Settings) -> Data:
    with _reported():
        table = Table(path)
        if settings.data_type == "frame":
            return _read_frame(table, settings)
        cells, top = zeros(table.shape), 0
        for band in _bands(table, GROUP_CELLS):
            cells[top : top + len(band)] = band
            top += len(band)
        return cells


def bands(path: Path, settings: Settings) -> Iterator[Array]:
    """The rows of a matrix, a few at a time."""
    with _reported():
        yield from _bands(Table(path), _BAND_CELLS)


def _bands(table: Table, cells: int) -> Iterator[Array]:
    for name, stored in zip(table.names, table.types, strict=True):
        if not _is_number(stored):
            raise ScriptError(f"column {name} is of type {stored}, not numbers", 'add data_type="frame"')
    for batch in table.batches(cells) if table.names else ():
        yield np.array([_column(stored, "FP64") for stored in batch]).T


def _read_frame(table: Table, settings: Settings) -> Frame:
    types = [_column_type(table, position) for position in range(table.shape.cols)]

    def cells(stored: Any, name: str, type_: str) -> Array:
        with _reported(f"column {name} cannot be read as {type_}"):
            return _column(stored, type_)

    frame = stacked([list(map(cells, batch, table.names, types)) for batch in table.batches()], types, table.names)
    if settings.schema is None:
        return frame
    schema = schema_for(settings, len(types))
    return Frame([columns.converted_column(frame, at, type_) for at, type_ in enumerate(schema)], schema, frame.names)


def _own_dtype(table: Table, position: int) -> Any:
    """The dtype that holds the column exactly. Integers with gaps need floats, or text where those would round."""
    stored = table.types[position]
    is_kept = pa.types.is_integer(stored) and stored.bit_width != 16
    dtype = np.dtype(str(stored) if is_kept else DTYPES[_column_type(table, position)])
    if dtype.kind in "iub" and table.has_gaps(position):
        return np.dtype(object if dtype.itemsize == 8 and table.largest_whole(position) > 2**53 else float)
    return dtype


def own_types(path: Path) -> tuple[list[str], list[Any]]:
    """The names and the dtypes of the columns that `own_columns` gives."""
    with _reported():
        table = Table(path, count_gaps=True)
        return table.names, [_own_dtype(table, position) for position in range(table.shape.cols)]


def own_columns(path: Path) -> list[Array]:
    """The columns, each as narrow or as unsigned as it is stored. Missing text is empty."""
    with _reported():
        table = Table(path, count_gaps=True)
        shape = table.shape
        require_memory(shape.cells * 8, f"a {shape} table")
        filled, top = [np.empty(shape.rows, _own_dtype(table, position)) for position in range(shape.cols)], 0
        for batch in table.batches() if filled else ():
            for column, stored, name in zip(filled, batch, table.names, strict=True):
                if column.dtype == object:
                    cells = columns.objects(as_text(stored).fill_null("").to_pylist())
                elif column.dtype.kind == "f":
                    cells = _column(stored, "FP64")
                elif stored.null_count:
                    raise ScriptError(f"column {name} has gaps, which its statistics do not count")
                else:
                    cells = stored.to_numpy(zero_copy_only=False)
                column[top : top + len(stored)] = cells
            top += len(batch[0])
        return filled


def write_own_columns(own: Sequence[Array], names: Sequence[str], path: Path) -> None:
    if not names:
        raise ScriptError("Parquet cannot hold a table with no columns")
    with _reported():
        arrays = [pa.array(column, pa.string() if column.dtype == object else None) for column in own]
        pq.write_table(pa.table(arrays, list(names)), path)


def _column(stored: Any, type_: str) -> Array:
    if type_ == "STRING" or pa.types.is_decimal(stored.type):  # whose direct cast does not give the nearest double
        stored = as_text(stored)
    stored = stored.cast(_ARROW_TYPES[type_], safe=type_ not in columns.FLOATS)
    if type_ in columns.FLOATS or not (stored.null_count or type_ == "STRING"):
        return stored.to_numpy(zero_copy_only=False)
    return columns.objects(stored.to_pylist())


def write(data: Data, path: Path, settings: Settings) -> None:
    cols = data.shape[1]
    if cols == 0:
        raise ScriptError("Parquet cannot hold a table with no columns", 'use format="binary"')
    with _reported():
        if type(data) is Frame:
            arrays = [
                pa.array(column, _ARROW_TYPES[type_], mask=columns.missing(column))
                for column, type_ in zip(data.columns, data.schema, strict=True)
            ]
            pq.write_table(pa.table(arrays, list(data.names)), path)
            return
        schema = pa.schema([(name, pa.float64()) for name in default_names(cols)])
        with pq.ParquetWriter(path, schema) as writer:
            for band in dense_bands(data, _BAND_CELLS if type(data) is Banded else GROUP_CELLS):
                writer.write_table(pa.table(list(np.ascontiguousarray(band.T)), schema=schema))
