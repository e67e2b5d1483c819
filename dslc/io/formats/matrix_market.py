"""MatrixMarket: a banner, the sizes, then cells by position or column by column."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dslc.base.errors import ScriptError
from dslc.io.cells import Triples, assemble, count_nonzeros
from dslc.io.data import Cells, Description
from dslc.io.listings import listed_cells, listings, write_cells
from dslc.io.parts import Line, numbered_lines, open_bytes, quoted
from dslc.io.settings import Settings
from dslc.values.matrix import Shape

_BANNER = re.compile(
    r"%%matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|unsigned-integer|pattern)\s+"
    r"(general|symmetric|hermitian|skew-symmetric)\s*"
)
_SIZE = re.compile(r"[0-9]{1,15}")
_MIRROR_FACTORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


class _Header(NamedTuple):
    shape: Shape
    entries: int
    is_array: bool
    field: str  # what the banner says of the values
    mirror: int  # what a cell is multiplied by to give its twin across the diagonal
    end: Line


def _header(path: Path) -> _Header:
    lines = numbered_lines(path)
    _, first = next(lines, (None, ""))
    if not (banner := _BANNER.fullmatch(first.lower())):
        raise ScriptError(
            f"it starts with {quoted(first)}, which is not the banner of a MatrixMarket matrix of real numbers",
            'a banner looks like "%%MatrixMarket matrix coordinate real general"',
        )
    is_array, mirror = banner[1] == "array", _MIRROR_FACTORS[banner[3]]
    line, text = next(((line, text) for line, text in lines if not text.lstrip().startswith("%")), (None, ""))
    if line is None:
        raise ScriptError("it ends before the line with its sizes")
    fields = "rows cols" if is_array else "rows cols entries"
    if len(text.split()) != len(fields.split()) or not all(map(_SIZE.fullmatch, text.split())):
        raise ScriptError(f'{line}: {quoted(text)} is not of the form "{fields}"')
    rows, cols, *stated = map(int, text.split())
    if mirror and rows != cols:
        raise ScriptError(f"a {rows}x{cols} matrix cannot be {banner[3]}")
    entries = stated[0] if stated else rows * (rows + mirror) // 2 if mirror else rows * cols
    return _Header(Shape(rows, cols), entries, is_array, banner[2], mirror, line)


def describe(path: Path, settings: Settings) -> Description:
    return Description("matrix", *_header(path).shape)


def field_of(path: Path) -> str:
    """What the banner says of the values, such as "real" or "integer"."""
    return _header(path).field


def read(path: Path, settings: Settings) -> Cells:
    header = _header(path)
    if header.is_array:
        values = np.concatenate([[], *(listing.numbers[:, 0] for listing in listings(path, "value", header.end))])
        _require_entries(len(values), header)
        if not header.mirror:
            return np.ascontiguousarray(values.reshape(header.shape, order="F"))
        cols, rows = np.triu_indices(header.shape.rows, 0 if header.mirror > 0 else 1)
        pieces = [Triples(rows, cols, values)]
    else:
        fields = "row col" if header.field == "pattern" else "row col value"
        pieces = [listed_cells(listing, header.shape) for listing in listings(path, fields, header.end)]
        _require_entries(sum(len(piece.values) for piece in pieces), header)
    if header.mirror:
        pieces += [_twins(piece, header.mirror) for piece in pieces]
    return assemble(header.shape, pieces, add_repeats=True)


def _twins(cells: Triples, mirror: int) -> Triples:
    rows, cols, values = (each[cells.rows != cells.cols] for each in cells)
    return Triples(cols, rows, values * mirror)


def _require_entries(found: int, header: _Header) -> None:
    if found != header.entries:
        hint = "the file may be cut short" if found < header.entries else None
        raise ScriptError(f"{header.end} calls for {header.entries} entries, but the file has {found}", hint)


def write(cells: Cells, path: Path, settings: Settings) -> None:
    rows, cols = cells.shape
    with open_bytes(path, "wb") as stream:
        stream.write(f"%%MatrixMarket matrix coordinate real general\n{rows} {cols} {count_nonzeros(cells)}\n".encode())
        write_cells(cells, stream)
