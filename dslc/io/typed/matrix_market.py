"""MatrixMarket, whose banner tells integers from real numbers."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from dslc.base.errors import ScriptError
from dslc.io.cells import is_dense
from dslc.io.data import Cells
from dslc.io.formats import matrix_market
from dslc.io.settings import Settings
from dslc.io.typed.data import EXACT_INTEGERS, Grid, Meta, Typed
from dslc.values.value_types import F64, SI64, STR, UI64, ValueType

_WHOLE_FIELDS = {"integer": SI64, "unsigned-integer": UI64}


def describe(path: Path) -> Meta:
    return Meta(value_type=_WHOLE_FIELDS.get(matrix_market.field_of(path), F64))


def read(path: Path, meta: Meta, as_frame: bool) -> Grid:
    cells = matrix_market.read(path, Settings("mm"))
    _require_exact(cells, meta.value_type)
    return Grid(cells, F64)


def write(data: Typed, path: Path) -> None:
    if not isinstance(data, Grid) or data.value_type is STR:
        raise ScriptError("MatrixMarket holds only matrices of numbers", "use .csv or .parquet")
    _require_exact(data.cells, data.value_type)
    matrix_market.write(data.cells, path, Settings("mm"))


def _require_exact(cells: Cells, value_type: ValueType | None) -> None:
    values = cells if is_dense(cells) else cells.data
    if value_type and value_type.is_whole and (np.abs(values.astype(float)) >= EXACT_INTEGERS).any():
        raise ScriptError("in MatrixMarket, integers from 2^53 on would be rounded", "use .csv, .parquet or .dbdf")
