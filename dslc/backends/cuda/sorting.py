"""Stable sorting, of rows by their keys and within each row."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dslc.backends.cuda.views import launch, order_of, over_cells, packed, view
from dslc.ops import selection, top_k
from dslc.ops.op import GPU, kernel_for
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

_FIRST_WIDTH = 64  # of the runs that are sorted by counting


class Runs:
    """Owns the memory of the struct of this name in sorting.cu."""

    def __init__(self, device: Device, lines: int, length: int, width: int, keep: int) -> None:
        self.line_pitch = min(length, -(-length // width) * min(width, keep))
        self.keys, self.offsets = (device.xp.ndarray((lines, self.line_pitch), each) for each in ("float64", "int32"))
        self.struct = packed("2Q4q", self.keys.data.ptr, self.offsets.data.ptr, length, width, keep, self.line_pitch)


def _sorted(device: Device, first_pass: str, keys: Array, shape: tuple[int, int], keep: int, descending: bool) -> Runs:
    """The first `keep` keys of each line, as one run."""
    (lines, length), width = shape, _FIRST_WIDTH
    if length >= 2**31:
        raise MemoryError("these keys are beyond 32-bit indices")
    runs = Runs(device, lines, length, width, keep)
    launch(device, first_pass, lines * length, runs.struct, lines, int(descending), keys)
    while width < length:
        width *= 2
        halves, runs = runs, Runs(device, lines, length, width, keep)
        launch(device, "sorting.merge_runs", halves.keys.size, runs.struct, lines, int(descending), halves.struct)
    return runs


def sorted_keys(device: Device, keys: Array, descending: bool = False) -> Runs:
    """The keys are doubles."""
    return _sorted(device, "sorting.runs_of_keys", keys, (1, keys.size), keys.size, descending)


def _sorted_by(device: Device, cells: Array, columns: tuple[int, ...], descending: bool) -> Runs:
    count, order = len(cells), None
    keys = device.xp.ndarray((count,), "float64")
    for column in reversed(columns):
        launch(device, "sorting.column_keys", count, keys, count, view(cells), column, 0 if order is None else order)
        runs = sorted_keys(device, keys, descending)
        if order is not None:
            launch(device, "sorting.follow_order", count, runs.struct, order)
        order = runs.offsets
    return runs


@kernel_for(GPU, selection.sorting_order)
def sorting_order(device: Device, cells: Array, columns: tuple[int, ...], descending: bool) -> Array:
    runs = _sorted_by(device, cells, columns, descending)
    return over_cells(device, "sorting.positions_of", device.empty((len(cells), 1)), runs.struct)


@kernel_for(GPU, selection.sort_rows)
def sort_rows(device: Device, cells: Array, columns: tuple[int, ...], descending: bool) -> Array:
    runs, result = _sorted_by(device, cells, columns, descending), device.empty(cells.shape, order_of(cells))
    return over_cells(device, "sorting.rows_in_order", result, view(cells), runs.struct)


@kernel_for(GPU, top_k.top_columns)
def top_columns(device: Device, cells: Array, k: int) -> Array:
    runs = _sorted(device, "sorting.runs_of_rows", view(cells), cells.shape, k, descending=True)
    return over_cells(device, "sorting.positions_of", device.empty((len(cells), k), order_of(cells)), runs.struct)
