"""Arrays that start at a cache line. NumPy's own do not, and vectors that straddle two lines load slowly."""

from __future__ import annotations

import numpy as np

CACHE_LINE = 64


def aligned_bytes(size: int) -> np.ndarray:
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size]
