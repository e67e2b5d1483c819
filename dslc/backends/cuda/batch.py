"""Strings the recordings of a run of lops together, since Python would take longer over each lop than the device does.

All temporaries lie in one block, and one vectorised step puts the real addresses and numbers into the arguments.
The launches are then replayed from a flat list, or as a graph.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dslc.backends.cuda.device import Device
from dslc.backends.cuda.recording import (
    GRID_WORDS,
    Call,
    Recording,
    Unrecordable,
    reads_its_numbers,
    record_copy,
    record_lop,
)
from dslc.lops.plan import Lop
from dslc.values.matrix import Array

_ALIGNMENT = 512
_ENDLESS = 1 << 62
GROWTH = 2  # how many times larger the buffers and grids of a growing lop may become


class Cut(Exception):
    """The lop at this position cannot be part of a batch."""

    def __init__(self, position: int) -> None:
        self.position = position


class Operands(NamedTuple):
    """What a run of lops reads, by slot."""

    arrays: dict[int, Array]
    numbers: dict[int, Any]


class Piece:
    """A recording within a batch: that of a lop, or of a copy."""

    def __init__(self, recording: Recording, bases: list[int], grows: bool = False, reads: bool = False) -> None:
        self.first_recording = self.recording = recording
        self.bases = bases  # the batch's for each of the recording's
        self.grows, self.reads_numbers = grows, reads
        self.start = 0  # among the batch's words

    def has_room_for(self, new: Recording) -> bool:
        first = self.first_recording
        if new.outline != first.outline:
            return False
        if not self.grows:
            return (new.sizes, new.grids, new.products) == (first.sizes, first.grids, first.products)
        return all(new.sizes[base] <= GROWTH * first.sizes[base] for base, _ in new.events) and all(
            x <= GROWTH * old_x and y <= GROWTH * old_y and z == old_z
            for (x, y, z), (old_x, old_y, old_z) in zip(new.grids, first.grids, strict=True)
        )


class _Value(NamedTuple):
    base: int
    order: str
    is_whole: bool  # it is the array that owns the base, not a view of it
    made_by: tuple[int, int] = (0, 0)  # the position of the lop, and among its results


def _order_of(array: Array) -> str:
    return "C" if array.flags.c_contiguous else "F" if array.flags.f_contiguous else ""


class _Layout:
    """Puts each temporary in the first gap that holds it."""

    def __init__(self) -> None:
        self.offsets: dict[int, int] = {}
        self.size = 0
        self._stops: dict[int, int] = {}
        self._gaps = [(0, _ENDLESS)]

    def take(self, base: int, size: int) -> None:
        size = -(-max(size, 1) // _ALIGNMENT) * _ALIGNMENT
        at, (start, stop) = next((at, gap) for at, gap in enumerate(self._gaps) if gap[1] - gap[0] >= size)
        self._gaps[at : at + 1] = [(start + size, stop)] * (start + size < stop)
        self.offsets[base], self._stops[base], self.size = start, start + size, max(self.size, start + size)

    def release(self, base: int) -> None:
        if base not in self._stops:
            return
        start, stop, gaps = self.offsets[base], self._stops.pop(base), self._gaps
        at = bisect(gaps, (start, stop))
        if gaps[at][0] == stop:
            stop = gaps.pop(at)[1]
        if at and gaps[at - 1][1] == start:
            start = gaps.pop(at := at - 1)[0]
        gaps.insert(at, (start, stop))


class Batch:
    def __init__(
        self,
        device: Device,
        lops: Sequence[Lop],
        operands: Operands,
        growing: Collection[int] = (),
        staying: Collection[int] | None = None,
    ) -> None:
        """For a graph, `growing` are the positions of the lops whose sizes may change.

        cuBLAS then needs fixed addresses. `staying` are the slots of the inputs that have one; for any other input,
        and for a result, a product works on a copy among the temporaries.
        """
        self._device, self._lops = device, list(lops)
        self._followed: Sequence[Lop] | None = lops
        self._input_orders = list(map(_order_of, operands.arrays.values()))
        self._base_count = len(operands.arrays) + len(operands.numbers)
        self._orders: list[tuple[str, ...]] = []  # of the inputs of each lop
        self._lop_pieces: list[Piece] = []
        self.overwritten: set[int] = set()  # slots of inputs
        values = self._record(operands, growing)
        self._numbers_read = {at: _text_of(lop, operands) for at, lop in enumerate(lops) if reads_its_numbers(lop)}
        self.outputs = [slot for lop in lops for slot in lop.outputs if slot in values]
        self._results = [values[slot] for slot in self.outputs]

        outside = {*range(len(operands.arrays)), *(each.base for each in self._results)}
        self.copied_bytes = 0
        self.frozen: set[int] = set()  # slots of the inputs whose addresses cuBLAS is given
        self.pieces = self._lop_pieces
        if staying is not None:
            self.pieces = list(self._with_copies(outside, list(operands.arrays), staying))
        self._lay_out(outside)
        self._link()

    def _new_base(self) -> int:
        self._base_count += 1
        return self._base_count - 1

    def _record(self, operands: Operands, growing: Collection[int]) -> dict[int, _Value]:
        slots, orders = [*operands.arrays, *operands.numbers], [*self._input_orders, *"C" * len(operands.numbers)]
        values = {slot: _Value(base, orders[base], True) for base, slot in enumerate(slots)}
        for position, lop in enumerate(self._lops):
            self._orders.append(tuple(values[slot].order for slot in lop.inputs))
            recording = self._recording_at(position, lop, operands)
            bases = [values[slot].base for slot in (*lop.inputs, *lop.numbers)]
            bases += [self._new_base() for _ in recording.sizes[len(bases) :]]
            self._lop_pieces.append(Piece(recording, bases, position in growing, reads_its_numbers(lop)))
            self.overwritten.update(slots[bases[at]] for at in lop.overwrites.values() if bases[at] < len(slots))
            for at, (slot, (base, order, is_input)) in enumerate(zip(lop.outputs, recording.results, strict=True)):
                is_whole = is_input and values[lop.inputs[base]].is_whole and bases[base] < len(slots)
                values[slot] = _Value(bases[base], order, is_whole, (position, at))
            for slot in lop.frees:
                del values[slot]
        return values

    def _recording_at(self, position: int, lop: Lop, operands: Operands) -> Recording:
        if "" in self._orders[position]:
            raise Cut(position)
        try:
            numbers = [operands.numbers[slot] for slot in lop.numbers]
            return record_lop(self._device, lop, self._orders[position], numbers)
        except Unrecordable:
            raise Cut(position) from None

    def _with_copies(self, outside: set[int], inputs: list[int], staying: Collection[int]) -> Iterator[Piece]:
        for piece, lop in zip(self._lop_pieces, self._lops, strict=True):
            recording, after = piece.recording, []
            for base in sorted({piece.bases[each] for each in recording.multiplied} & outside) * (not piece.grows):
                if base < len(inputs) and inputs[base] in staying:
                    self.frozen.add(inputs[base])
                    continue
                own, copy = piece.bases.index(base), self._new_base()
                copying = record_copy(self._device, recording.sizes[own])
                if own < len(lop.inputs):
                    yield Piece(copying, [base, copy])
                if any(piece.bases[each.base] == base for each in recording.results):
                    after.append(Piece(copying, [copy, base]))
                self.copied_bytes += recording.sizes[own]
                piece.bases = [copy if each == base else each for each in piece.bases]
            yield piece
            yield from after

    def _lay_out(self, outside: set[int]) -> None:
        layout, known = _Layout(), set(outside)
        last_user = {base: piece for piece in self.pieces for base in piece.bases}
        for piece in self.pieces:
            sizes, bases = piece.recording.sizes, piece.bases
            # Only a copy meets a temporary that nothing has allocated: its target.
            events = piece.recording.events or [(own, True) for own in range(len(bases)) if sizes[own]]
            for own, is_allocated in events:
                if not is_allocated:
                    layout.release(bases[own])
                elif bases[own] not in known:
                    known.add(bases[own])
                    layout.take(bases[own], sizes[own] * (GROWTH if piece.grows else 1))
            for base in bases:
                if last_user[base] is piece:
                    layout.release(base)
        self.arena_bytes = layout.size
        self._temporaries = np.array(list(layout.offsets), np.intp)
        self._offsets = np.array(list(layout.offsets.values()), np.uint64)

    def _link(self) -> None:
        start = 0
        for piece in self.pieces:
            piece.start, start = start, start + len(piece.recording.words)
        self._template = np.concatenate([piece.recording.words for piece in self.pieces])
        self._marked = np.concatenate([piece.recording.marked + piece.start for piece in self.pieces])
        self._base_of = np.concatenate([np.array(each.bases, np.intp)[each.recording.base_of] for each in self.pieces])
        self._bases = np.zeros(self._base_count, np.uint64)
        self.words = self._template.copy()
        self.from_outside = np.zeros(start, bool)  # which words hold a number, or the address of an input or a result
        self.from_outside[self._marked] = ~np.isin(self._base_of, self._temporaries)

    def calls(self) -> Iterator[tuple[Piece, Call, slice]]:
        """With the place of each among the words."""
        for piece in self.pieces:
            for call in piece.recording.calls:
                yield piece, call, slice(piece.start + call.first, piece.start + call.stop)

    def follow(self, lops: Sequence[Lop], operands: Operands) -> int | None:
        """Records the lops again whose sizes or seeds have changed. Gives the position of one that does not fit."""
        is_resized, self._followed = lops is not self._followed, None
        if is_resized and list(map(_order_of, operands.arrays.values())) != self._input_orders:
            return 0
        for position in range(len(lops)) if is_resized else self._numbers_read:
            lop, piece = lops[position], self._lop_pieces[position]
            numbers = _text_of(lop, operands) if piece.reads_numbers else None
            if lop is self._lops[position]:
                if numbers == self._numbers_read.get(position):
                    continue
            elif not piece.grows:
                return position
            if not piece.has_room_for(new := self._recording_at(position, lop, operands)):
                return position
            self._template[piece.start : piece.start + len(new.words)] = new.words
            piece.recording, self._lops[position] = new, lop
            if numbers is not None:
                self._numbers_read[position] = numbers
        self._followed = lops
        return None

    def bind(self, operands: Operands, arena: int) -> list[Array]:
        """Allocates the results, and brings the words up to date."""
        xp, dtype, bases = self._device.xp, self._device.dtype, self._bases
        arrays, numbers = list(operands.arrays.values()), list(operands.numbers.values())
        bases[self._temporaries] = self._offsets + np.uint64(arena)
        bases[: len(arrays)] = [array.data.ptr for array in arrays]
        bases.view(np.float64)[len(arrays) : len(arrays) + len(numbers)] = numbers

        owners, results = dict(enumerate(arrays)), []
        for base, order, is_whole, (position, at) in self._results:
            if is_whole:
                results.append(arrays[base])
                continue
            shape = self._lop_pieces[position].recording.shapes[at]
            if base in owners:
                results.append(xp.ndarray(shape, dtype, owners[base].data, order=order))
            else:
                owners[base] = result = xp.ndarray(shape, dtype, order=order)
                bases[base] = result.data.ptr
                results.append(result)
        self.words[:] = self._template
        self.words[self._marked] += bases[self._base_of]
        return results


def _text_of(lop: Lop, operands: Operands) -> str:
    """Unlike the numbers themselves, it tells -0.0 from 0.0."""
    return repr([operands.numbers[slot] for slot in lop.numbers])


def pointers_to(words: Array, call: Call) -> Array:
    """What the driver takes for a launch's arguments. `words` are those of the call."""
    return np.array(call.parameters, np.uint64) * 8 + words.ctypes.data


