"""Random matrices, with the same numbers as on the CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dslc.backends.cuda.source import THREADS, blocks_for
from dslc.ops import random
from dslc.ops.generators import JavaRandom
from dslc.ops.op import GPU, kernel_for
from dslc.values.matrix import Array, Shape

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device


@kernel_for(GPU, random.rand)
def rand(
    device: Device, seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: str | random.Source
) -> Array:
    if sparsity < 1 or pdf not in ("uniform", "normal"):
        # A cell's place in the stream then depends on all the cells before it.
        return device.upload(random.rand.kernel(np, seed, low, high, sparsity, shape, pdf).astype(device.dtype))
    result = device.empty(shape)
    for block in random.blocks(shape, seed):
        where = (block.top * shape.cols + block.left, *block.shape, shape.cols)
        arguments = (result, *where, JavaRandom(block.seed).state, int(pdf == "normal"), low, high)
        device.function("draw_block")((blocks_for(block.shape.cells // 2 + 1),), (THREADS,), arguments)
    return result
