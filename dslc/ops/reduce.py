"""Reductions over all cells, rows, columns or channels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from dslc.ops import cell
from dslc.ops.op import Op, op
from dslc.ops.reorg import ones
from dslc.ops.scaled import scaled_products, unscaled
from dslc.ops.terms import Term
from dslc.values.matrix import Array, Shape


class Scope(NamedTuple):
    """Which cells meet in one result: the parameter of every reduction."""

    name: str
    channels: int = 0

    def result(self, operand: Shape) -> Shape:
        if self.channels:
            return Shape(self.channels, 1)
        return Shape(operand.rows if self == EACH_ROW else 1, operand.cols if self == EACH_COLUMN else 1)

    def count(self, operand: Shape) -> int:
        """How many cells make one result."""
        if self.channels:
            return operand.cells // self.channels
        return (1 if self == EACH_ROW else operand.rows) * (1 if self == EACH_COLUMN else operand.cols)

    def __str__(self) -> str:
        return self.name


ALL = Scope("all")
EACH_ROW = Scope("rows")
EACH_COLUMN = Scope("columns")
_AXIS = {ALL: None, EACH_ROW: 1, EACH_COLUMN: 0}
_LONG_SUM = 1 << 15  # terms


def each_channel(channels: int) -> Scope:
    """Every row holds one image of `channels` equal parts. The result is a column."""
    return Scope("channels", channels)


def reduced(operand: Shape, scope: Scope) -> Shape:
    return scope.result(operand)


def summing_type(cells: Array, axis: int) -> str | None:
    """What to add up along an axis in, if not the cells' own type. A long float32 sum would be off by percents."""
    return "float64" if cells.shape[axis] > _LONG_SUM and cells.dtype == "float32" else None


class Reduction(Op):
    """Folds cells with a cell op, in any order."""

    def __init__(self, name: str, combine: cell.CellOp, identity: float) -> None:
        def fold(cells: Array, axis: int | None) -> Array:
            if combine is cell.add and axis is not None and (wider := summing_type(cells, axis)):
                return cells.sum(axis=axis, dtype=wider, keepdims=True).astype(cells.dtype)
            return getattr(cells, name)(axis=axis, keepdims=True)

        def kernel(xp: Array, cells: Array, scope: Scope) -> Array:
            if not cells.size:
                return xp.full(scope.result(Shape(*cells.shape)), identity)
            if scope.channels:
                return fold(fold(cells, 0).reshape(scope.channels, -1), 1)
            return fold(cells, _AXIS[scope])

        super().__init__(name, reduced, kernel, portable=True)
        self.combine = combine
        self.identity = identity


total = Reduction("sum", cell.add, 0.0)
smallest = Reduction("min", cell.minimum, math.inf)
largest = Reduction("max", cell.maximum, -math.inf)


def _spread(results: Term, cells: Term, scope: Scope) -> Term:
    """Each result at all the cells that it stems from. Huge zeros would be sparse, and adding to them dense work."""
    return (cell.bias_multiply if scope.channels else cell.multiply)(ones(cells.shape), results)


total.gradient(lambda g, y, cells, scope: [_spread(g, cells, scope)])


def as_lines(cells: Array, scope: Scope) -> Array:
    """The cells of each result in one row."""
    return cells if scope == EACH_ROW else cells.T if scope == EACH_COLUMN else cells.reshape(1, -1, order="A")


def _product(xp: Array, cells: Array, scope: Scope) -> Array:
    """It overflows or vanishes only if the true product does. That is why it is no `Reduction`."""
    lines = as_lines(cells, scope)
    results = lines.prod(axis=1, keepdims=True)
    doubtful = ~xp.isfinite(results) | (xp.abs(results) < xp.finfo(results.dtype).tiny)
    if doubtful.any() and (doubtful := doubtful & ((results != 0) | lines.all(axis=1, keepdims=True))).any():
        rows = xp.flatnonzero(doubtful)
        results[rows] = unscaled(xp, *scaled_products(xp, lines[rows]))
    return results.reshape(scope.result(Shape(*cells.shape)))


product = Op("prod", reduced, _product, portable=True)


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


@op(reduced, portable=True)
def mean(xp: Array, cells: Array, scope: Scope) -> Array:
    return total.kernel(xp, cells, scope) / float(scope.count(Shape(*cells.shape)))


mean.gradient(lambda g, y, cells, scope: [_spread(g / float(scope.count(cells.shape)), cells, scope)])


# Takes an op, its operands and its parameters. It may run the op, record it or compile it.
Apply: TypeAlias = Callable[[Op, Sequence[Any], tuple[Any, ...]], Any]


def centre(apply: Apply, cells: Any, scope: Scope) -> Any:
    """The mean, held between the extremes. Rounding may take it outside, and then equal cells would deviate from it."""
    average, low, high = (apply(each, [cells], (scope,)) for each in (mean, smallest, largest))
    return apply(cell.minimum, [apply(cell.maximum, [average, low], ()), high], ())


def squared_deviations(apply: Apply, cells: Any, count: Any, scope: Scope) -> Any:
    """Their sum, in two passes. The second also measures the error of the mean, and takes its share out."""

    def do(op: Op, *operands: Any) -> Any:
        return apply(op, operands, (scope,) if op is total else ())

    deviations = do(cell.bias_add if scope.channels else cell.add, cells, do(cell.negate, centre(apply, cells, scope)))
    squares, drift = do(total, do(cell.square, deviations)), do(total, deviations)
    excess = do(cell.multiply, drift, do(cell.divide, drift, count))
    return do(cell.select, do(cell.less, excess, squares), do(cell.subtract, squares, excess), squares)


@op(reduced, portable=True)
def variance(xp: Array, cells: Array, scope: Scope) -> Array:
    """The sample variance, but 0 for a single value."""
    shape = Shape(*cells.shape)
    count = float(scope.count(shape))
    squares = squared_deviations(lambda op, operands, params: op.kernel(xp, *operands, *params), cells, count, scope)
    return squares / degrees_of_freedom(shape, scope)


@variance.gradient
def _(g: Term, y: Term, cells: Term, scope: Scope) -> list[Term]:
    rough = cells - _spread(centre(Term, cells, scope), cells, scope)
    deviations = rough - _spread(mean(rough, params=[scope]), cells, scope)
    return [deviations * _spread(g * (2.0 / degrees_of_freedom(cells.shape, scope)), cells, scope)]


def degrees_of_freedom(operand: Shape, scope: Scope) -> float:
    return float(max(scope.count(operand) - 1, 1))
