"""The hand-written CUDA kernels, and how to pass them a window's geometry."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

import numpy as np

from dslc.ops.windows import Window
from dslc.values.matrix import Array

# A fused multiply-add rounds once, so `a - trunc(a / b) * b` would differ from the CPU's.
COMPILER_OPTIONS = ("--fmad=false",)
THREADS = 256


def prelude(precision: str) -> str:
    return (
        f"typedef {'float' if precision == 'float32' else 'double'} T;\n"
        "typedef long long Index;\n"
        f"#define THREADS {THREADS}\n"
        "#define INF __longlong_as_double(0x7ff0000000000000LL)\n"
    )


def library_source(precision: str) -> str:
    return prelude(precision) + (Path(__file__).parent / "kernels.cu").read_text(encoding="utf-8")


def file_source(stem: str, precision: str) -> str:
    """A further file of kernels, which is compiled when one of them is first used."""
    files = [Path(__file__).with_name(name) for name in ("views.cuh", f"{stem}.cu")]
    return prelude(precision) + "\n".join(file.read_text(encoding="utf-8") for file in files)


def by_value(packed: bytes | bytearray) -> Array:
    """CuPy passes a NumPy array of one element as a struct."""
    return np.frombuffer(packed, f"V{len(packed)}")


@lru_cache(maxsize=1024)
def geometry(window: Window, images: int) -> Array:
    if max(window.pixels, window.out_pixels) * images >= 2**31:
        raise MemoryError("one channel of this batch is beyond 32-bit indices")
    return by_value(np.array([window.channels, images, *window.down, *window.across], np.int32).tobytes())


def blocks_for(threads: int) -> int:
    return -(-threads // THREADS)


def channel_grid(full_grid: int, cells: int, channels: int) -> tuple[int, int]:
    """A thread for each cell of one channel. Once the device is busy, a thread takes several channels."""
    blocks = blocks_for(cells)
    return blocks, max(1, min(channels, -(-4 * full_grid // blocks)))
