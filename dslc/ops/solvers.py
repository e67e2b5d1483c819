"""Ops on square matrices that fail on some values, with numpy.linalg.LinAlgError. The caller checks the shapes."""

from __future__ import annotations

from dslc.ops.op import op
from dslc.values.matrix import Array


@op(portable=True)
def solve(xp: Array, coefficients: Array, right_sides: Array) -> Array:
    return xp.linalg.solve(coefficients, right_sides)


@op(portable=True)
def inverse(xp: Array, cells: Array) -> Array:
    return xp.linalg.inv(cells)


@op(portable=True)
def cholesky(xp: Array, cells: Array) -> Array:
    """The lower factor. Only the lower triangle is read."""
    return xp.linalg.cholesky(cells)


@op(portable=True)
def determinant(xp: Array, cells: Array) -> Array:
    return xp.asarray(xp.linalg.det(cells)).reshape(1, 1)
