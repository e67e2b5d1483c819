"""Reductions over all cells, rows, columns or named axes."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

from dslc.ops import cell
from dslc.ops.axes import Axis, Form, Move, exported_move, move_axes
from dslc.ops.onnx_graph import Graph, Tensor
from dslc.ops.op import Apply, Op, composite
from dslc.ops.reorg import ones
from dslc.ops.scaled import scaled_products, unscaled
from dslc.ops.terms import Term
from dslc.values.matrix import Array, Shape


class Scope(NamedTuple):
    """Which cells meet in one result: the parameter of every reduction."""

    name: str
    # For named axes: how the results would be repeated over their cells. A side that is folded whole has no axes.
    spread: Move | None = None

    def result(self, operand: Shape) -> Shape:
        if self.spread:
            return self.spread.before.shape
        return Shape(operand.rows if self == EACH_ROW else 1, operand.cols if self == EACH_COLUMN else 1)

    def count(self, operand: Shape) -> int:
        """How many cells make one result."""
        if self.spread:
            return self.lines(operand).after.shape.cols
        return (1 if self == EACH_ROW else operand.rows) * (1 if self == EACH_COLUMN else operand.cols)

    def lines(self, operand: Shape) -> Move:
        """For named axes: the move that puts the cells of each result in one row."""
        assert self.spread is not None
        (rows, cols), kept = self.spread.after, self.spread.before.axes
        form = Form(rows or (Axis("all rows", operand.rows),), cols or (Axis("all columns", operand.cols),))
        return Move(form, Form(kept, tuple(axis for axis in form.axes if axis not in kept)))

    def at_cells(self, apply: Apply, results: Any) -> Any:
        """The results in a shape that a cell op repeats over the operand."""
        return apply(move_axes, [results], (self.spread,)) if self.spread else results

    def __str__(self) -> str:
        return f'onto "{self.spread.before}" of "{self.spread.after}"' if self.spread else self.name


ALL = Scope("all")
EACH_ROW = Scope("rows")
EACH_COLUMN = Scope("columns")
_AXIS = {ALL: None, EACH_ROW: 1, EACH_COLUMN: 0}
_LONG_SUM = 1 << 15  # terms


def onto(operand: Form, result: Form) -> Scope:
    """Folds the axes that the result lacks."""
    for scope, kept in ((ALL, Form((), ())), (EACH_ROW, Form(operand.rows, ())), (EACH_COLUMN, Form((), operand.cols))):
        if result == kept:
            return scope
    sides = (side if any(axis in result.axes for axis in side) else () for side in operand)
    return Scope("axes", Move(result, Form(*sides)))


def each_channel(channels: int, cols: int) -> Scope:
    """Every row holds one image of `channels` equal parts. The result is a column."""
    channel = Axis("channel", channels)
    return onto(Form((), (channel, Axis("pixel", cols // channels))), Form((channel,), ()))


def reduced(operand: Shape, scope: Scope) -> Shape:
    return scope.result(operand)


def summing_type(cells: Array, axis: int) -> str | None:
    """What to add up along an axis in, if not the cells' own type. A long float32 sum would be off by percents."""
    return "float64" if cells.shape[axis] > _LONG_SUM and cells.dtype == "float32" else None


def _has_short_rows(cells: Array) -> bool:
    """NumPy takes longer to start on each than to copy them all by columns. It adds so few cells in order."""
    return cells.ndim == 2 and 1 < cells.shape[1] < 8 and 128 <= len(cells) <= 16_384 and cells.flags.c_contiguous


class Reduction(Op):
    """Folds cells with a cell op, in any order."""

    def __init__(self, name: str, combine: cell.CellOp, identity: float) -> None:
        def fold(cells: Array, axis: int | None) -> Array:
            if _has_short_rows(cells) and (axis == 1 or (axis == 0 and combine is not cell.add)):
                cells = cells.copy(order="F")
            if combine is cell.add and axis is not None and (wider := summing_type(cells, axis)):
                return cells.sum(axis=axis, dtype=wider, keepdims=True).astype(cells.dtype)
            return getattr(cells, name)(axis=axis, keepdims=True)

        def kernel(xp: Array, cells: Array, scope: Scope) -> Array:
            if not cells.size:
                return xp.full(scope.result(Shape(*cells.shape)), identity)
            if scope.spread is None:
                return fold(cells, _AXIS[scope])
            for axis, side in enumerate(scope.spread.after):
                cells = cells if side else fold(cells, axis)
            return fold(as_lines(xp, cells, scope), 1).reshape(scope.spread.before.shape)

        super().__init__(name, reduced, kernel, portable=True, orders=("", "C"))
        self.combine = combine
        self.identity = identity


total = Reduction("sum", cell.add, 0.0)
smallest = Reduction("min", cell.minimum, math.inf)
largest = Reduction("max", cell.maximum, -math.inf)


def _exported_fold(operator: str, onnx: Graph, cells: Tensor, scope: Scope) -> str:
    if scope.spread is None:
        return onnx(operator, cells, [0, 1] if scope == ALL else [_AXIS[scope]])
    lines = exported_move(onnx, cells, scope.lines(cells.shape))
    return onnx.reshape(onnx(operator, lines, [1]), scope.result(cells.shape))


total.export(partial(_exported_fold, "ReduceSum"))
smallest.export(partial(_exported_fold, "ReduceMin"))
largest.export(partial(_exported_fold, "ReduceMax"))


