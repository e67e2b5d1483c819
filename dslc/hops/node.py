"""The hop: one immutable node of a graph of matrix work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar

from dslc.ops import reorg
from dslc.ops.op import Op
from dslc.values.matrix import ONE_CELL, Shape

# (op, parameters, operand slots...), or a tuple that starts with a Form.
Entry: TypeAlias = tuple[Any, ...]
_Node = TypeVar("_Node")


class Work(NamedTuple):
    """What a flush asks for. It holds no data, and is the key of a cached plan."""

    entries: tuple[Entry, ...]
    wanted: tuple[int, ...]  # slots of the results
    donated: tuple[int, ...]  # slots of inputs that nothing else can see, and that may be overwritten


class Form:
    """The tape entries that are not ops."""

    DENSE: Final = "dense"  # shape, memory order, whether it is on the device
    CONSTANT: Final = "constant"  # shape; the input is the value of every cell
    ZERO: Final = "zero"  # shape
    NUMBER: Final = "number"
    PIN: Final = "pin"  # the device that the script asks for from here on, or None


def _supplied(name: str) -> Op:
    def kernel(*arguments: object) -> None:
        raise AssertionError(f"{name} is supplied, not computed")

    return Op(name, None, kernel)


matrix_input = _supplied("input")  # parameters: slot, memory order, whether it is on the device
number_input = _supplied("number")  # parameters: slot
literal = _supplied("literal")  # parameters: value


class Hop:
    __slots__ = ("inputs", "op", "origin", "params", "pin", "shape")
    __match_args__ = ("op", "inputs", "params")

    def __init__(
        self, op: Op, inputs: tuple[Hop, ...], params: tuple[Any, ...], shape: Shape, origin: int, pin: str | None
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.params = params
        self.shape = shape
        self.origin = origin  # the tape slot that it stems from
        self.pin = pin

    @property
    def is_number(self) -> bool:
        return self.op is number_input or self.op is literal

    def derive(self, op: Op, inputs: Sequence[Hop], *params: Any) -> Hop:
        """A new hop that stems from the same place in the script."""
        assert op.shape_rule is not None
        shape = op.shape_rule(*[hop.shape for hop in inputs], *params)
        return Hop(op, tuple(inputs), params, shape, self.origin, self.pin)

    def expanded(self) -> Hop:
        """The same value by the ops of its op's expansion."""

        def apply(op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Hop:
            return self.derive(op, [each if type(each) is Hop else self.literal(each) for each in operands], *params)

        assert self.op.expansion is not None
        return self.op.expansion(apply, *self.inputs, *self.params)

    def with_inputs(self, inputs: tuple[Hop, ...]) -> Hop:
        """The same op on other inputs of the same shapes."""
        return self if inputs == self.inputs else Hop(self.op, inputs, self.params, self.shape, self.origin, self.pin)

    def literal(self, value: float) -> Hop:
        return Hop(literal, (), (value,), ONE_CELL, self.origin, None)


def graph_of(entries: Sequence[Entry], wanted: Iterable[int]) -> list[Hop]:
    """The hops of the wanted slots."""
    hops: dict[int, Hop] = {}
    pin = None
    for slot, (kind, *rest) in enumerate(entries):
        if kind == Form.PIN:
            pin = rest[0]
        elif kind == Form.DENSE:
            hops[slot] = Hop(matrix_input, (), (slot, *rest[1:]), rest[0], slot, None)
        elif isinstance(kind, str):
            value = Hop(number_input, (), (slot,), ONE_CELL, slot, None)
            value = value.literal(0.0) if kind == Form.ZERO else value
            hops[slot] = value if kind == Form.NUMBER else value.derive(reorg.fill, [value], rest[0])
        else:
            params, inputs = rest[0], tuple([hops[operand] for operand in rest[1:]])
            hops[slot] = Hop(kind, inputs, params, kind.shape_rule(*[hop.shape for hop in inputs], *params), slot, pin)
    return [hops[slot] for slot in wanted]


def in_order(outputs: Sequence[Hop]) -> list[Hop]:
    """Everything that the outputs need, each after its inputs, and otherwise in the script's order."""
    needed = dict.fromkeys(outputs)
    unvisited = list(needed)
    while unvisited:
        for operand in unvisited.pop().inputs:
            if operand not in needed:
                needed[operand] = None
                unvisited.append(operand)

    return after_their_inputs(sorted(needed, key=lambda hop: hop.origin), lambda hop: hop.inputs)


def after_their_inputs(nodes: Sequence[_Node], inputs_of: Callable[[_Node], Iterable[_Node]]) -> list[_Node]:
    """The nodes in the given order, except that inputs move forward to stand before their first user."""
    ordered: dict[_Node, None] = {}
    stack = list(reversed(nodes))
    while stack:
        missing = [operand for operand in inputs_of(stack[-1]) if operand not in ordered]
        if missing:
            stack += reversed(missing)
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def users_of(hops: Sequence[Hop]) -> dict[Hop, list[Hop]]:
    users: dict[Hop, list[Hop]] = {hop: [] for hop in hops}
    for hop in hops:
        for operand in dict.fromkeys(hop.inputs):
            users[operand].append(hop)
    return users
