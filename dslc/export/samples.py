"""Calls a builtin at each sample of the number of rows, and makes one set of nodes of what the calls record.

`matrix(X, nrow(X) * 4, 2)` reshapes to 4, 8, 12, ... rows, which gives one node with 4 * rows. Calls that record
different ops, or sizes that are no polynomial, have no such node.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError, plural
from dslc.base.source import Place
from dslc.export.session import ExportSession, Node, NoOperator, is_exportable, node_of, op_node
from dslc.export.sizes import SAMPLES, Size, at, fitted
from dslc.ops import reorg
from dslc.values.kinds import Lazy
from dslc.values.lists import ListValue
from dslc.values.matrix import ONE_CELL, Matrix, Pending, Shape, share


class Sampled(tuple[Lazy, ...]):
    """A value at each sample. If it is a number, it is known to be the polynomial that `fitted` finds."""


class Irregular(Exception):
    """The samples do not follow one rule."""


def is_size(value: Lazy) -> bool:
    return type(value) is Sampled and type(value[0]) in (int, float)


def _is_same(values: Sequence[Any]) -> bool:
    first = values[0]
    return all(type(each) is type(first) and (each == first or (each != each and first != first)) for each in values)


def _holds_size(value: Any) -> bool:
    return isinstance(value, Size) or (isinstance(value, tuple | list) and any(map(_holds_size, value)))


class Sampler:
    def __init__(self, session: ExportSession, example_rows: int) -> None:
        self.session = session
        self.samples = tuple(dict.fromkeys((example_rows, *SAMPLES)))  # an error at the first is an ordinary one
        self.place: Place | None = None

    def spread(self, values: Sequence[Lazy]) -> list[list[Lazy]]:
        """The values at each sample, or just once if none varies."""
        count = len(self.samples) if Sampled in map(type, values) else 1
        return [[each[sample] if type(each) is Sampled else each for each in values] for sample in range(count)]

    def call(self, function: Callable[..., Sequence[Lazy]], values: Sequence[Lazy]) -> list[Lazy]:
        """The results of `function(*values)`."""
        session, results, steps = self.session, [], []
        calls = self.spread(values)
        session.records_all = len(calls) > 1
        for rows, arguments in zip(self.samples, calls, strict=False):
            session.steps = []
            try:
                results.append(list(map(self._held, function(*map(self._held, arguments)))))
            except ScriptError as error:
                if rows != self.samples[0]:
                    error.message = f"cannot export this, as it fails for {plural(rows, 'row')}: {error.message}"
                    error.hint = "the function must work for any number of rows; take sizes from nrow(...) of an input"
                raise
            steps.append(session.steps)
        if len({len(each) for each in steps}) > 1:
            raise Irregular
        for twins in zip(*steps, strict=True):
            self._merge(twins)
        return [self._value(each) for each in zip(*results, strict=True)]

    def _held(self, value: Lazy) -> Lazy:
        """A handle without cells, which no builtin can take a short cut on."""
        if self.session.records_all and type(value) is Matrix and not node_of(value):
            return self.session.handle(self.session.node(value), value.shape)
        return share(value)

    def _merge(self, twins: Sequence[Node]) -> None:
        op = twins[0].op
        assert op is not None
        if any(each.op is not op for each in twins):
            raise Irregular
        shape, operands, params = self._rule([(each.shape, tuple(each.operands), each.params) for each in twins])
        node = op_node(shape, op, operands, params)
        node.reads_rows |= _holds_size((shape, operands, params))
        node.place = self.place
        if not (node.is_constant or is_exportable(op)):
            raise NoOperator
        for each in twins:
            each.merged = node

    def _rule(self, values: Sequence[Any]) -> Any:
        """What stands for them all, with a `Size` for each number that varies."""
        first = values[0]
        if isinstance(first, Node):
            return self._same_node(values)
        if isinstance(first, tuple) and all(type(each) is type(first) and len(each) == len(first) for each in values):
            parts = [self._rule(each) for each in zip(*values, strict=True)]
            return getattr(first, "_make", tuple)(parts)
        if _is_same(values):
            return first
        if {*map(type, values)} <= {int, float} and (size := fitted(self.samples, values)) is not None:
            return size
        raise Irregular

    def _same_node(self, nodes: Iterable[Any]) -> Node:
        first, *others = ((each.merged or each) if isinstance(each, Node) else None for each in nodes)
        assert first is not None
        peek = self.session.peek
        for other in others:
            if other is first:
                continue
            is_stored = other and other.value and first.value
            if not (is_stored and np.array_equal(peek(other.value), peek(first.value), equal_nan=True)):  # type: ignore[union-attr,arg-type]
                raise Irregular
        return first

    def _value(self, values: Sequence[Lazy]) -> Lazy:
        first = values[0]
        if len({*map(type, values)}) > 1:
            raise Irregular
        if type(first) is Pending:
            node = self._same_node(node_of(each.cell) for each in values)
            return first.value() if node.is_constant else first
        if node_of(first):
            return self.handles(self._same_node(map(node_of, values)))
        if _is_same(values):
            return first
        if type(first) not in (ListValue, tuple):
            self._rule(values)
        return Sampled(values)

    def handles(self, node: Node) -> Lazy:
        if node.op is None and node.name is None:
            return node.value
        shapes = [Shape(*(at(size, rows) for size in node.shape)) for rows in self.samples]
        if _is_same(shapes):
            return self.session.handle(node, shapes[0])
        return Sampled(self.session.handle(node, shape) for shape in shapes)

    def size_of(self, value: Lazy) -> Any:
        """A number as a `Size` if it varies."""
        return fitted(self.samples, value) if is_size(value) else value

    def as_cell(self, number: Lazy) -> Pending:
        """A number that the model computes, and that can therefore follow the rows in any way."""
        node = Node(ONE_CELL, reorg.fill, [self.size_of(number)], (ONE_CELL,), reads_rows=True)
        return Pending(self.session.handle(node, ONE_CELL), False, self.session.peek)
