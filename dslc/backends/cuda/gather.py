"""Changes chosen rows of a matrix on the device."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dslc.backends.cuda.source import THREADS, blocks_for
from dslc.ops import gather
from dslc.ops.op import GPU, IN_PLACE, kernel_for
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

kernel_for(IN_PLACE[GPU], gather.put)(gather.put_in_place)


@kernel_for(GPU, gather.add_rows)
def add_rows(device: Device, cells: Array, rows: Array, positions: Array) -> Array:
    return add_rows_in_place(device, cells.copy(), rows, positions)


@kernel_for(IN_PLACE[GPU], gather.add_rows)
def add_rows_in_place(device: Device, cells: Array, rows: Array, positions: Array) -> Array:
    """Sorting gives each position's rows to one thread, in order. Atomic sums would differ from run to run."""
    offsets = gather.offsets_of(positions)
    arguments = (cells, rows, offsets, offsets.argsort(), *rows.shape)
    device.function("add_rows")((blocks_for(rows.size),), (THREADS,), arguments)
    return cells
