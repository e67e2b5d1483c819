"""Settings that Python keeps for the whole process, and that runs in several threads may need changed at once.

If each run saved and restored one by itself, the last to end would restore what the first had set.
"""

from __future__ import annotations

import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Generic, TypeVar

_Value = TypeVar("_Value")
_Wish = TypeVar("_Wish")


class SharedSetting(Generic[_Value, _Wish]):
    """Follows the wishes of all who hold it, and is the host program's own again when the last has let go."""

    def __init__(
        self,
        get: Callable[[], _Value],
        set_: Callable[[_Value], object],
        meeting: Callable[[_Value, list[_Wish]], _Value],
    ) -> None:
        """`meeting` gives the value for the host's own and the present wishes."""
        self._get, self._set, self._meeting = get, set_, meeting
        self._wishes: list[_Wish] = []
        self._lock = threading.RLock()  # a collected generator may let go while its thread is in here

    @contextmanager
    def held(self, wish: _Wish) -> Iterator[None]:
        with self._lock:
            if not self._wishes:
                self._original = self._get()
            self._wishes.append(wish)
        try:
            self._apply()
            yield
        finally:
            with self._lock:
                self._wishes.remove(wish)
                self._apply()

    def _apply(self) -> None:
        with self._lock:
            self._set(self._meeting(self._original, self._wishes) if self._wishes else self._original)


def _limit_for_deepest_thread(original: int, wishes: list[tuple[int, int]]) -> int:
    by_thread: Counter[int] = Counter()
    for thread, frames in wishes:
        by_thread[thread] += frames
    return original + max(by_thread.values())


_recursion_limit = SharedSetting(sys.getrecursionlimit, sys.setrecursionlimit, _limit_for_deepest_thread)


def deeper_recursion(frames: int) -> AbstractContextManager[None]:
    """Lets the calling thread go this many Python frames deeper."""
    return _recursion_limit.held((threading.get_ident(), frames))


@contextmanager
def ignoring_warnings(category: type[Warning] = Warning) -> Iterator[None]:
    """Adds one filter and takes it away again, whereas `warnings.catch_warnings` saves and restores them all."""
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    filters.insert(0, entry := ("ignore", None, category, None, 0))
    try:
        yield
    finally:
        with suppress(ValueError):  # the host has reset the filters
            filters.remove(entry)
