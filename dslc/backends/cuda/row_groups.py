"""A group of stages over the same rows: in row kernels and bands if those pass their trial, or else stage by stage.

The trial takes only the first rows, since the plain way would store whole what the bands are there to avoid.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dslc.backends.cuda.bands import Bands, bands_of
from dslc.backends.cuda.device import RUNNERS, Device
from dslc.hops.node import Hop
from dslc.lops.loops import Loop, PerLoop, motion_of
from dslc.lops.plan import Lop, Runner, Stage
from dslc.values.matrix import Array, Shape

_TRIAL_ROWS = 64
_TOLERANCES = {"float32": 2e-2, "float64": 1e-6}  # the products of float32 may be taken in fewer bits
_LEAST_SCALE = 1e-2  # a result may be all rounding noise, as the sum of a centred row is


class RowGroup:
    def __init__(self, device: Device, group: Lop) -> None:
        self._device, self._group = device, group
        self._bands = bands_of(device, group)
        self._fast = Bands(device, group, group, self._bands)

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        device, group = self._device, self._group

        def fast() -> list[Array]:
            rows = self._sample.stages[0].rows
            bands = [(0, rows // 2), (rows // 2, rows)] if rows > 1 else [(0, rows)]
            return self._compared(Bands(device, self._sample, group, bands)(arrays, numbers))

        def plain() -> list[Array]:
            return self._compared(_stage_by_stage(device, self._sample)(arrays, numbers))

        path = "work in bands of rows" if group.has_bands else "the fused row kernel"
        passes = device.trials.passes(path, self._fast.programs, fast, plain, _TOLERANCES[device.dtype.name])
        return (self._fast if passes else self._plain)(arrays, numbers)

    def _compared(self, results: Sequence[Array]) -> list[Array]:
        return [np.append(self._device.download(each).ravel(), _LEAST_SCALE) for each in results]

    @cached_property
    def _plain(self) -> Runner:
        return _stage_by_stage(self._device, self._group)

    @cached_property
    def _sample(self) -> Lop:
        rows = min(_TRIAL_ROWS, max(2, self._bands[0][1]), *(stage.run for stage in self._group.stages))
        stages = [_first_rows(stage, rows) for stage in self._group.stages]
        made = {slot: hop for stage in stages for slot, hop in zip(stage.lop.outputs, stage.lop.results, strict=True)}
        return replace(self._group, stages=stages, results=[made[slot] for slot in self._group.outputs], overwrites={})


RUNNERS["stages"] = RowGroup


def _stage_by_stage(device: Device, group: Lop) -> Runner:
    lops = [stage.lop for stage in group.stages]
    runners, last_reader = list(map(device.prepare, lops)), {slot: lop for lop in lops for slot in lop.inputs}

    def run(arrays: Sequence[Array], numbers: Sequence[Any]) -> list[Array]:
        values = dict(zip([*group.inputs, *group.numbers], [*arrays, *numbers], strict=True))
        for lop, runner in zip(lops, runners, strict=True):
            given = ([values[slot] for slot in slots] for slots in (lop.inputs, lop.numbers))
            values.update(zip(lop.outputs, runner(*given), strict=True))
            for slot in set(lop.inputs).difference(group.outputs):
                if last_reader[slot] is lop:
                    del values[slot]
        return [values[slot] for slot in group.outputs]

    return run


def _first_rows(stage: Stage, rows: int) -> Stage:
    """It reads the same operands as the whole stage, and gives smaller results."""
    lop, nest, last = stage.lop, stage.lop.loop or stage.lop.product, stage.axes[-1]
    assert nest is not None
    extents = (*[1] * last, nest.extents[last] // stage.run * rows, *nest.extents[last + 1 :])
    if isinstance(nest, Loop):
        lop = replace(lop, loop=_shortened(nest, extents))
        shapes = [Shape(rows, stage.widths[slot]) if slot in stage.widths else Shape(1, 1) for slot in lop.outputs]
    else:
        extents = (*[1] * (len(extents) - 3), *nest.extents[-3:last], *extents[last:])
        shapes = [Shape(*extents[-3:-1])]
        packed = (*[0] * (len(extents) - 3), extents[-2], 1, 0)
        lop = replace(lop, product=nest._replace(extents=extents, store_strides=(packed,)))
    results = [Hop(hop.op, (), (), shape, hop.origin, None) for hop, shape in zip(lop.results, shapes, strict=True)]
    return stage._replace(lop=replace(lop, results=results), rows=rows, run=rows)


def _shortened(loop: Loop, extents: PerLoop) -> Loop:
    """Nothing moves along a loop of one turn."""
    loads, stores = (
        tuple(tuple(stride * (extent > 1) for stride, extent in zip(each, extents, strict=True)) for each in strides)
        for strides in (loop.load_strides, loop.store_strides)
    )
    moved = (store._replace(motion=motion_of(each)) for store, each in zip(loop.kernel.stores, stores, strict=True))
    kernel = loop.kernel._replace(loads=tuple(map(motion_of, loads)), stores=tuple(moved))
    return loop._replace(kernel=kernel, extents=extents, load_strides=loads, store_strides=stores)
