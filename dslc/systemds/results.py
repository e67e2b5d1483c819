"""A script's outputs, with the methods by which SystemDS's package takes them out of Java's objects."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dslc.api.errors import public_errors
from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.values.matrix import Array

_SCALAR_TYPES = {bool: "BOOLEAN", int: "INT64", float: "FP64", str: "STRING"}
_COLUMN_TYPES = {"bool": "BOOLEAN", "int32": "INT32", "int64": "INT64", "float64": "FP64"}


class _ValueType(NamedTuple):
    name: str

    def toString(self) -> str:
        return self.name


class MatrixBlock(NamedTuple):
    cells: Array  # dense or sparse

    def getNumRows(self) -> int:
        return self.cells.shape[0]

    def getNumColumns(self) -> int:
        return self.cells.shape[1]

    def dense_doubles(self) -> Array:
        """Row after row. The package wraps this in an array without a copy."""
        cells = self.cells
        if not isinstance(cells, np.ndarray):
            with public_errors():
                require_memory(8 * self.getNumRows() * self.getNumColumns(), "a sparse result as a dense array")
            cells = cells.toarray()
        return np.ascontiguousarray(cells, np.float64).reshape(-1)


class _Text(NamedTuple):
    """Stands for a cell's bytes. Unlike those it is true when empty, so the package does not take it for missing."""

    text: str

    def decode(self) -> str:
        return self.text


class _Column:
    def __init__(self, series: Any) -> None:
        """The package knows few types, so float32, and integers or booleans with gaps, come as doubles."""
        if series.dtype.kind not in "biuf":
            self._cells = series.to_numpy(object, na_value=None)
        elif series.dtype.name in _COLUMN_TYPES:
            self._cells = series.to_numpy()
        else:
            self._cells = series.to_numpy(np.float64, na_value=np.nan)

    def getValueType(self) -> _ValueType:
        return _ValueType(_COLUMN_TYPES.get(self._cells.dtype.name, "STRING"))

    def getAsByteArray(self) -> Array:
        return np.ascontiguousarray(self._cells)

    def getIndexAsBytes(self, row: int) -> _Text | None:
        return None if (text := self._cells[row]) is None else _Text(text)


class _FrameBlock(NamedTuple):
    table: Any  # a DataFrame

    def getNumRows(self) -> int:
        return self.table.shape[0]

    def getNumColumns(self) -> int:
        return self.table.shape[1]

    def getColumnName(self, position: int) -> str:
        return self.table.columns[position]

    def getColumn(self, position: int) -> _Column:
        return _Column(self.table.iloc[:, position])


class _Scalar:
    def __init__(self, value: bool | int | float | str) -> None:
        self.value = value

    def getValueType(self) -> _ValueType:
        return _ValueType(_SCALAR_TYPES[type(self.value)])

    def getDoubleValue(self) -> Any:
        return self.value

    getLongValue = getStringValue = getBooleanValue = getDoubleValue


def _kind_of(value: Any) -> str:
    if type(value) in _SCALAR_TYPES:
        return "scalar"
    return "list" if isinstance(value, list | dict) else "frame" if hasattr(value, "columns") else "matrix"


class Results:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def _value(self, name: str, kind: str) -> Any:
        """The package decides a node's kind before the script runs."""
        if (found := _kind_of(value := self._values[name])) != kind:
            with public_errors():
                raise ScriptError(f"the result should be a {kind}, but it is a {found}")
        return value

    def getMatrixBlock(self, name: str) -> MatrixBlock:
        return MatrixBlock(self._value(name, "matrix"))

    def getFrameBlock(self, name: str) -> _FrameBlock:
        return _FrameBlock(self._value(name, "frame"))

    def getScalarObject(self, name: str) -> _Scalar:
        return _Scalar(self._value(name, "scalar"))

    def getDouble(self, name: str) -> float | str:
        """The package asks this for every scalar among several results."""
        value = self._value(name, "scalar")
        return value if type(value) is str else float(value)