class FlatList:
    def __init__(self, device: Device, lops: Sequence[Lop], operands: Operands) -> None:
        self._device, self._lops = device, lops
        self._batch = Batch(device, lops, operands)
        self.outputs = self._batch.outputs
        self._stream: int | None = None

    def _prepare(self, stream: int) -> None:
        self._stream = None
        self._calls: list[tuple[Callable[..., None], Sequence[Any]]] = []
        self._tables = []
        launch, run = self._device.xp.cuda.driver.launchKernel, self._device.blas.run
        for _, call, place in self._batch.calls():
            words = self._batch.words[place].view(np.int64)
            if call.kernel is None:
                self._calls.append((run, (words.data,)))
            else:
                self._tables.append(table := pointers_to(words, call))
                sizes = (*words[:GRID_WORDS].tolist(), *call.block, call.shared_bytes)
                self._calls.append((launch, (call.kernel.kernel.ptr, *sizes, stream, table.ctypes.data, 0)))
        self._stream = stream

    def __call__(self, operands: Operands) -> list[Array]:
        """Raises MemoryError before it launches anything."""
        xp, batch = self._device.xp, self._batch
        if (position := batch.follow(self._lops, operands)) is not None:
            raise Cut(position)
        if (stream := xp.cuda.get_current_stream().ptr) != self._stream:
            self._prepare(stream)
        arena = xp.ndarray((batch.arena_bytes,), np.uint8)
        results = batch.bind(operands, arena.data.ptr)
        for call, values in self._calls:
            call(*values)
        return results
