"""What every host kernel of one session works with."""

from __future__ import annotations

import numpy as np

from dslc.backends.cpu.heat import Heat
from dslc.backends.cpu.memory import BufferPool
from dslc.backends.cpu.threads import Threads
from dslc.base.config import Config


class Resources:
    def __init__(self, config: Config) -> None:
        self.dtype = np.dtype(config.precision)
        self.threads = Threads(config.threads)
        self.empty = BufferPool(self.dtype).empty
        self.heat = Heat(always_hot=config.warm)
