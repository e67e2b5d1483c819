"""Random matrices, with the same numbers as on the CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dslc.backends.cuda.views import launch, packed
from dslc.ops import random
from dslc.ops.op import GPU, kernel_for
from dslc.values.matrix import Array, Shape

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

_CELLS_PER_THREAD = 8
_PICKS_PER_THREAD = 512  # where a cell depends on those before it, so that a thread adds up the counts of all those


@kernel_for(GPU, random.rand)
def rand(device: Device, seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: str) -> Array:
    """The seed is under 2^48, so that a double holds it. Normal cells must all be drawn."""
    side = random.BLOCK_SIDE
    blocks, cells = -(-shape.rows // side) * -(-shape.cols // side), min(shape.rows, side) * min(shape.cols, side)
    draw = packed("4d4q", seed, low, high, sparsity, *shape, side, pdf == "normal")
    short, long = (-(-cells // length) for length in (_CELLS_PER_THREAD, _PICKS_PER_THREAD))
    result, seeds = device.empty(shape), device.xp.ndarray((blocks,), "uint64")
    launch(device, "sampling.seed_blocks", 1, seeds, blocks, draw)
    launch(device, "sampling.draw_cells", blocks * short, result, seeds, draw, _CELLS_PER_THREAD, short)
    if pdf == "uniform":
        counts = device.xp.ndarray((blocks, long), "float64")
        launch(device, "sampling.count_picks", counts.size, counts, seeds, draw, _PICKS_PER_THREAD, long)
        launch(device, "sampling.draw_picked", counts.size, result, seeds, draw, _PICKS_PER_THREAD, long, counts)
    return result
