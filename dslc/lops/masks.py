"""Finds the work in a group of row tiles that a mask makes needless, as in causal attention.

Where `ifelse` hides the last columns of all rows of a tile, what follows from it is the same in all those columns.
One of them can then stand for the rest, provided that it adds 0 to every sum. That is checked as the tiles run.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import STILL, UNIT, Instruction, Kernel, Loop, Product, Store
from dslc.lops.plan import Lop, Stage
from dslc.ops import cell, reduce


class _Unfit(Exception):
    """Something needs the hidden columns."""


class _Flat(NamedTuple):
    """A value that is the same in all hidden columns of a row."""

    is_masked: bool = False  # it follows from the mask, and so may well be 0
    truth: bool | None = None


class _Varying(NamedTuple):
    bounded_by: frozenset[int] | None = None  # inputs of the group; it is finite if their cells are of moderate size


_State: TypeAlias = _Flat | _Varying


class Skipping(NamedTuple):
    """Stages go by their numbers. A probe is a stage's loop that only counts the cells at which something holds."""

    columns: int
    mask: tuple[int, Loop]  # its probe counts what is not hidden
    axes: dict[int, int]  # the loop of each stage that may stop early
    checks: dict[int, Loop]  # these probes count what should be 0 and is not
    moderate: frozenset[int]  # the slots of inputs whose cells must be, as they would meet the zeros


def _probe(loop: Loop, values: Sequence[int], counts_zeros: bool = False) -> Loop:
    kernel, code = loop.kernel, list(loop.kernel.code)

    def emit(op: cell.CellOp, *operands: int) -> int:
        code.append(Instruction(op, operands))
        return len(kernel.loads) + kernel.numbers + len(code) - 1

    total, *others = (emit(cell.logical_not, value) for value in values)
    for other in others:
        total = emit(cell.multiply, total, other)
    still = (STILL,) * kernel.depth
    store = Store(total if counts_zeros else emit(cell.logical_not, total), still, reduce.total)
    return loop._replace(
        kernel=Kernel(kernel.loads, kernel.numbers, tuple(code), (store,), kernel.shifts), store_strides=(still,)
    )


