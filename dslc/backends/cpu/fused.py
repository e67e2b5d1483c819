"""Runs a fused loop in chunks on all threads: through NumPy at first, and as machine code once it is hot.

The chunks depend on the sizes alone, so a seeded run repeats exactly.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dslc.backends.cpu.heat import work_of
from dslc.backends.cpu.llvm_loops import compile_loop
from dslc.backends.cpu.native.batch import Batch, Member
from dslc.backends.cpu.native.jobs import Call, Job, Native, Word, table_of, turns_for
from dslc.backends.cpu.native.partials import Partials
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.runners import CompilingRunner
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.tiled import run_tiled
from dslc.backends.cpu.writes import BlockWrite
from dslc.backends.llvm.jit import LONG_RUN
from dslc.backends.llvm.vectors import cell_of, cost_of
from dslc.base.errors import ScriptError
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Loop, finishes_rows
from dslc.lops.plan import Lop
from dslc.values.matrix import Array

_MAX_CELLS = 10**13  # a loop that stores nothing is not bounded by memory, and this takes hours


def native_work(loop: Loop) -> float:
    """In nanoseconds, roughly."""
    ops = sum(cost_of(op) for op, _ in loop.kernel.code)
    arrays = len(loop.load_strides) + len(loop.store_strides)
    return (loop.cells + 16 * loop.cells // loop.extents[-1]) * (0.02 * ops + 0.06 * arrays)


class _Chunks(NamedTuple):
    bounds: list[list[int]]  # the start and stop of each loop
    meet: bool  # in the cells of a reduction, of which each then needs a copy


def _chunks_of(loop: Loop, count: int, reduced_cells: int) -> _Chunks:
    count = max(1, min(THRESHOLDS.max_fused_chunks, count) // 2 * 2)
    axes = range(len(loop.extents))
    reduced = [
        strides for store, strides in zip(loop.kernel.stores, loop.store_strides, strict=True) if store.reduction
    ]
    meet = [bool(reduced) and not reduced[0][axis] for axis in axes]
    suitable = [
        axis
        for axis in axes
        if loop.extents[axis] >= 2 * count and not (meet[axis] and reduced_cells * count * 16 > loop.cells)
    ]
    axis = suitable[0] if suitable else max(axes, key=loop.extents.__getitem__)
    whole = [bound for extent in loop.extents for bound in (0, extent)]
    parts = pieces(loop.extents[axis], count, 16 if axis == axes[-1] else 1)
    return _Chunks([[*whole[: 2 * axis], part.start, part.stop, *whole[2 * axis + 2 :]] for part in parts], meet[axis])


class FusedLoop(CompilingRunner):
    def __init__(self, host: Resources, lop: Lop, loop: Loop) -> None:
        if loop.cells > _MAX_CELLS:
            raise ScriptError(f"this work is too large: it has {loop.cells:.3g} dense cells, and the limit is 1e13")
        # Only float32 has vectors that are too wide for short runs.
        super().__init__(
            host, lop, (loop.kernel, host.dtype == np.float32 and loop.extents[-1] >= LONG_RUN), work_of(loop)
        )
        self._loop, self.uses_blas = loop, False
        self._reduced = {at: store.reduction for at, store in enumerate(loop.kernel.stores) if store.reduction}
        self._reduced_cells = max((lop.results[at].shape.cells for at in self._reduced), default=0)
        self._write = BlockWrite(lop, loop, host.dtype.itemsize) if lop.is_write else None
        self._batches: dict[int | None, Batch] = {}  # for a write whose method depends on the numbers, by its reach

    @cached_property
    def _numpy_chunks(self) -> _Chunks:
        return _chunks_of(self._loop, self._loop.cells // THRESHOLDS.fused_chunk_cells, self._reduced_cells)

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        if self._write and self._write.depends_on_numbers and not self.is_cold:
            if (reach := self._write.reach(numbers)) not in self._batches:
                native = self._write.adapt(*self._compile_loop(), reach)
                self._batches[reach] = Batch(self.host, [Member.alone(self.lop, native)])
            return self._batches[reach](arrays, numbers)
        host, lop, loop, (bounds, meet) = self.host, self.lop, self._loop, self._numpy_chunks
        results = []
        for position, (hop, store) in enumerate(zip(lop.results, loop.kernel.stores, strict=True)):
            if store.reduction:
                shape = (len(bounds) if meet else 1, self._reduced_cells)
                results.append(np.full(shape, store.reduction.identity, np.float64))
            elif self._write:
                *arrays, target = arrays
                results.append(target if self._write.reach(numbers) == 0 else target.copy(order="K"))
            elif position in lop.overwrites:
                results.append(arrays[lop.overwrites[position]])
            else:
                results.append(host.empty(hop.shape, lop.orders[position]))

        chunks = [(*each, number * self._reduced_cells * meet) for number, each in enumerate(bounds)]
        host.threads.map(lambda chunk: run_tiled(loop, arrays, numbers, results, chunk, host.dtype), chunks)
        for position in self._reduced:
            partials, hop = results[position], lop.results[position]
            folded = getattr(partials, hop.op.name)(axis=0) if len(partials) > 1 else partials
            results[position] = folded.astype(host.dtype, copy=False).reshape(hop.shape)
        return results

    def compile(self) -> Native | None:
        if self._write is None:
            return self._compile_loop()[0]._replace(aliases=self.lop.overwrites)
        return (
            None if self._write.depends_on_numbers else self._write.adapt(*self._compile_loop(), self._write.reach(()))
        )

    def _compile_loop(self) -> tuple[Native, Call]:
        lop, loop, cell, work = self.lop, self._loop, cell_of(self.host.dtype.name), native_work(self._loop)
        bounds, meet = _chunks_of(loop, int(work // THRESHOLDS.native_chunk_work), self._reduced_cells)
        turns, meet = turns_for(work / self.host.threads.count), meet and len(bounds) > 1
        cut = max(range(len(loop.extents)), key=lambda axis: min(bounds[0][2 * axis + 1] - bounds[0][2 * axis], turns))
        whole_rows = finishes_rows(loop) and not meet and turns == 1
        partials = {
            position: Partials(
                self.first_temporary + number, len(bounds) if meet else 1, self._reduced_cells, "double", op
            )
            for number, (position, op) in enumerate(self._reduced.items())
            if not whole_rows
        }
        results = [partials[at].operand if at in partials else self.first_result + at for at in range(len(lop.results))]
        operands = [*range(len(loop.load_strides)), *results, *range(len(lop.inputs), self.first_result)]
        pitch = next(iter(partials.values())).pitch if meet else 0
        call = Call(
            compile_loop(loop.kernel, cell, whole_rows, loop.extents[-1]),
            table_of(loop.all_strides),
            [Word(operand) for operand in operands],
            [(*each, number * pitch) for number, each in enumerate(bounds)],
            cut,
        )
        job = Job([call], [range(each[2 * cut], each[2 * cut + 1]) for each in bounds], turns=turns)
        folds = [each.folding(self.first_result + position, cell) for position, each in partials.items()]
        jobs = [*(each.setting() for each in partials.values()), job, *folds]
        return Native(jobs, work, temporaries=[each.size for each in partials.values()]), call
