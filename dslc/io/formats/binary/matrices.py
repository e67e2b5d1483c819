"""A binary matrix: square blocks, each stored in the way that suits its number of non-zeros."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dslc.base.errors import ScriptError
from dslc.io.cells import (
    Triples,
    assemble,
    count_nonzeros,
    is_better_dense,
    is_dense,
    nonzeros,
    require_nonzeros,
    zeros,
)
from dslc.io.data import Cells
from dslc.io.formats.binary.sequence_file import Classes, Record, read_records, record_at, write_records
from dslc.io.parts import stored_bytes
from dslc.io.settings import Settings
from dslc.values.matrix import MAX_SIDE, Array, Shape

CLASSES = Classes(*(f"org.apache.sysds.runtime.matrix.data.{name}" for name in ("MatrixIndexes", "MatrixBlock")))

_EMPTY, _ULTRA_SPARSE, _SPARSE, _DENSE, _DEDUPLICATED = range(5)
_CELL = np.dtype([("row", ">i4"), ("col", ">i4"), ("value", ">f8")])
_CELL_OF_COLUMN = np.dtype([("row", ">i4"), ("value", ">f8")])
_CELL_OF_ROW = np.dtype([("col", ">i4"), ("value", ">f8")])
_WORDS_PER_CELL = _CELL_OF_ROW.itemsize // 4
_MAX_EMPTY_BLOCKS = 10_000  # beyond this they would be most of the file, so they are left out


class _Block(NamedTuple):
    top: int
    left: int
    shape: Shape
    kind: int
    record: Record


def _block_of(record: Record, side: int) -> _Block:
    block_row, block_col, rows, cols, kind = record.numbers(">qqiib")
    if max(abs(block_row), abs(block_col)) * side > MAX_SIDE:
        raise record.fault(f"is damaged: it claims to be block [{block_row}, {block_col}]")
    return _Block((block_row - 1) * side, (block_col - 1) * side, Shape(rows, cols), kind, record)


def _blocks(path: Path, side: int) -> Iterator[_Block]:
    return (_block_of(record, side) for record in read_records(path, CLASSES))


def _extent(path: Path, settings: Settings) -> Shape:
    if settings.rows is not None and settings.cols is not None:
        return Shape(settings.rows, settings.cols)
    rows = cols = 0
    for block in _blocks(path, settings.block_side):
        rows, cols = max(rows, block.top + block.shape.rows), max(cols, block.left + block.shape.cols)
    return Shape(rows if settings.rows is None else settings.rows, cols if settings.cols is None else settings.cols)


def _block_count(shape: Shape, side: int) -> int:
    return -(-shape.rows // side) * -(-shape.cols // side)


def read(path: Path, settings: Settings) -> Cells:
    shape = _extent(path, settings)
    cells = _assembled(_checked_blocks(path, shape, settings), shape, stored_bytes(path))
    require_nonzeros(count_nonzeros(cells), settings.nnz)
    return cells


def bands(path: Path, settings: Settings) -> Iterator[Cells]:
    """The blocks may be stored in any order, so a first reading notes where they are."""
    shape, side, count = _extent(path, settings), settings.block_side, 0
    places = defaultdict(list)
    for block in _checked_blocks(path, shape, settings):
        places[block.top].append((block.record.part, block.record.offset))
    for top in range(0, shape.rows, side):
        blocks = [_block_of(record_at(path, *place), side)._replace(top=0) for place in places[top]]
        size = sum(len(block.record.content) for block in blocks)
        band = _assembled(blocks, Shape(min(side, shape.rows - top), shape.cols), size)
        count += count_nonzeros(band)
        yield band
    require_nonzeros(count, settings.nnz)


def _checked_blocks(path: Path, shape: Shape, settings: Settings) -> Iterator[_Block]:
    side, seen = settings.block_side, set()
    for block in _blocks(path, side) if shape.cells else ():
        top, left, (height, width), _, record = block
        if min(top, left, height - 1, width - 1) < 0 or block.shape != _block_shape(shape, top, left, side):
            raise record.fault(f"is {block.shape} at [{top + 1}, {left + 1}], which does not fit a {shape} matrix")
        if (place := top * shape.cols + left) in seen:
            raise record.fault(f"repeats the one at [{top + 1}, {left + 1}]")
        seen.add(place)
        yield block
    if settings.nnz is None and len(seen) < (needed := _block_count(shape, side)):
        raise ScriptError(
            f"a {shape} matrix has {needed} blocks, but the data has {len(seen)}",
            "the data may be cut short or lack a part; if the other blocks are all zero, state nnz=",
        )


def _assembled(blocks: Iterable[_Block], shape: Shape, size: int) -> Cells:
    """`size` is the bytes that the blocks take in the file."""
    dense = zeros(shape) if shape.cells and is_better_dense(shape, size / 8) else None
    pieces = []
    for block in blocks:
        top, left, (height, width), _, record = block
        if block.kind == _DENSE and dense is not None:
            dense[top : top + height, left : left + width] = _dense_cells(block)
        elif block.kind != _EMPTY:
            rows, cols, values = _listed_cells(block)
            if dense is None:
                pieces.append(Triples(rows + top, cols + left, values))
            else:
                dense[rows + top, cols + left] = values
        record.require_end()
    return assemble(shape, pieces) if dense is None else dense


def _block_shape(shape: Shape, top: int, left: int, side: int) -> Shape:
    return Shape(min(side, shape.rows - top), min(side, shape.cols - left))


def _dense_cells(block: _Block) -> Array:
    return block.record.array(">f8", block.shape.cells).reshape(block.shape)


def _listed_cells(block: _Block) -> Triples:
    record, (height, width) = block.record, block.shape
    if block.kind == _DENSE:
        return nonzeros(_dense_cells(block))
    if block.kind == _ULTRA_SPARSE:
        cells = record.array(_CELL if width > 1 else _CELL_OF_COLUMN, *record.numbers(">i"))
        rows, cols = cells["row"], cells["col"] if width > 1 else np.zeros(len(cells))
    elif block.kind == _SPARSE:
        rows, cells = _sparse_rows(record, height)
        cols = cells["col"]
    elif block.kind == _DEDUPLICATED:
        raise record.fault("has deduplicated rows, which dslc does not read")
    else:
        raise record.fault(f"is damaged: there is no kind {block.kind}")
    if ((rows < 0) | (rows >= height) | (cols < 0) | (cols >= width)).any():
        raise record.fault("is damaged: it has a cell outside itself")
    return Triples(rows.astype(np.int64), cols.astype(np.int64), cells["value"].astype(float))


def _sparse_rows(record: Record, height: int) -> tuple[Array, Array]:
    """Each row is a count, then that many cells. Gives the row of every cell, and the cells."""
    (total,) = record.numbers(">I")
    words = record.array(">u4", height + total * _WORDS_PER_CELL)
    counts_at, at = [], 0
    while at < len(words):
        counts_at.append(at)
        at += 1 + words.item(at) * _WORDS_PER_CELL
    if at != len(words) or len(counts_at) != height:
        raise record.fault("is damaged: its rows do not add up")
    return np.repeat(np.arange(height), words[counts_at]), np.delete(words, counts_at).view(_CELL_OF_ROW)


def write(cells: Cells, path: Path, settings: Settings) -> None:
    write_records(path, CLASSES, _records(cells, settings.block_side))


def _records(cells: Cells, side: int) -> Iterator[tuple[bytes, bytes]]:
    shape = Shape(*map(int, cells.shape))
    keeps_empty_blocks = _block_count(shape, side) <= _MAX_EMPTY_BLOCKS
    for top in range(0, shape.rows, side):
        band = cells[top : top + side]
        listed = {} if is_dense(band) else _by_block(nonzeros(band), side)
        for left in range(0, shape.cols, side) if is_dense(band) or keeps_empty_blocks else listed:
            block_shape = _block_shape(shape, top, left, side)
            if is_dense(band):
                body = _dense_body(band[:, left : left + side])
            else:
                body = _listed_body(listed[left], block_shape) if left in listed else bytes([_EMPTY])
            yield struct.pack(">qq", top // side + 1, left // side + 1), struct.pack(">ii", *block_shape) + body


def _by_block(listed: Triples, side: int) -> dict[int, Triples]:
    """The cells of a band of rows, by the first column of their block."""
    lefts = listed.cols - listed.cols % side
    order = np.argsort(lefts, kind="stable")
    distinct, starts = np.unique(lefts[order], return_index=True)
    return {
        left: Triples(listed.rows[picked], listed.cols[picked] - left, listed.values[picked])
        for left, picked in zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)
    }


def _dense_body(block: Array) -> bytes:
    if np.count_nonzero(block) * _CELL.itemsize < block.size * 8:
        return _listed_body(nonzeros(block), Shape(*block.shape))
    return bytes([_DENSE]) + block.astype(">f8").tobytes()


def _listed_body(listed: Triples, shape: Shape) -> bytes:
    count = len(listed.values)
    if count == 0:
        return bytes([_EMPTY])
    is_ultra_sparse = count < shape.rows
    cells = np.empty(count, _CELL_OF_ROW if not is_ultra_sparse else _CELL if shape.cols > 1 else _CELL_OF_COLUMN)
    for field, content in zip(("row", "col", "value"), listed, strict=True):
        if field in (cells.dtype.names or ()):
            cells[field] = content
    if is_ultra_sparse:
        return struct.pack(">bi", _ULTRA_SPARSE, count) + cells.tobytes()
    counts = np.bincount(listed.rows, minlength=shape.rows)
    words = np.insert(cells.view(">u4"), (np.cumsum(counts) - counts) * _WORDS_PER_CELL, counts)
    return struct.pack(">bi", _SPARSE, count) + words.tobytes()
