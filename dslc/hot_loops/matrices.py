"""Compiled ops on small matrices. Each result has its own part of the arena, which every turn uses again."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from dslc.backends.cpu.whole_loops.code import Code, Extent
from dslc.backends.cpu.whole_loops.grids import Grid, Grids
from dslc.backends.llvm.elementary import LANE_BY_LANE
from dslc.hot_loops.numbers import Numbers
from dslc.hot_loops.symbols import Buffer, Number, Symbol, Unsupported, View, room_for, varies_in_size
from dslc.lops.formulas import primitives_of
from dslc.ops import absence, linalg, reduce, reorg, structure
from dslc.ops.cell import CellOp
from dslc.ops.op import LOOP, Op
from dslc.values.matrix import ONE_CELL, Shape

ALIGNMENT = 16  # cells
_MAX_ARENA_CELLS = 1 << 22
_ON_ANY_EXTENT = (reorg.transpose, structure.reverse_rows, reduce.mean, reduce.product, absence.mend_product)
MAX_COSTLY_CELLS = 2048  # past this, NumPy's vector functions win back more than their calls cost


class Matrices:
    def __init__(self, code: Code, numbers: Numbers, precision: str, small_cells: float) -> None:
        self.grids = Grids(code, precision)
        self.arena_cells = 0
        self.code = code
        self.numbers = numbers
        self._small_cells = max(small_cells, 2)

    def new(self, shape: Shape) -> View:
        cells = room_for(shape).cells
        if not 0 < cells < self._small_cells or self.arena_cells > _MAX_ARENA_CELLS:
            raise Unsupported
        buffer = Buffer(self.arena_cells)
        if cells == 1:
            buffer.address, buffer.on_stack = self.code.slot(self.grids.one.cell).address, True
        self.arena_cells += cells + -cells % ALIGNMENT
        return View(buffer, shape)

    def publish(self, buffer: Buffer) -> None:
        """Put its cells where Python can find them."""
        if buffer.on_stack:
            self.grids.copy(self.grid(View(Buffer(buffer.offset), ONE_CELL)), self.grid(View(buffer, ONE_CELL)))

    def grid(self, view: View) -> Grid:
        rows, cols = room_for(view.shape)
        address = view.buffer.address or self.grids.in_arena(view.buffer.offset)
        return Grid(address, *view.shape, *((1, rows) if view.by_column else (cols, 1)))

    def _operand(self, symbol: Symbol) -> Grid | str:
        return self.grid(symbol) if isinstance(symbol, View) else self.numbers.name(symbol, float)

    def _require_small(self, symbol: Symbol) -> None:
        if isinstance(symbol, View) and not 0 < room_for(symbol.shape).cells < self._small_cells:
            raise Unsupported

    def require_equal(self, *groups: Sequence[int]) -> None:
        """Shape rules take any two extents to be equal, so the run must check those in each group."""
        for group in groups:
            names = dict.fromkeys(size.name for size in group if isinstance(size, Extent))
            for one, other in pairwise(names):
                self.numbers.require(self.code.integer("==", one, other))

    def _check_extents(self, op: Op, views: Sequence[View]) -> None:
        if isinstance(op, CellOp):
            self.require_equal(*zip(*(view.shape for view in views), strict=True))
        elif op is linalg.matmul:
            self.require_equal([views[0].shape.cols, views[1].shape.rows])
        elif op not in _ON_ANY_EXTENT and not isinstance(op, reduce.Reduction):
            raise Unsupported

    def diagonal_matrix(self, column: View) -> View:
        if varies_in_size(column):
            raise Unsupported
        result = self.filled(Shape(column.shape.rows, column.shape.rows), 0.0)
        self.grids.copy(self.diagonal(result), self.grid(column))
        return result

    def diagonal(self, square: View) -> Grid:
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

    def by_row(self, view: View) -> View:
        return self.filled(view.shape, view) if view.by_column else view

    def apply(self, op: Op, operands: Sequence[Symbol], params: tuple[Any, ...] = ()) -> View:
        assert op.shape_rule is not None
        shape = op.shape_rule(*[each.shape if isinstance(each, View) else ONE_CELL for each in operands], *params)
        for operand in operands:
            self._require_small(operand)
        if any(map(varies_in_size, operands)):
            self._check_extents(op, [each for each in operands if isinstance(each, View)])
        if isinstance(op, CellOp):
            if not set(LANE_BY_LANE).isdisjoint(primitives_of(op)) and room_for(shape).cells > MAX_COSTLY_CELLS:
                raise Unsupported
            self.grids.apply(self.grid(result := self.new(shape)), op, [self._operand(each) for each in operands])
            return result
        if LOOP in op.kernels:
            return op.kernels[LOOP](self, shape, *operands, *params)
        if op.expansion:
            return op.expansion(self.apply, *operands, *params)
        raise Unsupported

    def require_all(self, truths: View) -> None:
        least = self.only_cell(self.apply(reduce.smallest, [truths], (reduce.ALL,)))
        self.numbers.require(self.numbers.name(least, bool))

    def require_no_nan(self, view: View) -> None:
        total = self.only_cell(self.apply(reduce.total, [view], (reduce.ALL,))).name
        self.numbers.require(self.code.doubles.emit("==", [total, total]))
