"""Finds the memory that a loop fills when it writes a block into a matrix. A line is a contiguous row or column.

If the matrix dies, the loop fills it where it lies. A loop that also reads the neighbouring cells of a large matrix,
as a stencil does, holds each line back until no other needs the old one. Any other fills a spare buffer, which gets
the cells around the block.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from dslc.backends.cpu.native.jobs import (
    PARAMETERS,
    SCRATCH,
    Call,
    Job,
    Native,
    Word,
    in_lines,
    start_of,
    table_of,
)
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Carried, Function, Integer
from dslc.base.alignment import CACHE_LINE
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import MIN_DEPTH, Loop, offsets_of
from dslc.lops.plan import Lop

_SHORT_LINE = 32  # cells of the block in a line, which are not worth leaving out
_MAX_REACH = 4  # lines


def _block(f: Function, own_values: int, own_words: int) -> tuple[str, str, str, str]:
    """The bytes before the block, those of a line of the matrix, its lines, and their bytes.

    The last three start the table. After the kernel's own words and values come some strides and numbers, whose
    products add up to the first.
    """
    pitch, lines, length, count = f.words("%table", 4)
    first = Carried("i64", ["0"])
    with f.loop(count, first) as shift:
        number = f.convert(f.word(f.word_at("%values", own_values), shift, float), float, int)
        first[0] = f.index(number, f.word(f.word_at("%table", 4 + own_words), shift), first[0])
    return first[0], pitch, lines, length


@cache
def _copying_around() -> int:
    f = Function("i8", PARAMETERS)
    (old, new), (start, stop) = f.words("%values", 2, "ptr"), f.words("%bounds", 2)
    first, pitch, lines, length = _block(f, 2, 0)
    top, left = f.integer("u/", first, pitch), f.integer("u%", first, pitch)
    top, bottom = (f.least(f.greatest(line, start), stop) for line in (top, f.integer("+", top, lines)))
    copied = Carried("i64", [f.integer("*", start, pitch)])

    def copy_until(end: Integer) -> None:
        f.copy_bytes(f.at(new, copied[0]), f.at(old, copied[0]), f.integer("-", end, copied[0]))

    with f.loop(bottom, copied, top) as line:
        copy_until(gap := f.index(line, pitch, left))
        copied[0] = f.integer("+", gap, length)
    copy_until(f.integer("*", stop, pitch))
    return jit.entry_of(f.text())


@cache
def _holding_back(finishes: bool) -> int:
    """A chunk keeps its lines in a ring. Those at its two ends wait among the borders until all chunks are done."""
    f = Function("i8", PARAMETERS)
    (target, ring, borders), (start, stop, chunk) = f.words("%values", 3, "ptr"), f.words("%bounds", 3)
    first, pitch, _, length = _block(f, 3, 7)
    reach, room, loop, strides, cells, own_values, result = f.words("%table", 7, first=4)
    inner_start, inner_stop = f.integer("+", start, reach), f.integer("-", stop, reach)
    borders = f.at(borders, f.integer("*", chunk, 2), f.integer("*", reach, room))

    def places(line: str) -> tuple[str, str, str]:
        """Where it belongs, where it waits, and whether that is in the ring."""
        own, is_early = f.at(f.at(target, first), line, pitch), f.integer("<", line, inner_start)
        is_inner = f.all_of(f.negation(is_early), f.integer("<", line, inner_stop))
        border = f.integer("-", line, f.select(is_early, int, start, f.integer("-", inner_stop, reach)))
        turn = f.integer("u%", line, f.integer("+", reach, 1))
        waiting = f.select(is_inner, "ptr", f.at(ring, turn, room), f.at(borders, border, room))
        return own, f.at(waiting, f.integer("u%", f.convert(own, "ptr", int), CACHE_LINE)), is_inner

    if finishes:
        for low, high in ((start, inner_start), (inner_stop, stop)):
            with f.loop(high, start=low) as line:
                f.copy_bytes(*places(line)[:2], length)
        return jit.entry_of(f.text())

    values, bounds = f.word_at("%values", own_values), f.zeroed_bytes(8 * (2 * MIN_DEPTH + 1))
    with f.loop(stop, start=start) as line:
        for position, bound in ((1, 1), (2, line), (3, f.integer("+", line, 1)), (5, cells)):
            f.store(int, bound, f.word_at(bounds, position))
        f.store("ptr", f.at(places(line)[1], f.index(line, pitch, first), -1), f.word_at(values, result))
        f.call(
            "void",
            f.convert(loop, int, "ptr"),
            ("ptr", values),
            ("ptr", f.convert(strides, int, "ptr")),
            ("ptr", bounds),
        )
        own, waiting, is_inner = places(f.integer("-", line, reach))
        with f.when(is_inner):
            f.copy_bytes(own, waiting, length)
    return jit.entry_of(f.text())


class BlockWrite:
    def __init__(self, lop: Lop, loop: Loop, itemsize: int) -> None:
        self._lop, self._loop, self._itemsize = lop, loop, itemsize
        self._target, self._result = len(lop.inputs) - 1, len(lop.inputs) + len(lop.numbers)
        self._rereads = [at for at, slot in enumerate(lop.inputs[:-1]) if slot == lop.inputs[-1]]
        reads_in_step = all(loop.load_strides[at] == loop.store_strides[0] for at in self._rereads)
        self._may_be_in_place = bool(lop.overwrites) and reads_in_step
        self.depends_on_numbers = self._may_be_in_place and bool(self._rereads)

        (hop,), way = lop.results, 1 if lop.orders[0] == "C" else -1
        (self._count, self._pitch), (self._lines, self._length) = hop.shape[::way], hop.inputs[1].shape[::way]
        shifts = zip(loop.shifts, loop.shift_strides, strict=True)
        self._shifts = [(number, stride) for (array, number), stride in shifts if array == len(loop.load_strides)]
        goes_by_lines = loop.extents == (1, self._lines, self._length) and loop.store_strides[0][2] == 1
        pays = (
            self._length >= THRESHOLDS.min_held_line_cells and hop.shape.cells * itemsize >= THRESHOLDS.min_held_bytes
        )
        self._max_reach = min(_MAX_REACH, self._lines // 2) if goes_by_lines and pays else 0

    def reach(self, numbers: Sequence[float]) -> int | None:
        """For how many lines each must be held back, or None if the loop needs a spare buffer."""
        if not self.depends_on_numbers:
            return 0 if self._may_be_in_place else None
        offsets, pitch = offsets_of(self._loop, numbers), self._pitch
        own = offsets[-1]
        lines = [abs(offsets[at] // pitch - own // pitch) or 1 for at in self._rereads if offsets[at] != own]
        return reach if (reach := max(lines, default=0)) <= self._max_reach else None

    def adapt(self, native: Native, call: Call, reach: int | None) -> Native:
        """`native` makes that one call of the loop."""
        if reach is None:
            return self._into_spare(native)
        in_place = native._replace(aliases={0: self._target})
        return self._held_back(in_place, call, reach) if reach else in_place

    def _call(
        self, function: int, lines: int, table: list[int], words: list[Word], bounds: list[tuple[int, ...]]
    ) -> Call:
        size, (numbers, strides) = self._itemsize, zip(*self._shifts, strict=True) if self._shifts else ((), ())
        sizes = [self._pitch * size, lines, self._length * size, len(strides)]
        words = [Word(self._target), *words, *(Word(self._target + 1 + number) for number in numbers)]
        return Call(function, table_of([*sizes, *table, *(stride * size for stride in strides)]), words, bounds)

    def _into_spare(self, native: Native) -> Native:
        lines = self._lines if self._length >= _SHORT_LINE else 0
        work = 0.2 * (self._count * self._pitch - lines * self._length) + 20 * lines
        count = min(int(work // THRESHOLDS.native_chunk_work), THRESHOLDS.max_fused_chunks) // 2 * 2
        bounds: list[tuple[int, ...]] = [(part.start, part.stop) for part in pieces(self._count, count)]
        copy = self._call(_copying_around(), lines, [], [Word(self._result)], bounds)
        return native._replace(jobs=[Job([copy]), *native.jobs], work=native.work + work)

    def _held_back(self, native: Native, loop: Call, reach: int) -> Native:
        parts = pieces(self._lines, min(len(loop.bounds), self._lines // (64 * reach) // 2 * 2))
        room, bounds = in_lines(self._length * self._itemsize + CACHE_LINE), list[tuple[int, ...]]()
        bounds += [(part.start, part.stop, number) for number, part in enumerate(parts)]
        jobs = []
        for finishes in (False, True):
            own = [reach, room, loop.function, start_of(loop.table), self._length, 3 + len(self._shifts), self._target]
            call = self._call(
                _holding_back(finishes), self._lines, own, [Word(SCRATCH), Word(self._result + 1)], bounds
            )
            jobs.append(Job([call._replace(words=[*call.words, *loop.words], keeps=loop.table)]))
        return native._replace(jobs=jobs, temporaries=[2 * reach * room * len(parts)], scratch=(reach + 1) * room)
