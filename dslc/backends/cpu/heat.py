"""Decides when a kernel is worth compiling. It counts work and reads no clock, so a seeded run repeats exactly."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Loop

WORK_PER_LOP = 40_000  # what it costs to run a lop through Python. A unit of work is about a nanosecond
_EXPECTED_REPEATS = 10
_CELLS_PER_CALL = 4_000  # what one call of NumPy costs
_CELLS_PER_RUN = 24  # and what it costs NumPy to start the inner loop


def work_of(loop: Loop) -> int:
    runs, ops = loop.cells // loop.extents[-1], len(loop.kernel.code) + len(loop.kernel.stores)
    return (loop.cells + runs * _CELLS_PER_RUN + _CELLS_PER_CALL) * ops + WORK_PER_LOP


class Tally:
    """Of a generated kernel, which many plans may share."""

    def __init__(self) -> None:
        self.work = 0
        self.first_flush = -1


class Heat:
    def __init__(self, always_hot: bool) -> None:
        self._always_hot = always_hot
        self._tallies: dict[Hashable, Tally] = {}
        self.flushes = 0
        self._total_work = 0
        self._cold_cases: set[Hashable] = set()
        self._families: defaultdict[str, Tally] = defaultdict(Tally)

    def tally_of(self, kernel: Hashable) -> Tally:
        if len(self._tallies) > THRESHOLDS.max_tallied_kernels:
            self._tallies.clear()
        return self._tallies.setdefault(kernel, Tally())

    def count(self, tally: Tally, work: int) -> None:
        """Work that has come in two flushes is likely to be part of a loop, and to come many more times."""
        if not tally.work:
            tally.first_flush = self.flushes
        tally.work += work if tally.first_flush == self.flushes else work * _EXPECTED_REPEATS
        self._total_work += work

    def is_hot(self, tally: Tally, kernels: int) -> bool:
        """Whether it pays to compile this many kernels."""
        hot = THRESHOLDS.hot_kernel_work
        pays = tally.work >= hot * kernels and self._total_work >= hot * THRESHOLDS.first_compile_factor
        return pays or self._always_hot

    def family_is_hot(self, family: str, seconds: float, case: Hashable = None) -> bool:
        """The same for a family of hand-written kernels, by its estimated time in NumPy.

        A `case` that was cold once stays so, for a result that must repeat to the last digit.
        """
        self.count(tally := self._families[family], int(seconds * 1e9))
        is_hot = min(tally.work, self._total_work) >= THRESHOLDS.hot_family_seconds * 1e9
        if case is not None and not is_hot:
            self._cold_cases.add(case)
        return (is_hot and case not in self._cold_cases) or self._always_hot
