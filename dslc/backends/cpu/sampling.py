"""Random matrices, one block to a thread."""

from __future__ import annotations

from dslc.backends.cpu.resources import Resources
from dslc.ops import random
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import Array, Shape


@kernel_for(CPU, random.rand)
def rand(
    host: Resources, seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: str | random.Source
) -> Array:
    result = host.empty(shape)
    host.threads.map(
        lambda block: random.fill_block(result, block, low, high, sparsity, pdf), random.blocks(shape, seed)
    )
    return result
