"""Matrix products, through CuPy's binding of cuBLAS. It takes blocks of matrices, and costs less per call than `@`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dslc.backends.cuda.source import THREADS, blocks_for
from dslc.ops import einsum, linalg
from dslc.ops.op import GPU, kernel_for
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

_DEFAULT_MATH, _TF32_MATH = 0, 3
_MIN_DEPTH_PER_PART = 512
_TILE_CELLS = 64 * 64  # of a result, for one block of cuBLAS's threads


class Block(NamedTuple):
    """A row-major matrix in device memory, or the transpose of one."""

    address: int
    pitch: int  # cells from one stored row to the next
    transposed: bool = False


def block_of(matrix: Array) -> Block:
    rows, cols = matrix.shape
    return Block(matrix.data.ptr, cols) if matrix.flags.c_contiguous else Block(matrix.data.ptr, rows, True)


class Blas:
    def __init__(self, cupy: Any, dtype: np.dtype, tf32: bool) -> None:
        cublas, prefix = cupy.cuda.cublas, "s" if dtype == np.float32 else "d"
        self._handle = cupy.cuda.Device().cublas_handle
        cublas.setMathMode(self._handle, _TF32_MATH if tf32 else _DEFAULT_MATH)
        self._gemm, self._batched = getattr(cublas, f"{prefix}gemm"), getattr(cublas, f"{prefix}gemmStridedBatched")
        self.call: Callable[..., None] = operator.call  # a recorder puts itself here
        self._factors = np.array([0, 1], dtype)
        self._zero = self._factors.ctypes.data
        self._one = self._zero + dtype.itemsize

    def gemm(self, rows: int, cols: int, depth: int, left: Block, right: Block, out: Block, add: bool = False) -> None:
        if max(rows, cols, depth) >= 2**31:
            raise MemoryError("this product is beyond 32-bit indices")
        # cuBLAS is column-major, so it computes the transposed product.
        self.call(
            self._gemm,
            *(self._handle, right.transposed, left.transposed, cols, rows, depth, self._one),
            *(right.address, right.pitch, left.address, left.pitch),
            *(self._one if add else self._zero, out.address, out.pitch),
        )

    def gemm_in_parts(self, rows: int, cols: int, depth: int, left: Block, right: Block, out: int, parts: int) -> None:
        """The products of `parts` successive stretches of `depth`, one after the other at `out`."""
        left_step, right_step = (
            depth * (left.pitch if left.transposed else 1),
            depth * (1 if right.transposed else right.pitch),
        )
        self.stacked_gemm(
            rows, cols, depth, (left, right, Block(out, cols)), (left_step, right_step, rows * cols), parts
        )

    def stacked_gemm(
        self, rows: int, cols: int, depth: int, blocks: Sequence[Block], steps: Sequence[int], count: int
    ) -> None:
        """`blocks` are the first left operand, right operand and result. Each lies its step before the next."""
        left, right, out = blocks
        if max(rows, cols, depth, count, *(block.pitch for block in blocks)) >= 2**31:
            raise MemoryError("this product is beyond 32-bit indices")
        self.call(
            self._batched,
            *(self._handle, right.transposed, left.transposed, cols, rows, depth, self._one),
            *(right.address, right.pitch, steps[1], left.address, left.pitch, steps[0]),
            *(self._zero, out.address, out.pitch, steps[2], count),
        )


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
        device.blas.stacked_gemm(rows, cols, depth, blocks, [each[longest] for each in strides], stack[longest])
    return result
