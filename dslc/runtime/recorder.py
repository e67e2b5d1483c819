"""All that a pure builtin may ask of whatever it runs on: a session, a dry session or the tracer of a hot loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from dslc.ops.op import Op
from dslc.values.matrix import Array, Matrix, Pending, Storage


class Recorder(Protocol):
    """`Session` documents each member. Those from `matrix` on need cells, so a tracer or a dry session may give up."""

    effects: int

    @property
    def takes_shortcuts(self) -> bool: ...

    @property
    def dtype(self) -> Any: ...

    def apply(self, op: Op, operands: Sequence[Matrix | float], params: tuple[Any, ...] = ()) -> Matrix: ...

    def evaluate(self, op: Op, operands: Sequence[Matrix | float], params: tuple[Any, ...] = ()) -> Any: ...

    def scalar(self, cell: Matrix, boolean: bool = False) -> float | bool | Pending: ...

    def matrix(self, cells: Array, /) -> Matrix: ...

    def storage(self, matrix: Matrix, /) -> Storage: ...

    def peek(self, matrix: Matrix, /) -> Array: ...

    def array(self, matrix: Matrix, /) -> Array: ...
