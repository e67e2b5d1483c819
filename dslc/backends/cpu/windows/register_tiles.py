"""The tiles of a product that stay in registers, and the packing of their operands."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.windows.llvm_direct import render_packing
from dslc.backends.llvm.jit import kernel, vector_lanes, vector_registers
from dslc.values.matrix import Array


class RegisterTile(NamedTuple):
    rows: int
    width: int


def register_tile(dtype: np.dtype, rows: int, cols: int) -> RegisterTile | None:
    """The tile of a rows x cols result that the registers should hold, or None if too much of it would be idle."""

    def busy(tile: RegisterTile) -> float:
        return rows / (-(-rows // tile.rows) * tile.rows) * cols / (-(-cols // tile.width) * tile.width)

    lanes, registers = vector_lanes(dtype), vector_registers()
    wide, narrow = RegisterTile(8 if registers == 32 else 6, 2 * lanes), RegisterTile(8, lanes)
    # A narrow tile needs more loads for each multiplication.
    best = wide if busy(wide) >= 0.85 * busy(narrow) else narrow
    return best if busy(best) >= 0.7 else None


def pack(host: Resources, source: Array, width: int, nesting: tuple[int, int, int]) -> Array:
    """Panels of `width` along the first axis, as panel x the other three axes in the order `nesting` x lane."""
    sizes = [source.shape[axis] for axis in nesting]
    packed = host.empty((-(-len(source) // width), *sizes, width))
    axes = sorted(nesting, key=lambda axis: -abs(source.strides[axis]) if source.shape[axis] > 1 else -(2**62))
    size = source.itemsize
    kernel(render_packing, host.dtype, width, source.strides[0] == size)(
        packed,
        source,
        *(source.shape[axis] for axis in (0, *axes)),
        *(source.strides[axis] // size for axis in (0, *axes)),
        *(packed.strides[1 + nesting.index(axis)] // size for axis in axes),
        packed.strides[0] // size,
    )
    return packed
