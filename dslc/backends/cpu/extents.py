"""Keeps the free stretches of some memory. Neighbours merge, so what small matrices leave can serve a large one."""

from __future__ import annotations

from bisect import bisect_left, insort


class Extents:
    def __init__(self) -> None:
        self._by_size: list[tuple[int, int]] = []  # each with its start
        self._stops: dict[int, int] = {}  # by the start
        self._starts: dict[int, int] = {}  # by the stop

    def take(self, size: int) -> int | None:
        """The start of the smallest stretch that fits, if any does."""
        position = bisect_left(self._by_size, (size, 0))
        if position == len(self._by_size):
            return None
        length, start = self._by_size[position]
        self.remove(start)
        if length > size:
            self._insert(start + size, start + length)
        return start

    def give(self, start: int, size: int) -> None:
        stop = start + size
        if stop in self._stops:
            stop = self.remove(stop)
        if start in self._starts:
            self.remove(start := self._starts[start])
        self._insert(start, stop)

    def length_at(self, start: int) -> int:
        return self._stops.get(start, start) - start

    def length_before(self, stop: int) -> int:
        return stop - self._starts.get(stop, stop)

    def remove(self, start: int) -> int:
        """Gives its stop."""
        stop = self._stops.pop(start)
        del self._starts[stop], self._by_size[bisect_left(self._by_size, (stop - start, start))]
        return stop

    def _insert(self, start: int, stop: int) -> None:
        self._stops[start], self._starts[stop] = stop, start
        insort(self._by_size, (stop - start, start))
