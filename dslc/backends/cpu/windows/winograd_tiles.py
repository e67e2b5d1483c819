"""The arithmetic of Winograd's convolution (Lavin and Gray, 2016), and its patches.

Along one axis, `outputs` results of a filter are `spread.T @ ((filters @ taps) * (images @ patch))`. That takes one
multiplication for each cell of the patch, and not one for each tap of each result.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from dslc.ops.windows import Window
from dslc.values.matrix import Array

Weights: TypeAlias = tuple[tuple[float, ...], ...]

LINE_BYTES = 64  # the images that are transformed side by side fill one cache line
_OUTSIDE = -(1 << 48)
_LINES_SIDE_BY_SIDE = 4
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
_MAX_OUTPUTS = 4
_MAX_PATCH = {8: 8, 4: 6}  # by the size of a cell; rounding errors grow quickly with the patch


class Transform(NamedTuple):
    images: Weights  # patch x patch
    filters: Weights  # patch x taps
    spread: Weights  # patch x outputs

    @property
    def patch(self) -> int:
        return len(self.images)

    @property
    def outputs(self) -> int:
        return len(self.spread[0])


def frozen(matrix: Array) -> Weights:
    return tuple(tuple(map(float, row)) for row in matrix)


@cache
def _transform(outputs: int, taps: int) -> Transform:
    """Multiplies polynomials by their values at some points, and at infinity."""
    points = np.array(_POINTS[: outputs + taps - 2], float)
    others = [np.delete(points, number) for number in range(len(points))]
    images = [np.append(np.atleast_1d(np.poly(roots))[::-1], 0) for roots in others]
    scales = [*(np.prod(point - roots) for point, roots in zip(points, others, strict=True)), 1]

    def values(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    last = np.atleast_1d(np.poly(points))[::-1]
    return Transform(frozen([*images, last]), frozen(values(taps) / np.c_[scales]), frozen(values(outputs)))


class Tiling(NamedTuple):
    window: Window
    down: Transform
    across: Transform

    @property
    def points(self) -> int:
        return self.down.patch * self.across.patch


def tiling_of(window: Window, itemsize: int) -> Tiling | None:
    axes = (window.down, window.across)
    if window.area == 1 or any(axis.stride > 1 or axis.taps >= _MAX_PATCH[itemsize] for axis in axes):
        return None
    outputs = [min(_MAX_OUTPUTS, _MAX_PATCH[itemsize] + 1 - axis.taps) if axis.taps > 1 else 1 for axis in axes]
    return Tiling(window, *(_transform(count, axis.taps) for count, axis in zip(outputs, axes, strict=True)))


def _patches(
    tiling: Tiling, covered: Sequence[int], shape: Sequence[int], pads: Sequence[int] | None, lanes: int
) -> Array:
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


def patches_of(
    tiling: Tiling, source: Sequence[int], target: Sequence[int], backward: bool, lanes: int
) -> tuple[Array, Array]:
    """Those that are read from maps of the shape `source`, which ends with the images, and those that are written.

    A patch has the offsets of its rows and of its columns, far below 0 outside the map, and then its number of lanes.
    """
    pads = [axis.taps - 1 - axis.pad if backward else axis.pad for axis in tiling.window[1:]]
    return _patches(tiling, target, source, pads, lanes), _patches(tiling, target, (*target, source[2]), None, lanes)
