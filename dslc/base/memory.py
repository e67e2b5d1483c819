"""Ends a run that outgrows the memory with an error, before the operating system kills the process.

Whatever is large asks `require_memory` first. What grows in steps too small to ask is caught by `watched`.
"""

from __future__ import annotations

import gc
import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol
from weakref import WeakSet

from dslc.base.errors import ScriptError
from dslc.base.thresholds import THRESHOLDS

_RESERVE = 48 << 20  # for what is not counted, and for reporting the error
_MAX_UNCHECKED = 256 << 20
_FASTEST_GROWTH = 2 << 30  # bytes per second, in small steps


class Hoarder(Protocol):
    def release_idle(self) -> None: ...


hoarders: WeakSet[Hoarder] = WeakSet()  # asked to give memory back before anything is refused

# Asking the system is slow, so this many more bytes are granted without. It belongs to the process, as memory does.
_unchecked = _RESERVE // 2


def require_memory(size: int, what: str) -> None:
    """Raise unless `size` more bytes are free. `what` completes "not enough memory for ..."."""
    global _unchecked
    if size <= _unchecked:
        _unchecked -= max(size, 0)
        return
    if size > (free := free_bytes()) and size > (free := _free_after_release()):
        _unchecked = 0
        raise ScriptError(f"not enough memory for {what}: it needs {byte_count(size)} and {byte_count(free)} is free")
    _unchecked = min((free - size) // 2, _MAX_UNCHECKED)


def free_bytes() -> int:
    """The least that the machine, a container and the limits of the process leave."""
    import psutil

    from dslc.base import cgroups

    return max(min([psutil.virtual_memory().available, *cgroups.rooms(), *_process_rooms()]) - _RESERVE, 0)


def _process_rooms() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave."""
    if sys.platform != "win32":
        import resource

        import psutil

        for kind, figure in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - getattr(psutil.Process().memory_info(), figure, 0)


def _resident_bytes() -> int:
    import psutil

    return psutil.Process().memory_info().rss


def _free_after_release() -> int:
    gc.collect()
    for hoarder in list(hoarders):
        hoarder.release_idle()
    return free_bytes()


def out_of_memory(cause: MemoryError) -> ScriptError:
    """The error for an allocation that failed, or for a run that `watched` stopped."""
    shape, dtype = getattr(cause, "shape", None), getattr(cause, "dtype", None)  # NumPy tells what it asked for
    wanted = f" and needs {byte_count(math.prod(shape) * dtype.itemsize)} more" if shape and dtype else ""
    return ScriptError(f"out of memory: the run holds {byte_count(_resident_bytes())}{wanted}")


@contextmanager
def watched() -> Iterator[None]:
    """Raises MemoryError in the calling thread if the process goes on growing when nothing is free."""
    watch = _Watch(threading.get_ident())
    try:
        with suppress(RuntimeError):  # the system has no thread to spare
            # Not a daemon, as one that wakes while Python shuts down can crash the process.
            threading.Thread(target=watch.run, name="memory watch").start()
        yield
    finally:
        watch.stop()


class _Watch:
    def __init__(self, thread: int) -> None:
        self._thread = thread
        self._stopped = threading.Event()
        self._lock = threading.Lock()  # so that nothing is raised after `stop`

    def stop(self) -> None:
        with self._lock:
            self._stopped.set()

    def run(self) -> None:
        first_pause = THRESHOLDS.first_memory_pause_seconds
        pause, resident, start = first_pause, math.inf, time.process_time()
        with suppress(MemoryError, ImportError, OSError):  # under a hard limit, the run meets it by itself
            while not self._stopped.wait(pause):
                if time.process_time() - start < first_pause / 2:  # a short run on a busy machine imports nothing
                    continue
                import ctypes

                free = free_bytes()
                pause = max(free / _FASTEST_GROWTH, THRESHOLDS.shortest_memory_pause_seconds)
                # A run that has stopped growing is not to blame for what other processes take.
                resident, before = _resident_bytes(), resident
                if not free and resident > before and not _free_after_release():
                    with self._lock:
                        if not self._stopped.is_set():
                            arguments = ctypes.c_ulong(self._thread), ctypes.py_object(MemoryError)
                            ctypes.pythonapi.PyThreadState_SetAsyncExc(*arguments)  # again later, if a finalizer ate it


def byte_count(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"
