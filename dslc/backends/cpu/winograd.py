"""Convolution and its gradients by Winograd's method, one block of patches at a time.

The method would smear an Inf or a NaN over a whole patch, so such a result is reported, and left to the direct one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from dslc.backends.cpu.llvm_winograd import SCRATCH_VECTORS, render_from_images, render_to_images
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.window_kernels import kernel
from dslc.backends.cpu.winograd_tiles import LINE_BYTES, Tiling, Weights, frozen
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cpu.host import Host

_PATCHES_PER_BLOCK = 16
_PATCHES_PER_GRADIENT_BLOCK = 32
_OUTSIDE = -(1 << 48)
_SHARES = 4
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
    # Neighbouring patches overlap, so a few images go through the whole map before the next ones start.
    first, row, col = np.indices((-(-images // lanes), len(offsets[0]), len(offsets[1]))).reshape(3, -1)
    first *= lanes
    order = np.argsort(
        first // (4 * lanes) * (row.max() + 1) * (col.max() + 1) + row * (col.max() + 1) + col, kind="stable"
    )
    table = np.c_[offsets[0][row] + first[:, None], offsets[1][col], np.minimum(lanes, images - first)]
    return np.ascontiguousarray(table[order])


class _Transforms:
    """For one task."""

    def __init__(self, host: Host, tiling: Tiling) -> None:
        self._host, self._tiling = host, tiling
        self.lanes = LINE_BYTES // host.dtype.itemsize

    def block(self, channels: int, patches: Array) -> Array:
        """Point x channel x column. An odd number of cache lines for each keeps the points out of each other's way."""
        cells = self._host.empty((channels, self._tiling.points, (len(patches) | 1) * self.lanes))
        return cells[..., : len(patches) * self.lanes].swapaxes(0, 1)

    def _run(
        self, render: Callable[..., str], weights: Sequence[Weights], images: Array, block: Array, *rest: Array
    ) -> Array:
        patches, scratch = rest[0], np.zeros((SCRATCH_VECTORS, self.lanes), images.dtype)
        strides = (each // images.itemsize for each in (images.strides[0], block.strides[1], block.strides[0]))
        call = kernel(render, images.dtype, self.lanes, *weights)
        call(images, block, patches, scratch, len(images), len(patches), *strides, *rest[1:])
        return scratch[1]

    def from_images(self, images: Array, patches: Array, down: Weights, across: Weights) -> Array:
        block = self.block(len(images), patches)
        self._run(render_from_images, (down, across), images, block, patches)
        return block

    def to_images(self, block: Array, images: Array, patches: Array, bias: Array) -> bool:
        """Whether all results are finite."""
        weights = [frozen(np.transpose(each.spread)) for each in (self._tiling.down, self._tiling.across)]
        return bool(np.isfinite(self._run(render_to_images, weights, images, block, patches, bias)).all())


def _filter_transform(tiling: Tiling, dtype: np.dtype) -> Array:
    """Point x tap."""
    return np.kron(tiling.down.filters, tiling.across.filters).astype(dtype)


def _transformed_filters(host: Host, tiling: Tiling, filters: Array, flipped: bool) -> Array:
    """Point x filter x channel."""
    weights, taps = _filter_transform(tiling, host.dtype), filters.reshape(-1, tiling.window.area)
    weights, result = weights[:, ::-1].copy() if flipped else weights, host.empty((tiling.points, len(taps)))
    parts = pieces(len(taps), len(taps) // _WEIGHTS_PER_TASK, 16)
    host.threads.map(lambda part: np.matmul(weights, taps[part].T, out=result[:, part]), parts)
    return result.reshape(-1, *filters.shape[:2])


def gather_and_multiply(
    host: Host, tiling: Tiling, source: Array, weights: Array, bias: Array | None, target: Array, backward: bool
) -> bool:
    """As that of the direct method. Gives whether the result can be used."""
    transforms, (down, across) = _Transforms(host, tiling), tiling.window[1:]
    pads = (down.taps - 1 - down.pad, across.taps - 1 - across.pad) if backward else (down.pad, across.pad)
    reads = _patches(tiling, target.shape[1:3], source.shape[1:], pads, transforms.lanes)
    writes = _patches(tiling, target.shape[1:3], target.shape[1:], None, transforms.lanes)
    filters = _transformed_filters(host, tiling, weights.swapaxes(0, 1) if backward else weights, backward)
    filters = filters.swapaxes(1, 2) if backward else filters
    shifts = np.zeros(len(target), host.dtype) if bias is None else bias
    blocks = pieces(len(reads), round(len(reads) / _PATCHES_PER_BLOCK / 2) * 2)
    parts = pieces(len(target), 2 // len(blocks), 8)

    def compute(task: tuple[slice, slice]) -> bool:
        block, part = task
        cells = transforms.from_images(source, reads[block], tiling.down.images, tiling.across.images)
        products = np.matmul(filters[:, part], cells, out=transforms.block(part.stop - part.start, reads[block]))
        return transforms.to_images(products, target[part], writes[block], shifts[part])

    return all(host.threads.map(compute, [(block, part) for block in blocks for part in parts]))


def filter_gradient(host: Host, tiling: Tiling, images: Array, maps: Array) -> Array | None:
    """Filter x (channel, tap, tap), or None if it is not finite."""
    transforms, window = _Transforms(host, tiling), tiling.window
    reads = _patches(tiling, maps.shape[1:3], images.shape[1:], (window.down.pad, window.across.pad), transforms.lanes)
    writes = _patches(tiling, maps.shape[1:3], maps.shape[1:], None, transforms.lanes)
    blocks = pieces(len(reads), round(len(reads) / _PATCHES_PER_GRADIENT_BLOCK / 2) * 2)
    shares, weights = min(_SHARES, len(blocks)), _filter_transform(tiling, host.dtype)
    parts = pieces(len(maps), 2 // shares, 8)

    def partial_sum(task: tuple[slice, int]) -> Array:
        (part, share), total = task, None
        for block in blocks[share::shares]:
            cells = transforms.from_images(images, reads[block], tiling.down.images, tiling.across.images)
            spread = transforms.from_images(maps[part], writes[block], tiling.down.spread, tiling.across.spread)
            products = np.matmul(spread, cells.swapaxes(1, 2), out=host.empty((*spread.shape[:2], len(images))))
            flat = products.reshape(tiling.points, -1).T
            taps = np.matmul(flat, weights, out=host.empty((len(flat), window.area)))
            total = taps if total is None else np.add(total, taps, out=total)
        return total

    totals = host.threads.map(partial_sum, [(part, share) for part in parts for share in range(shares)])
    result = host.empty((len(maps), len(images) * window.area))
    for number, part in enumerate(parts):
        np.copyto(cells := result[part].reshape(-1, window.area), totals[number * shares])
        for other in totals[number * shares + 1 : (number + 1) * shares]:
            cells += other
    return result if np.isfinite(result.sum()) else None
