"""Counts the memory in the matrices that are alive.

The size of the process would say little: buffers are pooled, so it never falls.
"""

from __future__ import annotations

from functools import partial
from weakref import ref

from dslc.values.matrix import Array, Storage

_SMALLEST_BYTES = 4096  # following a smaller array would cost more than computing it


class LiveBytes:
    def __init__(self) -> None:
        self.total = 0
        self._arrays: dict[int, ref[Array]] = {}

    def add_storage(self, storage: Storage) -> int:
        """Gives the number of bytes that were not known yet."""
        if storage.is_sparse and storage.constant is None:
            cells = storage.at_hand()[0]  # type: ignore[attr-defined]
            return sum(map(self.add, (cells.data, cells.indices, cells.indptr)))
        return self.add(storage.host) + self.add(storage.device)

    def add(self, array: Array) -> int:
        if array is None or array.nbytes < _SMALLEST_BYTES:
            return 0
        owner = array.base if hasattr(array.base, "dtype") else array
        if id(owner) in self._arrays:
            return 0
        self._arrays[id(owner)] = ref(owner, partial(self._remove, id(owner), owner.nbytes))
        self.total += owner.nbytes
        return owner.nbytes

    def _remove(self, key: int, size: int, _: object) -> None:
        del self._arrays[key]
        self.total -= size
