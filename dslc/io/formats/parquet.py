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
from dslc.io.parts import part_files
from dslc.io.settings import Settings
from dslc.values import columns
from dslc.values.frames import DTYPES, Frame, default_names
from dslc.values.matrix import Array, Shape

_ARROW_TYPES = {
    "STRING": pa.string(),
    "FP64": pa.float64(),
    "FP32": pa.float32(),
    "INT64": pa.int64(),
    "INT32": pa.int32(),
    "BOOLEAN": pa.bool_(),
}
_PANDAS_ROW_LABELS = "__index_level_"
_GROUP_CELLS = 1 << 23
_BAND_CELLS = 1 << 20


@contextmanager
def _reported(subject: str = "Parquet reports") -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise ScriptError(f"{subject}: {error}") from None


def _column_type(field: Any) -> str:
    stored = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if pa.types.is_nested(stored):
        raise ScriptError(f"column {field.name} is a {stored}, but a cell holds one value")
    if pa.types.is_integer(stored):
        return "INT32" if stored.bit_width < 32 or stored == pa.int32() else "INT64"
    if pa.types.is_floating(stored) or pa.types.is_decimal(stored) or pa.types.is_null(stored):
        return "FP32" if stored == pa.float32() else "FP64"
    return "BOOLEAN" if pa.types.is_boolean(stored) else "STRING"


def _layout(path: Path) -> tuple[Shape, dict[int, Any]]:
    """The size of all parts together, and the fields that hold data, by position."""
    rows, schema = 0, None
    for part in part_files(path):
        with pq.ParquetFile(part) as file:
            if schema is not None and not file.schema_arrow.equals(schema):
                raise ScriptError(f"the columns of {part.name} differ from those of the parts before it")
            rows, schema = rows + file.metadata.num_rows, file.schema_arrow
    fields = {at: field for at, field in enumerate(schema or ()) if not field.name.startswith(_PANDAS_ROW_LABELS)}
    return Shape(rows, len(fields)), fields


def _batches(path: Path, cols: int, cells: int = _GROUP_CELLS) -> Iterator[Any]:
    for part in part_files(path):
        with pq.ParquetFile(part, pre_buffer=False) as file:  # which would keep every group that it has read
            yield from file.iter_batches(batch_size=max(1, cells // max(cols, 1)))


def describe(path: Path, settings: Settings) -> Description:
    with _reported():
        return Description(settings.data_type or "matrix", *_layout(path)[0])


def read(path: Path, settings: Settings) -> Data:
    with _reported():
        shape, fields = _layout(path)
        if settings.data_type == "frame":
            return _read_frame(path, fields, settings)
        cells, top = zeros(shape), 0
        for band in _bands(path, fields, _GROUP_CELLS):
            cells[top : top + len(band)] = band
            top += len(band)
        return cells


def bands(path: Path, settings: Settings) -> Iterator[Array]:
    """The rows of a matrix, a few at a time."""
    with _reported():
        yield from _bands(path, _layout(path)[1], _BAND_CELLS)


def _bands(path: Path, fields: dict[int, Any], cells: int) -> Iterator[Array]:
    for field in fields.values():
        if _column_type(field) == "STRING":
            raise ScriptError(f"column {field.name} is of type {field.type}, not numbers", 'add data_type="frame"')
    for batch in _batches(path, len(fields), cells):
        yield np.array([_column(batch.column(position), "FP64") for position in fields]).T


def _read_frame(path: Path, fields: dict[int, Any], settings: Settings) -> Frame:
    types = {position: _column_type(field) for position, field in fields.items()}

    def cells(batch: Any, position: int) -> Array:
        with _reported(f"column {fields[position].name} cannot be read as {types[position]}"):
            return _column(batch.column(position), types[position])

    pieces = [[cells(batch, position) for position in fields] for batch in _batches(path, len(fields))]
    frame = stacked(pieces, list(types.values()), [field.name for field in fields.values()])
    if settings.schema is None:
        return frame
    schema = schema_for(settings, len(types))
    return Frame([columns.converted_column(frame, at, type_) for at, type_ in enumerate(schema)], schema, frame.names)


def _own_dtypes(path: Path, fields: dict[int, Any]) -> dict[int, Any]:
    """The dtype that holds each column exactly. Integers with gaps need floats."""
    with_gaps = set()
    for part in part_files(path):
        metadata = pq.read_metadata(part)
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            with_gaps |= {at for at in fields if (known := group.column(at).statistics) and known.null_count}
    dtypes = {at: np.dtype(DTYPES[_column_type(field)]) for at, field in fields.items()}
    for at, field in fields.items():
        if at in with_gaps and dtypes[at].kind in "ib":
            dtypes[at] = np.dtype(float)
        elif pa.types.is_integer(field.type) and field.type.bit_width != 16:
            dtypes[at] = np.dtype(str(field.type))
    return dtypes


def own_types(path: Path) -> tuple[list[str], list[Any]]:
    """The names and the dtypes of the columns that `own_columns` gives."""
    with _reported():
        fields = _layout(path)[1]
        return [field.name for field in fields.values()], list(_own_dtypes(path, fields).values())


def own_columns(path: Path) -> list[Array]:
    """The columns, each as narrow or as unsigned as it is stored. Missing text is empty."""
    with _reported():
        shape, fields = _layout(path)
        require_memory(shape.cells * 8, f"a {shape} table")
        dtypes = _own_dtypes(path, fields)
        filled, top = [np.empty(shape.rows, dtype) for dtype in dtypes.values()], 0
        for batch in _batches(path, shape.cols):
            for column, at in zip(filled, fields, strict=True):
                stored = batch.column(at)
                if column.dtype == object:
                    cells = _column(stored.cast(pa.string()).fill_null(""), "STRING")
                elif column.dtype.kind == "f":
                    cells = _column(stored, "FP64")
                elif stored.null_count:
                    raise ScriptError(f"column {fields[at].name} has gaps, which its statistics do not count")
                else:
                    cells = stored.to_numpy(zero_copy_only=False)
                column[top : top + len(batch)] = cells
            top += len(batch)
        return filled


def write_own_columns(own: Sequence[Array], names: Sequence[str], path: Path) -> None:
    if not names:
        raise ScriptError("Parquet cannot hold a table with no columns")
    with _reported():
        arrays = [pa.array(column, pa.string() if column.dtype == object else None) for column in own]
        pq.write_table(pa.table(arrays, list(names)), path)


def _column(stored: Any, type_: str) -> Array:
    if pa.types.is_decimal(stored.type):
        stored = stored.cast(pa.string())  # the direct cast does not give the nearest double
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
            for band in dense_bands(data, _BAND_CELLS if type(data) is Banded else _GROUP_CELLS):
                writer.write_table(pa.table(list(np.ascontiguousarray(band.T)), schema=schema))
