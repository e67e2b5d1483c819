"""Runs a group of stages on one band of rows after the other: products in cuBLAS, and row kernels between them.

What one step hands to the next exists for one band only. A band has millions of cells, so that each call fills
the card. A group of loops alone is one launch on all rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from dslc.backends.cuda.row_kernels import RowKernel
from dslc.backends.cuda.strided_products import StridedProduct
from dslc.lops.loops import Kernel, Loop, Store, motion_of
from dslc.lops.plan import Lop, Stage
from dslc.values.matrix import Array, Shape

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

_Step: TypeAlias = Callable[[Mapping[int, int], Mapping[int, Any], int, int], None]


def bands_of(device: Device, group: Lop) -> list[tuple[int, int]]:
    """The first row and the stop of each. They cut the stack evenly, at its outermost axis that is fine enough."""
    rows = group.stages[0].rows
    for stage in group.stages:
        if product := stage.lop.product:
            most = max(1, device.band_cells // stage.columns)
            unit = 1
            for extent in (product.extents[axis] for axis in reversed(stage.axes)):
                if (span := unit * extent) > most:
                    size = unit * math.ceil(extent / math.ceil(extent / (most // unit)))
                    starts = [(top, first) for top in range(0, rows, span) for first in range(top, top + span, size)]
                    return [(first, min(first + size, top + span)) for top, first in starts]
                unit = span
            break
    return [(0, rows)]


def _turns(stages: Sequence[Stage]) -> Iterator[list[int]]:
    """Each product as soon as it can run, and then all loops that can, so that those take the fewest kernels."""
    waiting = dict(enumerate(stages))
    while waiting:
        for is_product in (True, False):
            turn = []
            for number, stage in list(waiting.items()):
                unmade = {slot for each in waiting.values() for slot in each.lop.outputs}
                if bool(stage.lop.product) == is_product and unmade.isdisjoint(stage.lop.inputs):
                    turn.append(number)
                    del waiting[number]
            yield from ([[number] for number in turn] if is_product else [turn] if turn else [])


def _folding(stage: Stage, totals: Sequence[int]) -> Lop:
    """The loop that folds a cell for each row into each of these results of a stage."""
    lop, along, still = stage.lop, (0, 0, 1), (0, 0, 0)
    assert lop.loop is not None
    positions, count = list(map(lop.outputs.index, totals)), len(totals)
    stores = tuple(Store(value, still, lop.loop.kernel.stores[at].reduction) for value, at in enumerate(positions))
    loop = Loop(
        Kernel((motion_of(along),) * count, 0, (), stores), (1, 1, stage.rows), (along,) * count, (still,) * count
    )
    results, shapes = [lop.results[at] for at in positions], [Shape(stage.rows, 1)] * count
    slots = {"inputs": list(totals), "outputs": list(totals)}
    return replace(lop, loop=loop, results=results, orders=["C"] * count, shapes=shapes, numbers=[], **slots)  # type: ignore[arg-type]


class Bands:
    """The row kernels are those of `model`, of which `group` is all or the first rows."""

    def __init__(self, device: Device, group: Lop, model: Lop, bands: Sequence[tuple[int, int]]) -> None:
        self._device, self._group, self._bands = device, group, bands
        self._steps: list[_Step] = []
        self._widths: list[int] = []  # of each buffer for one band
        self._buffers: dict[int, int] = {}  # of each slot that exists for one band
        stages, spare = group.stages, list[int]()
        turns = list(_turns(stages))
        for position, turn in enumerate(turns):
            later = {slot for each in turns[position + 1 :] for number in each for slot in stages[number].lop.inputs}
            read = {slot for number in turn for slot in stages[number].lop.inputs}
            dying = [self._buffers[slot] for slot in sorted(read - later) if slot in self._buffers]
            if product := (first := stages[turn[0]]).lop.product:
                self._steps.append(StridedProduct(device, first.lop, product, first.axes[-1]))
            else:
                self._steps.append(
                    RowKernel(device, [model.stages[number] for number in turn], {*later, *group.outputs})
                )
                spare, dying = spare + dying, []  # it stores only after it has loaded
            for stage in (stages[number] for number in turn):
                for slot in stage.lop.outputs:
                    if slot in later and slot not in group.outputs:
                        self._buffers[slot] = self._buffer(stage.widths[slot], spare)
            spare += dying
        totals = [(stage, [slot for slot in stage.lop.outputs if slot not in stage.widths]) for stage in stages]
        foldings = [_folding(stage, slots) for stage, slots in totals if slots and stage.lop.loop]
        self._folds = [(lop.inputs, device.prepare(lop)) for lop in foldings]
        self._shapes = {slot: tuple(hop.shape) for slot, hop in zip(group.outputs, group.results, strict=True)}
        self._shapes.update((slot, (stages[0].rows, 1)) for lop in foldings for slot in lop.inputs)
        self.programs = tuple(step.program for step in self._steps if isinstance(step, RowKernel))

    def _buffer(self, width: int, spare: list[int]) -> int:
        for buffer in spare:
            if self._widths[buffer] == width:
                spare.remove(buffer)
                return buffer
        self._widths.append(width)
        return len(self._widths) - 1

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> list[Array]:
        device, group = self._device, self._group
        results = {
            slot: arrays[group.overwrites[position]] if position in group.overwrites else device.empty(shape)
            for position, (slot, shape) in enumerate(self._shapes.items())
        }
        height = max(stop - first for first, stop in self._bands)
        buffers = [device.empty((height, width)) for width in self._widths]
        origins = {slot: array.data.ptr for slot, array in [*zip(group.inputs, arrays, strict=True), *results.items()]}
        scalars = dict(zip(group.numbers, numbers, strict=True))
        for first, stop in self._bands:
            for slot, buffer in self._buffers.items():
                origins[slot] = buffers[buffer].data.ptr - first * self._widths[buffer] * device.dtype.itemsize
            for step in self._steps:
                step(origins, scalars, first, stop)
        for slots, fold in self._folds:
            results.update(zip(slots, fold([results[slot] for slot in slots], ()), strict=True))
        return list(results.values())
