"""Blocks of a matrix, by a launch that a batch can replay wherever the block lies."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

from dslc.backends.cuda.source import THREADS, blocks_for, by_value
from dslc.lops.placement import GPU
from dslc.ops import reorg
from dslc.values.matrix import Array, Shape

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device


@reorg.window.tune(GPU)
def window(device: Device, cells: Array, top: float, left: float, shape: Shape) -> Array:
    if cells.flags.c_contiguous:
        order, width, pitch, corner = "C", shape.cols, cells.shape[1], (top, left)
    else:
        order, width, pitch, corner = "F", shape.rows, cells.shape[0], (left, top)
    block = device.empty(shape, order)
    arguments = (cells, block, shape.cells, width, pitch, by_value(struct.pack("2d", *corner)))
    device.function("copy_block")((blocks_for(shape.cells),), (THREADS,), arguments)
    return block
