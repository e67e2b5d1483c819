"""Kernels on small matrices whose shapes and strides are constants, written with explicit vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from dslc.backends.cpu.whole_loops.code import Code, Extent
from dslc.backends.llvm.jit import LONG_RUN, loop_lanes
from dslc.backends.llvm.vectors import Vectors, cell_of
from dslc.ops import reduce
from dslc.ops.cell import CellOp
from dslc.ops.reduce import Reduction

_TILE_ROWS = 4  # of a product, whose sums stay in registers

Formula: TypeAlias = Callable[[Vectors, Sequence[str]], str]
_Terms: TypeAlias = Callable[[Vectors, str, str], str]  # the values at a row and a column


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
        self.one = code.vectors(1, cell_of(precision))

    def in_arena(self, offset: int) -> str:
        return self._code.at("%arena", offset, kind=self.one.cell)

    def at(self, grid: Grid, row: str | int, col: str | int) -> str:
        at, cell = self._code.at, self.one.cell
        return at(at(grid.address, row, grid.row_step, cell), col, grid.col_step, cell)

    def block(self, grid: Grid, top: str | int, left: str | int, rows: int, cols: int) -> Grid:
        return grid._replace(address=self.at(grid, top, left), rows=rows, cols=cols)

    def as_cell(self, double: str) -> str:
        return self.one.cast(double, "double", self.one.cell)

    def first_as_double(self, grid: Grid) -> str:
        return self.one.cast(self.one.load(grid.address), self.one.cell, "double")

    def _strips(self, length: int, width: int) -> Iterator[tuple[str, int]]:
        """The start and width of the parts of a length. The caller's code for the whole parts lands in a loop."""
        if isinstance(length, Extent):
            end = self._code.integer("&", length, -width)
            for first, stop, step in (("0", end, width), (end, length.name, 1)):
                with self._code.loop(stop, start=first, step=step) as start:
                    yield start, step
            return
        whole = length - length % width
        if whole:
            with self._code.loop(whole, step=width) as start:
                yield start, width
        if length > whole:
            yield str(whole), length - whole

    def _lanes(self, length: int) -> int:
        return loop_lanes(self.one.cell, not isinstance(length, Extent) and length >= LONG_RUN)

    def _vectors(self, length: int, lanes: int | None = None) -> Iterator[tuple[str, Vectors]]:
        for start, width in self._strips(length, lanes or self._lanes(length)):
            yield start, self._code.vectors(width, self.one.cell)

    def _load(self, vectors: Vectors, grid: Grid, row: str, col: str) -> str:
        return vectors.load(self.at(grid, row, col), grid.col_step)

    def compute(self, result: Grid, formula: Formula, operands: Sequence[Grid | str]) -> None:
        """Each cell from those of the operands, which are repeated to fit. An operand that is no grid is a double."""
        grids = [each.repeated(result.rows, result.cols) for each in (result, *operands) if isinstance(each, Grid)]
        numbers = [None if isinstance(each, Grid) else self.as_cell(each) for each in operands]
        if result.cols == 1 or (result.row_step == 1 and result.rows > 1):
            grids = [grid.transposed for grid in grids]
        if all(grid.flat for grid in grids):
            grids = [grid.flat or grid for grid in grids]
        target = grids[0]
        with self._code.loop(target.rows) as row:
            for col, vectors in self._vectors(target.cols):
                loaded = (self._load(vectors, grid, row, col) for grid in grids[1:])
                values = [next(loaded) if number is None else vectors.spread(number) for number in numbers]
                vectors.store(formula(vectors, values), self.at(target, row, col), target.col_step)

    def apply(self, result: Grid, op: CellOp, operands: Sequence[Grid | str]) -> None:
        self.compute(result, lambda vectors, values: vectors.apply(op, values), operands)

    def copy(self, result: Grid, source: Grid | str) -> None:
        self.compute(result, lambda _, values: values[0], [source])

    def sequence(self, result: Grid, first: str, step: str) -> None:
        doubles = self._code.doubles
        with self._code.loop(result.rows) as row:
            distance = doubles.emit("*", [step, self._code.convert(row, int, float)])
            self.one.store(self.as_cell(doubles.emit("+", [first, distance])), self.at(result, row, 0))

    def scan(self, result: Grid, op: CellOp, source: Grid) -> None:
        """The running results down each column."""
        self.copy(result._replace(rows=1), source._replace(rows=1))
        if source.rows > 1:
            with self._code.loop(source.rows - 1) as above:
                row = self._code.integer("+", above, 1)
                parts = [(result, row), (result, above), (source, row)]
                target, *operands = (self.block(grid, top, 0, 1, source.cols) for grid, top in parts)
                self.apply(target, op, operands)

    def multiply_in_order(self, result: Grid, source: Grid) -> None:
        """The product of all cells, of each row or of each column, as the result's shape says."""
        self.copy(result, self._code.literal(1.0))
        spread = result.repeated(source.rows, source.cols)
        with self._code.loop(source.rows) as row, self._code.loop(source.cols) as col:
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
            self._fold_rows(result, op, source.cols, lambda vectors, *at: self._load(vectors, source, *at))
            return
        result, source = result.transposed, source.transposed
        for col, vectors in self._vectors(source.cols):
            total = self._code.slot(vectors.type)
            self._code.put(total, vectors.constant(op.identity))
            with self._code.loop(source.rows) as row:
                terms = [self._code.get(total), self._load(vectors, source, row, col)]
                self._code.put(total, vectors.apply(op.combine, terms))
            vectors.store(self._code.get(total), self.at(result, 0, col), result.col_step)

    def _fold_rows(self, result: Grid, op: Reduction, length: int, terms: _Terms) -> None:
        code, combine, lanes = self._code, op.combine, self._lanes(length)
        widths = [lanes, 1] if isinstance(length, Extent) else [lanes * (length >= lanes), length % lanes]
        kinds = [code.vectors(width, self.one.cell) for width in widths if width]
        totals = {vectors.lanes: code.slot(vectors.type) for vectors in kinds}
        with code.loop(result.rows) as row:
            for vectors in kinds:
                code.put(totals[vectors.lanes], vectors.constant(op.identity))
            for start, vectors in self._vectors(length):
                total = totals[vectors.lanes]
                code.put(total, vectors.apply(combine, [code.get(total), terms(vectors, row, start)]))
            parts = [each.part(code.get(totals[each.lanes]), lane) for each in kinds for lane in range(each.lanes)]
            while len(parts) > 1:
                parts = [*parts[2:], self.one.apply(combine, parts[:2])]
            self.one.store(parts[0], self.at(result, row, 0))

    def find_extremes(self, result: Grid, source: Grid, largest: bool) -> None:
        """For each row, the last column that holds its extreme, counted from 1. NaN never does."""
        code, one = self._code, self.one
        best, column = code.slot(one.type), code.slot(int)
        with code.loop(source.rows) as row:
            code.put(best, one.constant(-math.inf if largest else math.inf))
            code.put(column, 0)
            with code.loop(source.cols) as col:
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

            def products(vectors: Vectors, row: str, inner: str) -> str:
                factors = [self._load(vectors, left, row, inner), self._load(vectors, right.transposed, "0", inner)]
                return vectors.emit("*", factors)

            self._fold_rows(result, reduce.total, left.cols, products)
            return
        for col, vectors in self._vectors(result.cols, 2 * self._lanes(result.cols)):
            for top, height in self._strips(result.rows, _TILE_ROWS):
                self._multiply_tile(
                    vectors,
                    self.block(result, top, col, height, vectors.lanes),
                    self.block(left, top, 0, height, left.cols),
                    self.block(right, 0, col, right.rows, vectors.lanes),
                )

    def _multiply_tile(self, vectors: Vectors, result: Grid, left: Grid, right: Grid) -> None:
        code = self._code
        sums = [code.slot(vectors.type) for _ in range(result.rows)]
        for total in sums:
            code.put(total, vectors.constant(0.0))
        with code.loop(left.cols) as inner:
            factors = self._load(vectors, right, inner, "0")
            for row, total in enumerate(sums):
                factor = vectors.load(self.at(left, row, inner), 0)
                code.put(total, vectors.emit("fmuladd", [factor, factors, code.get(total)]))
        for row, total in enumerate(sums):
            vectors.store(code.get(total), self.at(result, row, 0), result.col_step)
