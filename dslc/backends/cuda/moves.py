"""Sequences, joins, triangles and scans."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from dslc.backends.cuda.views import area, launch, order_of, over_cells, packed, strided, strides_of, view
from dslc.ops import reorg, scans, structure
from dslc.ops.op import GPU, kernel_for
from dslc.values.matrix import Array, Shape

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

_FAR = 2**62  # a diagonal beyond any matrix
_LEAST_STRETCH = 32


def copy_of(device: Device, cells: Array) -> Array:
    return over_cells(device, "moves.copy_band", device.empty(cells.shape, order_of(cells)), view(cells), -_FAR, _FAR)


def zeros(device: Device, shape: Shape, order: str) -> Array:
    result = device.empty(shape, order)
    return over_cells(device, "moves.copy_band", result, view(result), 1, 0)


@kernel_for(GPU, reorg.sequence)
def sequence(device: Device, first: float, step: float, shape: Shape) -> Array:
    return over_cells(device, "moves.count_up", device.empty(shape), packed("2d", first, step))


def _joined(axis: int, order: str | None, device: Device, *parts: Array) -> Array:
    shape, corner = list(parts[0].shape), [0, 0]
    shape[axis] = sum(part.shape[axis] for part in parts)
    result = device.empty(tuple(shape), order := order or order_of(*parts))
    for part in parts:
        where = view(result, *corner), area(len(part), part.shape[1], order == "F")
        launch(device, "moves.copy_band", part.size, *where, view(part), -_FAR, _FAR)
        corner[axis] += part.shape[axis]
    return result


kernel_for(GPU, reorg.join_rows)(partial(_joined, 0, None))
kernel_for(GPU, reorg.join_columns)(partial(_joined, 1, None))
kernel_for(GPU, reorg.append_columns)(partial(_joined, 1, "F"))


@kernel_for(GPU, structure.triangle)
def triangle(device: Device, cells: Array, lower: bool, with_diagonal: bool) -> Array:
    gap = 0 if with_diagonal else 1
    band = (-_FAR, -gap) if lower else (gap, _FAR)
    return over_cells(device, "moves.copy_band", device.empty(cells.shape, order_of(cells)), view(cells), *band)


@kernel_for(GPU, structure.reverse_rows)
def reverse_rows(device: Device, cells: Array) -> Array:
    down, across = strides_of(cells)
    upside_down = strided(cells, (len(cells) - 1) * down, -down, across)
    return over_cells(device, "moves.copy_band", device.empty(cells.shape, order_of(cells)), upside_down, -_FAR, _FAR)


def _scanned(fold: int, device: Device, cells: Array, axis: int) -> Array:
    result = device.empty(cells.shape, order_of(cells))
    source, target = (cells.T, result.T) if axis == scans.ACROSS else (cells, result)
    length, lines = source.shape
    stretch = max(_LEAST_STRETCH, math.isqrt(length))
    count = -(-length // stretch)
    totals = device.xp.ndarray((count, lines), "float64")
    if count > 1:
        launch(device, "moves.fold_stretches", totals.size, totals, area(count - 1, lines), view(source), stretch, fold)
    where = view(target), area(count, lines)
    launch(device, "moves.scan_stretches", totals.size, *where, view(source), totals, length, stretch, fold)
    return result


kernel_for(GPU, scans.running_sum)(partial(_scanned, 0))
kernel_for(GPU, scans.running_minimum)(partial(_scanned, -1))
kernel_for(GPU, scans.running_maximum)(partial(_scanned, 1))
