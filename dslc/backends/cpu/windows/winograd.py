"""Convolution and its gradients by Winograd's method, one block of patches at a time.

The method would smear an Inf, a NaN or a huge cell's rounding error over a whole patch, so such work is left to the
direct one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from dslc.backends.cpu.products.arrays import multiply
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.llvm_winograd import (
    SCRATCH_VECTORS,
    render_from_images,
    render_products,
    render_to_images,
)
from dslc.backends.cpu.windows.outliers import has_outliers
from dslc.backends.cpu.windows.register_tiles import pack
from dslc.backends.cpu.windows.winograd_tiles import LINE_BYTES, Tiling, Weights, frozen
from dslc.backends.llvm.jit import kernel, vector_registers
from dslc.base.thresholds import THRESHOLDS
from dslc.values.matrix import Array

_OUTSIDE = -(1 << 48)
_SHARES = 4
_ROWS = 6  # of a register tile
_LINES_SIDE_BY_SIDE = 4
_WEIGHTS_PER_TASK = 8192


@lru_cache(maxsize=256)
def _patches(
    tiling: Tiling, covered: tuple[int, ...], shape: tuple[int, ...], pads: tuple[int, int] | None, lanes: int
) -> Array:
    """The table for the kernels. Its patches cover a map of the size `covered`, and lie in maps of this shape.

    With `pads` they are what the outputs read, and otherwise the outputs themselves. `shape` ends with the images.
    """
    offsets, (*sizes, images) = [], shape
    for axis, transform in enumerate((tiling.down, tiling.across)):
        starts = np.arange(0, covered[axis], transform.outputs)[:, None]
        positions = starts + (np.arange(transform.patch) - pads[axis] if pads else np.arange(transform.outputs))
        stride = images * (1 if axis else sizes[1])
        offsets.append(np.where((positions >= 0) & (positions < sizes[axis]), positions * stride, _OUTSIDE))
    first, row, col = np.indices((-(-images // lanes), len(offsets[0]), len(offsets[1]))).reshape(3, -1)
    table = np.c_[offsets[0][row] + first[:, None] * lanes, offsets[1][col], np.minimum(lanes, images - first * lanes)]
    # Neighbouring patches overlap, so a few lines of images go through the whole map before the next ones start.
    return np.ascontiguousarray(table[np.lexsort((first, col, row, first // _LINES_SIDE_BY_SIDE))])


class _Transforms:
    """Blocks are point x patch x channel x lane."""

    def __init__(self, host: Resources, tiling: Tiling) -> None:
        self._host, self._tiling, self._axes = host, tiling, (tiling.down, tiling.across)
        self.lanes = LINE_BYTES // host.dtype.itemsize

    def _kernel(self, render: Callable[..., str], weights: Iterable[Weights]) -> Callable[..., bool]:
        """The function gives whether all results are finite."""
        compiled = kernel(render, self._host.dtype, self.lanes, *weights)

        def run(images: Array, block: Array, patches: Array, *bias: Array) -> bool:
            scratch = np.zeros((SCRATCH_VECTORS, self.lanes), images.dtype)
            strides = [each // images.itemsize for each in (images.strides[0], *block.strides[:3])]
            compiled(images, block, patches, scratch, len(images), len(patches), *strides, *bias)
            return math.isfinite(sum(scratch[1].tolist()))

        return run

    def of_inputs(self) -> Callable[..., bool]:
        return self._kernel(render_from_images, (axis.images for axis in self._axes))

    def of_gradients(self) -> Callable[..., bool]:
        return self._kernel(render_from_images, (axis.spread for axis in self._axes))

    def to_outputs(self) -> Callable[..., bool]:
        return self._kernel(render_to_images, (frozen(np.transpose(axis.spread)) for axis in self._axes))

    def block(self, outer: int, inner: int) -> Array:
        """An odd number of cache lines in each run keeps the runs out of each other's way."""
        return self._host.empty((self._tiling.points, outer, inner | 1, self.lanes))[:, :, :inner]


def _filter_transform(tiling: Tiling, dtype: np.dtype) -> Array:
    """Point x tap."""
    return np.kron(tiling.down.filters, tiling.across.filters).astype(dtype)


