"""What each method of convolution costs, in multiplications. The weights are fitted to benchmarks/convolutions.py."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dslc.backends.cpu.windows.register_tiles import register_tile
from dslc.backends.cpu.windows.taps import forward_taps
from dslc.backends.cpu.windows.winograd_tiles import LINE_BYTES, tiling_of
from dslc.backends.llvm.jit import vector_lanes
from dslc.ops.windows import Window

PRODUCT, DIRECT, WINOGRAD = "product", "direct", "Winograd"
_UNFOLDING, _TURNING = 8, 12  # a cell of the columns, forward and for the filters' gradient
_PADDING = 40  # a cell of the images
_PACKING, _GRADIENT_PACKING = 20, 100  # a cell of the images or the maps, in the direct method
_TRANSFORM, _GRADIENT_TRANSFORM = 25, 35  # a point of a patch
_WEIGHT, _WINOGRAD_WEIGHT = 150, 30  # rearranging one, and each of its points


def taps_met(window: Window) -> int:
    """By all windows of one channel of one image."""
    return math.prod(sum(len(forward_taps(axis, target)) for target in range(axis.out)) for axis in window[1:])


class Layer(NamedTuple):
    window: Window
    images: int
    filters: int
    dtype: np.dtype

    @property
    def _weights(self) -> int:
        return self.filters * self.window.channels * self.window.area

    @property
    def _cells(self) -> tuple[int, int]:
        """Of the images, and of the maps."""
        window = self.window
        return self.images * window.channels * window.pixels, self.images * self.filters * window.out_pixels

    def _in_tiles(self, rows: int, cols: int) -> float:
        return register_tile(self.dtype, rows, cols).cost(rows, cols, vector_lanes(self.dtype))

    def _winograd(self, backward: bool, per_point: int) -> dict[str, float]:
        if (tiling := tiling_of(self.window, self.dtype.itemsize)) is None:
            return {}
        sides = [axis.size if backward else axis.out for axis in self.window[1:]]
        channels, lanes = self.window.channels, LINE_BYTES // self.dtype.itemsize
        patches = math.prod(-(-side // each.outputs) for side, each in zip(sides, tiling[1:], strict=True))
        per_column = channels * self.filters + per_point * (channels + self.filters)
        columns = patches * -(-self.images // lanes) * lanes
        return {WINOGRAD: tiling.points * (columns * per_column + _WINOGRAD_WEIGHT * channels * self.filters)}

    def gathering_costs(self, backward: bool) -> dict[str, float]:
        """Of the convolution, or of the gradient of its images."""
        window, images = self.window, self.images
        sources, targets = (self.filters, window.channels) if backward else (window.channels, self.filters)
        costs = self._winograd(backward, _TRANSFORM)
        costs[DIRECT] = taps_met(window) * sources * self._in_tiles(targets, images)
        costs[DIRECT] += _PACKING * sum(self._cells) + _WEIGHT * self._weights
        if not backward or window.down.stride == window.across.stride == 1:
            columns = sources * window.area * (window.pixels if backward else window.out_pixels) * images
            costs[PRODUCT] = columns * (targets + _UNFOLDING) + _PACKING * sum(self._cells)
            costs[PRODUCT] += _PADDING * min(self._cells[backward], columns) + _WEIGHT * self._weights * backward
        return costs

    def filter_gradient_costs(self) -> dict[str, float]:
        window, lanes = self.window, vector_lanes(self.dtype)
        costs = self._winograd(False, _GRADIENT_TRANSFORM)
        costs[DIRECT] = taps_met(window) * self.images * self._in_tiles(self.filters, window.channels)
        costs[DIRECT] += _GRADIENT_PACKING * sum(self._cells) + _WEIGHT * self._weights
        columns = -(-window.channels * window.area // lanes) * lanes * window.out_pixels * self.images
        costs[PRODUCT] = columns * (self.filters + _TURNING) + _PADDING * min(self._cells[0], columns)
        return costs
