"""Finds the memory that a loop fills when it writes a block into a matrix.

That is the target, if it dies and the loop reads no cell of it but the one that it writes. Otherwise it is a spare
buffer, which gets the cells around the block. A line is a row or a column, whichever is contiguous.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from dslc.backends.cpu.native.jobs import PARAMETERS, Call, Job, Word, table_of
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Function, Integer
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Loop, offsets_of
from dslc.lops.plan import Lop

_SHORT_LINE = 32  # cells of the block in a line, which are not worth leaving out


@cache
def _copying_around() -> int:
    """Sizes are in bytes. The block starts at the sum of some numbers times their strides."""
    f = Function("i8", PARAMETERS)
    (old, new), (start, stop) = f.words("%values", 2, "ptr"), f.words("%bounds", 2)
    pitch, lines, length, shifts = f.words("%table", 4)
    first = f.slot(int)
    f.put(first, 0)
    with f.loop(shifts) as shift:
        number = f.convert(f.word(f.word_at("%values", 2), shift, float), float, int)
        f.put(first, f.index(number, f.word(f.word_at("%table", 4), shift), f.get(first)))
    top, left = f.integer("u/", f.get(first), pitch), f.integer("u%", f.get(first), pitch)
    top, bottom = (f.least(f.greatest(line, start), stop) for line in (top, f.integer("+", top, lines)))
    copied = f.slot(int)
    f.put(copied, f.integer("*", start, pitch))

    def copy_until(end: Integer) -> None:
        offset = f.get(copied)
        f.copy_bytes(f.at(new, offset), f.at(old, offset), f.integer("-", end, offset))

    with f.loop(bottom, start=top) as line:
        copy_until(gap := f.index(line, pitch, left))
        f.put(copied, f.integer("+", gap, length))
    copy_until(f.integer("*", stop, pitch))
    return jit.entry_of(f.text())


class BlockWrite:
    def __init__(self, lop: Lop, loop: Loop) -> None:
        self._lop, self._loop = lop, loop
        self._rereads = [at for at, slot in enumerate(lop.inputs[:-1]) if slot == lop.inputs[-1]]
        reads_in_step = all(loop.load_strides[at] == loop.store_strides[0] for at in self._rereads)
        self.may_be_in_place = bool(lop.overwrites) and reads_in_step
        self.is_always_in_place = self.may_be_in_place and not self._rereads

    def is_in_place(self, numbers: Sequence[float]) -> bool:
        offsets = offsets_of(self._loop, numbers)
        return self.may_be_in_place and all(offsets[at] == offsets[-1] for at in self._rereads)

    def copy_around(self, result: int, itemsize: int) -> tuple[Job, float]:
        """With its work."""
        lop, loop = self._lop, self._loop
        (hop,), way = lop.results, 1 if lop.orders[0] == "C" else -1
        (count, pitch), (lines, length) = hop.shape[::way], hop.inputs[1].shape[::way]
        lines = lines if length >= _SHORT_LINE else 0
        shifts = zip(loop.shifts, loop.shift_strides, strict=True)
        strides = [(number, stride * itemsize) for (array, number), stride in shifts if array == len(loop.load_strides)]
        words = [Word(len(lop.inputs) - 1), Word(result), *(Word(len(lop.inputs) + number) for number, _ in strides)]
        table = table_of([pitch * itemsize, lines, length * itemsize, len(strides), *(each for _, each in strides)])
        work = 0.2 * (hop.shape.cells - lines * length) + 20 * lines
        parts = pieces(count, min(int(work // THRESHOLDS.native_chunk_work), THRESHOLDS.max_fused_chunks) // 2 * 2)
        return Job([Call(_copying_around(), table, words, [(part.start, part.stop) for part in parts])]), work
