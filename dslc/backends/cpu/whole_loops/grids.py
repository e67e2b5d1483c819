"""Kernels on small matrices whose shapes and strides are constants, written with explicit vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from dslc.backends.cpu.whole_loops.code import Code, Extent, Reals
from dslc.ops import reduce
from dslc.ops.cell import CellOp
from dslc.ops.reduce import Reduction

_LANES = 8
_TILE_ROWS = 4  # of a product, whose sums stay in registers

Formula: TypeAlias = Callable[[Reals, Sequence[str]], str]
_Terms: TypeAlias = Callable[[Reals, str, str], str]  # the values at a row and a column


class Grid(NamedTuple):
    """Cells in memory. Steps count cells, and a step of 0 repeats."""

    address: str
    rows: int
    cols: int
    row_step: int
    col_step: int

    @property
    def transposed(self) -> Grid:
        return Grid(self.address, self.cols, self.rows, self.col_step, self.row_step)

    @property
    def flat(self) -> Grid | None:
        """The same cells as one row, if they lie evenly."""
        if self.rows == 1:
            return self
        if Extent in (type(self.rows), type(self.cols)) or self.row_step != self.cols * self.col_step:
            return None
        return Grid(self.address, 1, self.rows * self.cols, 0, self.col_step)

    def repeated(self, rows: int, cols: int) -> Grid:
        return Grid(self.address, rows, cols, self.row_step * (self.rows > 1), self.col_step * (self.cols > 1))


class Grids:
    def __init__(self, code: Code, precision: str) -> None:
        self._code = code
        self.one = Reals(code, "float" if precision == "float32" else "double")

    def in_arena(self, offset: int) -> str:
        return self.one.moved("%arena", offset)

    def at(self, grid: Grid, row: str | int, col: str | int) -> str:
        address = grid.address
        for index, step in ((row, grid.row_step), (col, grid.col_step)):
            if step and index not in (0, "0"):
                address = self.one.moved(address, index if step == 1 else self._code.integer("*", index, step))
        return address

    def block(self, grid: Grid, top: str | int, left: str | int, rows: int, cols: int) -> Grid:
        return grid._replace(address=self.at(grid, top, left), rows=rows, cols=cols)

    def as_cell(self, double: str) -> str:
        return double if self.one.cell == "double" else self._code.let(f"fptrunc double {double} to float")

    def first_as_double(self, grid: Grid) -> str:
        value = self.one.load(grid.address)
        return value if self.one.cell == "double" else self._code.let(f"fpext float {value} to double")

    def _strips(self, length: int, width: int) -> Iterator[tuple[str, int]]:
        """The start and width of the parts of a length. The caller's code for the whole parts lands in a loop."""
        if isinstance(length, Extent):
            end = self._code.integer("&", length, -width)
            for first, stop, step in (("0", end, width), (end, length.name, 1)):
                with self._code.counting(stop, step, first) as start:
                    yield start, step
            return
        whole = length - length % width
        if whole:
            with self._code.counting(whole, width) as start:
                yield start, width
        if length > whole:
            yield str(whole), length - whole

    def _vectors(self, length: int, lanes: int = _LANES) -> Iterator[tuple[str, Reals]]:
        for start, width in self._strips(length, lanes):
            yield start, Reals(self._code, self.one.cell, width)

    def _load(self, reals: Reals, grid: Grid, row: str, col: str) -> str:
        return reals.load(self.at(grid, row, col), grid.col_step)

    def compute(self, result: Grid, formula: Formula, operands: Sequence[Grid | str]) -> None:
        """Each cell from those of the operands, which are repeated to fit. An operand that is no grid is a double."""
        grids = [each.repeated(result.rows, result.cols) for each in (result, *operands) if isinstance(each, Grid)]
        numbers = [None if isinstance(each, Grid) else self.as_cell(each) for each in operands]
        if result.cols == 1 or (result.row_step == 1 and result.rows > 1):
            grids = [grid.transposed for grid in grids]
        if all(grid.flat for grid in grids):
            grids = [grid.flat or grid for grid in grids]
        target = grids[0]
        with self._code.counting(target.rows) as row:
            for col, reals in self._vectors(target.cols):
                loaded = (self._load(reals, grid, row, col) for grid in grids[1:])
                values = [next(loaded) if number is None else reals.spread(number) for number in numbers]
                reals.store(formula(reals, values), self.at(target, row, col), target.col_step)

    def apply(self, result: Grid, op: CellOp, operands: Sequence[Grid | str]) -> None:
        self.compute(result, lambda reals, values: reals.apply(op, values), operands)

    def copy(self, result: Grid, source: Grid | str) -> None:
        self.compute(result, lambda _, values: values[0], [source])

    def sequence(self, result: Grid, first: str, step: str) -> None:
        doubles = self._code.doubles
        with self._code.counting(result.rows) as row:
            distance = doubles.emit("*", [step, self._code.convert(row, int, float)])
            self.one.store(self.as_cell(doubles.emit("+", [first, distance])), self.at(result, row, 0))

    def scan(self, result: Grid, op: CellOp, source: Grid) -> None:
        """The running results down each column."""
        self.copy(result._replace(rows=1), source._replace(rows=1))
        if source.rows > 1:
            with self._code.counting(source.rows - 1) as above:
                row = self._code.integer("+", above, 1)
                parts = [(result, row), (result, above), (source, row)]
                target, *operands = (self.block(grid, top, 0, 1, source.cols) for grid, top in parts)
                self.apply(target, op, operands)

    def multiply_in_order(self, result: Grid, source: Grid) -> None:
        """The product of all cells, of each row or of each column, as the result's shape says."""
        self.copy(result, self._code.literal(1.0))
        spread = result.repeated(source.rows, source.cols)
        with self._code.counting(source.rows) as row, self._code.counting(source.cols) as col:
            factors = [self._load(self.one, grid, row, col) for grid in (spread, source)]
            self.one.store(self.one.emit("*", factors), self.at(spread, row, col))

    def reduce(self, result: Grid, op: Reduction, source: Grid) -> None:
        """Into one cell, or a cell for each row or each column, as the result's shape says."""
        if result.rows == result.cols == 1:
            source = source.flat or source.transposed.flat or source
            assert source.rows == 1
        elif result.cols > 1:
            result, source = result.transposed, source.transposed
        if source.col_step == 1 or source.rows == 1:
            self._fold_rows(result, op, source.cols, lambda reals, *at: self._load(reals, source, *at))
            return
        result, source = result.transposed, source.transposed
        for col, reals in self._vectors(source.cols):
            total = self._code.slot(reals.type)
            self._code.put(total, reals.constant(op.identity))
            with self._code.counting(source.rows) as row:
                terms = [self._code.get(total), self._load(reals, source, row, col)]
                self._code.put(total, reals.apply(op.combine, terms))
            reals.store(self._code.get(total), self.at(result, 0, col), result.col_step)

    def _fold_rows(self, result: Grid, op: Reduction, length: int, terms: _Terms) -> None:
        code, combine = self._code, op.combine
        widths = [_LANES, 1] if isinstance(length, Extent) else [_LANES * (length >= _LANES), length % _LANES]
        kinds = [Reals(code, self.one.cell, width) for width in widths if width]
        totals = {reals.lanes: code.slot(reals.type) for reals in kinds}
        with code.counting(result.rows) as row:
            for reals in kinds:
                code.put(totals[reals.lanes], reals.constant(op.identity))
            for start, reals in self._vectors(length):
                total = totals[reals.lanes]
                code.put(total, reals.apply(combine, [code.get(total), terms(reals, row, start)]))
            parts = [each.lane(code.get(totals[each.lanes]), lane) for each in kinds for lane in range(each.lanes)]
            while len(parts) > 1:
                parts = [*parts[2:], self.one.apply(combine, parts[:2])]
            self.one.store(parts[0], self.at(result, row, 0))

    def find_extremes(self, result: Grid, source: Grid, largest: bool) -> None:
        """For each row, the last column that holds its extreme, counted from 1. NaN never does."""
        code, one = self._code, self.one
        best, column = code.slot(one.type), code.slot(int)
        with code.counting(source.rows) as row:
            code.put(best, one.constant(-math.inf if largest else math.inf))
            code.put(column, 0)
            with code.counting(source.cols) as col:
                values = [self._load(one, source, row, col), code.get(best)]
                wins = one.emit(">=" if largest else "<=", values)
                code.put(best, one.emit("select", [wins, *values]))
                code.put(column, code.select(wins, int, col, code.get(column)))
            found = code.convert(code.integer("+", code.get(column), 1), int, float)
            one.store(self.as_cell(found), self.at(result, row, 0))

    def multiply(self, result: Grid, left: Grid, right: Grid) -> None:
        """Fastest where the result is a vector, or the rows of the right operand are contiguous."""
        matrix = right if result.rows == 1 else left
        if (result.rows == 1) != (result.cols == 1) and matrix.col_step != 1:
            result, left, right = result.transposed, right.transposed, left.transposed
        if result.cols == 1:

            def products(reals: Reals, row: str, inner: str) -> str:
                factors = [self._load(reals, left, row, inner), self._load(reals, right.transposed, "0", inner)]
                return reals.emit("*", factors)

            self._fold_rows(result, reduce.total, left.cols, products)
            return
        for col, reals in self._vectors(result.cols, 2 * _LANES):
            for top, height in self._strips(result.rows, _TILE_ROWS):
                self._multiply_tile(
                    reals,
                    self.block(result, top, col, height, reals.lanes),
                    self.block(left, top, 0, height, left.cols),
                    self.block(right, 0, col, right.rows, reals.lanes),
                )

    def _multiply_tile(self, reals: Reals, result: Grid, left: Grid, right: Grid) -> None:
        code = self._code
        sums = [code.slot(reals.type) for _ in range(result.rows)]
        for total in sums:
            code.put(total, reals.constant(0.0))
        with code.counting(left.cols) as inner:
            factors = self._load(reals, right, inner, "0")
            for row, total in enumerate(sums):
                factor = reals.load(self.at(left, row, inner), 0)
                code.put(total, reals.emit("fmuladd", [factor, factors, code.get(total)]))
        for row, total in enumerate(sums):
            reals.store(code.get(total), self.at(result, row, 0), result.col_step)
