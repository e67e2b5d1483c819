"""Running sums, products and extremes."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ShapeError
from dslc.ops.op import op, same_shape
from dslc.values.matrix import Array, Shape

DOWN, ACROSS = 0, 1  # the values of `axis`


@op(same_shape, portable=True)
def running_sum(xp: Array, cells: Array, axis: int) -> Array:
    return xp.cumsum(cells, axis=axis)


@op(same_shape, portable=True)
def running_product(xp: Array, cells: Array, axis: int) -> Array:
    return xp.cumprod(cells, axis=axis)


@op(same_shape)
def running_minimum(xp: Array, cells: Array, axis: int) -> Array:
    return np.minimum.accumulate(cells, axis=axis)


@op(same_shape)
def running_maximum(xp: Array, cells: Array, axis: int) -> Array:
    return np.maximum.accumulate(cells, axis=axis)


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
