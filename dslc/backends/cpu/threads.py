"""One pool of threads for all host kernels. They release the GIL, and BLAS is kept to one thread under them."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from dslc.backends.cpu.native.crew import Crew

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

_limiting = threading.RLock()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas(has_scipy: bool) -> Any:
    """SciPy brings a BLAS of its own, so the libraries are looked for again once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Does nothing while another thread has set a limit, which this one would take for the original and restore."""
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas("scipy.linalg" in sys.modules).limit(limits=count):
            yield
    finally:
        _limiting.release()


def pieces(size: int, count: int, multiple: int = 1) -> list[slice]:
    """At most `count` nearly equal ranges that cover `size`, starting at multiples of `multiple`."""
    units = -(-size // multiple)
    count = max(1, min(count, units))
    edges = [min(size, units * part // count * multiple) for part in range(count + 1)]
    return list(map(slice, edges, edges[1:]))


class Threads:
    def __init__(self, count: int | None) -> None:
        self.count = count or core_count()

    @cached_property
    def _workers(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.count - 1, "dslc", initializer=partial(np.seterr, all="ignore"))

    @cached_property
    def crew(self) -> Crew:
        from dslc.backends.cpu.native.crew import Crew

        return Crew(self.count, lambda *call: self._workers.submit(*call))

    def map(self, function: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> list[_Result]:
        """The results in the order of the tasks. The calling thread works too."""
        numbered = list(enumerate(tasks))
        results: list[Any] = [None] * len(numbered)
        queue = iter(numbered)

        def drain() -> None:
            for number, task in queue:
                results[number] = function(task)

        if len(numbered) > 1 and "crew" in vars(self):
            self.crew.dismiss()
        helpers = [self._workers.submit(drain) for _ in range(min(self.count, len(numbered)) - 1)]
        try:
            drain()
        finally:
            numbered.clear()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        return results