class _Analysis:
    def __init__(self, group: Lop) -> None:
        self.group, self.stages = group, group.stages
        self.makers = {slot: number for number, stage in enumerate(self.stages) for slot in stage.lop.outputs}
        self.states: dict[int, _State] = {}  # of the wide slots, whose hidden columns are left out
        self.axes: dict[int, int] = {}
        self.zeros: dict[int, list[int]] = {}  # the values of each stage that must be 0
        self.moderate: set[int] = set()

    def keys(self, lop: Lop, loop: Loop) -> list[Hashable]:
        """Equal for equal values in different stages, or None for one that is not known before the group runs."""
        shifted = {shift.array for shift in loop.shifts}
        keys: list[Hashable] = [
            None if slot in self.makers or array in shifted else (slot, loop.extents, strides)
            for array, (slot, strides) in enumerate(zip(lop.inputs, loop.load_strides, strict=True))
        ]
        keys += [(slot,) for slot in lop.numbers]
        for op, operands in loop.kernel.code:
            known = [keys[each] for each in operands]
            keys.append(None if None in known else (op, *known))
        return keys

    def find_mask(self) -> tuple[int, int, bool] | None:
        """Its stage, its value, and its truth where it hides."""
        for number, stage in enumerate(self.stages):
            if (loop := stage.lop.loop) is None or loop.extents[-1] < THRESHOLDS.min_masked_columns:
                continue
            moves = [bool(motion[-1]) for motion in loop.kernel.loads] + [False] * loop.kernel.numbers
            keys = self.keys(stage.lop, loop)
            for op, operands in loop.kernel.code:
                moves.append(any(moves[each] for each in operands))
                test, *arms = operands
                if op is cell.select and keys[test] and moves[test] and moves[arms[0]] != moves[arms[1]]:
                    return number, test, moves[arms[1]]
        return None

    def connected(self, first: int) -> list[int]:
        """The stages that share wide slots with that one."""
        found, unvisited = {first}, [first]
        while unvisited:
            lop = self.stages[unvisited.pop()].lop
            if (loop := lop.loop) is None:
                continue
            for slot, strides in zip([*lop.inputs, *lop.outputs], loop.load_strides + loop.store_strides, strict=True):
                if slot in self.makers and strides[-1]:
                    self.states[slot] = _Varying()
                    readers = {number for number, stage in enumerate(self.stages) if slot in stage.lop.inputs}
                    unvisited += (fresh := {self.makers[slot], *readers} - found)
                    found |= fresh
        return sorted(found)

    def require_zero(self, number: int, value: int, state: _State) -> _Flat:
        if not (isinstance(state, _Flat) and state.is_masked):
            raise _Unfit
        self.zeros.setdefault(number, []).append(value)
        return state

    def _after(self, number: int, value: int, instruction: Instruction, states: Sequence[_State]) -> _State:
        op, operands = instruction
        given = [states[each] for each in operands]
        if op is cell.select and isinstance(test := given[0], _Flat) and test.truth is not None:
            chosen = given[1 if test.truth else 2]
            return _Flat(is_masked=True) if isinstance(chosen, _Flat) else chosen
        varying = [each for each in given if isinstance(each, _Varying)]
        masked = [at for at, each in enumerate(given) if isinstance(each, _Flat) and each.is_masked]
        if not varying:
            return _Flat(bool(masked))
        if masked and (op is cell.chain_multiply or (op is cell.chain_divide and masked == [0])):
            return self.require_zero(number, operands[masked[0]], given[masked[0]])._replace(truth=None)
        if masked and op is cell.multiply and (bounds := varying[0].bounded_by) is not None:
            self.moderate |= bounds
            self.require_zero(number, operands[masked[0]], given[masked[0]])
            return self.require_zero(number, value, _Flat(is_masked=True))
        return varying[0] if op in (cell.add, cell.subtract, cell.negate) and len(varying) == 1 else _Varying()

    def follow_loop(self, number: int, stage: Stage, loop: Loop, columns: int, mask: Hashable, hides_if: bool) -> None:
        lop, inner = stage.lop, len(loop.extents) - 1
        arrays = zip([*lop.inputs, *lop.outputs], loop.load_strides + loop.store_strides, strict=True)
        if loop.extents[inner] != columns or stage.axes[-1] == inner:
            raise _Unfit
        if any(
            slot in self.states and (strides[-1] != 1 or stage.widths.get(slot) != columns) for slot, strides in arrays
        ):
            raise _Unfit
        states: list[_State] = []
        for value, key in enumerate(self.keys(lop, loop)):
            if key == mask:
                states.append(_Flat(True, hides_if))
            elif value < len(lop.inputs) and loop.kernel.loads[value][-1]:
                states.append(self.states.get(lop.inputs[value], _Varying(frozenset([lop.inputs[value]]))))
            elif (position := value - len(lop.inputs) - len(lop.numbers)) < 0:
                states.append(_Flat())
            else:
                states.append(self._after(number, value, loop.kernel.code[position], states))
        for slot, (value, motion, reduction) in zip(lop.outputs, loop.kernel.stores, strict=True):
            if reduction is None and motion[-1] == UNIT:
                self.states[slot] = states[value]
            elif reduction is None or motion[-1] or isinstance(states[value], _Varying):
                raise _Unfit
            elif reduction not in (reduce.largest, reduce.smallest):
                self.require_zero(number, value, states[value] if reduction is reduce.total else _Varying())
        self.axes[number] = inner

    def follow_product(self, number: int, stage: Stage, product: Product, columns: int) -> None:
        slots, strides = [*stage.lop.inputs, *stage.lop.outputs], product.load_strides + product.store_strides
        wide = [position for position, slot in enumerate(slots) if slot in self.states]
        rows, cols, depth = range(len(product.extents))[-3:]
        axis = {(0, False): depth, (0, True): rows, (1, True): cols, (2, False): cols}.get((wide[0], stage.sums_depth))
        if len(wide) > 1 or axis is None or stage.widths.get(slot := slots[wide[0]]) != columns:
            raise _Unfit
        if product.extents[axis] != columns or strides[wide[0]][axis] != 1:
            raise _Unfit
        self.axes[number] = axis
        if wide[0] == 2:
            is_given = not any(each in self.makers for each in slots[:2])
            self.states[slot] = _Varying(frozenset(slots[:2]) if is_given else None)
            return
        maker = self.stages[self.makers[slot]].lop
        if maker.loop is None:
            raise _Unfit
        stored = maker.loop.kernel.stores[maker.outputs.index(slot)].value
        self.require_zero(self.makers[slot], stored, self.states[slot])
        if not stage.sums_depth:
            self.moderate.add(slots[1])


def skipping_in(group: Lop) -> Skipping | None:
    """The results of a product that sums over the rows must also turn out finite."""
    analysis = _Analysis(group)
    if (found := analysis.find_mask()) is None:
        return None
    first, test, hides_if = found
    loops = {number: stage.lop.loop for number, stage in enumerate(group.stages) if stage.lop.loop}
    columns, mask = loops[first].extents[-1], analysis.keys(group.stages[first].lop, loops[first])[test]
    try:
        for number in analysis.connected(first):
            if (stage := group.stages[number]).lop.product is not None:
                analysis.follow_product(number, stage, stage.lop.product, columns)
            elif number in loops:
                analysis.follow_loop(number, stage, loops[number], columns, mask, hides_if)
            else:
                raise _Unfit
    except _Unfit:
        return None
    if not analysis.states.keys().isdisjoint(group.outputs) or not analysis.moderate.isdisjoint(analysis.makers):
        return None
    checks = {number: _probe(loops[number], sorted(set(values))) for number, values in analysis.zeros.items()}
    probe = _probe(loops[first], [test], counts_zeros=hides_if)
    return Skipping(columns, (first, probe), analysis.axes, checks, frozenset(analysis.moderate))
