"""Turns recorded nodes into ONNX operators, by the export rule of each op or the formula of a cell op."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dslc.base.errors import ScriptError
from dslc.export.session import ExportSession, Node, is_exportable
from dslc.export.sizes import Size
from dslc.lops.formulas import Renderer
from dslc.ops.cell import CellOp
from dslc.ops.onnx_graph import Tensor
from dslc.values.matrix import Array

_FLOAT, _INT64 = 1, 7  # ONNX's numbers for them
# Any other primitive of a formula is a function that ONNX knows by its name in C, with a capital.
_PRIMITIVES = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "negate": "Neg",
    "fabs": "Abs",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "==": "Equal",
    "&": "And",
    "|": "Or",
    "^": "Xor",
    "select": "Where",
    "single": "Identity",
}


class Operator(NamedTuple):
    kind: str
    inputs: tuple[str, ...]
    outputs: list[str]
    attributes: dict[str, Any]


class GraphBuilder:
    """The `Graph` of ops/onnx_graph.py."""

    def __init__(self, session: ExportSession, inputs: Sequence[Node], results: Sequence[tuple[str, Node]]) -> None:
        self.operators: list[Operator] = []
        self.constants: dict[str, Array] = {}
        self._session = session
        self._taken: set[str] = set()
        self._known: dict[Any, str] = {}
        self._tensors = {node: Tensor(self._unique(str(node.name)), node.shape) for node in inputs}
        self.inputs = list(self._tensors.values())
        self.outputs = [Tensor(self._unique(name), node.shape) for name, node in results]
        for node in _in_order(node for _, node in results):
            if node not in self._tensors:
                self._tensors[node] = Tensor(self._written(node), node.shape)
        for output, (_, node) in zip(self.outputs, results, strict=True):
            self.operators.append(Operator("Identity", (self._tensors[node].name,), [output.name], {}))

    def _unique(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            name = f"{wanted}_{(number := number + 1)}"
        self._taken.add(name)
        return name

    def _written(self, node: Node) -> str:
        if node.op is None or not is_exportable(node.op):
            return self._stored(node.name, self._session.peek(self._session.computed(node)))
        operands = [self._tensors[each] if isinstance(each, Node) else each for each in node.operands]
        if node.op.export_rule is None:
            assert isinstance(node.op, CellOp)
            return Renderer(self._primitive, self._input).apply(node.op, list(map(self._input, operands)))
        try:
            return node.op.export_rule(self, *operands, *node.params)
        except ScriptError as error:
            error.place = node.place
            raise

    def _stored(self, name: str | None, cells: Array) -> str:
        name = self._unique(name or f"constant:{len(self.constants)}")
        self.constants[name] = cells
        return name

    def _primitive(self, primitive: str, operands: Sequence[str]) -> str:
        match primitive:
            case "!=":
                return self("Not", self("Equal", *operands))
            case "number":
                return self.floats(*operands)
            case "fmod":
                return self("Mod", *operands, fmod=1)
            case "trunc":
                return self("Where", self("Less", *operands, 0), self("Ceil", *operands), self("Floor", *operands))
        return self(_PRIMITIVES.get(primitive) or primitive.capitalize(), *operands)

    def _input(self, value: Any) -> str:
        if isinstance(value, str | Tensor):
            return value if isinstance(value, str) else value.name
        if isinstance(value, Size):
            return self.floats(self.reshape(self._size(value), []))
        if isinstance(value, list) and any(isinstance(each, Size) for each in value):
            parts = [self._size(each) if isinstance(each, Size) else [each] for each in value]
            return self("Concat", *parts, axis=0)
        cells = np.array(value, np.int64 if isinstance(value, list) else np.float64)
        if (key := (cells.ndim, cells.tobytes())) not in self._known:
            self._known[key] = self._stored(None, cells)
        return self._known[key]

    def _size(self, size: Size) -> str:
        """As a vector of one int64."""
        # Joining a column of each input fails unless all have as many rows.
        columns = [self.slice(each, 1, 0, 1) for each in self.inputs] if len(self.inputs) > 1 else []
        rows = self("Shape", self("Concat", *columns, axis=1) if columns else self.inputs[0], end=1)
        total: Any = [size.coefficients[-1]]
        for coefficient in size.coefficients[-2::-1]:
            total = rows if total == [1] else self("Mul", total, rows)
            total = self("Add", total, [coefficient]) if coefficient else total
        return total

    def __call__(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        values = [each for value in attributes.values() for each in (value if isinstance(value, list) else [value])]
        if any(isinstance(each, Size) for each in values):
            raise ScriptError(f"cannot export this: the settings of ONNX's {operator} cannot follow the number of rows")
        names = tuple(map(self._input, inputs))
        if (key := (operator, names, repr(attributes))) not in self._known:
            made = [self._unique(f"{operator}:{len(self.operators)}") for _ in range(outputs)]
            self.operators.append(Operator(operator, names, made, attributes))
            self._known[key] = made[-1]
        return self._known[key]

    def reshape(self, tensor: Tensor | str, sizes: Sequence[int]) -> str:
        if isinstance(tensor, Tensor) and tensor.shape == tuple(sizes):
            return tensor.name
        if 0 in sizes:
            return self("Reshape", tensor, list(sizes), allowzero=1)
        has_one_free = sum(isinstance(each, Size) for each in sizes) == 1
        return self("Reshape", tensor, [-1 if has_one_free and isinstance(each, Size) else each for each in sizes])

    def slice(self, tensor: Tensor | str, axis: int, start: int, stop: int) -> str:
        return self("Slice", tensor, [start], [stop], [axis])

    def integer(self, number: int) -> str:
        return self.reshape(self._input([number]), [])

    def floats(self, tensor: str) -> str:
        return self("Cast", tensor, to=_FLOAT)

    def integers(self, tensor: Tensor | str) -> str:
        return self("Cast", tensor, to=_INT64)


def _in_order(results: Iterable[Node]) -> list[Node]:
    """All that the results need, each after its operands."""
    ordered: dict[Node, None] = {}
    waiting = [(node, False) for node in results][::-1]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            ordered[node] = None
        elif node not in ordered:
            waiting.append((node, True))
            if node.op and is_exportable(node.op):
                waiting += [(each, False) for each in node.operands[::-1] if isinstance(each, Node)]
    return list(ordered)
