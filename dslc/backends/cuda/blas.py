"""CuPy's binding of cuBLAS. It takes blocks of matrices, and costs less per call than `@`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dslc.values.matrix import Array

_DEFAULT_MATH, _TF32_MATH = 0, 3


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
