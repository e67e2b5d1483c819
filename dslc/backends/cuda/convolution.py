"""Convolution of column-major images and its gradients, as products with a matrix of gathered columns.

That matrix has a row for each channel and tap. It is made a few rows at a time, to stay within the scratch budget.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from dslc.backends.cuda.blas import Block
from dslc.backends.cuda.products import moved_on, multiply, rounded
from dslc.backends.cuda.source import THREADS, blocks_for, channel_grid, geometry
from dslc.ops import nn
from dslc.ops.op import GPU, kernel_for
from dslc.ops.windows import Window
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

Taps = tuple[int, int]  # down and across


class _Columns:
    def __init__(self, device: Device, window: Window, images: Array, is_operand: bool = True) -> None:
        self._device, self._window, self._images = device, window, images
        self._geometry = geometry(window, len(images))
        self.depth, self.width = window.channels * window.area, window.out_pixels * len(images)
        # Under a 1x1 filter the images are their own columns.
        self._rows = self.depth if window.pointwise else max(1, min(self.depth, device.scratch_cells // self.width))
        self._rounds = rounds = is_operand and device.rounds_to_bfloat16
        if window.pointwise:
            self._buffer, self.block = images, Block(images.data.ptr, self.width)
            if rounds:
                self.block = rounded(device, self.block, self.depth, self.width)
        else:
            self._buffer = device.xp.ndarray((self._rows, self.width), np.uint16 if rounds else device.dtype)
            self.block = Block(self._buffer.data.ptr, self.width, rounded=self._buffer if rounds else None)

    def stretches(self) -> Iterator[tuple[int, int]]:
        return ((first, min(first + self._rows, self.depth)) for first in range(0, self.depth, self._rows))

    def gather(self, first: int, stop: int) -> None:
        name = "gather_rounded_columns" if self._rounds else "gather_columns"
        self._launch(name, self.width, (self._images, self._buffer), first, stop)

    def sum_into_images(self, first: int, stop: int) -> None:
        self._launch("sum_columns", self._window.pixels * len(self._images), (self._buffer, self._images), first, stop)

    def _launch(self, name: str, cells: int, arrays: tuple[Array, Array], first: int, stop: int) -> None:
        if self._buffer is not self._images:
            grid = channel_grid(self._device.full_grid, cells, -((first - stop) // self._window.area))
            self._device.function(name)(grid, (THREADS,), (*arrays, self._geometry, first, stop))


def _operand(device: Device, cells: Array, rows: int) -> Block:
    """Filters or maps, with a row for each filter."""
    cols = cells.size // rows
    return rounded(device, Block(cells.data.ptr, cols), rows, cols)


@kernel_for(GPU, nn.conv2d_bias)
def conv2d_bias(device: Device, images: Array, filters: Array, bias: Array | None, window: Window) -> Array:
    count = len(filters)
    result = device.empty((len(images), count * window.out_pixels), "F")
    columns = _Columns(device, window, images)
    if bias is not None:
        grid = channel_grid(device.full_grid, columns.width, count)
        device.function("spread_bias")(grid, (THREADS,), (bias, result, count, columns.width))
    weights, maps = _operand(device, filters, count), Block(result.data.ptr, columns.width)
    for first, stop in columns.stretches():
        columns.gather(first, stop)
        add = first > 0 or bias is not None
        device.blas.gemm(count, columns.width, stop - first, moved_on(device, weights, first), columns.block, maps, add)
    return result


@kernel_for(GPU, nn.conv2d)
def conv2d(device: Device, images: Array, filters: Array, window: Window) -> Array:
    return conv2d_bias(device, images, filters, None, window)


@kernel_for(GPU, nn.conv2d_backward_data)
def conv2d_backward_data(device: Device, filters: Array, gradients: Array, window: Window) -> Array:
    result = device.empty((len(gradients), window.channels * window.pixels), "F")
    columns = _Columns(device, window, result, is_operand=False)
    weights, maps = _operand(device, filters, len(filters)), _operand(device, gradients, len(filters))
    for first, stop in columns.stretches():
        stretch = moved_on(device, weights, first)._replace(transposed=True)
        device.blas.gemm(stop - first, columns.width, len(filters), stretch, maps, columns.block)
        columns.sum_into_images(first, stop)
    return result


@kernel_for(GPU, nn.conv2d_backward_filter)
def conv2d_backward_filter(device: Device, images: Array, gradients: Array, filter_count: int, window: Window) -> Array:
    result = device.empty((filter_count, window.channels * window.area))
    columns = _Columns(device, window, images)
    maps, gathered = _operand(device, gradients, filter_count), columns.block._replace(transposed=True)
    out = Block(result.data.ptr, columns.depth)
    for first, stop in columns.stretches():
        columns.gather(first, stop)
        multiply(device, filter_count, stop - first, columns.width, maps, gathered, moved_on(device, out, first))
    return result


def _move_taps(device: Device, filters: Array, channels: int, new: Taps, old: Taps, first: Taps) -> Array:
    result = device.empty((len(filters), channels * new[0] * new[1]))
    device.function("move_taps")(
        (blocks_for(result.size),), (THREADS,), (filters, result, result.size, *new, *old, *first)
    )
    return result


@kernel_for(GPU, nn.crop_taps)
def crop_taps(device: Device, filters: Array, window: Window, rows: range, cols: range) -> Array:
    whole = (window.down.taps, window.across.taps)
    return _move_taps(device, filters, window.channels, (len(rows), len(cols)), whole, (rows.start, cols.start))


@kernel_for(GPU, nn.pad_taps)
def pad_taps(device: Device, cropped: Array, window: Window, rows: range, cols: range) -> Array:
    whole = (window.down.taps, window.across.taps)
    return _move_taps(device, cropped, window.channels, whole, (len(rows), len(cols)), (-rows.start, -cols.start))
