"""Reuses large buffers, since fresh pages cost more than most of what is computed in them."""

from __future__ import annotations

import math
import threading
import weakref
from collections import deque
from collections.abc import Sequence

import numpy as np

from dslc.base.alignment import aligned_bytes
from dslc.base.memory import hoarders, require_memory
from dslc.values.matrix import Array

_POOLED_FROM = 32 << 10
_SLACK = 1.6  # the pool may hold this much times the most that was ever in use at once


def _size_class(size: int) -> int:
    """Rounds up by at most an eighth, so that nearly equal sizes share buffers."""
    step = 1 << (size.bit_length() - 4)
    return -(-size // step) * step


class BufferPool:
    def __init__(self, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._lock = threading.RLock()
        self._idle: dict[int, list[Array]] = {}  # by size, least recently wanted first
        self._lent: dict[int, tuple[object, Array]] = {}  # a weak reference to each array and its buffer, by its id
        self._returned: deque[object] = deque()  # those references may die at any time, so they only append here
        self._held = self._in_use = self._peak = 0
        hoarders.add(self)

    def empty(self, shape: Sequence[int], order: str = "C") -> Array:
        cells = math.prod(shape)
        if cells * self._dtype.itemsize < _POOLED_FROM:
            return np.empty(shape, self._dtype, order)  # type: ignore[call-overload]
        with self._lock:
            buffer = self._take(_size_class(cells * self._dtype.itemsize), shape)
        # Every view of this array has it as its base, so it dies only after the last of them.
        flat = np.frombuffer(buffer.data, self._dtype, cells)
        loan = weakref.ref(flat, self._returned.append)
        self._lent[id(loan)] = loan, buffer
        return flat.reshape(shape, order=order)  # type: ignore[call-overload]

    def release_idle(self) -> None:
        # Waiting could deadlock with a thread that holds this pool and is asking ours for the same.
        if self._lock.acquire(blocking=False):
            try:
                self._gather_returned()
                self._idle.clear()
                self._held = self._in_use
            finally:
                self._lock.release()

    def _gather_returned(self) -> None:
        while self._returned:
            _, buffer = self._lent.pop(id(self._returned.popleft()))
            self._idle.setdefault(buffer.size, []).append(buffer)
            self._in_use -= buffer.size

    def _take(self, size: int, shape: Sequence[int]) -> Array:
        self._gather_returned()
        fitting = self._idle[size] = self._idle.pop(size, [])
        buffer = fitting.pop() if fitting else self._allocate(size, shape)
        self._in_use += size
        self._peak = max(self._peak, self._in_use)
        return buffer

    def _allocate(self, size: int, shape: Sequence[int]) -> Array:
        allowance = max(self._peak * _SLACK, self._in_use + size) - size
        for idle_size, buffers in list(self._idle.items()):
            while buffers and self._held > allowance:
                buffers.pop()
                self._held -= idle_size
            if not buffers:
                del self._idle[idle_size]
        require_memory(size, f"a {'x'.join(map(str, shape))} matrix")
        buffer = aligned_bytes(size)
        self._held += size
        return buffer
