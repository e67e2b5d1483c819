"""Joins matrices by compiled loops that copy each part into its block."""

from __future__ import annotations

from collections.abc import Iterator

from dslc.backends.cpu.fused import native_work
from dslc.backends.cpu.heat import WORK_PER_LOP
from dslc.backends.cpu.llvm_loops import compile_loop
from dslc.backends.cpu.native.jobs import Call, Job, Native, Word, table_of
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.runners import CompilingRunner
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm.vectors import cell_of
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Kernel, Loop, Store, motion_of
from dslc.lops.plan import Lop
from dslc.ops import reorg


def copies_of(lop: Lop) -> Iterator[tuple[Loop, int]]:
    """For each part of a row-major join, its loop over rows and columns, and the cell at which its block starts."""
    (hop,), start = lop.results, 0
    for rows, cols in lop.shapes:
        extents, source, target = (1, rows, cols), (0, cols, 1), (0, hop.shape.cols, 1)
        if hop.op is reorg.join_rows:
            extents, source, target = (1, 1, rows * cols), (0, 0, 1), (0, 0, 1)
        kernel = Kernel((motion_of(source),), 0, (), (Store(0, motion_of(target), None),))
        yield Loop(kernel, extents, (source,), (target,)), start
        start += extents[-1]


class JoinRunner(CompilingRunner):
    def __init__(self, host: Resources, lop: Lop) -> None:
        (hop,) = lop.results
        super().__init__(host, lop, hop.op, hop.shape.cells + WORK_PER_LOP)

    def compile(self) -> Native:
        dtype, copies = self.host.dtype, list(copies_of(self.lop))
        work = sum(native_work(loop) for loop, _ in copies)
        count = max(1, min(int(work // THRESHOLDS.native_chunk_work), THRESHOLDS.max_fused_chunks) // 2 * 2)
        calls = []
        for position, (loop, start) in enumerate(copies):
            _, rows, cols = loop.extents
            parts = pieces(cols, count, 16) if rows == 1 else pieces(rows, count)
            parts += [slice(0, 0)] * (count - len(parts))
            spans = [(0, 1, each.start, each.stop) if rows == 1 else (each.start, each.stop, 0, cols) for each in parts]
            words = [Word(position), Word(self.first_result, start * dtype.itemsize)]
            function = compile_loop(loop.kernel, cell_of(dtype.name), False, cols)
            calls.append(Call(function, table_of(loop.all_strides), words, [(0, 1, *span, 0) for span in spans]))
        return Native([Job(calls)], work)
