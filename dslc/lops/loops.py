"""The one form that every fused group takes: nested loops over strided operands.

Cell, row, column and channel patterns, slices and moves of axes differ only in their strides. A `Kernel` holds no
sizes, so one compiled kernel serves every shape; a `Loop` adds them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias, cast

from dslc.hops.node import Hop
from dslc.lops.expressions import Term, is_write, store_strides
from dslc.lops.fusion import Step
from dslc.lops.layout import Orders
from dslc.ops import reorg
from dslc.ops.cell import CellOp
from dslc.ops.reduce import Reduction
from dslc.ops.strides import Strides, split

PerLoop: TypeAlias = tuple[int, ...]  # the outermost first

MIN_DEPTH = 3  # shallower nests get outer loops of one turn, so that they share kernels

# How an operand moves along one loop.
STILL, UNIT, STRIDED = range(3)


class Instruction(NamedTuple):
    op: CellOp
    operands: tuple[int, ...]


class Store(NamedTuple):
    value: int
    motion: PerLoop
    reduction: Reduction | None  # all of a kernel's reductions have the same motion


class Shift(NamedTuple):
    """An array starts further on, by one of the numbers times a stride. Arrays are the loads, then the stores."""

    array: int
    number: int


class Kernel(NamedTuple):
    """Values are numbered: the loads, then the numbers, then the result of each instruction."""

    loads: tuple[PerLoop, ...]  # the motion of each
    numbers: int
    code: tuple[Instruction, ...]
    stores: tuple[Store, ...]
    shifts: tuple[Shift, ...] = ()

    @property
    def depth(self) -> int:
        return len(self.stores[0].motion)

    @property
    def fills_runs(self) -> bool:
        """Whether each run of the inner loop fills neighbouring cells, somewhere inside a larger matrix."""
        return self.stores[0].motion[-1] == UNIT and any(shift.array == len(self.loads) for shift in self.shifts)


class Loop(NamedTuple):
    kernel: Kernel
    extents: PerLoop
    load_strides: tuple[PerLoop, ...]  # in cells
    store_strides: tuple[PerLoop, ...]
    shift_strides: tuple[int, ...] = ()
    rows: int = 0  # of the matrix whose cells it goes through, if it does so row by row

    @property
    def cells(self) -> int:
        return math.prod(self.extents)

    @property
    def shifts(self) -> tuple[Shift, ...]:
        return self.kernel.shifts

    @property
    def all_strides(self) -> list[int]:
        """As compiled code takes them."""
        return [*(stride for each in self.load_strides + self.store_strides for stride in each), *self.shift_strides]


class Product(NamedTuple):
    """A stack of matrix products. Its loops are those of the stack, then the rows, the columns and the depth."""

    extents: PerLoop
    load_strides: tuple[PerLoop, ...]  # of the left and the right operand, in cells
    store_strides: tuple[PerLoop, ...]
    shifts: tuple[Shift, ...] = ()
    shift_strides: tuple[int, ...] = ()

    @property
    def cells(self) -> int:
        """Its multiply-adds."""
        return math.prod(self.extents)


Nest: TypeAlias = Loop | Product


def offsets_of(nest: Nest, numbers: Sequence[float]) -> list[int]:
    """Where each array starts."""
    offsets = [0] * (len(nest.load_strides) + len(nest.store_strides))
    for (array, number), stride in zip(nest.shifts, nest.shift_strides, strict=True):
        offsets[array] += int(numbers[number]) * stride
    return offsets


def finishes_rows(loop: Loop) -> bool:
    """Whether it has reductions, and each run of the inner loop gives cells of them that no other adds to."""
    for store in loop.kernel.stores:
        if store.reduction:
            *outer, inner = store.motion
            return not inner and all(how or extent == 1 for how, extent in zip(outer, loop.extents, strict=False))
    return False


def build_loop(step: Step, results: Sequence[Hop], orders: Orders) -> tuple[Loop, list[Term], list[Hop]]:
    """The loop that computes `results`, with what it loads and the numbers that it takes."""
    stored = [_source(step, hop.inputs[is_write(hop)] if _passes_on(hop) else hop, ()) for hop in results]
    loads: dict[Term, None] = {}
    numbers: list[Hop] = []
    computed: dict[Term, list[Term]] = {}
    unvisited = [(term, False) for term in reversed(stored)]
    while unvisited:
        term, ready = unvisited.pop()
        hop, moves = term
        if hop.is_number:
            numbers += [hop] * (hop not in numbers)
        elif term in step.loads:
            loads[term] = None
        elif term not in computed:
            operands = [_source(step, each, moves) for each in hop.inputs]
            if ready:
                computed[term] = operands
            else:
                unvisited += [(term, True), *((operand, False) for operand in reversed(operands))]

    arrays = [*(step.loads[term] for term in loads), *(store_strides(hop, orders[hop]) for hop in results)]
    shifts = [(array, *shift) for array, each in enumerate(arrays) for shift in each.shifts]
    numbers += dict.fromkeys(number for _, number, _ in shifts if number not in numbers)
    extents, strides = _nest(step, arrays)

    values = {term: number for number, term in enumerate([*loads, *((hop, ()) for hop in numbers), *computed])}
    motions = [motion_of(each) for each in strides]
    kernel = Kernel(
        tuple(motions[: len(loads)]),
        len(numbers),
        tuple(
            Instruction(cast(CellOp, hop.op), tuple(values[each] for each in operands))
            for (hop, _), operands in computed.items()
        ),
        tuple(
            Store(values[term], motion, hop.op if isinstance(hop.op, Reduction) else None)
            for hop, term, motion in zip(results, stored, motions[len(loads) :], strict=True)
        ),
        tuple(Shift(array, numbers.index(number)) for array, number, _ in shifts),
    )
    shift_strides = tuple(stride for *_, stride in shifts)
    rows = 0 if step.order == "F" else step.domain.rows
    loop = Loop(kernel, extents, tuple(strides[: len(loads)]), tuple(strides[len(loads) :]), shift_strides, rows)
    return loop, list(loads), numbers


def _passes_on(root: Hop) -> bool:
    """Whether the loop hands it an operand's values."""
    return isinstance(root.op, Reduction) or is_write(root)


