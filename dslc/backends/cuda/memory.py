"""The run's share of the card's memory, and the way onto it. The program that hosts dslc may use CuPy too."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import numpy as np

from dslc.base.process_state import SharedSetting
from dslc.base.thresholds import THRESHOLDS
from dslc.values.matrix import Array

# The driver, the runtime and each library have their own class of error, whose text starts with the status's name.
_NO_MEMORY = re.compile(r"CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|_STATUS_ALLOC_FAILED")
# A library that has no room for its handle says one of these, as it does for other faults.
_MAYBE_NO_MEMORY = re.compile(r"_STATUS_(NOT_INITIALIZED|INTERNAL_ERROR)")
_ROOM_FOR_A_LIBRARY = 1 << 30
_NO_LIMIT = 2**62
_ALIGNMENT = 64


def is_out_of_memory(cupy: Any, error: Exception) -> bool:
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return True
    if not _MAYBE_NO_MEMORY.search(str(error)):
        return False
    try:
        return cupy.cuda.runtime.memGetInfo()[0] < _ROOM_FOR_A_LIBRARY
    except RuntimeError as second:  # the question needs a context, for which there may be no room either
        return bool(_NO_MEMORY.search(str(second)))


@lru_cache(maxsize=1)
def _limit_of(pool: Any) -> SharedSetting[int, int]:
    return SharedSetting(pool.get_limit, pool.set_limit, lambda own, wishes: min(own or _NO_LIMIT, *wishes))


class Memory:
    def __init__(self, cupy: Any, budget: int | None) -> None:
        self._cupy, self._pool = cupy, cupy.get_default_memory_pool()
        self.limit = min(budget or _NO_LIMIT, self._pool.get_limit() or _NO_LIMIT)
        self._pool_limit = budget and budget + self._pool.used_bytes()  # the host's own arrays are not counted
        if budget:
            self.release_unused()  # the pool hands out what it has kept without looking at its limit
        size = THRESHOLDS.gpu_staging_bytes
        self._staging = np.frombuffer(cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(size), 0), np.uint8, size)
        self._staged = 0

    def budgeted(self) -> AbstractContextManager[None]:
        """The pool is the whole process's, so it has our limit only while our work is being launched."""
        return _limit_of(self._pool).held(self._pool_limit) if self._pool_limit else nullcontext()

    def release_unused(self) -> None:
        """The driver and the libraries cannot use what the pool keeps for later."""
        self._pool.free_all_blocks()

    def upload(self, cells: Array) -> Array:
        """A copy from pinned memory does not wait for the device, so uploads take turns in one pinned buffer.

        `cupy.asarray` would pin a buffer of the next power of two for each, and keep it until the process ends.
        """
        order: Any = "C" if cells.flags.c_contiguous else "F"
        result = self._cupy.ndarray(cells.shape, cells.dtype, order=order)
        if cells.nbytes > len(self._staging):
            result.set(cells)
            self._wait_for_copies()  # a caller's own pinned array is read after `set` has returned
            return result
        if self._staged + cells.nbytes > len(self._staging):
            self._wait_for_copies()
        staged = self._staging[self._staged :][: cells.nbytes].view(cells.dtype).reshape(cells.shape, order=order)
        staged[...] = cells
        result.set(staged)
        self._staged += cells.nbytes + -cells.nbytes % _ALIGNMENT
        return result

    def _wait_for_copies(self) -> None:
        self._cupy.cuda.Device().synchronize()
        self._staged = 0
