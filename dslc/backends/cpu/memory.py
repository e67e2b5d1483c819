"""Reuses large buffers, since fresh pages cost more than most of what is computed in them."""

from __future__ import annotations

import math
import threading
import weakref
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from dslc.backends.cpu.extents import Extents
from dslc.base.alignment import CACHE_LINE, aligned_bytes
from dslc.base.memory import hoarders, require_memory
from dslc.values.matrix import Array

_POOLED_FROM = 32 << 10
_MAX_SHARED = 128 << 20  # a larger buffer holds one array, so that a small one cannot keep it alive
_SLACK = 1.6  # the pool may hold this much times the most that was ever in use at once


def _size_class(size: int) -> int:
    """Rounds up by at most an eighth, so that nearly equal sizes share buffers."""
    step = 1 << (size.bit_length() - 4)
    return -(-size // step) * step


class BufferPool:
    """A place is an address that we make up, such that buffers never touch."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._lock = threading.RLock()
        self._buffers: dict[int, Array] = {}  # by their places, oldest first
        self._places: list[int] = []
        self._free = Extents()
        self._idle: defaultdict[int, list[int]] = defaultdict(list)  # the places of unshared buffers, by size
        self._lent: dict[int, tuple[object, int, int]] = {}  # a weak reference to each array, its place and its size
        self._returned: deque[object] = deque()  # those references may die at any time, so they only append here
        self._held = self._in_use = self._peak = self._next_place = 0
        hoarders.add(self)

    def empty(self, shape: Sequence[int], order: str = "C") -> Array:
        cells = math.prod(shape)
        if (size := cells * self._dtype.itemsize) < _POOLED_FROM:
            return np.empty(shape, self._dtype, order)  # type: ignore[call-overload]
        size = _size_class(size) if size > _MAX_SHARED else -(-size // CACHE_LINE) * CACHE_LINE
        with self._lock:
            place = self._take(size, shape)
            start = self._places[bisect_right(self._places, place) - 1]
            buffer = self._buffers[start]
        # Every view of this array has it as its base, so it dies only after the last of them.
        flat = np.frombuffer(buffer.data, self._dtype, cells, place - start)
        loan = weakref.ref(flat, self._returned.append)
        self._lent[id(loan)] = loan, place, size
        return flat.reshape(shape, order=order)  # type: ignore[call-overload]

    def release_idle(self) -> None:
        # Waiting could deadlock with a thread that holds this pool and is asking ours for the same.
        if self._lock.acquire(blocking=False):
            try:
                self._gather_returned()
                self._shrink_to(0)
            finally:
                self._lock.release()

    def _gather_returned(self) -> None:
        while self._returned:
            _, place, size = self._lent.pop(id(self._returned.popleft()))
            if size > _MAX_SHARED:
                self._idle[size].append(place)
            else:
                self._free.give(place, size)
            self._in_use -= size

    def _take(self, size: int, shape: Sequence[int]) -> int:
        self._gather_returned()
        place = self._idle[size].pop() if self._idle.get(size) else self._free.take(size)
        if place is None:
            place = self._allocate(size, shape)
        self._in_use += size
        self._peak = max(self._peak, self._in_use)
        return place

    def _shrink_to(self, allowance: float) -> None:
        for place, buffer in list(self._buffers.items()) if self._held > allowance else ():
            if place in self._idle.get(buffer.size, ()):
                self._idle[buffer.size].remove(place)
            elif self._free.length_at(place) == buffer.size:
                self._free.remove(place)
            else:
                continue
            del self._buffers[place], self._places[bisect_right(self._places, place) - 1]
            self._held -= buffer.size
            if self._held <= allowance:
                break

    def _allocate(self, size: int, shape: Sequence[int]) -> int:
        whole = _size_class(size)
        self._shrink_to(max(self._peak * _SLACK, self._in_use + whole) - whole)
        require_memory(whole, f"a {'x'.join(map(str, shape))} matrix")
        place = self._next_place
        self._buffers[place] = aligned_bytes(whole)
        self._places.append(place)
        self._held, self._next_place = self._held + whole, place + whole + CACHE_LINE
        if whole > size:
            self._free.give(place + size, whole - size)
        return place
