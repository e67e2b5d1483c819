"""The search for the best splits in machine code: one pass over the bins, in the reference kernel's order of sums."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.jit import kernel, optimised
from dslc.backends.llvm.vectors import Vectors
from dslc.ops import cell as cell_ops
from dslc.ops import splits
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import Array

_SECONDS_PER_SUM = 5e-8  # that NumPy takes
_SUMS_PER_TASK = 100_000
_MAX_UNROLLED = 4  # statistics


@kernel_for(CPU, splits.best_splits)
def best_splits(
    host: Resources, sums: Array, lengths: Array, tried: Array, impurity: str, penalty: float, min_leaf: float
) -> Array:
    if not host.heat.family_is_hot("trees", sums.size * _SECONDS_PER_SUM):
        return NotImplemented
    starts, (count, width), statistics = splits.starts_of_runs(sums, lengths), lengths.shape, sums.shape[1]
    unrolled = statistics if statistics <= _MAX_UNROLLED else 0
    search = kernel(_render_search, host.dtype, impurity, unrolled, bool(tried.size))
    sums, tried, numbers = np.ascontiguousarray(sums), np.ascontiguousarray(tried), np.array([penalty, min_leaf], float)
    found = np.zeros((count, splits.RESULT_COLUMNS))

    def search_among(nodes: slice) -> None:
        own_starts, room, sizes = starts[nodes.start * width :], np.empty(2 * statistics), (width, statistics)
        search(sums, own_starts, tried, numbers, found[nodes], room, nodes.stop - nodes.start, *sizes)

    host.threads.map(search_among, pieces(count, sums.size // _SUMS_PER_TASK))
    return found


class _Search:
    def __init__(self, cell: str, impurity: str, unrolled: int, is_masked: bool) -> None:
        self.f = f = Function(cell)
        self._one, self._impurity, self._is_masked = Vectors(f, 1, "double"), impurity, is_masked
        self._sums, self._starts, self._tried, numbers, found, room = f.arguments(6, "ptr")
        count, self._width, statistics = f.arguments(3)
        self._penalty, self._min_leaf = f.words(numbers, 2, float)
        self._statistics: int | str = unrolled or statistics
        self._left = f.let(f"alloca double, i64 {2 * unrolled}") if unrolled else room  # the former become registers
        self._whole = f.word_at(self._left, self._statistics)
        with f.loop(count) as node:
            self._search_node(node, f.word_at(found, node, splits.RESULT_COLUMNS))

    def _each_statistic(self, first: int = 0) -> Iterator[int | str]:
        if isinstance(self._statistics, int):
            yield from range(first, self._statistics)
        else:
            with self.f.loop(self._statistics, start=first) as statistic:
                yield statistic

    def _clear(self, totals: str) -> None:
        for statistic in self._each_statistic():
            self.f.store(float, self._one.constant(0), self.f.word_at(totals, statistic))

    def _cell(self, address: str, index: str) -> str:
        return self._one.cast(self.f.load(self.f.cell, self.f.at(address, index)), self.f.cell, "double")

    def _add_row(self, totals: str, row: str) -> None:
        f = self.f
        for statistic in self._each_statistic():
            amount = self._cell(self._sums, f.index(row, self._statistics, statistic))
            f.store(
                float, self._one.emit("+", [f.word(totals, statistic, float), amount]), f.word_at(totals, statistic)
            )

    def _at_least(self, number: str, lowest: float) -> str:
        return self._one.apply(cell_ops.maximum, [number, self._one.constant(lowest)])

    def _merit(self, total_of: Callable[[int | str], str]) -> str:
        f, emit = self.f, self._one.emit
        if self._impurity == "rss":
            weight = emit("+", [total_of(0 if self._statistics == 2 else 2), self._penalty])
            return emit("/", [emit("*", [total_of(1)] * 2), self._at_least(weight, splits.LEAST_WEIGHT)])
        f.put(terms := f.slot(float), self._one.constant(0))
        for statistic in self._each_statistic(1):
            size = total_of(statistic)
            factor = size if self._impurity == "gini" else emit("log", [self._at_least(size, 1)])
            f.put(terms, emit("+", [f.get(terms), emit("*", [size, factor])]))
        count = self._at_least(total_of(0), 1)
        if self._impurity == "gini":
            return emit("/", [f.get(terms), count])
        return emit("-", [f.get(terms), emit("*", [count, emit("log", [count])])])

    def _search_node(self, node: str, found: str) -> None:
        f, emit, zero = self.f, self._one.emit, self._one.constant(0)
        own_starts = f.word_at(self._starts, f.integer("*", node, self._width))
        self._clear(self._whole)
        with f.loop(f.word(own_starts, 1), start=f.word(own_starts, 0)) as row:
            self._add_row(self._whole, row)
        before = self._merit(lambda statistic: f.word(self._whole, statistic, float))
        f.store(float, f.word(self._whole, 0, float), f.word_at(found, 4))
        f.store(float, before, f.word_at(found, 5))

        def left(statistic: int | str) -> str:
            return f.word(self._left, statistic, float)

        def right(statistic: int | str) -> str:
            return emit("-", [f.word(self._whole, statistic, float), left(statistic)])

        # A split is priced at its last bin, and entered when the next bin that is in use shows that it is one.
        best, gain, size, last = f.slot(float), f.slot(float), f.slot(float), f.slot(int)
        f.put(best, zero)
        with f.loop(self._width) as run:
            self._clear(self._left)
            f.put(gain, zero)
            start, stop = f.words(f.word_at(own_starts, run), 2)
            with f.loop(stop, start=start) as row:
                self._add_row(self._left, row)
                with f.when(emit(">", [self._cell(self._sums, f.integer("*", row, self._statistics)), zero])):
                    with f.when(emit(">", [f.get(gain), f.get(best)])):
                        f.put(best, f.get(gain))
                        rows = [f.convert(f.integer("+", each, 1), int, float) for each in (f.get(last), row)]
                        for column, value in enumerate([f.get(gain), *rows, f.get(size)]):
                            f.store(float, value, f.word_at(found, column))
                    tests = [emit(">=", [side(0), self._min_leaf]) for side in (left, right)]
                    if self._is_masked:
                        tests.append(emit("!=", [self._cell(self._tried, row), zero]))
                    price = emit("-", [emit("+", [self._merit(left), self._merit(right)]), before])
                    f.put(gain, f.select(f.all_of(*tests), float, price, zero))
                    f.put(size, left(0))
                    f.put(last, row)


@optimised
def _render_search(cell: str, impurity: str, unrolled: int, is_masked: bool) -> str:
    """`unrolled` is the number of statistics, or 0 to take it at run time."""
    return _Search(cell, impurity, unrolled, is_masked).f.text()
