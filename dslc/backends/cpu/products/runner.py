"""Runs a product, or a stack of them, on all threads. How the depth is cut depends on the sizes alone."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import product as combinations
from typing import Any

import numpy as np

from dslc.backends.cpu.heat import WORK_PER_LOP
from dslc.backends.cpu.native.jobs import Blocks, Job, Native, Word, turns_for
from dslc.backends.cpu.native.partials import Partials
from dslc.backends.cpu.products.llvm_multiply import mirroring
from dslc.backends.cpu.products.multiplication import DEPTH, Multiplication, Ranges
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.runners import CompilingRunner
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm.vectors import cell_of
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Product, offsets_of
from dslc.lops.plan import Lop
from dslc.ops import reduce
from dslc.values.matrix import Array

_MAX_PARTIAL_SUMS = 16
_CHUNKS_PER_THREAD = 6
_FEW_ROWS = 512
_MIN_PACKED_ROWS = 128  # of a chunk, over which the packing of its block is spread


def kind_of(product: Product) -> Hashable:
    """Products of one kind mostly share their machine code."""
    rows, cols, _ = product.extents[-3:]
    return min(rows.bit_length(), 5), min(cols.bit_length(), 7), *(each[-1] == 1 for each in product.load_strides)


def blas_work(product: Product, itemsize: int) -> int:
    *stack, rows, cols, depth = product.extents
    return (
        product.cells * itemsize // 160 + math.prod(stack) * (depth * (rows + cols) + rows * cols) // 2 + WORK_PER_LOP
    )


def is_symmetric(lop: Lop, product: Product) -> bool:
    (left, right), extents = product.load_strides, product.extents
    is_square = len(extents) == 3 and extents[0] == extents[1] and not product.shifts
    return is_square and lop.inputs[0] == lop.inputs[1] and (left[0], left[2]) == right[1:]


def ranges(size: int, count: int, multiple: int = 1) -> list[range]:
    return [range(part.start, part.stop) for part in pieces(size, count, multiple)]


def chunks_of(plan: Multiplication, threads: int, cuts_depth: bool = True) -> list[Ranges]:
    """Each packs its own columns, so those are shared out first. A `copy` is the number of a part of the depth."""
    rows, cols, depth, items = plan.rows, plan.cols, plan.depth, math.prod(plan.stack)
    worth = int(plan.work // THRESHOLDS.native_chunk_work)
    parts = min(worth, _MAX_PARTIAL_SUMS, depth // (4 * max(rows, cols))) // 2 * 2 if items == 1 and cuts_depth else 0
    depths = ranges(depth, parts, 16)
    wanted = 1 if threads == 1 else min(worth, threads * _CHUNKS_PER_THREAD)
    stacks = ranges(items, wanted if wanted < threads else wanted // threads * threads)
    wanted //= len(depths) * len(stacks)
    wanted = wanted if wanted < threads else wanted // threads * threads
    blocks, panels = -(-cols // plan.block_cols), cols // plan.width
    if plan.gains_by_packing and rows <= _FEW_ROWS and panels > 1:
        # More chunks then cost nothing, and let a thread take over from one that a busy machine slows down.
        across = ranges(panels * plan.width, wanted, plan.width)
        across[-1] = range(across[-1].start, cols)
        most = max(rows // _MIN_PACKED_ROWS, threads if len(across) < 2 * threads else 1)
    else:
        across = ranges(cols, min(wanted, -(-blocks // threads) * threads), plan.width)
        is_uneven = len(across) < 3 * threads and (
            len(across) % threads or 8 * (len(across[-1]) - len(across[0])) < -cols
        )
        if (is_uneven or blocks == 1) and rows >= cols // 2:
            across = ranges(cols, min(wanted // threads, blocks), plan.width)
        most = max(rows // _MIN_PACKED_ROWS, threads * bool(len(across) % threads)) if plan.gains_by_packing else rows
    down = ranges(rows, min(-(-wanted // len(across)), most), 24 if rows > 48 * threads else plan.height)
    return [
        Ranges(*((col, row) if plan.is_flipped else (row, col)), part, stack, number)
        for stack, (number, part), row, col in combinations(stacks, enumerate(depths), down, across)
    ]


def blocks_of(plan: Multiplication, chunks: Sequence[Ranges], job: Job) -> Blocks | None:
    is_plain = not (plan.stack or plan.is_flipped or plan.is_symmetric or any(chunk.copy for chunk in chunks))
    return (
        Blocks(plan.rows, plan.cols, [chunk[:2] for chunk in chunks])
        if is_plain and job.turns == 1 and plan.is_row_major
        else None
    )


def multiplying_all(
    host: Resources, plan: Multiplication, operands: Sequence[int], result: int, cells: int, is_prepacked: bool = False
) -> Native:
    """`operands` are the left, the right and the numbers, and the result is the last of the lop's."""
    chunks, cell = chunks_of(plan, host.threads.count), cell_of(host.dtype.name)
    copies = max(chunk.copy for chunk in chunks) + 1
    partials = Partials(result + 1, copies, cells, cell, reduce.total)
    chunks = [chunk._replace(copy=chunk.copy * partials.pitch * host.dtype.itemsize) for chunk in chunks]
    words = [*map(Word, (*operands[:2], partials.operand if copies > 1 else result, *operands[2:]))]
    call = plan.call(words, chunks, DEPTH, packed=words[1] if is_prepacked else None)
    jobs = [Job([call], [chunk.depth for chunk in chunks], turns=turns_for(plan.work / host.threads.count))]
    jobs += [partials.folding(result, cell)] if copies > 1 else []
    jobs += [mirroring(result, plan.cols, cell)] if plan.is_symmetric else []
    return Native(jobs, plan.work, {}, [partials.size] * (copies > 1), plan.scratch, blocks_of(plan, chunks, jobs[0]))


