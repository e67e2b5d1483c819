"""Refuses allocations that cannot fit, before the operating system kills the process."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from dslc.base.errors import ScriptError

_ALWAYS_FITS = 256 << 20
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(size: int, what: str) -> None:
    """Raise unless `size` more bytes are free. `what` completes "not enough memory for ..."."""
    if size > _ALWAYS_FITS and size > (free := free_bytes()):
        raise ScriptError(f"not enough memory for {what}: it needs {byte_count(size)} and {byte_count(free)} is free")


def free_bytes() -> int:
    import psutil

    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free


def byte_count(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"
