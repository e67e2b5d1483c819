"""Consecutive compiled lops as one call. What they hand to each other lies in an arena, and never becomes an array."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from dslc.backends.cpu.extents import Extents
from dslc.backends.cpu.native.crew import STEP_WORDS
from dslc.backends.cpu.native.jobs import MAX_WORK, Native, in_lines, start_of, table_of
from dslc.backends.cpu.resources import Resources
from dslc.backends.llvm.jit import address_of
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.plan import Lop
from dslc.values.matrix import Array, Shape

_SCRATCH, _SCRATCH_SIZE, _ARENA, _FIRST_NUMBER = range(4)  # the words of a frame; the arrays follow the numbers
_WORTH_WAKING = 60_000  # nanoseconds of work that threads can share


class Member(NamedTuple):
    native: Native
    inputs: Sequence[int]
    numbers: Sequence[int]
    outputs: Sequence[int]
    forms: Sequence[tuple[Shape, str]]  # the shape and the memory order of each result
    frees: Sequence[int]

    @staticmethod
    def of(lop: Lop, native: Native) -> Member:
        forms = [(hop.shape, order) for hop, order in zip(lop.results, lop.orders, strict=True)]
        return Member(native, lop.inputs, lop.numbers, lop.outputs, forms, lop.frees)

    @staticmethod
    def alone(lop: Lop, native: Native) -> Member:
        """Its batch takes exactly the lop's operands, even those that are repeated."""
        slots = count()
        inputs, numbers, outputs = ([next(slots) for _ in each] for each in (lop.inputs, lop.numbers, lop.outputs))
        return Member.of(lop, native)._replace(inputs=inputs, numbers=numbers, outputs=outputs, frees=())


def in_batches(lops: Sequence[Lop], natives: Sequence[Native], itemsize: int) -> Iterator[range]:
    """A batch takes its memory when it starts and frees it when it ends, so large matrices end it."""
    first, cells, work = 0, 0, 0.0
    for position, (lop, native) in enumerate(zip(lops, natives, strict=True)):
        made = sum(hop.shape.cells for at, hop in enumerate(lop.results) if at not in native.aliases)
        cells, work = cells + made, work + native.work
        if position > first and (cells * itemsize > THRESHOLDS.batch_bytes or work > MAX_WORK):
            yield range(first, position)
            first, cells, work = position, made, native.work
    yield range(first, len(lops))


class _Arena:
    def __init__(self) -> None:
        self.size = 0
        self._free = Extents()

    def take(self, size: int) -> int:
        if not (size := in_lines(size)):
            return 0
        if (offset := self._free.take(size)) is None:
            more = size - self._free.length_before(self.size)
            self._free.give(self.size, more)
            self.size += more
            self._free.remove(offset := self.size - size)
        return offset

    def give_back(self, offset: int, size: int) -> None:
        if size:
            self._free.give(offset, in_lines(size))


class Batch:
    """It takes and gives arrays, as the runner of one lop does."""

    def __init__(self, host: Resources, members: Sequence[Member]) -> None:
        self._host, self._members = host, members
        made = {slot: form for member in members for slot, form in zip(member.outputs, member.forms, strict=True)}
        freed = {slot for member in members for slot in member.frees}
        self.inputs = list(dict.fromkeys(slot for member in members for slot in member.inputs if slot not in made))
        self.numbers = list(dict.fromkeys(slot for member in members for slot in member.numbers))
        self.outputs = [slot for slot in made if slot not in freed]
        self.frees = [slot for slot in self.inputs if slot in freed]

        bases = {slot: slot for slot in self.inputs}  # the slot whose memory each lies in
        for member in members:
            for position, slot in enumerate(member.outputs):
                source = member.native.aliases.get(position)
                bases[slot] = slot if source is None else bases[member.inputs[source]]
        allocated = list(dict.fromkeys(bases[slot] for slot in self.outputs if bases[slot] in made))
        self._allocated = [made[slot] for slot in allocated]
        words = {slot: word for word, slot in enumerate([*self.numbers, *self.inputs, *allocated], _FIRST_NUMBER)}
        first_array = _FIRST_NUMBER + len(self.numbers)
        self._results = [(words[bases[slot]] - first_array, *made[slot]) for slot in self.outputs]
        self._pack = struct.Struct(f"3q{len(self.numbers)}d{len(self.inputs) + len(allocated)}q").pack
        self._lay_out(bases, {slot: (word, 0) for slot, word in words.items()})

        self._scratch = in_lines(max(member.native.scratch for member in members))
        shared = (member.native for member in members if any(job.chunks > 1 for job in member.native.jobs))
        self._wakes = host.threads.count > 1 and sum(native.work for native in shared) >= _WORTH_WAKING

    def _lay_out(self, bases: dict[int, int], places: dict[int, tuple[int, int]]) -> None:
        """Gives all other matrices their place in the arena, and writes the table of steps."""
        arena, itemsize, sizes = _Arena(), self._host.dtype.itemsize, dict[int, int]()
        last_use = {bases[slot]: at for at, each in enumerate(self._members) for slot in (*each.inputs, *each.outputs)}
        operands: list[int] = []
        steps = []
        for at, (native, inputs, numbers, outputs, forms, _) in enumerate(self._members):
            for slot, (shape, _) in zip(outputs, forms, strict=True):
                if bases[slot] not in places:
                    sizes[slot] = shape.cells * itemsize
                    places[slot] = _ARENA, arena.take(sizes[slot])
            temporaries = [(arena.take(size), size) for size in native.temporaries]
            first = len(operands)
            for slot in (*inputs, *numbers, *outputs):
                operands += places[bases.get(slot, slot)]
            for offset, size in temporaries:
                operands += _ARENA, offset
                arena.give_back(offset, size)
            steps += [(job, first, (len(operands) - first) // 2) for job in native.jobs]
            for slot in (*inputs, *outputs):
                if last_use[base := bases[slot]] == at and base in sizes:
                    arena.give_back(places[base][1], sizes.pop(base))
        self._arena, self._operands = arena.size, table_of(operands)
        listed = start_of(self._operands)
        self._steps = table_of(
            word for job, first, length in steps for word in (start_of(job.table), listed + 8 * first, length)
        )
        start = start_of(self._steps)
        self._calls = [(start, len(steps), 1)]  # each with its turns
        if any(job.turns > 1 for job, *_ in steps) or any(member.native.work > MAX_WORK for member in self._members):
            self._calls = [(start + 8 * STEP_WORDS * at, 1, job.turns) for at, (job, *_) in enumerate(steps)]

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        host = self._host
        arrays = [*arrays, *[host.empty(shape, order) for shape, order in self._allocated]]
        if self._steps:
            crew = host.threads.crew
            space = host.workspace(self._arena + self._scratch * host.threads.count)
            arena = address_of(space)
            frame = self._pack(arena + self._arena, self._scratch, arena, *numbers, *map(address_of, arrays))
            for steps, length, turns in self._calls:
                for turn in range(turns):
                    if self._wakes:
                        crew.gather()
                    crew.run(steps, length, frame, turn)
        results = []
        for position, shape, order in self._results:
            cells = arrays[position]
            is_same = cells.shape == shape and cells.flags[order]
            results.append(cells if is_same else cells.ravel("K").reshape(shape, order=order))
        return results
