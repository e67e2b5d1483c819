"""The tiles of a direct convolution that stay in registers, and the packing of their operands."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.windows.llvm_direct import render_packing
from dslc.backends.llvm.jit import vector_lanes, vector_registers

_TILES = {32: ((8, 2), (8, 1), (3, 4), (4, 2)), 16: ((6, 2), (8, 1), (4, 2))}  # rows and vectors, by the registers


class RegisterTile(NamedTuple):
    rows: int
    width: int

    def cost(self, rows: int, cols: int, lanes: int) -> float:
        """Of one step for a result of this size, in multiplications. Each sum waits four cycles for the one before."""
        vectors = self.width // lanes
        slots = max(self.rows * vectors, 1.15 * (self.rows + vectors), 8)
        return -(-rows // self.rows) * -(-cols // self.width) * slots * lanes


def register_tile(dtype: np.dtype, rows: int, cols: int) -> RegisterTile:
    lanes = vector_lanes(dtype)
    tiles = [RegisterTile(height, vectors * lanes) for height, vectors in _TILES[vector_registers()]]
    return min(tiles, key=lambda tile: tile.cost(rows, cols, lanes))


def panels_for(source: View, width: int) -> tuple[int, ...]:
    """Panel x the other three axes x lane, where the lanes are neighbours along the first axis."""
    return -(-len(source) // width), *source.shape[1:], width


def pack(tasks: Tasks, source: View, panels: View) -> View:
    axes = sorted((1, 2, 3), key=lambda axis: -abs(source.strides[axis]) if source.shape[axis] > 1 else -(2**62))
    is_turned = source.strides[axes[-1]] == 1 and 2 * source.shape[axes[-1]] >= tasks.lanes
    way = "copied" if source.strides[0] == 1 else "turned" if is_turned else "gathered"
    numbers = [each[axis] for each in (source.shape, source.strides) for axis in (0, *axes)]
    numbers += [panels.strides[axis] for axis in (*axes, 0)]
    tasks.run(render_packing, (panels.shape[-1], way, tasks.lanes), panels, source, *numbers)
    return panels
