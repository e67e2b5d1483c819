"""Launches a fused loop. A long reduction is split over blocks, and a second launch folds their partial results."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from dslc.backends.cuda.cuda_loops import batch_size, mapping_of, passed_strides, render_loop
from dslc.backends.cuda.source import THREADS, by_value
from dslc.lops.loops import Kernel, Loop, Store, motion_of
from dslc.lops.plan import Lop
from dslc.values.matrix import Array

_WARP = 32
_ROUNDS_WITHOUT_SPLITTING = 32  # of loads, by one thread; they take about as long as a second launch


class _Launcher(Protocol):
    """All that a fused loop asks of the device."""

    xp: Any
    dtype: np.dtype
    full_grid: int

    def generated(self, key: Any, render: Callable[[], str]) -> Any: ...


def _power_of_two(at_least: int, limit: int) -> int:
    return min(limit, 1 << (at_least - 1).bit_length())


class _Launch:
    def __init__(self, device: _Launcher, loop: Loop, may_split: bool) -> None:
        kernel, mapping = loop.kernel, mapping_of(loop)
        kept, swept = (math.prod(loop.extents[axis] for axis in axes) for axes in (mapping.kept, mapping.swept))
        batch = batch_size(kernel)
        if mapping.lanes_are_neighbours:
            lanes = max(_power_of_two(swept, _WARP), _power_of_two(-(-swept // batch), THREADS))
            slots = _power_of_two(kept, THREADS // lanes)
        else:
            slots = _power_of_two(kept, max(_WARP, THREADS // _power_of_two(-(-swept // batch), THREADS)))
            lanes = _power_of_two(swept, THREADS // slots)
        blocks, rounds = min(-(-kept // slots), 8 * device.full_grid), -(-swept // (lanes * batch))

        reduces = any(store.reduction for store in kernel.stores)
        if reduces and (not may_split or rounds <= _ROUNDS_WITHOUT_SPLITTING):
            self.splits = 1
        else:
            self.splits = max(1, min(rounds, (1 if reduces else 4) * device.full_grid // blocks))
        self.kept = kept
        self._grid, self._block = (
            (blocks, self.splits),
            (lanes, slots) if mapping.lanes_are_neighbours else (slots, lanes),
        )
        self._function = device.generated((kernel, mapping), lambda: render_loop(kernel, mapping, device.dtype.name))

        all_strides = (*loop.load_strides, *loop.store_strides)
        strides = [all_strides[array][axis] for array, axis in passed_strides(kernel)]
        sizes = [kept, swept, *loop.extents, *strides, *loop.shift_strides, 0]
        changing = struct.Struct(f"{len(all_strides)}Q{kernel.numbers}d")
        self._pack_into = changing.pack_into
        self._packed = bytearray(changing.size + 8) + struct.pack(f"{len(sizes)}q", *sizes)
        self._arguments = (by_value(self._packed),)

    def __call__(self, addresses: Sequence[int], numbers: Sequence[float]) -> None:
        self._pack_into(self._packed, 0, *addresses, *numbers)
        self._function(self._grid, self._block, self._arguments)


def _folding_loop(stores: Sequence[Store], splits: int, kept: int) -> Loop:
    extents, load, store = (
        ((1, splits, kept), (0, kept, 1), (0, 0, 1)) if kept > 1 else ((1, 1, splits), (0, 0, 1), (0, 0, 0))
    )
    folds = tuple(Store(number, motion_of(store), each.reduction) for number, each in enumerate(stores))
    count = len(stores)
    return Loop(Kernel((motion_of(load),) * count, 0, (), folds), extents, (load,) * count, (store,) * count)


def _copying_loop(cells: int) -> Loop:
    along = (0, 0, int(cells > 1))
    return Loop(
        Kernel((motion_of(along),), 0, (), (Store(0, motion_of(along), None),)), (1, 1, cells), (along,), (along,)
    )


class FusedLoop:
    def __init__(self, device: _Launcher, lop: Lop, loop: Loop) -> None:
        self._array, self._dtype = device.xp.ndarray, device.dtype
        self._results = [
            (lop.overwrites.get(position), tuple(hop.shape), order)
            for position, (hop, order) in enumerate(zip(lop.results, lop.orders, strict=True))
        ]
        self._launch = launch = _Launch(device, loop, may_split=True)
        self._loads = len(loop.load_strides)
        needs_copy = lop.is_write and not lop.overwrites
        self._copy = _Launch(device, _copying_loop(lop.results[0].shape.cells), True) if needs_copy else None
        reductions = {at: store for at, store in enumerate(loop.kernel.stores, self._loads) if store.reduction}
        self._partial_arrays = list(reductions) if launch.splits > 1 else []
        if self._partial_arrays:
            self._fold = _Launch(device, _folding_loop(list(reductions.values()), launch.splits, launch.kept), False)
            self._partial_shape = (len(reductions), launch.splits * launch.kept)

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        addresses, results = [array.data.ptr for array in arrays[: self._loads]], []
        for reused, shape, order in self._results:
            results.append(result := self._array(shape, self._dtype, order=order) if reused is None else arrays[reused])
            addresses.append(result.data.ptr)
        if self._copy:
            self._copy([arrays[-1].data.ptr, addresses[-1]], ())
        if not self._partial_arrays:
            self._launch(addresses, numbers)
            return results

        partials = self._array(self._partial_shape, self._dtype)
        parts = range(partials.data.ptr, partials.data.ptr + partials.nbytes, partials.nbytes // len(partials))
        finals = [addresses[array] for array in self._partial_arrays]
        for array, part in zip(self._partial_arrays, parts, strict=True):
            addresses[array] = part
        self._launch(addresses, numbers)
        self._fold([*parts, *finals], ())
        return results