def _transformed_filters(host: Resources, tiling: Tiling, filters: Array, flipped: bool) -> Array:
    """Panel x point x (channel, row)."""
    weights = np.ascontiguousarray(_filter_transform(tiling, host.dtype)[:, :: -1 if flipped else 1])
    result = host.empty((-(-len(filters) // _ROWS), tiling.points, filters.shape[1] * _ROWS))

    def transform(part: slice) -> None:
        taps = pack(host, filters[part.start * _ROWS : part.stop * _ROWS], _ROWS, (2, 3, 1))
        stacked = np.broadcast_to(weights, (len(taps), *weights.shape))
        multiply(host, stacked, taps.reshape(len(taps), tiling.window.area, -1), result[part])

    host.threads.map(transform, pieces(len(result), filters[..., 0, 0].size // _WEIGHTS_PER_TASK))
    return result


def gather_and_multiply(
    host: Resources, tiling: Tiling, source: Array, weights: Array, bias: Array | None, target: Array, backward: bool
) -> bool:
    """As that of the direct method. Gives whether the result can be used."""
    transforms, (down, across) = _Transforms(host, tiling), tiling.window[1:]
    pads = (down.taps - 1 - down.pad, across.taps - 1 - across.pad) if backward else (down.pad, across.pad)
    if has_outliers(host, tiling, source, pads):
        return False
    reads = _patches(tiling, target.shape[1:3], source.shape[1:], pads, transforms.lanes)
    writes = _patches(tiling, target.shape[1:3], target.shape[1:], None, transforms.lanes)
    filters = _transformed_filters(host, tiling, weights, backward)
    shifts = np.zeros(len(target), host.dtype) if bias is None else bias
    blocks = pieces(
        len(reads), round(len(reads) / THRESHOLDS.winograd_block_patches / 2) * 2, 4 if len(reads) > 4 else 1
    )
    parts = pieces(len(target), 2 // len(blocks), _ROWS)
    of_inputs, to_outputs = transforms.of_inputs(), transforms.to_outputs()
    side_by_side = 4 if vector_registers() == 32 else 1
    multiply_points = kernel(render_products, host.dtype, transforms.lanes, _ROWS, side_by_side)

    def compute(task: tuple[slice, slice]) -> bool:
        block, part = task
        count, panels = block.stop - block.start, filters[part.start // _ROWS : -(-part.stop // _ROWS)]
        cells, products = transforms.block(count, len(source)), transforms.block(count, len(panels) * _ROWS)
        of_inputs(source, cells, reads[block])
        strides = [each.strides[1] // each.itemsize for each in (cells, products)]
        multiply_points(panels, cells, products, *cells.shape[:3], len(panels), *strides)
        return to_outputs(target[part], products, writes[block], shifts[part])

    return all(host.threads.map(compute, [(block, part) for block in blocks for part in parts]))


def filter_gradient(host: Resources, tiling: Tiling, images: Array, maps: Array) -> Array | None:
    """Filter x (channel, tap, tap), or None if the method does not suit the cells."""
    transforms, window = _Transforms(host, tiling), tiling.window
    pads, full = (window.down.pad, window.across.pad), (window.down.taps - 1, window.across.taps - 1)
    if has_outliers(host, tiling, images, pads) or has_outliers(
        host, tiling, maps, (full[0] - pads[0], full[1] - pads[1])
    ):
        return None
    reads = _patches(tiling, maps.shape[1:3], images.shape[1:], pads, transforms.lanes)
    writes = _patches(tiling, maps.shape[1:3], maps.shape[1:], None, transforms.lanes)
    blocks = pieces(len(reads), round(len(reads) / THRESHOLDS.winograd_gradient_block_patches / 2) * 2)
    shares, weights = min(_SHARES, len(blocks)), _filter_transform(tiling, host.dtype)
    parts = pieces(len(maps), 2 // shares, 8)

    of_inputs, of_gradients = transforms.of_inputs(), transforms.of_gradients()

    def by_channel(transform: Callable[..., bool], source: Array, patches: Array) -> Array:
        """Point x channel x (patch, lane)."""
        block = transforms.block(len(source), len(patches))
        transform(source, block.swapaxes(1, 2), patches)
        return block.reshape(tiling.points, len(source), -1)

    def partial_sum(task: tuple[slice, int]) -> Array:
        part, share = task
        products = host.empty((tiling.points, part.stop - part.start, len(images)))
        for number, block in enumerate(blocks[share::shares]):
            cells = by_channel(of_inputs, images, reads[block])
            spread = by_channel(of_gradients, maps[part], writes[block])
            multiply(host, spread, cells.swapaxes(1, 2), products, adds=number > 0)
        flat = products.reshape(tiling.points, -1).T
        return multiply(host, flat, weights, host.empty((len(flat), window.area)))

    totals = host.threads.map(partial_sum, [(part, share) for part in parts for share in range(shares)])
    result = host.empty((len(maps), len(images) * window.area))
    for number, part in enumerate(parts):
        np.copyto(cells := result[part].reshape(-1, window.area), totals[number * shares])
        for other in totals[number * shares + 1 : (number + 1) * shares]:
            cells += other
    return result if np.isfinite(result.sum()) else None
