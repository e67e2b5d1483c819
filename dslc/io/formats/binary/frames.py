"""A binary frame: blocks of rows, each stored column by column."""

from __future__ import annotations

import struct
from pathlib import Path

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.io.fields import stacked
from dslc.io.formats.binary.sequence_file import Classes, Record, read_records, text_bytes, write_records
from dslc.values import columns
from dslc.values.frames import DTYPES, Frame
from dslc.values.matrix import Array

CLASSES = Classes("org.apache.hadoop.io.LongWritable", "org.apache.sysds.runtime.frame.data.FrameBlock")

_BLOCK_ROWS = 1000
_TYPE_CODES = {"FP32": 3, "FP64": 4, "INT32": 5, "INT64": 6, "BOOLEAN": 7, "STRING": 8}
# Small integers, then hashes and characters, have no column type of their own here.
_TYPES = {code: type_ for type_, code in _TYPE_CODES.items()} | {2: "INT32"} | dict.fromkeys((10, 11, 12), "STRING")

# How the cells of a column are laid out.
_STRINGS, _BITS, _CHARACTERS, _RAGGED, _NULLABLE, _DICTIONARY = 0, 2, 7, 8, 9, 10
_PLAIN_CODES = {"BOOLEAN": 1, "INT32": 3, "INT64": 4, "FP32": 5, "FP64": 6}
_PLAIN_TYPES = {code: type_ for type_, code in _PLAIN_CODES.items()}
_HASHES = {11: ">u8", 12: ">u4"}
_MAX_WRAPPERS = 4  # layouts that hold another
_UNKNOWN_DISTINCT_COUNT = -1


def read(path: Path) -> Frame:
    blocks = sorted(map(_read_block, read_records(path, CLASSES)), key=lambda block: block[0])
    if not blocks:
        raise ScriptError("it is cut short: it has no blocks")
    first, expected = blocks[0][1], 1
    for first_row, block in blocks:
        if first_row != expected:
            raise ScriptError(f"a block starts at row {first_row}, not at row {expected}", "a part may be missing")
        if block.schema != first.schema:
            raise ScriptError(f"the columns of the block at row {first_row} differ from those of the first")
        expected += block.shape.rows
    return stacked([block.columns for _, block in blocks], first.schema, first.names)


def _read_block(record: Record) -> tuple[int, Frame]:
    first_row, rows, cols, has_default_names = record.numbers(">qII?")
    require_memory(rows * cols * 8, f"a {rows}x{cols} frame")
    arrays, schema, names = [], [], []
    for _ in range(cols):
        (code,) = record.numbers(">b")
        if abs(code) not in _TYPES:
            raise record.fault(f"is damaged: there is no column type {code}")
        schema.append(type_ := _TYPES[abs(code)])
        if not has_default_names:
            names.append(record.text())
            record.numbers(">q")  # the number of distinct values
            record.text()  # what a missing value is to be replaced by
        if code > 0 and rows:
            arrays.append(columns.convert(*_read_cells(record, rows), type_))
        else:
            arrays.append(np.full(rows, None) if type_ == "STRING" else np.zeros(rows, DTYPES[type_]))
    record.require_end()
    return first_row, Frame(arrays, schema, names)


def _read_cells(record: Record, rows: int, depth: int = 0) -> tuple[Array, str]:
    """A column, and the type that it is stored in."""
    if depth > _MAX_WRAPPERS:
        raise record.fault("is damaged: a column is wrapped in itself")
    (layout,) = record.numbers(">b")
    if layout in _PLAIN_TYPES:
        dtype = DTYPES[type_ := _PLAIN_TYPES[layout]]
        return record.array("u1" if type_ == "BOOLEAN" else f">{dtype}", rows).astype(dtype), type_
    if layout == _STRINGS:
        record.numbers(">q")  # their size in Java's memory
        return columns.objects(record.text() or None for _ in range(rows)), "STRING"
    if layout == _BITS:
        words = record.array(">u8", record.numbers(">ii")[1]).astype("<u8")
        return np.unpackbits(words.view(np.uint8), count=rows, bitorder="little").astype(bool), "BOOLEAN"
    if layout == _CHARACTERS:
        return columns.objects(chr(code) if code else None for code in record.array(">u2", rows).tolist()), "STRING"
    if layout in _HASHES:
        return columns.objects(f"{code:x}" for code in record.array(_HASHES[layout], rows).tolist()), "STRING"
    if layout == _NULLABLE:
        column, type_ = _read_cells(record, rows, depth + 1)
        return columns.with_gaps(column, ~_read_cells(record, rows, depth + 1)[0].astype(bool)), type_
    if layout == _RAGGED:
        column, type_ = _read_cells(record, min(record.numbers(">II")[1], rows), depth + 1)
        return columns.with_gaps(np.resize(column, rows), np.arange(rows) >= len(column)), type_
    if layout == _DICTIONARY:
        raise record.fault("has a compressed column, which dslc does not read")
    raise record.fault(f"is damaged: there is no column layout {layout}")


def write(frame: Frame, path: Path) -> None:
    records = (
        (struct.pack(">q", top + 1), _block_bytes(frame.with_rows(slice(top, top + _BLOCK_ROWS))))
        for top in range(0, max(frame.shape.rows, 1), _BLOCK_ROWS)
    )
    write_records(path, CLASSES, records)


def _block_bytes(block: Frame) -> bytes:
    has_default_names = block.has_default_names
    pieces = [struct.pack(">ii?", *block.shape, has_default_names)]
    for column, type_, name in zip(block.columns, block.schema, block.names, strict=True):
        pieces.append(bytes([_TYPE_CODES[type_]]))
        if not has_default_names:
            pieces += [text_bytes(name), struct.pack(">q", _UNKNOWN_DISTINCT_COUNT), text_bytes("")]
        if len(column):
            pieces.append(_cell_bytes(column, type_))
    return b"".join(pieces)


def _cell_bytes(column: Array, type_: str) -> bytes:
    if type_ == "STRING":
        texts = b"".join(text_bytes(text or "") for text in column.tolist())
        return struct.pack(">bq", _STRINGS, len(texts)) + texts
    if column.dtype == object and (gaps := columns.missing(column)).any():
        return bytes([_NULLABLE]) + _cell_bytes(np.where(gaps, 0, column), type_) + _cell_bytes(~gaps, "BOOLEAN")
    return bytes([_PLAIN_CODES[type_]]) + column.astype(f">{DTYPES[type_]}").tobytes()
