"""Products of blocks of matrices by cuBLAS, which costs less per call than `@`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dslc.backends.cuda.cublas import Direct, Product, ThroughCupy
from dslc.backends.cuda.trials import Trials
from dslc.values.matrix import Array

_THIN_SIDE = 8


class Block(NamedTuple):
    """A row-major matrix in device memory, or the transpose of one."""

    address: int
    pitch: int  # cells from one stored row to the next
    transposed: bool = False
    rounded: Array | None = None  # the array that it lies in, if that is a copy in bfloat16


def block_of(matrix: Array) -> Block:
    rows, cols = matrix.shape
    return Block(matrix.data.ptr, cols) if matrix.flags.c_contiguous else Block(matrix.data.ptr, rows, True)


def is_thin(rows: int, cols: int) -> bool:
    """Whether a product with such a result takes only as long as reading its operands."""
    return min(rows, cols) <= _THIN_SIDE


class Blas:
    def __init__(self, cupy: Any, dtype: np.dtype, tf32: bool) -> None:
        self._cupy, self._dtype, self._tf32 = cupy, dtype, tf32
        self.run: Callable[[Sequence[int]], None] = ThroughCupy(cupy, dtype, tf32)  # a recorder puts itself here
        self.direct: Direct | None = None

    def try_direct_calls(self, trials: Trials, upload: Callable[[Array], Array]) -> None:
        """All products then take that way, so that they round alike inside a graph and outside."""
        made: list[Direct] = []

        def directly() -> list[Array]:
            made.append(Direct(self._cupy, self._dtype, self._tf32))
            return list(self._samples(made[0], upload))

        with suppress(MemoryError):
            if trials.passes("direct access to cuBLAS", None, directly, lambda: list(self._samples(self.run, upload))):
                self.run = self.direct = made[0]

    def _samples(self, run: Callable[[Product], None], upload: Callable[[Array], Array]) -> Iterator[Array]:
        """Small whole numbers, so that any order of summing gives the same."""
        cells = np.arange(1, 13, dtype=self._dtype).reshape(3, 2, 2)
        left, right = upload(cells[0]), upload(cells[1])
        for fields in (
            (2, 2, 2, 0, 0, 0, 2, 1, 2, 1, False, True, False),
            (2, 2, 2, 0, 0, 0, 1, 2, 2, 1, True, False, True),
            (2, 2, 1, 2, 1, 3, 1, 1, 2, 2, False, False, False),
        ):
            out = upload(cells[2])
            run(Product._make((left.data.ptr, right.data.ptr, out.data.ptr, *fields, False)))
            yield out

    def gemm(self, rows: int, cols: int, depth: int, left: Block, right: Block, out: Block, add: bool = False) -> None:
        self.stacked_gemm(rows, cols, depth, (left, right, out), (0, 0, 0), 1, add)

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
        self,
        rows: int,
        cols: int,
        depth: int,
        blocks: Sequence[Block],
        steps: Sequence[int],
        count: int,
        add: bool = False,
    ) -> None:
        """`blocks` are the first left operand, right operand and result. Each lies its step before the next."""
        left, right, out = blocks
        if max(rows, cols, depth, count, left.pitch, right.pitch, out.pitch) >= 2**31:
            raise MemoryError("this product is beyond 32-bit indices")
        places = (left.address, right.address, out.address, left.pitch, right.pitch, out.pitch, *steps)
        manner = (left.transposed, right.transposed, add, left.rounded is not None)
        self.run(tuple(map(int, (*places, rows, cols, depth, count, *manner))))
