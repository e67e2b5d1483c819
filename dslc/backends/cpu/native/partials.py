"""Chunks that add to the same cells each get a copy of them. These jobs set the copies up, and fold them in order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from dslc.backends.cpu.native.jobs import PARAMETERS, Call, Job, Word, in_lines, table_of
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import CELL_BYTES, Vectors
from dslc.base.alignment import CACHE_LINE
from dslc.ops.reduce import Reduction

_CELLS_PER_CHUNK = 30_000


@cache
def _setting(kind: str, identity: float) -> int:
    f = Function(kind, PARAMETERS)
    cells, (start, stop) = f.word("%values", 0, "ptr"), f.words("%bounds", 2)
    vectors = Vectors(f, CACHE_LINE // CELL_BYTES[kind])
    with f.loop(stop, start=start, step=vectors.lanes) as index:
        vectors.store(vectors.constant(identity), f.at(cells, index))
    return jit.entry_of(f.text())


@cache
def _folding(kind: str, cell: str, reduction: Reduction) -> int:
    f = Function(kind, PARAMETERS)
    (copies, result), (count, pitch) = f.words("%values", 2, "ptr"), f.words("%table", 2)
    index, stop = f.words("%bounds", 2)
    for vectors in (Vectors(f, jit.MIN_LANES), Vectors(f, 1)):
        with f.loop(stop, start=index, step=vectors.lanes) as index:
            first = f.at(copies, index)
            total = vectors.carried([vectors.load(first)])
            with f.loop(count, total, start=1) as copy:
                total[0] = vectors.apply(reduction.combine, [total[0], vectors.load(f.at(first, copy, pitch))])
            Vectors(f, vectors.lanes, cell).store(vectors.cast(total[0], kind, cell), f.at(result, index, kind=cell))
    return jit.entry_of(f.text())


class Partials:
    """`count` copies of a result's `cells`, of the type `kind`, in the temporary `operand`."""

    def __init__(self, operand: int, count: int, cells: int, kind: str, reduction: Reduction) -> None:
        self.operand, self._count, self._cells, self._kind, self._reduction = operand, count, cells, kind, reduction
        self.pitch = in_lines(cells * CELL_BYTES[kind]) // CELL_BYTES[kind]  # so that threads share no cache line
        self.size = count * self.pitch * CELL_BYTES[kind]

    def _bounds(self, cells: int) -> Sequence[tuple[int, int]]:
        parts = pieces(cells, min(self._count * self._cells // _CELLS_PER_CHUNK, 32), CACHE_LINE)
        return [(part.start, part.stop) for part in parts]

    def setting(self, only_if: int | None = None) -> Job:
        function = _setting(self._kind, self._reduction.identity)
        call = Call(function, table_of([0]), [Word(self.operand)], self._bounds(self._count * self.pitch))
        return Job([call], only_if=only_if)

    def folding(self, result: int, cell: str) -> Job:
        function, words = _folding(self._kind, cell, self._reduction), [Word(self.operand), Word(result)]
        return Job([Call(function, table_of([self._count, self.pitch]), words, self._bounds(self._cells))])
