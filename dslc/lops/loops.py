"""The one form that every fused group takes: three nested loops over strided operands.

Cell, row, column and channel patterns differ only in their strides. A `Kernel` holds no sizes, so one compiled
kernel serves every shape; a `Loop` adds them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, cast

from dslc.hops.node import Hop
from dslc.lops.fusion import Step
from dslc.lops.layout import Orders
from dslc.ops import reduce, reorg
from dslc.ops.cell import CellOp, ChannelOp
from dslc.ops.reduce import Reduction
from dslc.values.matrix import Shape

Triple: TypeAlias = tuple[int, int, int]  # outer, middle, inner

# How an operand moves along one loop.
STILL, UNIT, STRIDED = range(3)


class Instruction(NamedTuple):
    op: CellOp
    operands: tuple[int, ...]


class Store(NamedTuple):
    value: int
    motion: Triple
    reduction: Reduction | None  # all of a kernel's reductions have the same motion


class Kernel(NamedTuple):
    """Values are numbered: the loads, then the numbers, then the result of each instruction."""

    loads: tuple[Triple, ...]  # the motion of each
    numbers: int
    code: tuple[Instruction, ...]
    stores: tuple[Store, ...]


class Loop(NamedTuple):
    kernel: Kernel
    extents: Triple
    load_strides: tuple[Triple, ...]  # in cells
    store_strides: tuple[Triple, ...]

    @property
    def cells(self) -> int:
        return self.extents[0] * self.extents[1] * self.extents[2]

    @property
    def first_axis(self) -> int:
        """The outermost loop that turns more than once."""
        return 0 if self.extents[0] > 1 else 1 if self.extents[1] > 1 else 2


class _Term(NamedTuple):
    """A hop as a group sees it: a column may stand for one value per row, or for one per channel."""

    hop: Hop
    per_channel: bool


def build_loop(step: Step, results: Sequence[Hop], orders: Orders) -> tuple[Loop, list[Hop], list[Hop]]:
    """The loop that computes `results`, with the hops that it loads and the numbers that it takes."""
    stored = [_term(step, hop.inputs[0] if isinstance(hop.op, Reduction) else hop, False) for hop in results]
    loads: dict[_Term, None] = {}
    numbers: dict[_Term, None] = {}
    computed: dict[_Term, list[_Term]] = {}
    unvisited = [(term, False) for term in reversed(stored)]
    while unvisited:
        term, ready = unvisited.pop()
        if term.hop.is_number or term.hop in step.read:
            (numbers if term.hop.is_number else loads)[term] = None
        elif term not in computed:
            operands = _operands(step, term)
            if ready:
                computed[term] = operands
            else:
                unvisited += [(term, True), *((operand, False) for operand in reversed(operands))]

    channels = step.channels or step.domain.cols
    extents = (step.domain.rows, channels, step.domain.cols // channels)
    strides = [_strides(term.hop.shape, orders[term.hop], term.per_channel, extents[2]) for term in loads]
    for hop in results:
        by_channel = isinstance(hop.op, Reduction) and hop.params[0] not in (reduce.EACH_ROW, reduce.EACH_COLUMN)
        strides.append(_strides(hop.shape, step.order, by_channel, extents[2]))
    extents, strides = _simplest_nest(extents, strides, step.order)

    values = {term: number for number, term in enumerate([*loads, *numbers, *computed])}
    motions = [motion_of(each) for each in strides]
    kernel = Kernel(
        tuple(motions[: len(loads)]),
        len(numbers),
        tuple(
            Instruction(cast(CellOp, term.hop.op), tuple(values[each] for each in operands))
            for term, operands in computed.items()
        ),
        tuple(
            Store(values[term], motion, hop.op if isinstance(hop.op, Reduction) else None)
            for hop, term, motion in zip(results, stored, motions[len(loads) :], strict=True)
        ),
    )
    loop = Loop(kernel, extents, tuple(strides[: len(loads)]), tuple(strides[len(loads) :]))
    return loop, [term.hop for term in loads], [term.hop for term in numbers]


def _term(step: Step, hop: Hop, per_channel: bool) -> _Term:
    if hop.op is reorg.fill and hop not in step.read:
        hop = hop.inputs[0]
    return _Term(hop, per_channel and hop.shape.cells > 1)


def _operands(step: Step, term: _Term) -> list[_Term]:
    hop = term.hop
    by_channel = isinstance(hop.op, ChannelOp)
    return [_term(step, each, term.per_channel or (by_channel and at == 1)) for at, each in enumerate(hop.inputs)]


def _strides(shape: Shape, order: str | None, per_channel: bool, pixels: int) -> Triple:
    """Along the rows, the channels and the pixels of the group's domain."""
    row, col = (1, shape.rows) if order == "F" else (shape.cols, 1)
    row, col = (row if shape.rows > 1 else 0), (col if shape.cols > 1 else 0)
    return (0, row, 0) if per_channel else (row, col * pixels, col)


def _simplest_nest(extents: Triple, strides: list[Triple], order: str | None) -> tuple[Triple, list[Triple]]:
    """Put the loops in memory order, and merge neighbours that every operand crosses without a jump."""
    nest: list[tuple[int, list[int]]] = []
    for axis in (1, 2, 0) if order == "F" else (0, 1, 2):
        extent, along = extents[axis], [each[axis] for each in strides]
        if extent > 1:
            if nest and nest[-1][1] == [stride * extent for stride in along]:
                extent *= nest.pop()[0]
            nest.append((extent, along))
    outer, middle, inner = [(1, [0] * len(strides))] * (3 - len(nest)) + nest
    return (outer[0], middle[0], inner[0]), list(zip(outer[1], middle[1], inner[1], strict=True))


def motion_of(strides: Triple) -> Triple:
    outer, middle, inner = (STRIDED if stride else STILL for stride in strides)
    return outer, middle, UNIT if strides[2] == 1 else inner
