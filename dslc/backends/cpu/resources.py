"""What every host kernel of one session works with."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from dslc.backends.cpu.heat import Heat
from dslc.backends.cpu.memory import BufferPool
from dslc.backends.cpu.threads import Threads
from dslc.base.alignment import aligned_bytes
from dslc.base.config import Config
from dslc.values.matrix import Array

_Built = TypeVar("_Built")
_MAX_BUILT = 500
_KEPT_WORKSPACE = 8 << 20


class Resources:
    def __init__(self, config: Config) -> None:
        self.dtype = np.dtype(config.precision)
        self.threads = Threads(config.threads)
        self.empty = BufferPool(self.dtype).empty
        self.heat = Heat(always_hot=config.warm)
        self._workspace = aligned_bytes(0)
        self._built: dict[Hashable, Any] = {}

    def built(self, build: Callable[..., _Built], *arguments: Hashable) -> _Built:
        """`build(self, *arguments)`, which equal layers share."""
        if (key := (build, *arguments)) not in self._built:
            if len(self._built) > _MAX_BUILT:
                self._built.clear()
            self._built[key] = build(self, *arguments)
        return self._built[key]

    def workspace(self, size: int) -> Array:
        """Bytes for one call of machine code. A few are the same each time, and so likely to be in cache."""
        if size > _KEPT_WORKSPACE:
            return self.empty((-(-size // self.dtype.itemsize),))
        if size > self._workspace.size:
            self._workspace = aligned_bytes(min(2 * size, _KEPT_WORKSPACE))
        return self._workspace
