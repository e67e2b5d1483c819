"""A script's values as Python's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dslc.api.importing import read_only
from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.base.thresholds import THRESHOLDS
from dslc.frontend.entries import Held
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import Value
from dslc.values.lists import ListValue
from dslc.values.matrix import Array, Matrix
from dslc.values.value_types import F64, HostMatrix, ValueType, Wide

_NULLABLE = {"INT64": "Int64", "INT32": "Int32", "BOOLEAN": "boolean"}


class Exporter:
    def __init__(self, session: Session, lasting: bool, to_gpu: bool = False) -> None:
        """A `lasting` value stays in a variable, so the caller gets a read-only view of its cells.

        Other arrays become the caller's own. A large one is copied only if an input or another result shares it.
        """
        self._session, self._lasting, self._to_gpu = session, lasting, to_gpu
        self._given: dict[int, Array] = {}

    def results(self, values: Iterable[Held]) -> Any:
        """None, one value or a tuple, as a Python function would give them."""
        results = tuple(self.value(*each) for each in values)
        return results if len(results) > 1 else results[0] if results else None

    def value(self, value: Value, value_type: ValueType | None = None) -> Any:
        if type(value) is ListValue:
            try:
                entries = [self.value(each, value_type) for each in value.entries]
            except RecursionError:
                raise ScriptError("the lists nest too deeply for Python") from None
            names = value.names or ()
            are_keys = entries and len(set(names) - {""}) == len(entries)
            return dict(zip(names, entries, strict=True)) if are_keys else entries
        if type(value) is Frame:
            return _data_frame(value)
        if type(value) is HostMatrix:
            return self._host(value.cells)
        if type(value) is not Matrix:
            return int(value) if type(value) is Wide else value
        cells = self._matrix(value)
        return cells.astype(value_type.dtype) if value_type and value_type is not F64 else cells

    def _matrix(self, matrix: Matrix) -> Any:
        storage = self._session.storage(matrix)
        if storage.is_sparse:
            from scipy.sparse import csr_array

            if (cells := storage.sparse) is None:
                return csr_array(matrix.shape, dtype=self._session.dtype)
            return csr_array(tuple(map(self._host, (cells.data, cells.indices, cells.indptr))), cells.shape)
        if not self._to_gpu:
            return self._host(self._session.array(matrix))
        gpu = self._session.engine.gpu
        assert gpu is not None
        if storage.device is None:
            return gpu.device.upload(self._session.peek(matrix))
        # CuPy has no read-only arrays.
        is_free, storage.owned = storage.owned and not self._lasting, False
        return storage.device if is_free else storage.device.copy("K")

    def _host(self, cells: Array) -> Array:
        if self._lasting:
            return read_only(cells)
        whole = cells
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        # A small one may be a literal, which compiled code keeps for its next call.
        if cells.size < THRESHOLDS.small_cells or not cells.flags.writeable or id(whole) in self._given:
            return cells.copy(order="K")
        self._given[id(whole)] = whole
        return cells


def _data_frame(frame: Frame) -> Any:
    pandas = optional_module("pandas", "pandas", "giving a frame to Python")
    columns = [
        pandas.array(cells, _NULLABLE[type_]) if cells.dtype == object and type_ in _NULLABLE else cells
        for cells, type_ in zip(frame.columns, frame.schema, strict=True)
    ]
    return pandas.DataFrame(dict(enumerate(columns))).set_axis(list(frame.names), axis=1)
