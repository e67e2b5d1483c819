"""DAPHNE's binary format: a header and one block, little-endian.

Its manual and its program differ in the codes of the value types and in the sparse block. This follows the program.
"""

from __future__ import annotations

import os
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from dslc.base.errors import ScriptError, plural
from dslc.base.memory import require_memory
from dslc.io.cells import is_better_dense, is_dense, zeros
from dslc.io.typed.data import EXACT_INTEGERS, Columns, Grid, Meta, Typed
from dslc.values.matrix import Array, Shape
from dslc.values.value_types import F32, F64, SI8, SI32, SI64, STR, UI8, UI32, UI64, ValueType, value_type_of

_VERSION = 1
_DENSE, _SPARSE, _FRAME = 1, 2, 3  # kinds of data, of which the first two are kinds of block too
_EMPTY_BLOCK = 0
_TYPES = (SI8, SI32, SI64, UI8, UI32, UI64, F32, F64)  # by their codes
_HEADER = "<BBQQ"  # version, kind, rows, columns
_CORNER = "<QQ"  # where a block starts
_BLOCK = "<IIB"  # rows, columns, kind


def _stored(value_type: ValueType) -> Any:
    return np.dtype(value_type.dtype).newbyteorder("<")


def _record(types: tuple[ValueType, ...]) -> Any:
    """A frame is stored row by row."""
    return np.dtype([("", _stored(each)) for each in types])


class _Reader:
    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.left = os.fstat(stream.fileno()).st_size
        version, self.kind, rows, cols = self.fields(_HEADER)
        if version != _VERSION or self.kind not in (_DENSE, _SPARSE, _FRAME):
            raise ScriptError("it is not in version 1 of DAPHNE's binary format")
        self.shape = Shape(rows, cols)
        self.types = self.value_types(cols if self.kind == _FRAME else 1)
        self.labels = tuple(self.label() for _ in self.types) if self.kind == _FRAME else None

    def array(self, dtype: Any, count: int) -> Array:
        size = np.dtype(dtype).itemsize * count
        if size > self.left:
            raise ScriptError(f"it is cut short: {plural(size, 'more byte')} should follow, but it has {self.left}")
        require_memory(size, "its cells")
        self.left -= size
        return np.fromfile(self.stream, dtype, count)

    def fields(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.array("u1", struct.calcsize(layout)))

    def value_types(self, count: int) -> tuple[ValueType, ...]:
        codes = self.array("u1", count).tolist()
        if max(codes, default=0) >= len(_TYPES):
            raise ScriptError(f"it has the value type {max(codes)}, which is not a type of numbers")
        return tuple(_TYPES[code] for code in codes)

    def label(self) -> str:
        return self.array("u1", *self.fields("<H")).tobytes().decode()

    def body(self) -> Typed:
        corner = self.fields(_CORNER)
        if self.kind == _FRAME:
            return Columns(self.columns() if self.types else [])
        *size, kind = self.fields(_BLOCK)
        if any(corner) or tuple(size) != self.shape or kind not in (_EMPTY_BLOCK, _DENSE, _SPARSE):
            raise ScriptError(f"its body is not one dense or sparse block of {self.shape}, as its header says")
        if kind == _EMPTY_BLOCK:
            return Grid(zeros(self.shape), F64)
        [value_type] = self.value_types(1)
        if kind == _SPARSE:
            return self.sparse_block(value_type)
        cells = self.array(_stored(value_type), self.shape.cells)
        return Grid(cells.astype(value_type.dtype, copy=False).reshape(self.shape), value_type)

    def columns(self) -> list[Array]:
        records = self.array(_record(self.types), self.shape.rows)
        return [records[f"f{at}"].astype(each.dtype) for at, each in enumerate(self.types)]

    def sparse_block(self, value_type: ValueType) -> Grid:
        from scipy.sparse import csr_array

        [count] = self.fields("<Q")
        starts, cols = self.array("<i8", self.shape.rows + 1), self.array("<i8", count)
        values = self.array(_stored(value_type), count)
        is_ordered = starts[0] == 0 and starts[-1] == count and (starts[1:] >= starts[:-1]).all()
        if not is_ordered or ((cols < 0) | (cols >= self.shape.cols)).any():
            raise ScriptError(f"it is damaged: its cells do not lie in order in a {self.shape} matrix")
        cells = csr_array((values, cols, starts), self.shape)
        cells.sum_duplicates()
        cells.eliminate_zeros()
        if value_type.is_whole and (np.abs(values.astype(float)) >= EXACT_INTEGERS).any():
            require_memory(self.shape.cells * 8, f"a dense {self.shape} matrix")
            return Grid(cells.toarray(), value_type)
        return Grid(cells.astype(float), value_type)


def describe(path: Path) -> Meta:
    with path.open("rb") as stream:
        reader = _Reader(stream)
    if reader.kind == _FRAME:
        return Meta(column_types=reader.types, labels=reader.labels)
    return Meta(value_type=reader.types[0])


def read(path: Path, meta: Meta, as_frame: bool) -> Typed:
    with path.open("rb") as stream:
        reader = _Reader(stream)
        data = reader.body()
    if reader.left:
        raise ScriptError(f"it is damaged: it has {plural(reader.left, 'byte')} after its cells")
    return data


def write(data: Typed, path: Path) -> None:
    types = (data.value_type,) if isinstance(data, Grid) else tuple(map(value_type_of, data.columns))
    if STR in types:
        raise ScriptError("DAPHNE's binary format holds no strings", "use .csv or .parquet")
    codes = bytes(map(_TYPES.index, types))
    with path.open("wb") as stream:
        try:
            if isinstance(data, Grid):
                _write_matrix(data, codes, stream)
            else:
                _write_frame(data, codes, _record(types), stream)
        except struct.error:
            raise ScriptError("its sides or its labels are too long for DAPHNE's binary format") from None


def _write_matrix(grid: Grid, code: bytes, stream: BinaryIO) -> None:
    cells = grid.cells
    # DAPHNE reads a sparse block only if it is told to, so that is kept for where it saves much.
    if not is_dense(cells) and is_better_dense(grid.shape, cells.nnz):
        cells = cells.toarray()
    kind = _DENSE if is_dense(cells) else _SPARSE
    stream.write(struct.pack(_HEADER, _VERSION, kind, *grid.shape) + code + struct.pack(_CORNER, 0, 0))
    stream.write(struct.pack(_BLOCK, *grid.shape, kind) + code)
    if kind == _SPARSE:
        cells = cells.sorted_indices()
        for indices in ([cells.nnz], cells.indptr, cells.indices):
            stream.write(np.asarray(indices, "<u8").data)
    stream.write(np.ascontiguousarray(cells if kind == _DENSE else cells.data, _stored(grid.value_type)).ravel().data)


def _write_frame(frame: Columns, codes: bytes, record: Any, stream: BinaryIO) -> None:
    stream.write(struct.pack(_HEADER, _VERSION, _FRAME, *frame.shape) + codes)
    for label in map(str.encode, frame.labels or ()):
        stream.write(struct.pack("<H", len(label)) + label)
    stream.write(struct.pack(_CORNER, 0, 0))
    if frame.columns:
        stream.write(np.rec.fromarrays(list(frame.columns), dtype=record).tobytes())