def _spread(results: Term, cells: Term, scope: Scope) -> Term:
    """Each result at all the cells that it stems from. Huge zeros would be sparse, and adding to them dense work."""
    return cell.multiply(ones(cells.shape), scope.at_cells(Term, results))


total.gradient(lambda g, y, cells, scope: [_spread(g, cells, scope)])


@move_axes.gradient
def _(g: Term, y: Term, cells: Term, how: Move) -> list[Term]:
    if how.repeats:
        return [total(g, params=[onto(how.after, how.before)])]
    return [move_axes(g, params=[Move(how.after, how.before)])]


def as_lines(xp: Array, cells: Array, scope: Scope) -> Array:
    """The cells of each result in one row."""
    if scope.spread:
        return move_axes.kernel(xp, cells, scope.lines(Shape(*cells.shape)))
    return cells if scope == EACH_ROW else cells.T if scope == EACH_COLUMN else cells.reshape(1, -1, order="A")


def _product(xp: Array, cells: Array, scope: Scope) -> Array:
    """It overflows or vanishes only if the true product does. That is why it is no `Reduction`."""
    lines = as_lines(xp, cells, scope)
    results = lines.prod(axis=1, keepdims=True)
    doubtful = ~xp.isfinite(results) | (xp.abs(results) < xp.finfo(results.dtype).tiny)
    if doubtful.any() and cells.max() <= 1 and cells.min() >= -1:  # a product that only shrinks has truly vanished
        doubtful &= results != 0
    if doubtful.any() and (doubtful := doubtful & ((results != 0) | lines.all(axis=1, keepdims=True))).any():
        rows = xp.flatnonzero(doubtful)
        results[rows] = unscaled(xp, *scaled_products(xp, lines[rows]))
    return results.reshape(scope.result(Shape(*cells.shape)))


product = Op("prod", reduced, _product, portable=True)
product.export(partial(_exported_fold, "ReduceProd"))


@product.gradient
def _(g: Term, y: Term, cells: Term, scope: Scope) -> list[Term]:
    """The product of the other cells, found without dividing by zero."""
    is_zero, nonzero = cell.logical_not(cells), cell.select(cells, cells, 1.0)
    other_zeros = _spread(total(is_zero, params=[scope]), cells, scope) - is_zero
    return [cell.select(other_zeros, 0.0, _spread(g * product(nonzero, params=[scope]), cells, scope) / nonzero)]


@smallest.gradient
@largest.gradient
def _(g: Term, y: Term, cells: Term, scope: Scope) -> list[Term]:
    """Equal extremes get equal shares."""
    is_extreme = cell.equal(cells, _spread(y, cells, scope))
    return [is_extreme * _spread(g / total(is_extreme, params=[scope]), cells, scope)]


@composite(reduced)
def mean(apply: Apply, cells: Any, scope: Scope) -> Any:
    return apply(cell.divide, [apply(total, [cells], (scope,)), scope.count(Shape(*cells.shape))], ())


mean.gradient(lambda g, y, cells, scope: [_spread(g / float(scope.count(cells.shape)), cells, scope)])


def centre(apply: Apply, cells: Any, scope: Scope) -> Any:
    """The mean, held between the extremes. Rounding may take it outside, and then equal cells would deviate from it."""
    average, low, high = (apply(each, [cells], (scope,)) for each in (mean, smallest, largest))
    return apply(cell.minimum, [apply(cell.maximum, [average, low], ()), high], ())


def squared_deviations(apply: Apply, cells: Any, count: Any, scope: Scope) -> Any:
    """Their sum, in two passes. The second also measures the error of the mean, and takes its share out."""

    def do(op: Op, *operands: Any) -> Any:
        return apply(op, operands, (scope,) if op is total else ())

    deviations = do(cell.subtract, cells, scope.at_cells(apply, centre(apply, cells, scope)))
    squares, drift = do(total, do(cell.square, deviations)), do(total, deviations)
    excess = do(cell.multiply, drift, do(cell.divide, drift, count))
    return do(cell.select, do(cell.less, excess, squares), do(cell.subtract, squares, excess), squares)


@composite(reduced)
def variance(apply: Apply, cells: Any, scope: Scope) -> Any:
    """The sample variance, but 0 for a single value, and NaN for none."""
    shape = Shape(*cells.shape)
    squares = squared_deviations(apply, cells, scope.count(shape), scope)
    return apply(cell.divide, [squares, degrees_of_freedom(shape, scope)], ())


@variance.export
def _(onnx: Graph, cells: Tensor, scope: Scope) -> str:
    """The expansion's divisor makes an exception of a single value, which the model must make when it runs."""
    means = _exported_fold("ReduceMean", onnx, cells, scope)
    deviations = onnx("Sub", cells, exported_move(onnx, means, scope.spread) if scope.spread else means)
    squares = _exported_fold("ReduceSumSquare", onnx, Tensor(deviations, cells.shape), scope)
    count = scope.count(cells.shape)
    return onnx("Div", squares, onnx("Max", count - 1, 1) if count != 0 else 0)


@variance.gradient
def _(g: Term, y: Term, cells: Term, scope: Scope) -> list[Term]:
    rough = cells - _spread(centre(Term, cells, scope), cells, scope)
    deviations = rough - _spread(mean(rough, params=[scope]), cells, scope)
    return [deviations * _spread(g * (2.0 / degrees_of_freedom(cells.shape, scope)), cells, scope)]


def degrees_of_freedom(operand: Shape, scope: Scope) -> int:
    count = scope.count(operand)
    return count - 1 if count > 1 else count
