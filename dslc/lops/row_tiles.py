"""Gathers fused loops and products over the same tall matrices into groups that run one tile of rows at a time.

What one stage of a group hands to the next is then never stored whole, and an input that several stages read comes
from memory once. The rows may be those of a stack of matrices, as in attention.
A stage may fold all rows into a small result, but no stage of the same group can read that.

On the GPU, a group of loops is one kernel whose threads hold a row, and a group with products runs in large bands.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from dslc.base.config import Config
from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Hop, after_their_inputs
from dslc.lops.expressions import awaits_too_much
from dslc.lops.layout import Orders
from dslc.lops.plan import Lop, Stage
from dslc.lops.stages import stage_of
from dslc.ops.op import GPU

_MAX_STAGES = 48
_MAX_WORDS = 480  # a CUDA kernel takes 4,096 bytes of arguments
_BANDS_IN_BUDGET = 32  # a backward pass holds two to four at a time, so they take an eighth of it at most


def band_cells(config: Config) -> int:
    """The most cells of one matrix of pairs that exist at a time on the GPU."""
    cell_bytes = 8 if config.precision == "float64" else 4
    return min(THRESHOLDS.gpu_band_cells, (config.gpu_memory or 2**62) // _BANDS_IN_BUDGET // cell_bytes)


def tile_rows(lops: Sequence[Lop], hops: Sequence[Hop], orders: Orders, outputs: Collection[int]) -> list[Lop]:
    """The lops with each group in place of its stages. There is one hop for each slot."""
    stages = [stage_of(lop, [orders[hops[slot]] for slot in lop.inputs]) for lop in lops]
    if not any(stage and _pays(stage) for stage in stages):
        return list(lops)

    units: list[Lop | list[Stage]] = []
    for group in _groups(lops, stages, hops):
        members = [stage for position in sorted(group.positions) if (stage := stages[position])]
        if len(members) > 1 and any(map(_pays, members)):
            units.append(members)
        else:
            units += [lops[position] for position in sorted(group.positions)]

    needed = _read_by(units).union(outputs)
    kept = [unit if isinstance(unit, Lop) else _joined(unit, needed, hops) for unit in units]
    producers = {slot: lop for lop in kept for slot in lop.outputs}
    return after_their_inputs(kept, lambda lop: [producers[slot] for slot in lop.inputs if slot in producers])


def _pays(stage: Stage) -> bool:
    """Whether it makes a group worth having. On the GPU, fusion has joined all loops that nothing comes between."""
    lop = stage.lop
    if lop.device != GPU:
        return _widest(stage) >= THRESHOLDS.min_tiled_cells
    return lop.loop is None or (stage.columns > 0 and any(stage.widths.get(slot) == 1 for slot in lop.outputs))


def _widest(stage: Stage) -> int:
    """The cells of its largest tall matrix, or 0 if there are only columns, which tiles do little for."""
    return max((stage.rows * width for width in stage.touched.values() if width > 1), default=0)


class _Group:
    def __init__(self, position: int, stage: Stage | None, hops: Sequence[Hop]) -> None:
        self.positions = [position]
        self.rows = stage.rows if stage else None
        self.needs: set[_Group] = set()
        self.users: set[_Group] = set()
        self.awaits: set[int] = set()  # the positions of the lops whose results it needs whole
        self.made: set[Hop] = set(stage.lop.results if stage else ())
        self.read = {hops[slot] for slot in stage.lop.inputs} if stage else set()
        self.run, self.widest = (stage.run, _widest(stage)) if stage else (0, 0)
        self.copied = stage.copied if stage else 0
        self.device, self.columns, self.words = (stage.lop.device, stage.columns, stage.words) if stage else ("", 0, 0)

    def can_merge(self, other: _Group) -> bool:
        return (
            other is not self
            and other.device == self.device
            and other.rows == self.rows
            and (not self.columns or not other.columns or self.columns == other.columns)
            and self.words + other.words <= _MAX_WORDS
            and len(self.positions) + len(other.positions) <= _MAX_STAGES
            and not max(self.run, other.run) % (run := min(self.run, other.run))
            and (run == self.rows or self.copied + other.copied <= run * max(self.widest, other.widest))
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
        self.run, self.widest = min(self.run, other.run), max(self.widest, other.widest)
        self.copied += other.copied
        self.columns = self.columns or other.columns
        self.words += other.words
        self.made |= other.made
        self.read |= other.read
        self.needs = (self.needs | other.needs) - {self}
        self.users = (self.users | other.users) - {self}


def _groups(lops: Sequence[Lop], stages: Sequence[Stage | None], hops: Sequence[Hop]) -> list[_Group]:
    """Each lop joins the groups that make its tall operands, and then those that last read them."""
    group_at: list[_Group] = []
    made_at: dict[int, int] = {}
    last_read_at: dict[int, int] = {}
    for position, (lop, stage) in enumerate(zip(lops, stages, strict=True)):
        group_at.append(group := _Group(position, stage, hops))
        makers, readers = [], []
        for slot in lop.inputs:
            tall = stage is not None and slot in stage.widths
            if (source := made_at.get(slot)) is not None:
                group.needs.add(group_at[source])
                group_at[source].users.add(group)
                maker = stages[source]
                if stage and tall and maker and slot in maker.widths:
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
    outputs = [slot for stage in stages for slot in stage.lop.outputs if slot in needed or slot not in stage.widths]
    return Lop(
        lops[0].device,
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
