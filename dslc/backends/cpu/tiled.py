"""Runs a fused loop through NumPy, in tiles whose temporaries stay in cache. Nothing has to be compiled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Loop, PerLoop, offsets_of
from dslc.values.matrix import Array


def _along_loops(array: Array, extents: PerLoop, strides: PerLoop, offset: int) -> Array:
    """A view with one axis for each loop, of length 1 where the array does not move."""
    shape = [extent if stride else 1 for extent, stride in zip(extents, strides, strict=True)]
    size = array.itemsize
    return np.ndarray(shape, array.dtype, array.ravel("K"), offset * size, [stride * size for stride in strides])


def _tiles(chunk: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    room, axes = THRESHOLDS.numpy_tile_cells, []
    for start, stop in zip(chunk[-3::-2], chunk[-2::-2], strict=True):
        step = max(1, min(room, stop - start))
        room //= step
        axes.append([slice(first, min(first + step, stop)) for first in range(start, stop, step)])
    return product(*reversed(axes))


def _tile_of(view: Array, tile: tuple[slice, ...]) -> Array:
    return view[tuple([part if length > 1 else slice(None) for part, length in zip(tile, view.shape, strict=True)])]


def run_tiled(
    loop: Loop,
    arrays: Sequence[Array],
    numbers: Sequence[float],
    results: Sequence[Array],
    chunk: Sequence[int],
    dtype: np.dtype,
) -> None:
    """`chunk` is the start and stop of each loop, then the offset of this chunk's copy of the reductions."""
    kernel, offsets, scalars = loop.kernel, iter(offsets_of(loop, numbers)), list(map(dtype.type, numbers))
    loads = [
        _along_loops(array, loop.extents, strides, next(offsets))
        for array, strides in zip(arrays, loop.load_strides, strict=True)
    ]
    stores = [
        (store, _along_loops(array, loop.extents, strides, next(offsets) + (chunk[-1] if store.reduction else 0)))
        for store, array, strides in zip(kernel.stores, results, loop.store_strides, strict=True)
    ]
    # A reduction may read an operand that another result overwrites.
    stores.sort(key=lambda each: each[0].reduction is None)

    for tile in _tiles(chunk):
        values = [*(_tile_of(view, tile) for view in loads), *scalars]
        for op, operands in kernel.code:
            values.append(np.asarray(op.formula(np, *[values[each] for each in operands]), dtype))
        for store, view in stores:
            value, target = values[store.value], _tile_of(view, tile)
            if store.reduction is None:
                target[...] = value
                continue
            full = tuple([part.stop - part.start for part in tile])
            value = value if value.shape == full else np.broadcast_to(value, full)
            axes = tuple([axis for axis, how in enumerate(store.motion) if not how])
            folded = getattr(value, store.reduction.name)(axis=axes, keepdims=True)
            target[...] = store.reduction.combine.formula(np, target, folded)
