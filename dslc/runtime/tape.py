"""The matrix work that has been recorded and not yet run.

A tape holds no handle strongly, so the results that a script can still see are the ones whose handles are alive.
Its entries are plain tuples, free of data, so that the list of them is the key of a cached plan.
"""

from __future__ import annotations

from functools import partial
from typing import Any
from weakref import ref

from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Entry, Form, Work
from dslc.runtime.origins import Origin
from dslc.values.matrix import Matrix, Storage

RAND_SEEDS = 2**48  # no higher bit of a seed counts
_NEGLIGIBLE_BYTES = 8192  # in an input, as the entries of a tape are limited too


class Tape:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.inputs: dict[int, Any] = {}  # a Storage or a number for each input slot
        self.results: list[ref[Matrix]] = []
        self.places: dict[int, str] = {}  # the script line of each slot, kept only for --explain
        self.origins: dict[int, Origin | None] = {}  # kept only for ops that may run out of memory
        self.fresh_seeds: list[int] = []  # the slots of those that a call memo would have to draw again
        self.generation = 0
        self.leaves: list[tuple[int, ref[Matrix]]] = []  # the slot and the handle of each input matrix
        self.retained = (
            0  # the bytes that have come in from outside, such as a file, and that only the tape still holds
        )
        self._watched: list[ref[Matrix]] = []

    def enter(self, matrix: Matrix, storage: Storage) -> int:
        """Give a slot to a matrix that already has its cells."""
        self.bind(matrix, slot := len(self.entries))
        if storage.constant is None:
            cells = storage.host if storage.device is None else storage.device
            order = "C" if cells.flags.c_contiguous else "F"
            self.entries.append((Form.DENSE, matrix.shape, order, storage.device is not None))
        else:
            self.entries.append((Form.CONSTANT if storage.constant else Form.ZERO, matrix.shape))
        return slot

    def _retain(self, size: int, _: object) -> None:
        self.retained += size

    def bind(self, matrix: Matrix, slot: int) -> None:
        """Make it the input of a slot."""
        storage, matrix.slot = matrix.storage, slot
        assert storage is not None
        self.inputs[slot] = storage if storage.constant is None else storage.constant
        self.leaves.append((slot, ref(matrix)))
        is_from_outside = not storage.from_plan and storage.constant is None and storage.host is not None
        if is_from_outside and storage.host.nbytes > _NEGLIGIBLE_BYTES:
            self._watched.append(ref(matrix, partial(self._retain, storage.host.nbytes)))

    def take(self) -> tuple[Work, dict[int, Any], list[Matrix]]:
        """Empty the tape. Gives the work, its inputs, and the handles that await its results."""
        donated, few = [], THRESHOLDS.small_cells // 8  # to reuse so few cells is not worth another plan
        for slot, leaf in self.leaves:
            if (matrix := leaf()) is not None:
                matrix.slot = -1
            elif type(storage := self.inputs[slot]) is Storage and storage.owned and self.entries[slot][1].cells > few:
                donated.append(slot)
        waiting = [matrix for result in self.results if (matrix := result()) is not None]
        work = Work(tuple(self.entries), tuple([matrix.slot for matrix in waiting]), tuple(donated))
        for matrix in waiting:
            matrix.slot = -1
        inputs, self.inputs, self.origins, self.retained = self.inputs, {}, {}, 0
        for used in (self.entries, self.results, self.leaves, self.fresh_seeds, self._watched):
            used.clear()
        self.generation += 1
        return work, inputs, waiting

    def work_for(self, slot: int) -> tuple[Work, dict[int, Any]] | None:
        """The few entries that one slot needs, numbered afresh, and their inputs. None if many, or if one may fail."""
        needed, unvisited = {slot}, [slot]
        while unvisited:
            kind, *rest = self.entries[unvisited.pop()]
            if not isinstance(kind, str):
                unvisited += (new := set(rest[1:]) - needed)
                needed |= new
            if len(needed) > THRESHOLDS.max_fetched_tape or not needed.isdisjoint(self.origins):
                return None
        numbers = {old: new for new, old in enumerate(sorted(needed))}
        entries = tuple(
            entry if isinstance(entry[0], str) else (*entry[:2], *map(numbers.__getitem__, entry[2:]))
            for entry in map(self.entries.__getitem__, numbers)
        )
        inputs = {new: self.inputs[old] for old, new in numbers.items() if old in self.inputs}
        return Work(entries, (numbers[slot],), ()), inputs

    def release(self, matrix: Matrix) -> None:
        """It no longer awaits a result. Entries that read its slot compute that again."""
        self.results[:] = [result for result in self.results if result() is not matrix]
        matrix.slot = -1

    def discard(self) -> None:
        """Forget all work, whatever an interrupt has left of it. The caller resets the slots of its matrices."""
        lists = self.entries, self.results, self.leaves, self.fresh_seeds, self._watched
        for used in (*lists, self.inputs, self.places, self.origins):
            used.clear()
        self.retained = 0
        self.generation += 1
