"""Running sums, products and extremes."""

from __future__ import annotations

from dslc.base.errors import ShapeError
from dslc.base.lazy import np
from dslc.ops import cell, reorg
from dslc.ops.op import op, same_shape
from dslc.ops.reduce import summing_type
from dslc.ops.scatter import counting, scatter_cells
from dslc.ops.structure import reverse_rows, roll_rows
from dslc.ops.terms import Term
from dslc.values.matrix import Array, Shape

DOWN, ACROSS = 0, 1  # the values of `axis`


@op(same_shape, portable=True)
def running_sum(xp: Array, cells: Array, axis: int) -> Array:
    if wider := summing_type(cells, axis):
        return xp.cumsum(cells, axis=axis, dtype=wider).astype(cells.dtype)
    return xp.cumsum(cells, axis=axis)


def _sums_to_the_end(cells: Term, axis: int) -> Term:
    if axis == ACROSS:
        return _sums_to_the_end(cells.t, DOWN).t
    return reverse_rows(running_sum(reverse_rows(cells), params=[DOWN]))


running_sum.gradient(lambda g, y, cells, axis: [_sums_to_the_end(g, axis)])
running_sum.export(lambda onnx, cells, axis: onnx("CumSum", cells, onnx.integer(axis)))


@op(same_shape, portable=True)
def running_product(xp: Array, cells: Array, axis: int) -> Array:
    return xp.cumprod(cells, axis=axis)


@running_product.gradient
def _(g: Term, y: Term, cells: Term, axis: int) -> list[Term]:
    """The first zero counts as 1 for its own gradient, and the cells after it get none."""
    is_zero = cell.logical_not(cells)
    is_first_zero = is_zero * cell.equal(running_sum(is_zero, params=[axis]), 1.0)
    at_first_zero = _sums_to_the_end(g * running_product(cells + is_first_zero, params=[axis]), axis)
    return [cell.select(is_first_zero, at_first_zero, _sums_to_the_end(g * y, axis) / (cells + is_zero))]


@op(same_shape)
def running_minimum(xp: Array, cells: Array, axis: int) -> Array:
    return np.minimum.accumulate(cells, axis=axis)


@op(same_shape)
def running_maximum(xp: Array, cells: Array, axis: int) -> Array:
    return np.maximum.accumulate(cells, axis=axis)


@running_minimum.gradient
@running_maximum.gradient
def _(g: Term, y: Term, cells: Term, axis: int) -> list[Term]:
    positions = [counting(cells.shape.rows), counting(cells.shape.cols).t]
    positions[axis] = running_maximum(cell.equal(cells, y) * positions[axis], params=[axis])
    return [scatter_cells(g, *positions, params=[cells.shape])]


def _of_pairs(pairs: Shape) -> Shape:
    if pairs.cols != 2:
        raise ShapeError(f"expected two columns, the terms and their factors, but the matrix is {pairs}")
    return Shape(pairs.rows, 1)


@op(_of_pairs)
def linear_recurrence(xp: Array, pairs: Array) -> Array:
    """z[i] = y[i] + w[i] * z[i - 1] for the columns y and w, which is a bidiagonal system."""
    from scipy.linalg.lapack import dtbtrs

    if len(pairs) < 2:
        return pairs[:, :1].copy()
    bands = np.zeros((2, len(pairs)), order="F")
    bands[1, :-1] = -pairs[1:, 1]
    return dtbtrs(bands, pairs[:, :1], uplo="L", diag="U")[0].astype(pairs.dtype, copy=False)


@linear_recurrence.gradient
def _(g: Term, y: Term, pairs: Term) -> list[Term]:
    """The same recurrence, run from the last row up."""
    next_factors = roll_rows(reverse_rows(reorg.window(pairs, 0, 1, params=[y.shape])), 1)
    of_terms = reverse_rows(linear_recurrence(reorg.join_columns(reverse_rows(g), next_factors)))
    previous = cell.select(counting(y.shape.rows) > 1.0, roll_rows(y, 1), 0.0)
    return [reorg.join_columns(of_terms, of_terms * previous)]
