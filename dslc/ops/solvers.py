"""Ops on square matrices that fail on some values, with numpy.linalg.LinAlgError. The caller checks the shapes."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError
from dslc.ops import reduce
from dslc.ops.op import op
from dslc.ops.structure import symmetric_from_lower
from dslc.ops.terms import Term
from dslc.ops.workspace import workspace
from dslc.values.matrix import Array

_BAND = 128  # rows that are held against their columns at a time, in cache


def rounding_noise(xp: Array, cells: Array) -> float:
    """Differences below this, in results as large as these cells, may come from rounding alone."""
    return float(np.finfo(cells.dtype).eps) ** 0.5 * float(xp.abs(cells).max()) if cells.size else 0.0


def is_symmetric(xp: Array, cells: Array) -> bool:
    """Up to rounding, judged for each pair of cells by their own size and that of their diagonal cells."""
    if all(
        bool((cells[top : top + _BAND, top:] == cells[top:, top : top + _BAND].T).all())
        for top in range(0, len(cells), _BAND)
    ):
        return True
    scale = xp.sqrt(xp.abs(cells.diagonal()))
    allowed = float(np.finfo(cells.dtype).eps) ** 0.5 * (xp.abs(cells) + scale[:, None] * scale)
    return not bool((xp.abs(cells - cells.T) > allowed).any())


def _is_singular(xp: Array, cells: Array, inverted: Array) -> bool:
    """Whether rounding alone kept the matrix from being singular. The units of its rows and columns do not matter.

    Each gain is the relative change of the determinant for a relative change of one cell, so large gains show that
    rounding the cells could make it 0. Their sum, the trace of `cells @ inverted`, lacks 1 for each lost rank.
    Rows in unlike units can mislead the pivots into errors that hide both, but those show in the sums of the columns.
    """
    gains = cells * inverted.T
    reach = float(np.finfo(cells.dtype).eps) * float(xp.sqrt((gains * gains).sum()))
    errors = gains.sum(axis=0, dtype="float64") - 1
    return reach > 0.1 or abs(float(errors.sum())) > 0.5 or float(xp.sqrt((errors * errors).sum())) > 0.5


def is_suspect(xp: Array, coefficients: Array, right_sides: Array, solution: Array) -> bool:
    """Whether it is far larger than its right side, as one that only rounding made is. Then the inverse must tell."""
    sizes = xp.maximum(coefficients.max(axis=1, keepdims=True), -coefficients.min(axis=1, keepdims=True))
    expected = (xp.abs(right_sides) / sizes).max(axis=0)
    return bool((xp.abs(solution) * float(np.finfo(solution.dtype).eps) ** 0.5 > expected).any())


@op(portable=True)
@workspace(1)
def solve(xp: Array, coefficients: Array, right_sides: Array) -> Array:
    return xp.linalg.solve(coefficients, right_sides)


@op(portable=True)
@workspace(3)
def regular_solution(xp: Array, coefficients: Array, right_sides: Array) -> Array:
    """As `solve`, but it fails where rounding would pass for a solution of a singular system that has none."""
    solution = xp.linalg.solve(coefficients, right_sides)
    if solution.size and is_suspect(xp, coefficients, right_sides, solution):
        inverse.kernel(xp, coefficients)
    return solution


@solve.gradient
@regular_solution.gradient
def _(g: Term, y: Term, coefficients: Term, right_sides: Term) -> list[Term]:
    of_sides = solve(coefficients.t, g)
    return [-(of_sides @ y.t), of_sides]


@op()
@workspace(2)
def shortest_solution(xp: Array, coefficients: Array, right_sides: Array) -> Array:
    """Of a singular system, if it has any."""
    if np.isfinite(coefficients).all():
        solution = np.linalg.lstsq(coefficients, right_sides)[0]
        if np.abs(coefficients @ solution - right_sides).max(initial=0) <= rounding_noise(np, right_sides):
            return solution
    raise np.linalg.LinAlgError


@op(portable=True)
@workspace(3)
def inverse(xp: Array, cells: Array) -> Array:
    inverted = xp.linalg.inv(cells)
    if _is_singular(xp, cells, inverted):
        raise np.linalg.LinAlgError
    return inverted


inverse.gradient(lambda g, y, cells: [-(y.t @ g @ y.t)])


@op(portable=True)
@workspace(3.2)
def cholesky(xp: Array, cells: Array) -> Array:
    """The lower factor."""
    if not is_symmetric(xp, cells):
        raise ScriptError("cholesky: the matrix is not symmetric", "(A + t(A)) / 2 is the nearest symmetric one")
    return xp.linalg.cholesky(cells)


@cholesky.gradient
def _(g: Term, y: Term, cells: Term) -> list[Term]:
    """Symmetric, like the operand."""
    return [solve(y.t, solve(y.t, symmetric_from_lower(y.t @ g)).t) / 2.0]


@op(portable=True)
@workspace(1)
def determinant(xp: Array, cells: Array) -> Array:
    return xp.asarray(xp.linalg.det(cells)).reshape(1, 1)


@op()
@workspace(6)
def cofactors(xp: Array, cells: Array) -> Array:
    """The slopes of the determinant. A singular matrix has them too, though it has no inverse."""
    if not np.isfinite(cells).all():
        return np.full_like(cells, np.nan)
    if (size := np.linalg.det(cells)) and np.isfinite(slopes := np.linalg.inv(cells).T * size).all():
        return slopes
    left, values, right = np.linalg.svd(cells)
    of_others = np.where(np.eye(len(values), dtype=bool), 1, values).prod(axis=1)
    return np.sign(np.linalg.det(left @ right)) * (left * of_others) @ right


determinant.gradient(lambda g, y, cells: [cofactors(cells) * g])


@cofactors.gradient
def _(g: Term, y: Term, cells: Term) -> list[Term]:
    turned = inverse(cells).t
    return [turned * reduce.total(g * y, params=[reduce.ALL]) - turned @ g.t @ y]
