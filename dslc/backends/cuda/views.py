"""How matrices are passed to the kernels that views.cuh stands in front of.

Those kernels neither wait nor allocate beyond what is asked of `Device`, so their launches can be replayed.
"""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

from dslc.backends.cuda.source import THREADS, blocks_for, by_value
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device


def packed(layout: str, *fields: float) -> Array:
    return by_value(struct.pack(layout, *fields))


def strides_of(cells: Array) -> tuple[int, int]:
    """In cells."""
    rows, cols = cells.shape
    down, across = (cols, 1) if cells.flags.c_contiguous else (1, rows)
    return down * (rows > 1), across * (cols > 1)


def strided(cells: Array, offset: int, down: int, across: int) -> Array:
    return packed("Qqq", cells.data.ptr + offset * cells.itemsize, down, across)


def view(cells: Array, top: int = 0, left: int = 0) -> Array:
    down, across = strides_of(cells)
    return strided(cells, top * down + left * across, down, across)


def area(rows: int, cols: int, by_column: bool = False) -> Array:
    return packed("3q", rows, cols, by_column)


def area_of(cells: Array) -> Array:
    rows, cols = cells.shape
    return area(rows, cols, not cells.flags.c_contiguous)


def order_of(*operands: Array) -> str:
    """The memory order that a plan expects of a result, unless its op says otherwise."""
    return "C" if all(each.flags.c_contiguous for each in operands) else "F"


def launch(device: Device, name: str, threads: int, *arguments: Any) -> None:
    device.function(name)((blocks_for(threads),), (THREADS,), arguments)


def over_cells(device: Device, name: str, cells: Array, *arguments: Any) -> Array:
    """Launches a thread for each cell, and gives the matrix."""
    launch(device, name, cells.size, view(cells), area_of(cells), *arguments)
    return cells
