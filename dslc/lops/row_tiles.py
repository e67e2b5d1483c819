"""Gathers fused loops and products over the same tall matrices into groups that run one tile of rows at a time.

What one stage of a group hands to the next is then never stored whole, and an input that several stages read comes
from memory once. A stage may fold all rows into a small result, but no stage of the same group can read that.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Hop, after_their_inputs
from dslc.lops.expressions import awaits_too_much
from dslc.lops.fusion import Step
from dslc.lops.layout import Orders
from dslc.lops.loops import MIN_DEPTH, Loop
from dslc.lops.plan import Lop, Stage
from dslc.ops import linalg, reorg
from dslc.ops.op import CPU

_MAX_STAGES = 48
_MAX_UNREAD = 4  # how many times wider than a stage its operand may be


def tile_rows(
    steps: Sequence[Step], lops: Sequence[Lop], hops: Sequence[Hop], orders: Orders, outputs: Collection[int]
) -> list[Lop]:
    """The lops with each group in place of its stages. There is one step for each lop, and one hop for each slot."""
    slots = {hop: slot for slot, hop in enumerate(hops)}
    stages = [_as_stage(step, lop, slots, orders) for step, lop in zip(steps, lops, strict=True)]
    if not any(stage and _widest(stage) >= THRESHOLDS.min_tiled_cells for stage in stages):
        return list(lops)

    units: list[Lop | list[Stage]] = []
    for group in _groups(lops, stages):
        members = [stage for position in sorted(group.positions) if (stage := stages[position])]
        if _pays(members):
            units.append(members)
        else:
            units += [lops[position] for position in sorted(group.positions)]

    # A transpose that only tiled products used is now idle.
    needed = _read_by(units).union(outputs)
    units = [unit for unit in units if not isinstance(unit, Lop) or needed.intersection(unit.outputs)]
    needed = _read_by(units).union(outputs)
    kept = [unit if isinstance(unit, Lop) else _joined(unit, needed, hops) for unit in units]
    producers = {slot: lop for lop in kept for slot in lop.outputs}
    return after_their_inputs(kept, lambda lop: [producers[slot] for slot in lop.inputs if slot in producers])


def _as_stage(step: Step, lop: Lop, slots: dict[Hop, int], orders: Orders) -> Stage | None:
    if lop.device != CPU:
        return None
    if lop.loop is not None:
        by_rows = step.order != "F" and all(orders[hop] != "F" for hop in step.read)
        return _loop_stage(lop, lop.loop, step.domain.rows) if by_rows else None
    hop = lop.results[0]
    if hop.op is reorg.join_columns:
        return _column_stage(lop, orders)
    return _product_stage(lop, slots, orders) if hop.op is linalg.matmul else None


def _column_stage(lop: Lop, orders: Orders) -> Stage | None:
    (hop,) = lop.results
    rows = hop.shape.rows
    for each in (hop, *hop.inputs):
        if not each.shape.cols or orders[each] == "F":
            return None
    return Stage(lop, rows, (True,) * len(lop.inputs), (True,)) if rows >= THRESHOLDS.min_tiled_product_rows else None


def _product_stage(lop: Lop, slots: dict[Hop, int], orders: Orders) -> Stage | None:
    left, right = lop.results[0].inputs
    (rows, depth), cols = left.shape, right.shape.cols
    if not rows * depth * cols:
        return None
    along_rows = Stage(lop, rows, (True, False), (True,), row_major=orders[left] != "F")
    row_major = orders[right] != "F" and (left.shape.is_vector or orders[left] == "F")
    along_depth = Stage(lop, depth, (True, True), (False,), row_major, flipped=left.op is not reorg.transpose)
    if not along_depth.flipped:
        (tall,) = left.inputs
        direct = replace(lop, inputs=[slots[tall], slots[right]], shapes=[tall.shape, right.shape])
        along_depth = along_depth._replace(lop=direct)
    options = [(along_rows, depth, cols), (along_depth, rows, cols)]

    few, tallness = THRESHOLDS.narrow_product_columns, THRESHOLDS.tiled_tallness
    # A narrow product is bound by memory, so it follows the layout however wide its other operand is.
    for stage, *sides in options:
        narrow = min(sides) <= few and math.prod(sides) <= THRESHOLDS.max_narrow_operand_cells
        if narrow and stage.row_major and stage.rows >= max(THRESHOLDS.min_tiled_narrow_rows, tallness * min(sides)):
            return stage
    least_rows = THRESHOLDS.min_tiled_product_rows
    fitting = (stage for stage, *sides in options if stage.rows >= max(least_rows, tallness * max(sides)))
    return next(fitting, None)


def _loop_stage(lop: Lop, loop: Loop, rows: int) -> Stage | None:
    axis = loop.first_axis
    if (
        rows < THRESHOLDS.min_tiled_loop_rows
        or lop.is_write
        or len(loop.extents) > MIN_DEPTH
        or loop.extents[axis] % rows
    ):
        return None
    tall_inputs, tall_results = (
        tuple(bool(strides[axis]) for strides in each) for each in (loop.load_strides, loop.store_strides)
    )
    if len(set(zip(lop.inputs, tall_inputs, strict=True))) > len(set(lop.inputs)):
        return None  # a matrix that it reads both by rows and whole
    shapes = [*lop.shapes, *(hop.shape for hop in lop.results)]
    for shape, strides in zip(shapes, loop.load_strides + loop.store_strides, strict=True):
        # Each row of the loop must stay in the same row of the matrix.
        step = strides[axis] * (loop.extents[axis] // rows)
        if step and (shape.rows != rows or step != shape.cols):
            return None
    widths = [shape.cols for shape, tall in zip(lop.shapes, tall_inputs, strict=True) if tall]
    if lop.moved and min(widths, default=0) > _MAX_UNREAD * loop.cells // rows:
        return None  # a few columns out of many would make tiles with next to no work in them
    for store, tall in zip(loop.kernel.stores, tall_results, strict=True):
        if store.reduction and tall and (axis != 1 or store.motion[2]):
            return None  # one run of the inner loop does not finish a row
    return Stage(lop, rows, tall_inputs, tall_results)


def _pays(stages: Sequence[Stage]) -> bool:
    if max(map(_widest, stages), default=0) < THRESHOLDS.min_tiled_cells:
        return False
    if len(stages) > 1:
        return True
    (stage,) = stages
    narrow, wide = min(stage.widths.values()), max(stage.widths.values())
    few, long_row = THRESHOLDS.narrow_product_columns, THRESHOLDS.long_product_row
    if not (stage.is_product and stage.row_major) or (stage.tall_results[0] and stage.lop.shapes[1].cols > long_row):
        return False
    return narrow <= few and (narrow > 1 or wide <= 2 * few)  # BLAS is good at long rows times a vector


def _widest(stage: Stage) -> int:
    """The cells of its largest tall matrix, or 0 if there are only columns, which tiles do little for."""
    return max((stage.rows * width for width in stage.widths.values() if width > 1), default=0)


class _Group:
    def __init__(self, position: int, stage: Stage | None) -> None:
        self.positions = [position]
        self.rows = stage.rows if stage else None
        self.needs: set[_Group] = set()
        self.users: set[_Group] = set()
        self.awaits: set[int] = set()  # the positions of the lops whose results it needs whole
        self.made: set[Hop] = set(stage.lop.results if stage else ())
        self.read = (
            {operand for hop in stage.lop.hops for operand in hop.inputs} - {*stage.lop.hops} if stage else set()
        )

    def can_merge(self, other: _Group) -> bool:
        return (
            other is not self
            and other.rows == self.rows
            and len(self.positions) + len(other.positions) <= _MAX_STAGES
            and self.awaits.isdisjoint(other.positions)
            and other.awaits.isdisjoint(self.positions)
            and not awaits_too_much((self.read | other.read) - self.made - other.made)
            and not self._has_detour_to(other)
            and not other._has_detour_to(self)
        )

    def _has_detour_to(self, target: _Group) -> bool:
        seen = self.users - {target}
        unvisited = list(seen)
        while unvisited and target not in seen:
            fresh = unvisited.pop().users - seen
            seen |= fresh
            unvisited += fresh
        return target in seen

    def absorb(self, other: _Group) -> None:
        for needed in other.needs:
            needed.users.remove(other)
            needed.users.add(self)
        for user in other.users:
            user.needs.remove(other)
            user.needs.add(self)
        self.positions += other.positions
        self.awaits |= other.awaits
        self.made |= other.made
        self.read |= other.read
        self.needs = (self.needs | other.needs) - {self}
        self.users = (self.users | other.users) - {self}


def _groups(lops: Sequence[Lop], stages: Sequence[Stage | None]) -> list[_Group]:
    """Each lop joins the groups that make its tall operands, and then those that last read them."""
    group_at: list[_Group] = []
    made_at: dict[int, int] = {}
    last_read_at: dict[int, int] = {}
    for position, (lop, stage) in enumerate(zip(lops, stages, strict=True)):
        group_at.append(group := _Group(position, stage))
        makers, readers = [], []
        for operand, slot in enumerate((stage.lop if stage else lop).inputs):
            tall = stage is not None and stage.tall_inputs[operand]
            if (source := made_at.get(slot)) is not None:
                group.needs.add(group_at[source])
                group_at[source].users.add(group)
                maker = stages[source]
                if stage and tall and maker and slot in maker.widths and not (stage.flipped and operand == 0):
                    makers.append(source)
                else:
                    group.awaits.add(source)
            if stage and tall and stage.widths[slot] > 1:
                readers.append(last_read_at.get(slot, position))
                last_read_at[slot] = position
        made_at.update(dict.fromkeys(lop.outputs, position))
        for partner in [*sorted(makers, reverse=True), *readers]:
            if group.can_merge(other := group_at[partner]):
                other.absorb(group)
                for member in group.positions:
                    group_at[member] = other
                group = other
    return sorted(dict.fromkeys(group_at), key=lambda group: max(group.positions))


def _outside_inputs(stages: Sequence[Stage]) -> list[int]:
    made = {slot for stage in stages for slot in stage.lop.outputs}
    return list(dict.fromkeys(slot for stage in stages for slot in stage.lop.inputs if slot not in made))


def _read_by(units: Sequence[Lop | list[Stage]]) -> set[int]:
    return {slot for unit in units for slot in (unit.inputs if isinstance(unit, Lop) else _outside_inputs(unit))}


def _joined(stages: list[Stage], needed: Collection[int], hops: Sequence[Hop]) -> Lop:
    lops, inputs = [stage.lop for stage in stages], _outside_inputs(stages)
    outputs = [slot for lop in lops for slot in lop.outputs if slot in needed]
    return Lop(
        CPU,
        lops[0].reason,
        hops=list(dict.fromkeys(hop for lop in lops for hop in lop.hops)),
        results=[hops[slot] for slot in outputs],
        orders=["C"] * len(outputs),
        loop=None,
        shapes=[hops[slot].shape for slot in inputs],
        inputs=inputs,
        numbers=list(dict.fromkeys(slot for lop in lops for slot in lop.numbers)),
        outputs=outputs,
        stages=stages,
    )
