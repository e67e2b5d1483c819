"""Moves matrices to and from the GPU, and makes room there when it is full."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import ref

from dslc.backends.cuda.memory import is_out_of_memory
from dslc.runtime.statistics import Statistics
from dslc.values.matrix import Array, Storage

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

_Result = TypeVar("_Result")


class Residency:
    def __init__(self, device: Device, statistics: Statistics, note: Callable[[str], None]) -> None:
        self.device = device
        self._statistics = statistics
        self._note = note
        self._clock = 0
        self._resident: list[ref[Storage]] = []  # what outlives a plan; some may have died or been spilled
        self._prune_at = 1024
        self._slots: Sequence[Any] = ()  # of the running plan
        self._noted: set[str] = set()

    def begin_plan(self, slots: Sequence[Any]) -> None:
        self._slots = slots

    def end_plan(self, results: Sequence[Storage]) -> None:
        self._slots = ()
        for storage in results:
            if storage.device is not None:
                self.adopt(storage)

    def adopt(self, storage: Storage) -> Storage:
        storage.last_use = self._clock
        self._resident.append(ref(storage))
        if len(self._resident) > self._prune_at:
            self._resident = [ref(each) for each in self._on_device()]
            self._prune_at = 2 * len(self._resident) + 1024
        return storage

    def _on_device(self) -> list[Storage]:
        known = dict.fromkeys([*(each() for each in self._resident), *self._slots])
        return [each for each in known if type(each) is Storage and each.device is not None]

    def run(
        self,
        kernel: Callable[[list[Array], Sequence[Any]], _Result],
        operands: Sequence[Storage],
        numbers: Sequence[Any],
    ) -> _Result | None:
        """The kernel's result, or None if there is no room for it even after spilling all else.

        A kernel allocates before it overwrites anything, so it can be tried again.
        """
        self._clock = clock = self._clock + 1
        device, room, has_released = self.device, 1, False
        while True:
            try:
                with device.memory.budgeted():
                    device.load_kernels()
                    arrays = []
                    for storage in operands:
                        storage.last_use = clock
                        arrays.append(self._upload(storage) if storage.device is None else storage.device)
                    return kernel(arrays, numbers)
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(device.xp, error):
                    raise
                arrays, is_outside_pool = [], not isinstance(error, MemoryError)
            # The pool has given up its unused blocks before it fails. For anyone else, those may be room enough.
            if has_released or not is_outside_pool:
                room *= 2
                if not self._spill(room, operands):
                    return None
            if is_outside_pool:
                device.memory.release_unused()
                has_released = True

    def resident_arrays(self, storages: Sequence[Storage]) -> list[Array] | None:
        """Their cells, if all are on the device."""
        self._clock += 1
        for storage in storages:
            if storage.device is None:
                return None
            storage.last_use = self._clock
        return [storage.device for storage in storages]

    def prefetch(self, storage: Storage) -> None:
        if storage.device is None:
            self.run(lambda arrays, numbers: None, [storage], ())

    def _upload(self, storage: Storage) -> Array:
        storage.device = self.device.upload(storage.host)
        self._statistics.count_transfer("to the GPU", storage.host.nbytes)
        return self.adopt(storage).device

    def download(self, storage: Storage, direction: str = "from the GPU") -> None:
        if storage.host is None:
            storage.host = self.device.download(storage.device)
            self._statistics.count_transfer(direction, storage.host.nbytes)

    def _spill(self, count: int, needed: Sequence[Storage]) -> bool:
        """Move the least recently used matrices to the host. Tells whether there were any."""
        if self.device.arena.give_up():
            return True
        candidates = [each for each in self._on_device() if each not in needed]
        # The running plan's newest results have no time of use yet, and are about to be needed.
        candidates.sort(key=lambda each: each.last_use or self._clock)
        for storage in candidates[:count]:
            self.download(storage, "spilled")
            storage.device = None
        if candidates:
            self._note_once("GPU memory is full, so some matrices are moved to the host until they are needed")
        return bool(candidates)

    def give_up(self, name: str, operands: Sequence[Storage]) -> None:
        """Prepare for running an op on the CPU instead."""
        self._note_once(f"{name} does not fit in GPU memory, so it runs on the CPU")
        for storage in operands:
            self.download(storage)

    def _note_once(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._note(f"dslc: note: {text}")
