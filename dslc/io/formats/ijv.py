"""The text format: a line "row col value" for each cell that is not zero."""

from __future__ import annotations

import re
from pathlib import Path

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.io.cells import assemble, require_nonzeros
from dslc.io.data import Data
from dslc.io.fields import column_words, schema_for, typed_column
from dslc.io.listings import listed_cells, listings, write_cells
from dslc.io.parts import numbered_lines, open_bytes, quoted
from dslc.io.settings import Settings
from dslc.values.columns import CellError
from dslc.values.frames import Frame
from dslc.values.matrix import Shape

_FRAME_LINE = re.compile(r"\s*(-?[0-9]{1,18})\s+([0-9]{1,18})(?:\s(.*))?")
_NO_CELLS = b"0 0 0\n"  # SystemDS cannot read a file that lists nothing
_NOT_CELLS = (-2, -1)  # rows in which SystemDS keeps statistics of a frame's columns


def read(path: Path, settings: Settings) -> Data:
    if settings.rows is None or settings.cols is None:
        raise ScriptError(
            'nothing states its size, which the text format (lines of "row col value") needs',
            'add rows= and cols=, or name another format, such as format="csv"',
        )
    shape = Shape(settings.rows, settings.cols)
    if settings.data_type == "frame":
        return _read_frame(path, shape, settings)
    pieces = [listed_cells(listing, shape) for listing in listings(path, "row col value")]
    require_nonzeros(sum(len(piece.values) for piece in pieces), settings.nnz)
    return assemble(shape, pieces)


def _read_frame(path: Path, shape: Shape, settings: Settings) -> Frame:
    require_memory((shape.rows + 16) * shape.cols * 16, f"a {shape} frame")
    schema = schema_for(settings, shape.cols)
    words: list[list[str | None]] = [[None] * shape.rows for _ in schema]
    for line, text in numbered_lines(path):
        if not (match := _FRAME_LINE.fullmatch(text)):
            raise ScriptError(f'{line}: {quoted(text)} is not of the form "row col value"')
        row, col, word = int(match[1]), int(match[2]), match[3] or ""
        if row in _NOT_CELLS or row == col == 0:
            continue
        if not (1 <= row <= shape.rows and 1 <= col <= shape.cols):
            raise ScriptError(f"{line}: {quoted(text)} names no cell of a {shape} frame")
        if words[col - 1][row - 1] not in (None, word):
            raise ScriptError(f"{line}: the cell [{row}, {col}] is given twice", "keep one")
        words[col - 1][row - 1] = word
    columns = []
    for number, (column, type_) in enumerate(zip(words, schema, strict=True), 1):
        absent = "" if type_ == "STRING" else "0"
        try:
            columns.append(typed_column([absent if word is None else word for word in column], type_))
        except CellError as error:
            raise error.in_column(str(number)) from None
    return Frame(columns, schema)


def write(data: Data, path: Path, settings: Settings) -> None:
    with open_bytes(path, "wb") as stream:
        if type(data) is Frame:
            for col, (column, type_) in enumerate(zip(data.columns, data.schema, strict=True), 1):
                stream.write(_column_lines(column_words(column, type_), type_, col).encode())
        else:
            write_cells(data, stream)
        if not stream.tell():
            stream.write(_NO_CELLS)


def _column_lines(words: list[str], type_: str, col: int) -> str:
    for row, word in enumerate(words, 1):
        if "\n" in word or "\r" in word:
            raise ScriptError(
                f"the cell [{row}, {col}] has a line end, which the text format cannot hold",
                'use format="csv" or format="binary"',
            )
    # A number that is left out would come back as zero.
    return "".join(f"{row} {col} {word or 'NaN'}\n" for row, word in enumerate(words, 1) if word or type_ != "STRING")
