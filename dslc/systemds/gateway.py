"""Stands where SystemDS's package expects py4j's gateway, and has the few Java classes that it asks for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from dslc.systemds.connection import Connection
from dslc.systemds.results import MatrixBlock


class _Java:
    """A Java package, class or object with only these members."""

    def __init__(self, path: str, **members: Any) -> None:
        vars(self).update(members, _path=path)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{vars(self).get('_path')}.{name} needs SystemDS's JVM, which dslc does not start")


def _java(path: str, members: dict[str, Any]) -> _Java:
    """The tree of members that are given by their dotted names."""
    own, below = {}, dict[str, dict[str, Any]]()
    for dotted, member in members.items():
        name, _, rest = dotted.partition(".")
        if rest:
            below.setdefault(name, {})[rest] = member
        else:
            own[name] = member
    return _Java(path, **own, **{name: _java(f"{path}.{name}", each) for name, each in below.items()})


def _block_from_bytes(cells: bytes, rows: int, cols: int, dtype: str) -> MatrixBlock:
    return MatrixBlock(np.frombuffer(cells, dtype).reshape(rows, cols).astype(np.float64))


_CONVERTERS = "org.apache.sysds.runtime.util.Py4jConverterUtils"
_DTYPES = {"UINT8": "uint8", "INT32": "int32", "FP32": "float32", "FP64": "float64"}
_CLASSES = {
    "java.lang.String": str,
    f"{_CONVERTERS}.convertPy4JArrayToMB": _block_from_bytes,
    f"{_CONVERTERS}.convertMBtoPy4JDenseArr": MatrixBlock.dense_doubles,
    **{f"org.apache.sysds.common.Types.ValueType.{name}": dtype for name, dtype in _DTYPES.items()},
}


class Gateway(_Java):
    def __init__(self, connect: Callable[[], Connection]) -> None:
        # For a frame among several results, the package passes the JVM where it means the context.
        as_context = {"java_gateway": self, "_data_transfer_mode": 0}
        entry_point = _Java("entry_point", getConnection=connect)
        super().__init__("java_gateway", entry_point=entry_point, jvm=_java("jvm", _CLASSES | as_context))

    def new_array(self, kind: Any, length: int) -> list[Any]:
        return [None] * length
