"""Compiled ops on small matrices. Each result has its own part of the arena, which every turn uses again."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from dslc.backends.cpu.llvm_math import VECTORISED
from dslc.backends.cpu.whole_loops.code import Code, Extent
from dslc.backends.cpu.whole_loops.grids import Grid, Grids
from dslc.core.hot.numbers import Numbers
from dslc.core.hot.symbols import Buffer, Number, Symbol, Unsupported, View, room_for, varies_in_size
from dslc.ops import absence, cell, linalg, reduce, reorg, scans, selection, structure
from dslc.ops.cell import CellOp
from dslc.ops.op import Op
from dslc.values.matrix import ONE_CELL, Shape

ALIGNMENT = 16  # cells
_MAX_ARENA_CELLS = 1 << 22
# Past these, NumPy's vector functions and BLAS win back more than their calls cost.
_MAX_COSTLY_CELLS = 2048
_MAX_PRODUCT_TERMS = 1 << 20
_SCANS = {
    scans.running_sum: cell.add,
    scans.running_product: cell.multiply,
    scans.running_minimum: cell.minimum,
    scans.running_maximum: cell.maximum,
}


class Matrices:
    def __init__(self, code: Code, numbers: Numbers, precision: str, small_cells: float) -> None:
        self.grids = Grids(code, precision)
        self.arena_cells = 0
        self._code = code
        self._numbers = numbers
        self._small_cells = max(small_cells, 2)

    def new(self, shape: Shape) -> View:
        cells = room_for(shape).cells
        if not 0 < cells < self._small_cells or self.arena_cells > _MAX_ARENA_CELLS:
            raise Unsupported
        buffer = Buffer(self.arena_cells)
        self.arena_cells += cells + -cells % ALIGNMENT
        return View(buffer, shape)

    def grid(self, view: View) -> Grid:
        rows, cols = room_for(view.shape)
        address = view.buffer.address or self.grids.in_arena(view.buffer.offset)
        return Grid(address, *view.shape, *((1, rows) if view.by_column else (cols, 1)))

    def _operand(self, symbol: Symbol) -> Grid | str:
        return self.grid(symbol) if isinstance(symbol, View) else self._numbers.name(symbol, float)

    def _require_small(self, symbol: Symbol) -> None:
        if isinstance(symbol, View) and not 0 < room_for(symbol.shape).cells < self._small_cells:
            raise Unsupported

    def require_equal(self, *groups: Sequence[int]) -> None:
        """Shape rules take any two extents to be equal, so the run must check those in each group."""
        for group in groups:
            names = dict.fromkeys(size.name for size in group if isinstance(size, Extent))
            for one, other in pairwise(names):
                self._numbers.require(self._code.integer("==", one, other))

    def _check_extents(self, op: Op, views: Sequence[View]) -> None:
        if isinstance(op, CellOp):
            self.require_equal(*zip(*(view.shape for view in views), strict=True))
        elif op is linalg.matmul:
            self.require_equal([views[0].shape.cols, views[1].shape.rows])
        elif op not in (reorg.transpose, reduce.mean, reduce.product) and not isinstance(op, reduce.Reduction):
            raise Unsupported

    def diagonal_matrix(self, column: View) -> View:
        if varies_in_size(column):
            raise Unsupported
        result = self.filled(Shape(column.shape.rows, column.shape.rows), 0.0)
        self.grids.copy(self._diagonal(result), self.grid(column))
        return result

    def _diagonal(self, square: View) -> Grid:
        return self.grid(square)._replace(cols=1, row_step=square.shape.rows + 1)

    def filled(self, shape: Shape, source: Symbol) -> View:
        """A new matrix with the cells of another, or with one number."""
        result = self.new(shape)
        self.overwrite(result, source)
        return result

    def overwrite(self, target: View, source: Symbol) -> None:
        self._require_small(target)
        target.buffer.written = True
        self.grids.copy(self.grid(target), self._operand(source))

    def only_cell(self, view: View) -> Number:
        return Number(float, self.grids.first_as_double(self.grid(view)))

    def read_block(self, view: View, top: str, left: str, shape: Shape) -> View:
        result = self.new(shape)
        self.grids.copy(self.grid(result), self.grids.block(self.grid(view), top, left, *shape))
        return result

    def write_block(self, view: View, top: str | int, left: str | int, block: Symbol) -> None:
        self._require_small(block)
        view.buffer.written = True
        shape = block.shape if isinstance(block, View) else ONE_CELL
        self.grids.copy(self.grids.block(self.grid(view), top, left, *shape), self._operand(block))

    def _by_row(self, view: View) -> View:
        return self.filled(view.shape, view) if view.by_column else view

    def apply(self, op: Op, operands: Sequence[Symbol], params: tuple[Any, ...] = ()) -> View:
        assert op.shape_rule is not None
        shape = op.shape_rule(*[each.shape if isinstance(each, View) else ONE_CELL for each in operands], *params)
        for operand in operands:
            self._require_small(operand)
        first = operands[0]
        if op is absence.mend_product:
            self._require_no_nan(first)
            return first
        if any(map(varies_in_size, operands)):
            self._check_extents(op, [each for each in operands if isinstance(each, View)])
            if isinstance(op, reduce.Reduction) and shape == ONE_CELL and not first.shape.is_vector:
                # Its rows may have gaps between them, so they cannot be taken as one.
                operands = [self.apply(op, operands, (reduce.EACH_ROW,))]
        if op is reorg.transpose:
            return View(first.buffer, shape, not (first.by_column or shape.is_vector))
        if op is reorg.reshape:
            return View(self._by_row(first).buffer, shape)
        if op is reduce.mean or op is reduce.variance:
            return self._moment(op, first, *params)
        result = self.new(shape)
        self._compute(result, op, operands, params)
        return result

    def _count(self, view: View, scope: reduce.Scope) -> Symbol:
        if not varies_in_size(view):
            return scope.count(view.shape)
        rows = 1 if scope == reduce.EACH_ROW else view.shape.rows
        cols = 1 if scope == reduce.EACH_COLUMN else view.shape.cols
        return Number(int, self._code.integer("*", rows, cols))

    def _moment(self, op: Op, view: View, scope: reduce.Scope) -> View:
        if op is reduce.mean:
            return self.apply(cell.divide, [self.apply(reduce.total, [view], (scope,)), self._count(view, scope)])
        squares = reduce.squared_deviations(self.apply, view, self._count(view, scope), scope)
        return self.apply(cell.divide, [squares, reduce.degrees_of_freedom(view.shape, scope)])

    def _multiply_out(self, result: View, factors: View, scope: reduce.Scope) -> None:
        """A product that overflowed or vanished on the way is left to the interpreter."""
        self.grids.multiply_in_order(self.grid(result), self.grid(factors))
        has_zero = self.apply(reduce.largest, [self.apply(cell.logical_not, [factors])], (scope,))
        one_or_nan = self.apply(cell.divide, [size := self.apply(cell.add, [result, has_zero]), size])
        self._require_no_nan(one_or_nan)

    def _require_no_nan(self, view: View) -> None:
        total = self.only_cell(self.apply(reduce.total, [view], (reduce.ALL,))).name
        self._numbers.require(self._code.doubles.emit("==", [total, total]))

    def _compute(self, result: View, op: Op, operands: Sequence[Symbol], params: tuple[Any, ...]) -> None:
        grids, target, first = self.grids, self.grid(result), operands[0]
        if isinstance(op, CellOp) and not op.per_channel:
            if op.costly and op.name not in VECTORISED and room_for(result.shape).cells > _MAX_COSTLY_CELLS:
                raise Unsupported
            grids.apply(target, op, [self._operand(each) for each in operands])
        elif isinstance(op, reduce.Reduction) and not params[0].channels:
            grids.reduce(target, op, self.grid(first))
        elif op is reduce.product:
            self._multiply_out(result, first, *params)
        elif op is linalg.matmul and room_for(result.shape).cells * room_for(first.shape).cols <= _MAX_PRODUCT_TERMS:
            right = operands[1] if result.shape.is_vector else self._by_row(operands[1])
            grids.multiply(target, self.grid(first), self.grid(right))
        elif op is reorg.join_rows or op is reorg.join_columns:
            top = left = 0
            for part in operands:
                self.write_block(result, top, left, part)
                top, left = (top + part.shape.rows, 0) if op is reorg.join_rows else (0, left + part.shape.cols)
        elif op in _SCANS:
            source = self.grid(first)
            if params[0] == scans.ACROSS:
                target, source = target.transposed, source.transposed
            grids.scan(target, _SCANS[op], source)
        elif op is selection.column_of_largest or op is selection.column_of_smallest:
            grids.find_extremes(target, self.grid(first), largest=op is selection.column_of_largest)
        elif op is reorg.sequence:
            grids.sequence(target, *(self._numbers.name(each, float) for each in operands))
        elif op is structure.diagonal:
            grids.copy(target, self._diagonal(first))
        elif op is structure.reverse_rows:
            last_row = grids.block(self.grid(first), first.shape.rows - 1, 0, *first.shape)
            grids.copy(target, last_row._replace(row_step=-last_row.row_step))
        else:
            raise Unsupported
