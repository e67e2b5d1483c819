"""The ops' kernels for compiled loops. Each takes the matrices, the result's shape, and the op's own arguments.

An op with no shape rule gets None for the shape.
"""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial

from dslc.backends.cpu.whole_loops.grids import Grid
from dslc.hot_loops import solvers  # noqa: F401  (it adds kernels)
from dslc.hot_loops.matrices import Matrices
from dslc.hot_loops.symbols import Number, Symbol, Unsupported, View, room_for, varies_in_size
from dslc.ops import absence, axes, cell, linalg, reduce, reorg, scans, selection, structure
from dslc.ops.op import LOOP, Op, kernel_for
from dslc.ops.strides import Run, dense
from dslc.values.matrix import ONE_CELL, Shape

_MAX_PRODUCT_TERMS = 1 << 20  # past this, BLAS wins back more than its call costs


@kernel_for(LOOP, reorg.transpose)
def _transpose(matrices: Matrices, shape: Shape, cells: View) -> View:
    return View(cells.buffer, shape, not (cells.by_column or shape.is_vector))


@kernel_for(LOOP, reorg.reshape)
def _reshape(matrices: Matrices, shape: Shape, cells: View, _: Shape) -> View:
    return View(matrices.by_row(cells).buffer, shape)


@kernel_for(LOOP, reorg.window)
def _window(matrices: Matrices, shape: Shape, cells: View, top: Symbol, left: Symbol, _: Shape) -> View:
    return matrices.read_block(cells, matrices.numbers.name(top, int), matrices.numbers.name(left, int), shape)


@kernel_for(LOOP, axes.move_axes)
def _move_axes(matrices: Matrices, shape: Shape, cells: View, how: axes.Move) -> View:
    strides = axes.moved_strides(dense(cells.shape, "F" if cells.by_column else "C"), how)
    assert strides is not None
    *outer, down, across = [Run(1, 0)] * (2 - len(strides.rows + strides.cols)) + [*strides.rows, *strides.cols]
    result, grids, cells_per_turn = matrices.new(shape), matrices.grids, shape.cells
    source = Grid(matrices.grid(cells).address, down.extent, across.extent, down.stride, across.stride)
    target = source._replace(address=matrices.grid(result).address, row_step=across.extent, col_step=1)
    with ExitStack() as loops:
        for extent, stride in outer:
            index, cells_per_turn = loops.enter_context(matrices.code.loop(extent)), cells_per_turn // extent
            source, target = (
                grid._replace(address=grids.at(grid._replace(row_step=step), index, 0))
                for grid, step in ((source, stride), (target, cells_per_turn))
            )
        grids.copy(target, source)
    return result


def _by_lines(op: Op, matrices: Matrices, shape: Shape, cells: View, scope: reduce.Scope) -> View:
    if varies_in_size(cells):
        raise Unsupported
    lines = matrices.apply(axes.move_axes, [cells], (scope.lines(cells.shape),))
    return View(matrices.apply(op, [lines], (reduce.EACH_ROW,)).buffer, shape)


def _reduce(op: reduce.Reduction, matrices: Matrices, shape: Shape, cells: View, scope: reduce.Scope) -> View:
    if scope.spread:
        return _by_lines(op, matrices, shape, cells, scope)
    if varies_in_size(cells) and shape == ONE_CELL and not cells.shape.is_vector:
        cells = matrices.apply(op, [cells], (reduce.EACH_ROW,))  # its rows may have gaps between them
    matrices.grids.reduce(matrices.grid(result := matrices.new(shape)), op, matrices.grid(cells))
    return result


@kernel_for(LOOP, reduce.mean)
def _mean(matrices: Matrices, shape: Shape, cells: View, scope: reduce.Scope) -> View:
    total = matrices.apply(reduce.total, [cells], (scope,))
    if not varies_in_size(cells):
        return matrices.apply(cell.divide, [total, scope.count(cells.shape)])
    rows = 1 if scope == reduce.EACH_ROW else cells.shape.rows
    cols = 1 if scope == reduce.EACH_COLUMN else cells.shape.cols
    return matrices.apply(cell.divide, [total, Number(int, matrices.code.integer("*", rows, cols))])


