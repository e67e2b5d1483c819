"""A session that turns ops into the nodes of a graph. Work on plain matrices runs at once, as under --eager."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.source import Place
from dslc.ops import reorg
from dslc.ops.cell import CellOp
from dslc.ops.op import Op
from dslc.ops.tables import contingency
from dslc.runtime.base_session import Operand
from dslc.runtime.session import Session
from dslc.values.matrix import ONE_CELL, TRACED, Array, Matrix, Pending, Shape, Storage, constant_matrix


@dataclass(eq=False)
class Node:
    """An input, a stored matrix, or an op. Its sizes, numbers and parameters may hold a `Size`."""

    shape: Shape
    op: Op | None = None
    operands: Sequence[Any] = ()  # nodes and numbers
    params: tuple[Any, ...] = ()
    name: str | None = None
    value: Matrix | None = None  # of a constant one, once it is needed
    reads_cells: bool = False  # of an input
    reads_rows: bool = False
    place: Place | None = None
    merged: Node | None = field(default=None, repr=False)  # what stands for it and its twins at the other samples

    @property
    def is_constant(self) -> bool:
        return not (self.reads_cells or self.reads_rows)


def op_node(shape: Shape, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Node:
    nodes = [each for each in operands if isinstance(each, Node)]
    reads_cells, reads_rows = any(each.reads_cells for each in nodes), any(each.reads_rows for each in nodes)
    return Node(shape, op, operands, params, reads_cells=reads_cells, reads_rows=reads_rows)


def is_exportable(op: Op) -> bool:
    return op.export_rule is not None or isinstance(op, CellOp)


class NeedsValue(Exception):
    """Something asks for cells that only a run of the model has."""

    def __init__(self, node: Node) -> None:
        self.node = node


class NoOperator(Exception):
    """ONNX cannot do what a builtin asks."""


@dataclass
class _Link:
    """The `traced` of a handle, with the fields that the code for gradients reads."""

    trace: ExportSession
    node: Node
    value: Matrix | None = None


def node_of(operand: Any) -> Node | None:
    link = getattr(operand, "traced", None)
    return (link.node.merged or link.node) if isinstance(link, _Link) else None


class ExportSession(Session):
    def __init__(self, real: Session) -> None:
        super().__init__(Config(eager=True, precision=real.config.precision, data_folder=real.config.data_folder))
        self.output, self.notes = real.output, real.notes
        self.traces = 1  # sends indexed writes to `write`
        self.steps: list[Node] = []
        self.records_all = False  # the numbers and sizes of this call may follow the number of rows
        self._stored: dict[Matrix, Node] = {}

    def handle(self, node: Node, shape: Shape) -> Matrix:
        """It counts as traced, so a list keeps a pending scalar. `untraced` gives a second handle to the same node."""
        handle, plain = Matrix(shape, None, TRACED), Matrix(shape, None)
        handle.traced, plain.traced = _Link(self, node, plain), _Link(self, node)
        return handle

    def node(self, matrix: Matrix) -> Node:
        if node := node_of(matrix) or self._stored.get(matrix):
            return node
        if (constant := self.storage(matrix).constant) is not None:
            return self._step(matrix.shape, reorg.fill, [constant], (matrix.shape,))
        return self._stored.setdefault(matrix, Node(matrix.shape, value=matrix))

    def _step(self, shape: Shape, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Node:
        self.steps.append(op_node(shape, op, operands, params))
        return self.steps[-1]

    def apply(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = (), plainly: bool = False) -> Matrix:
        if not (self.records_all or any(map(node_of, operands))):
            return super().apply(op, operands, params, plainly)
        assert op.shape_rule is not None
        shape = op.shape_rule(*[each.shape if type(each) is Matrix else ONE_CELL for each in operands], *params)
        if op.expansion and not is_exportable(op):
            return op.expansion(self.apply, *operands, *params)
        return self._recorded(shape, op, operands, params)

    def _recorded(self, shape: Shape, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Matrix:
        nodes = [self.node(each) if type(each) is Matrix else each for each in operands]
        return self.handle(self._step(shape, op, nodes, params), shape)

    def write(self, matrix: Matrix, block: Operand, top: int, left: int) -> Matrix:
        cells = block if isinstance(block, Matrix) else constant_matrix(ONE_CELL, block)
        return self.apply(reorg.insert, (matrix, cells, top, left))

    def evaluate(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...] = ()) -> Any:
        if all(node is None or node.is_constant for node in map(node_of, operands)):
            return super().evaluate(op, [self._plain(each) for each in operands], params)
        if op is not contingency:
            raise NoOperator
        if None in params:
            raise ScriptError("cannot export table: its size depends on the data", "write table(A, B, rows, cols)")
        return self._recorded(Shape(*params), op, operands, params)

    def computed(self, node: Node) -> Matrix:
        if not node.is_constant:
            raise NeedsValue(node)
        if node.value is None:
            assert node.op is not None
            operands = [self.computed(each) if isinstance(each, Node) else each for each in node.operands]
            node.value = self.apply_plainly(node.op, operands, node.params)
        return node.value

    def _plain(self, operand: Any) -> Any:
        return self.computed(node) if (node := node_of(operand)) else operand

    def sees_cells(self, matrix: Matrix) -> bool:
        return (node := node_of(matrix)) is None or node.is_constant

    def storage(self, matrix: Matrix) -> Storage:
        return super().storage(self._plain(matrix))

    def peek(self, matrix: Matrix) -> Array:
        return super().peek(self._plain(matrix))

    def scalar(self, cell: Matrix, boolean: bool = False) -> float | bool | Pending:
        return Pending(cell, boolean, self.peek) if node_of(cell) else super().scalar(cell, boolean)

    def fresh_seed(self) -> NoReturn:
        raise draws_randomly()


def draws_randomly() -> ScriptError:
    hint = 'switch dropout off, as with keep=1 or mode="test", and make other random numbers an input'
    return ScriptError("cannot export this: it draws random numbers on each call", hint)
