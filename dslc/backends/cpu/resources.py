"""What every host kernel of one session works with."""

from __future__ import annotations

import numpy as np

from dslc.backends.cpu.heat import Heat
from dslc.backends.cpu.memory import BufferPool
from dslc.backends.cpu.threads import Threads
from dslc.base.alignment import aligned_bytes
from dslc.base.config import Config
from dslc.base.thresholds import THRESHOLDS
from dslc.values.matrix import Array


class Resources:
    def __init__(self, config: Config) -> None:
        self.dtype = np.dtype(config.precision)
        self.threads = Threads(config.threads)
        self.empty = BufferPool(self.dtype).empty
        self.heat = Heat(always_hot=config.warm)
        self._workspace = aligned_bytes(0)

    def workspace(self, size: int) -> Array:
        """Bytes for one call of machine code. They are the same each time, and so likely to be in cache."""
        if size > 2 * THRESHOLDS.batch_bytes:
            return self.empty((-(-size // self.dtype.itemsize),))
        if size > self._workspace.size:
            self._workspace = aligned_bytes(min(2 * size, 2 * THRESHOLDS.batch_bytes))
        return self._workspace
