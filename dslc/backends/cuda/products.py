"""Matrix products, as calls of cuBLAS."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dslc.backends.cuda.blas import Block, block_of, is_thin
from dslc.backends.cuda.source import THREADS, blocks_for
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
    return _rounded_stack(device, block, rows, cols, 0, 1)[0]


def _rounded_stack(device: Device, block: Block, rows: int, cols: int, step: int, count: int) -> tuple[Block, int]:
    """Its first block, and the step to the next."""
    if block.rounded is not None or not device.rounds_to_bfloat16:
        return block, step
    if block.transposed:
        rows, cols = cols, rows
    count, pitch = count if step else 1, cols + -cols % _ALIGNED_CELLS
    copy = device.xp.ndarray((count * rows, pitch), np.uint16)
    across = min(THREADS, 1 << ((cols - 1) // 4).bit_length())
    down = THREADS // across
    grid = (-(-cols // (4 * across)), min(-(-count * rows // down), 4 * device.full_grid))
    sizes = (count, step, rows, cols, block.pitch, pitch)
    device.function("round_blocks")(grid, (across, down), (block.address, copy, *sizes))
    return Block(copy.data.ptr, pitch, block.transposed, copy), rows * pitch if step else 0


def moved_on(device: Device, block: Block, cells: int) -> Block:
    itemsize = device.dtype.itemsize if block.rounded is None else block.rounded.itemsize
    return block._replace(address=block.address + cells * itemsize)


def multiply(device: Device, rows: int, cols: int, depth: int, left: Block, right: Block, out: Block) -> None:
    """A deep product with a small result would keep few processors busy, so it is summed from parts."""
    if not is_thin(rows, cols):  # or else rounding would take longer than the product
        left, right = rounded(device, left, rows, depth), rounded(device, right, depth, cols)
    parts = min(device.full_grid // 2 // -(-rows * cols // _TILE_CELLS), depth // _MIN_DEPTH_PER_PART)
    parts = next((count for count in range(parts, max(parts // 3, 3), -1) if depth % count == 0), 1)
    if parts == 1 or parts * rows * cols > device.scratch_cells:
        device.blas.gemm(rows, cols, depth, left, right, out)
        return
    partials = device.empty((parts, rows * cols))
    device.blas.gemm_in_parts(rows, cols, depth // parts, left, right, partials.data.ptr, parts)
    sum_parts(device, partials, cols, out)


def multiply_stacks(
    device: Device, rows: int, cols: int, depth: int, blocks: Sequence[Block], steps: Sequence[int], count: int
) -> None:
    """As `Blas.stacked_gemm`, in the precision of the run."""
    if not is_thin(rows, cols):
        left, left_step = _rounded_stack(device, blocks[0], rows, depth, steps[0], count)
        right, right_step = _rounded_stack(device, blocks[1], depth, cols, steps[1], count)
        blocks, steps = (left, right, blocks[2]), (left_step, right_step, steps[2])
    device.blas.stacked_gemm(rows, cols, depth, blocks, steps, count)


def sum_parts(device: Device, parts: Array, cols: int, out: Block) -> None:
    """Each row of `parts` is a matrix of `cols` columns."""
    count, cells = parts.shape
    device.function("sum_parts")((blocks_for(cells),), (THREADS,), (parts, out.address, count, cells, cols, out.pitch))


@kernel_for(GPU, linalg.matmul)
def matmul(device: Device, left: Array, right: Array) -> Array:
    (rows, depth), cols = left.shape, right.shape[1]
    result = device.empty((rows, cols))
    multiply(device, rows, cols, depth, block_of(left), block_of(right), Block(result.data.ptr, cols))
    return result


@kernel_for(GPU, einsum.stacked_product)
def stacked_product(device: Device, left: Array, right: Array, equation: einsum.Equation) -> Array:
    """cuBLAS steps along one axis of the stack, so each place along the others takes a call."""
    stack, rows, cols, depth, strides = einsum.stacking_of(equation)
    result, longest = device.empty(equation.result.shape), stack.index(max(stack))
    for place in np.ndindex(*stack[:longest], 1, *stack[longest + 1 :]):
        blocks = []
        for cells, (*along, down, across), width in zip(
            (left, right, result), strides, (depth, cols, cols), strict=True
        ):
            address = cells.data.ptr + sum(map(operator.mul, place, along)) * device.dtype.itemsize
            blocks.append(Block(address, max(down, width)) if across == 1 else Block(address, across, transposed=True))
        multiply_stacks(device, rows, cols, depth, blocks, [each[longest] for each in strides], stack[longest])
    return result
