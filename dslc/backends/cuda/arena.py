"""The memory for the temporaries of all graphs. They are dead between launches, so one block serves them all."""

from __future__ import annotations

from typing import Any

import numpy as np

from dslc.values.matrix import Array


class Arena:
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._block: Array | None = None
        self.is_given_up = False

    def reserve(self, size: int) -> range:
        """Its addresses, which change only when it must grow."""
        if self._block is None or self._block.nbytes < size:
            self._block = None
            self._block = self._cupy.ndarray((max(size, 1),), np.uint8)
        return range(self._block.data.ptr, self._block.data.ptr + self._block.nbytes)

    def give_up(self) -> bool:
        """Frees the block for good, as the script's matrices need the room. Tells whether there was one."""
        if self._block is None:
            return False
        self._block, self.is_given_up = None, True
        return True
