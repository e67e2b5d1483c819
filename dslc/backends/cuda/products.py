"""Matrix products, as calls of cuBLAS."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import numpy as np

from dslc.backends.cuda.blas import Block, block_of, is_thin
from dslc.backends.cuda.source import THREADS, blocks_for, channel_grid
from dslc.ops import einsum, linalg
from dslc.ops.op import GPU, kernel_for
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

_MIN_DEPTH_PER_PART = 512
_TILE_CELLS = 64 * 64  # of a result, for one block of cuBLAS's threads
_ALIGNED_CELLS = 8  # in bfloat16; tensor cores are slow on rows that start elsewhere


def rounded(device: Device, block: Block, rows: int, cols: int) -> Block:
    """The block itself, or in a run that rounds to bfloat16, a copy in that."""
    if block.rounded is not None or not device.rounds_to_bfloat16:
        return block
    if block.transposed:
        rows, cols = cols, rows
    pitch = cols + -cols % _ALIGNED_CELLS
    copy = device.xp.ndarray((rows, pitch), np.uint16)
    sizes = (1, rows * cols, 0, 0) if block.pitch == cols == pitch else (rows, cols, block.pitch, pitch)
    grid = channel_grid(device.full_grid, -(-sizes[1] // 4), sizes[0])
    device.function("round_block")(grid, (THREADS,), (block.address, copy, *sizes))
    return Block(copy.data.ptr, pitch, block.transposed, copy)


def moved_on(device: Device, block: Block, cells: int) -> Block:
    itemsize = device.dtype.itemsize if block.rounded is None else block.rounded.itemsize
    return block._replace(address=block.address + cells * itemsize)


def multiply(device: Device, rows: int, cols: int, depth: int, left: Block, right: Block, out: Block) -> None:
    """A deep product with a small result would keep few processors busy, so it is summed from parts."""
    parts = min(device.full_grid // 2 // -(-rows * cols // _TILE_CELLS), depth // _MIN_DEPTH_PER_PART)
    parts = next((count for count in range(parts, max(parts // 3, 3), -1) if depth % count == 0), 1)
    if parts == 1 or parts * rows * cols > device.scratch_cells:
        device.blas.gemm(rows, cols, depth, left, right, out)
        return
    partials = device.empty((parts, rows * cols))
    device.blas.gemm_in_parts(rows, cols, depth // parts, left, right, partials.data.ptr, parts)
    sum_parts(device, partials, cols, out)


def sum_parts(device: Device, parts: Array, cols: int, out: Block) -> None:
    """Each row of `parts` is a matrix of `cols` columns."""
    count, cells = parts.shape
    device.function("sum_parts")((blocks_for(cells),), (THREADS,), (parts, out.address, count, cells, cols, out.pitch))


@kernel_for(GPU, linalg.matmul)
def matmul(device: Device, left: Array, right: Array) -> Array:
    (rows, depth), cols = left.shape, right.shape[1]
    result = device.empty((rows, cols))
    first, second = block_of(left), block_of(right)
    if not is_thin(rows, cols):  # or else rounding would take longer than the product
        first, second = rounded(device, first, rows, depth), rounded(device, second, depth, cols)
    multiply(device, rows, cols, depth, first, second, Block(result.data.ptr, cols))
    return result


@kernel_for(GPU, einsum.stacked_product)
def stacked_product(device: Device, left: Array, right: Array, equation: einsum.Equation) -> Array:
    """cuBLAS steps along one axis of the stack, so each place along the others takes a call."""
    stack, rows, cols, depth, strides = einsum.stacking_of(equation)
    result, longest = device.empty(equation.result.shape), stack.index(max(stack))
    wholes = [Block(cells.data.ptr, cells.size) for cells in (left, right, result)]
    if not is_thin(rows, cols):
        wholes[:2] = [rounded(device, whole, 1, whole.pitch) for whole in wholes[:2]]
    for place in np.ndindex(*stack[:longest], 1, *stack[longest + 1 :]):
        blocks = []
        for whole, (*along, down, across), width in zip(wholes, strides, (depth, cols, cols), strict=True):
            block = moved_on(device, whole, sum(map(operator.mul, place, along)))
            blocks.append(block._replace(pitch=max(down, width) if across == 1 else across, transposed=across != 1))
        device.blas.stacked_gemm(rows, cols, depth, blocks, [each[longest] for each in strides], stack[longest])
    return result