def _source(step: Step, hop: Hop, moves: tuple[Hop, ...]) -> Term:
    """The term that has a hop's values: a load, a number or a cell op."""
    while (hop.op.moves or hop.op is reorg.fill) and (hop, moves) not in step.loads:
        hop, moves = hop.inputs[0], (hop, *moves)
    return hop, () if hop.is_number else moves


def _nest(step: Step, arrays: Sequence[Strides]) -> tuple[PerLoop, list[PerLoop]]:
    """Put the loops in memory order, and merge neighbours that every operand crosses without a jump."""
    nest: list[tuple[int, list[int]]] = []
    spread = [each.broadcast(step.domain) for each in arrays]
    for side in (1, 0) if step.order == "F" else (0, 1):
        places = [step.domain[side], *sorted((place for at, place in step.borders if at == side), reverse=True), 1]
        digits = [outer // inner for outer, inner in pairwise(places) if outer > inner]
        runs = [split(each.cols if side else each.rows, digits) or [] for each in spread]
        for digit, extent in enumerate(digits):
            along = [each[digit][0].stride for each in runs]
            if nest and nest[-1][1] == [stride * extent for stride in along]:
                extent *= nest.pop()[0]
            nest.append((extent, along))
    nest = [(1, [0] * len(arrays))] * (MIN_DEPTH - len(nest)) + nest
    return tuple(extent for extent, _ in nest), list(zip(*(along for _, along in nest), strict=True))


def motion_of(strides: PerLoop) -> PerLoop:
    *outer, inner = (STRIDED if stride else STILL for stride in strides)
    return *outer, UNIT if strides[-1] == 1 else inner
