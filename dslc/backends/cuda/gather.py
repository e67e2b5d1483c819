"""Reads, replaces and adds to chosen rows, columns and cells."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dslc.backends.cuda.moves import copy_of, zeros
from dslc.backends.cuda.sorting import Runs, sorted_keys
from dslc.backends.cuda.views import area, area_of, launch, order_of, over_cells, view
from dslc.ops import cell, gather, scatter, top_k
from dslc.ops.op import GPU, IN_PLACE, kernel_for
from dslc.values.matrix import Array, Shape

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

PIECE = 256  # terms of a long sum, that one thread adds up


@kernel_for(GPU, gather.take)
def take(device: Device, cells: Array, positions: Array, axis: int) -> Array:
    shape = (len(cells), positions.size) if axis else (positions.size, cells.shape[1])
    return over_cells(device, "moves.take_lines", device.empty(shape, order_of(cells)), view(cells), positions, axis)


@kernel_for(GPU, gather.put)
def put(device: Device, cells: Array, lines: Array, positions: Array, axis: int) -> Array:
    return put_in_place(device, copy_of(device, cells), lines, positions, axis)


@kernel_for(IN_PLACE[GPU], gather.put)
def put_in_place(device: Device, cells: Array, lines: Array, positions: Array, axis: int) -> Array:
    over_cells(device, "moves.put_lines", lines, view(cells), positions, axis)
    return cells


@kernel_for(GPU, top_k.take_in_rows)
def take_in_rows(device: Device, cells: Array, columns: Array) -> Array:
    result = device.empty(columns.shape, order_of(cells, columns))
    return over_cells(device, "moves.take_in_rows", result, view(cells), view(columns))


@kernel_for(GPU, scatter.gather_cells)
def gather_cells(device: Device, cells: Array, rows: Array, cols: Array) -> Array:
    result = device.empty(cell.broadcast(Shape(*rows.shape), Shape(*cols.shape)), order_of(cells, rows, cols))
    return over_cells(device, "moves.gather_cells", result, view(cells), *cells.shape, view(rows), view(cols))


def _sorted_positions(device: Device, positions: Array) -> Runs:
    keys = device.xp.ndarray((positions.size,), "float64")
    launch(device, "sorting.row_keys", keys.size, keys, keys.size, positions)
    return sorted_keys(device, keys)


@kernel_for(GPU, gather.last_occurrences)
def last_occurrences(device: Device, positions: Array) -> Array:
    runs, result = _sorted_positions(device, positions), device.empty((positions.size, 1))
    launch(device, "sorting.last_occurrences", result.size, result, runs.struct)
    return result


def _add_sorted(device: Device, cells: Array, rows: Array, width: int, runs: Runs) -> Array:
    count = rows.size // width
    openings = device.xp.ndarray((-(-count // PIECE), width), "float64")
    launch(device, "sorting.sum_openings", openings.size, openings, area_of(openings), runs.struct, rows, PIECE)
    launch(device, "sorting.add_sorted", rows.size, cells, area(count, width), runs.struct, rows, PIECE, openings)
    return cells


@kernel_for(GPU, gather.add_rows)
def add_rows(device: Device, cells: Array, rows: Array, positions: Array) -> Array:
    return add_rows_in_place(device, copy_of(device, cells), rows, positions)


@kernel_for(IN_PLACE[GPU], gather.add_rows)
def add_rows_in_place(device: Device, cells: Array, rows: Array, positions: Array) -> Array:
    return _add_sorted(device, cells, rows, rows.shape[1], _sorted_positions(device, positions))


@kernel_for(GPU, scatter.scatter_cells)
def scatter_cells(device: Device, values: Array, rows: Array, cols: Array, shape: Shape) -> Array:
    result, keys = zeros(device, shape, order_of(values, rows, cols)), device.xp.ndarray((values.size,), "float64")
    launch(device, "sorting.cell_keys", keys.size, keys, area_of(values), view(rows), view(cols), area_of(result))
    return _add_sorted(device, result, values, 1, sorted_keys(device, keys))