@kernel_for(LOOP, reduce.product)
def _product(matrices: Matrices, shape: Shape, factors: View, scope: reduce.Scope) -> View:
    """One that overflowed or vanished on the way is left to the interpreter."""
    if scope.spread:
        return _by_lines(reduce.product, matrices, shape, factors, scope)
    matrices.grids.multiply_in_order(matrices.grid(result := matrices.new(shape)), matrices.grid(factors))
    has_zero = matrices.apply(reduce.largest, [matrices.apply(cell.logical_not, [factors])], (scope,))
    size = matrices.apply(cell.add, [result, has_zero])
    matrices.require_no_nan(matrices.apply(cell.divide, [size, size]))
    return result


@kernel_for(LOOP, linalg.matmul)
def _matmul(matrices: Matrices, shape: Shape, left: View, right: View) -> View:
    if room_for(shape).cells * room_for(left.shape).cols > _MAX_PRODUCT_TERMS:
        raise Unsupported
    result, right = matrices.new(shape), right if shape.is_vector else matrices.by_row(right)
    matrices.grids.multiply(*map(matrices.grid, (result, left, right)))
    return result


@kernel_for(LOOP, absence.mend_product)
def _mend_product(matrices: Matrices, shape: Shape, product: View, *_: object) -> View:
    matrices.require_no_nan(product)
    return product


def _join(by_rows: bool, matrices: Matrices, shape: Shape, *parts: View) -> View:
    result, start = matrices.new(shape), 0
    for part in parts:
        matrices.write_block(result, *((start, 0) if by_rows else (0, start)), part)
        start += part.shape.rows if by_rows else part.shape.cols
    return result


def _scan(combine: cell.CellOp, matrices: Matrices, shape: Shape, cells: View, axis: int) -> View:
    target, source = matrices.grid(result := matrices.new(shape)), matrices.grid(cells)
    if axis == scans.ACROSS:
        target, source = target.transposed, source.transposed
    matrices.grids.scan(target, combine, source)
    return result


def _column_of_extreme(largest: bool, matrices: Matrices, shape: Shape, cells: View) -> View:
    matrices.grids.find_extremes(matrices.grid(result := matrices.new(shape)), matrices.grid(cells), largest)
    return result


@kernel_for(LOOP, reorg.sequence)
def _sequence(matrices: Matrices, shape: Shape, first: Symbol, step: Symbol, _: Shape) -> View:
    names = [matrices.numbers.name(each, float) for each in (first, step)]
    matrices.grids.sequence(matrices.grid(result := matrices.new(shape)), *names)
    return result


@kernel_for(LOOP, structure.diagonal)
def _diagonal(matrices: Matrices, shape: Shape, square: View) -> View:
    matrices.grids.copy(matrices.grid(result := matrices.new(shape)), matrices.diagonal(square))
    return result


@kernel_for(LOOP, structure.reverse_rows)
def _reverse_rows(matrices: Matrices, shape: Shape, cells: View) -> View:
    last = matrices.code.integer("-", shape.rows, 1) if varies_in_size(cells) else shape.rows - 1
    last_row = matrices.grids.block(matrices.grid(cells), last, 0, *shape)
    matrices.grids.copy(matrices.grid(result := matrices.new(shape)), last_row._replace(row_step=-last_row.row_step))
    return result


for _op in (reduce.total, reduce.smallest, reduce.largest):
    kernel_for(LOOP, _op)(partial(_reduce, _op))
kernel_for(LOOP, reorg.join_rows)(partial(_join, True))
kernel_for(LOOP, reorg.join_columns)(partial(_join, False))
kernel_for(LOOP, scans.running_sum)(partial(_scan, cell.add))
kernel_for(LOOP, scans.running_product)(partial(_scan, cell.multiply))
kernel_for(LOOP, scans.running_minimum)(partial(_scan, cell.minimum))
kernel_for(LOOP, scans.running_maximum)(partial(_scan, cell.maximum))
kernel_for(LOOP, selection.column_of_largest)(partial(_column_of_extreme, True))
kernel_for(LOOP, selection.column_of_smallest)(partial(_column_of_extreme, False))