class ProductRunner(CompilingRunner):
    def __init__(self, host: Resources, lop: Lop, product: Product) -> None:
        super().__init__(host, lop, kind_of(product), blas_work(product, host.dtype.itemsize))
        self._product, self.uses_blas = product, True
        self.packed_form: Hashable = None  # set once it is compiled, if others may pack its right operand for it

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        product, result = self._product, self.host.empty(self.lop.results[0].shape)
        stack, size = range(len(product.extents) - 3), result.itemsize
        left, right, out = (
            np.ndarray(
                [product.extents[axis] for axis in axes],
                result.dtype,
                cells.ravel("K"),
                offset * size,
                [(strides[axis] or 1) * size for axis in axes],
            )
            for cells, strides, offset, axes in zip(
                (*arrays, result),
                product.load_strides + product.store_strides,
                offsets_of(product, numbers),
                [(*stack, -3, -1), (*stack, -1, -2), (*stack, -3, -2)],
                strict=True,
            )
        )
        np.matmul(left, right, out=out)
        return [result]

    def compile(self) -> Native:
        self._plan = plan = Multiplication(self._product, self.host.dtype, is_symmetric(self.lop, self._product))
        is_plain = not (plan.is_flipped or self._product.shifts)
        if plan.gains_by_packing and is_plain and plan.packed_bytes <= THRESHOLDS.batch_bytes:
            self.packed_form = plan.packed_form
        return self._native(is_prepacked=False)

    def packing(self) -> Native:
        """From the right operand to its panels."""
        return Native([self._plan.packing(Word(0), [], Word(1))], self._plan.packed_bytes / 10)

    @property
    def packed_bytes(self) -> int:
        return self._plan.packed_bytes

    @cached_property
    def on_panels(self) -> Native:
        """With those in place of the right operand."""
        return self._native(is_prepacked=True)

    def _native(self, is_prepacked: bool) -> Native:
        result, cells = self.first_result, self.lop.results[0].shape.cells
        return multiplying_all(self.host, self._plan, range(result), result, cells, is_prepacked)
