"""Python's values as a script's. An array is used where it lies, and is marked so that nothing overwrites it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dslc.api.dlpack import array_of, is_cupy, is_from, is_on_gpu, is_tensor
from dslc.base.errors import ScriptError
from dslc.runtime.session import Session
from dslc.values import columns, scalars
from dslc.values.frames import DTYPES, Frame
from dslc.values.kinds import Lazy, Value
from dslc.values.lists import list_of
from dslc.values.matrix import Array, Matrix, Shape, Storage
from dslc.values.value_types import HostMatrix

_MAX_NESTING = 100
_DTYPES_OF_OBJECTS = {"integer": "Int64", "boolean": "boolean", "floating": "Float64", "mixed-integer-float": "Float64"}
_TYPED_AS = {"int16": "int32", "uint16": "uint32"}
_TAKEN = "pass a number, a string, an array, a tensor, a DataFrame, or a list or dict of those"


@dataclass(frozen=True)
class Imported:
    """A script's own value, among Python's."""

    value: Lazy


def any_on_gpu(values: Iterable[Any], depth: int = 0) -> bool:
    for value in values if depth < _MAX_NESTING else ():
        inner = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else None
        if is_on_gpu(value) if inner is None else any_on_gpu(inner, depth + 1):
            return True
    return False


def read_only(cells: Array) -> Array:
    view = cells.view()
    view.flags.writeable = False
    return view


class Importer:
    def __init__(self, session: Session, lasting: bool, is_typed: bool = False) -> None:
        """A `lasting` value outlives the call, so it gets a copy of any array that its owner could still change.

        In a language that `is_typed`, an array of integers, booleans or text keeps its type.
        """
        self._session, self._lasting, self._is_typed = session, lasting, is_typed

    def value(self, value: Any, role: str, wants_matrix: bool = False) -> Value:
        try:
            return self._matrix(value) if wants_matrix and _is_table(value) else self._value(value, 0)
        except ScriptError as error:
            raise ScriptError(f"{role}: {error.message}", error.hint) from None

    def _value(self, value: Any, depth: int) -> Value:
        if depth > _MAX_NESTING:
            raise ScriptError(f"lists nest too deeply: the limit is {_MAX_NESTING}")
        if type(value) is Imported:
            return value.value
        if is_tensor(value):
            value = array_of(value, self._session, self._lasting)
        if isinstance(value, np.generic | np.ndarray) or is_cupy(value):
            if value.ndim:
                return self._matrix(value)
            value = _python_scalar(value)
        for kind in (bool, int, float, str):
            if isinstance(value, kind):
                if kind is int and not scalars.INT_MIN <= int(value) <= scalars.INT_MAX:
                    raise ScriptError("the integer does not fit in 64 bits", "pass it as a float")
                return str.__str__(value) if kind is str else kind(value)  # str() of an enum's member is its name
        if isinstance(value, list | tuple):
            return list_of([self._value(each, depth + 1) for each in value])
        if isinstance(value, Mapping):
            if not all(isinstance(name, str) for name in value):
                raise ScriptError("the keys of a dict must be strings")
            return list_of([self._value(each, depth + 1) for each in value.values()], list(value) or None)
        if is_from(value, "pandas", "DataFrame"):
            return self._frame(value)
        if is_from(value, "pandas", "Series"):
            return self._matrix(value) if value.dtype.kind in "biuf" else self._frame(value.to_frame())
        if is_from(value, "scipy.sparse", "sparray", "spmatrix"):
            return self._sparse(value)
        raise ScriptError(f"a script cannot take {'None' if value is None else f'a {type(value).__name__}'}", _TAKEN)

    def _matrix(self, cells: Any) -> Matrix | HostMatrix:
        if is_from(cells, "pandas", "DataFrame", "Series"):
            return self._matrix(self._numbers_of(cells))
        if isinstance(cells, list | tuple):
            try:
                cells = np.array(cells)
            except ValueError:
                raise ScriptError("the rows of a matrix must have the same length") from None
        if self._is_typed and isinstance(cells, np.ndarray) and cells.dtype.kind in "biuU" and cells.ndim <= 2:
            dtype = _TYPED_AS.get(cells.dtype.name, "O" if cells.dtype.kind == "U" else cells.dtype.name)
            if not np.ma.is_masked(cells):
                return HostMatrix(self._held(np.asarray(cells[:, None] if cells.ndim == 1 else cells), np.dtype(dtype)))
        _require_matrix(cells)
        if is_cupy(cells):
            return self._device_matrix(cells) if self._session.has_gpu else self._matrix(read_only(cells.get()))
        if isinstance(cells, np.ma.MaskedArray):
            cells = np.ma.filled(cells.astype(self._session.dtype), np.nan)
        cells = np.asarray(cells)
        cells = cells[:, None] if cells.ndim == 1 else cells
        return self._session.matrix(self._held(cells, self._session.dtype))

    def _numbers_of(self, table: Any) -> Array:
        table = table.to_frame() if table.ndim == 1 else table
        for name, dtype in table.dtypes.items():
            if dtype.kind not in "biuf":
                raise ScriptError(f"a matrix holds numbers, but the column {name} holds {dtype}")
        cells = table.to_numpy(self._session.dtype, na_value=np.nan)
        return cells.copy(order="K") if self._lasting else cells  # pandas may still change what it marks read-only

    def _held(self, cells: Array, dtype: Any) -> Array:
        """A read-only array that kernels can use. It is the given one if that will do."""
        fits = cells.dtype == dtype and cells.flags.forc and cells.flags.aligned
        if not fits or (self._lasting and cells.flags.writeable):
            return np.array(cells, dtype, order="F" if cells.flags.f_contiguous else "C")
        return read_only(cells)

    def _device_matrix(self, cells: Array) -> Matrix:
        gpu = self._session.engine.gpu
        assert gpu is not None
        cells = cells.reshape(-1, 1) if cells.ndim == 1 else cells
        order = "F" if cells.flags.f_contiguous else "C"
        held = gpu.device.xp.asarray(cells, self._session.dtype, order)
        if self._lasting and held.data.ptr == cells.data.ptr:
            held = held.copy(order)
        return Matrix(Shape(*held.shape), gpu.adopt(Storage(None, held)))

    def _sparse(self, cells: Any) -> Matrix:
        from scipy.sparse import csr_array

        _require_matrix(cells)
        rows = csr_array(cells.reshape(-1, 1) if cells.ndim == 1 else cells)
        parts = [self._held(rows.data, self._session.dtype)]
        parts += [self._held(part, part.dtype) for part in (rows.indices, rows.indptr)]
        return self._session.matrix(csr_array(tuple(parts), rows.shape))

    def _frame(self, table: Any) -> Frame:
        typed = [self._column(table.iloc[:, position]) for position in range(table.shape[1])]
        return Frame([cells for cells, _ in typed], [type_ for _, type_ in typed], list(map(str, table.columns)))

    def _column(self, series: Any) -> tuple[Array, str]:
        gaps = series.isna().to_numpy()
        if series.dtype.kind not in "biuf":
            series = series.astype(object)
            with suppress(OverflowError):  # such integers stay whole, as text
                series = series.astype(_DTYPES_OF_OBJECTS.get(sys.modules["pandas"].api.types.infer_dtype(series), "O"))
        kind = series.dtype.kind
        if kind not in "biuf":
            missing = "" if self._is_typed else None
            texts = (missing if gap else str(cell) for cell, gap in zip(series, gaps, strict=True))
            return columns.objects(texts), "STRING"
        if self._is_typed and kind != "f" and gaps.any():  # only its floats can be missing
            series, kind = series.astype("Float64"), "f"
        size = series.dtype.itemsize
        if kind == "u" and size == 8 and not gaps.all() and series.max() > scalars.INT_MAX:
            raise ScriptError(f"the column {series.name} holds an integer that does not fit in 64 bits")
        bits = 32 if size <= 4 and (kind, size) != ("u", 4) else 64
        type_ = {"b": "BOOLEAN", "f": f"FP{bits}"}.get(kind, f"INT{bits}")
        cells = series.to_numpy(DTYPES[type_], copy=self._lasting, na_value=np.nan if kind == "f" else 0)
        return read_only(cells if kind == "f" else columns.with_gaps(cells, gaps)), type_


def _python_scalar(value: Any) -> Any:
    if value.dtype.kind in "mM":  # some of these would come as a count of nanoseconds
        raise ScriptError(f"a script cannot take a {value.dtype}", "pass it as text or as a number")
    if np.ma.is_masked(value):
        return np.nan
    return float(value) if value.dtype.kind == "f" else value.item()


def _is_table(value: Any) -> bool:
    return isinstance(value, list | tuple) or is_from(value, "pandas", "DataFrame")


def _require_matrix(cells: Any) -> None:
    if cells.dtype.kind not in "biuf":
        hint = "a DataFrame becomes a frame, which may hold text" if cells.dtype.kind in "OUST" else None
        raise ScriptError(f"a matrix holds real numbers, but this array holds {cells.dtype}", hint)
    if cells.ndim > 2:
        hint = "give each item one row, with reshape(len(X), -1)"
        raise ScriptError(f"a matrix has two dimensions, but this array is {'x'.join(map(str, cells.shape))}", hint)
