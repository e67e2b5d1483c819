"""The graph on which an op's export rule writes its ONNX operators. The package `export` implements it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from dslc.values.matrix import Shape


class Tensor(NamedTuple):
    """An operand of an export rule: a float tensor of two axes."""

    name: str
    shape: Shape


class Graph(Protocol):
    """Gives the names of tensors. Any size or offset may follow the number of rows; `+ - * ==` work on it."""

    def __call__(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """Add a node, and give its last output. Of the inputs, a number is a float, and a list a vector of int64."""

    def reshape(self, tensor: Tensor | str, sizes: Sequence[int]) -> str: ...

    def slice(self, tensor: Tensor | str, axis: int, start: int, stop: int) -> str: ...

    def integer(self, number: int) -> str:
        """A scalar of int64."""

    def floats(self, tensor: str) -> str: ...

    def integers(self, tensor: Tensor | str) -> str: ...
