"""Gaussian elimination of small systems in a compiled loop. Like NumPy, it works in doubles at either precision."""

from __future__ import annotations

import math

from dslc.backends.cpu.whole_loops.code import Code
from dslc.backends.cpu.whole_loops.grids import Grid, Grids
from dslc.ops import cell

_LEAST_PIVOT = 1e-10  # as a share of the largest


class Elimination:
    """A square matrix with its right sides beside it, brought to upper triangular form."""

    def __init__(self, code: Code, given: Grids, system: Grid, swaps_rows: bool) -> None:
        self._code, self._given, self._grids, self._size = code, given, Grids(code, "float64"), system.rows
        scratch = code.slot(f"[{(system.rows + 1) * system.cols} x double]").address  # with a row for swapping
        self._cells = Grid(scratch, system.rows, system.cols, system.cols, 1)
        with code.loop(system.rows) as row, code.loop(system.cols) as col:
            value = given.first_as_double(given.block(system, row, col, 1, 1))
            code.store(float, value, self._grids.at(self._cells, row, col))

        one = code.doubles
        product, least, largest = slots = [code.slot(float) for _ in range(3)]
        for slot, start in zip(slots, (1.0, math.inf, 0.0), strict=True):
            code.put(slot, one.constant(start))
        with code.loop(self._size) as step:
            sign = self._swap_in_largest(step) if swaps_rows else one.constant(1.0)
            pivot = self._cell(step, step)
            size = one.emit("fabs", [pivot]) if swaps_rows else pivot
            code.put(product, one.emit("*", [code.get(product), one.emit("*", [sign, pivot])]))
            code.put(least, one.apply(cell.minimum, [code.get(least), size]))
            code.put(largest, one.apply(cell.maximum, [code.get(largest), size]))
            with code.loop(self._size, start=code.integer("+", step, 1)) as row:
                self._subtract(self._row(row), one.emit("/", [self._cell(row, step), pivot]), self._row(step))
        self.determinant = code.get(product)
        # Without swaps, the pivots must be positive too.
        self.is_clear = one.emit(">", [code.get(least), one.emit("*", [code.get(largest), one.constant(_LEAST_PIVOT)])])

    def _cell(self, row: str, col: str | int) -> str:
        return self._code.load(float, self._grids.at(self._cells, row, col))

    def _row(self, row: str | int, left: int = 0) -> Grid:
        return self._grids.block(self._cells, row, left, 1, self._cells.cols - left)

    def _subtract(self, target: Grid, factor: str, source: Grid) -> None:
        self._grids.compute(
            target, lambda v, each: v.emit("-", [each[0], v.emit("*", each[1:])]), [target, factor, source]
        )

    def _swap_in_largest(self, step: str) -> str:
        """Gives -1 if rows have changed places, or else 1."""
        code, one, best = self._code, self._code.doubles, self._code.slot(int)
        code.put(best, step)
        with code.loop(self._size, start=code.integer("+", step, 1)) as row:
            sizes = [one.emit("fabs", [self._cell(each, step)]) for each in (row, code.get(best))]
            code.put(best, code.select(one.emit(">", sizes), int, row, code.get(best)))
        with code.when(swaps := code.integer("!=", chosen := code.get(best), step)):
            for target, source in ((self._size, step), (step, chosen), (chosen, self._size)):
                self._grids.copy(self._row(target), self._row(source))
        return code.select(swaps, float, one.constant(-1.0), one.constant(1.0))

    def _give(self, value: str, result: Grid, row: str, col: str) -> None:
        self._given.one.store(self._given.as_cell(value), self._given.at(result, row, col))

    def solve_into(self, result: Grid) -> None:
        code, size = self._code, self._size
        with code.loop(size) as done:
            own = self._row(row := code.integer("-", size - 1, done), size)
            with code.loop(size, start=code.integer("+", row, 1)) as below:
                self._subtract(own, self._cell(row, below), self._row(below, size))
            self._grids.apply(own, cell.divide, [own, self._cell(row, row)])
            with code.loop(result.cols) as col:
                self._give(self._cell(row, code.integer("+", col, size)), result, row, col)

    def cholesky_into(self, upper: Grid) -> None:
        code, one = self._code, self._code.doubles
        with code.loop(self._size) as row, code.loop(self._size) as col:
            value = one.emit("/", [self._cell(row, col), one.emit("sqrt", [self._cell(row, row)])])
            self._give(code.select(code.integer("<", col, row), float, one.constant(0.0), value), upper, row, col)
