"""Frees each matrix after its last use, and lets a result take the memory of an operand that dies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from dslc.hops.node import Hop, matrix_input
from dslc.lops.plan import Lop, Stage
from dslc.ops import reorg
from dslc.ops.op import CPU, IN_PLACE
from dslc.ops.reduce import Reduction


class Buffers:
    def __init__(self, lops: Sequence[Lop], outputs: Sequence[int], borrowed: Collection[int]) -> None:
        """`borrowed` are the slots of the inputs that the script can still see."""
        self._bases: dict[int, int] = {}
        for lop in lops:
            if lop.loop is None and lop.results[0].op.view:
                self._bases[lop.outputs[0]] = self.base(lop.inputs[0])
        self._borrowed = borrowed
        self._outliving = Counter(map(self.base, outputs))

        last_use = {slot: lop for lop in lops for slot in lop.inputs}
        for slot in last_use.keys() - outputs:
            last_use[slot].frees.append(slot)
        last_use_of_base = {self.base(slot): lop for lop in lops for slot in lop.inputs}
        for lop in lops:
            readings = Counter(map(self.base, lop.inputs))
            if lop.is_write and lop.device == CPU:
                # Only the run knows whether the loop reads just the cells that it writes, so its kernel decides.
                target = lop.inputs[-1]
                readings[self.base(target)] -= lop.inputs.count(target) - 1
            dying = [
                position
                for position, base in enumerate(map(self.base, lop.inputs))
                if last_use_of_base[base] is lop
                and readings[base] == 1
                and base not in borrowed
                and not self._outliving[base]
            ]
            (_reuse_in_tiles if lop.stages else _reuse)(lop, dying)

    def base(self, slot: int) -> int:
        """The slot whose memory this one may be a view of."""
        return self._bases.get(slot, slot)

    def is_alone(self, output: int) -> bool:
        return self._outliving[self.base(output)] == 1 and self.base(output) not in self._borrowed

    def viewed_inputs(self) -> list[int]:
        return [base for base in self._outliving if base in self._borrowed]


def _works_in_place(hop: Hop, device: str) -> bool:
    """Rows are added in place only to a matrix that may be growing. Any other join is faster in a compiled batch."""
    if hop.op is reorg.join_rows:
        first = hop.inputs[0]
        if first.op not in (matrix_input, reorg.join_rows, reorg.insert) or 2 * first.shape.rows <= hop.shape.rows:
            return False
    return IN_PLACE[device] in hop.op.kernels


def _reuse(lop: Lop, dying: list[int]) -> None:
    if lop.loop is None or lop.is_write:
        target = len(lop.inputs) - 1 if lop.is_write else 0
        if target in dying and (lop.is_write or _works_in_place(lop.results[0], lop.device)):
            lop.overwrites[0] = target
        return
    dying = [position for position in dying if position not in lop.moved]
    loop = lop.loop
    for position, (store, strides) in enumerate(zip(loop.kernel.stores, loop.store_strides, strict=True)):
        fitting = [
            each
            for each in dying
            if loop.load_strides[each] == strides and lop.shapes[each] == lop.results[position].shape
        ]
        if store.reduction is None and fitting:
            lop.overwrites[position] = fitting[0]
            dying.remove(fitting[0])


def _reads_in_step(stage: Stage, slot: int) -> bool:
    is_moved = any(stage.lop.inputs[position] == slot for position in stage.lop.moved)
    return slot in stage.widths and not is_moved


def _reuse_in_tiles(lop: Lop, dying: list[int]) -> None:
    """A tall result may take the memory of an input whose tile no later stage reads."""
    if lop.has_bands or (lop.device != CPU and any(stage.copied for stage in lop.stages)):
        return  # a later launch may find the GPU full, and the group must then be able to start again
    for number, stage in enumerate(lop.stages):
        # A loop reads each cell before it writes there, which a product does not.
        later = {slot for each in lop.stages[number + bool(stage.lop.loop) :] for slot in each.lop.inputs}
        for slot, hop in zip(stage.lop.outputs, stage.lop.results, strict=True):
            if slot not in stage.widths or slot not in lop.outputs or isinstance(hop.op, Reduction):
                continue
            for position in dying:
                source = lop.inputs[position]
                readers = [each for each in lop.stages if source in each.lop.inputs]
                in_step = all(_reads_in_step(each, source) for each in readers)
                if lop.shapes[position] == hop.shape and source not in later and in_step:
                    lop.overwrites[lop.outputs.index(slot)] = position
                    dying.remove(position)
                    break
