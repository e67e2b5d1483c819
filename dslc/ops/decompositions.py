"""Factorisations of finite matrices that are not empty. The caller checks both, and the shapes."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.process_state import ignoring_warnings
from dslc.ops import cell, reorg
from dslc.ops.op import op
from dslc.ops.solvers import is_symmetric, rounding_noise, solve
from dslc.ops.structure import diagonal, diagonal_matrix, symmetric_from_lower, triangle
from dslc.ops.terms import Term
from dslc.ops.workspace import workspace
from dslc.values.matrix import Array, Shape


@op()
@workspace(3.2)
def householder_qr(xp: Array, cells: Array) -> tuple[Array, Array]:
    """The vector of each reflection, scaled so that its first cell is LAPACK's tau, and R."""
    packed, scales = np.linalg.qr(cells, mode="raw")
    vectors, upper = np.tril(packed.T, -1), np.triu(packed.T)
    np.fill_diagonal(vectors, 1)
    # LAPACK skips a column that is reduced already, but scripts divide by the length of every vector.
    skipped = np.flatnonzero(scales == 0)
    scales[skipped] = 2
    upper[skipped] = 0.0 - upper[skipped]  # negating would print the zeros as -0.0
    vectors[:, : len(scales)] *= scales
    return vectors, upper


def _block(cells: Term, rows: int, cols: int, left: int = 0) -> Term:
    return reorg.window(cells, 0, left, params=[Shape(rows, cols)])


def _of_basis(of_vectors: Term, vectors: Term, basis: Term, shape: Shape) -> Term:
    """From the gradient of the vectors H to that of the thin Q. I - Q = H W, for a W with a unit upper triangle."""
    side = shape.cols
    square = _block(vectors, side, side)
    unit_upper = solve(square, diagonal_matrix(reorg.ones(Shape(side, 1))) - _block(basis, side, side))
    through_upper = solve(square.t, triangle(vectors.t @ of_vectors, params=[False, False]))
    return solve(unit_upper, (reorg.insert(reorg.zeros(shape), through_upper, 0, 0) - of_vectors).t).t


@householder_qr.gradient
def _(g: tuple[Term, ...], y: tuple[Term, ...], cells: Term) -> list[Term]:
    """The first `side` columns are Q R, for a thin Q and a square R, and any further ones are Q times more of R."""
    rows, cols = cells.shape
    side = min(rows, cols)
    of_vectors, vectors = (_block(each[0], rows, side) for each in (g, y))
    of_upper, upper = (_block(each[1], side, side) for each in (g, y))
    basis = solve(upper.t, _block(cells, rows, side).t).t
    of_basis, further = _of_basis(of_vectors, vectors, basis, Shape(rows, side)), []
    if cols > side:
        of_rest, rest = (_block(each, rows, cols - side, left=side) for each in (g[1], cells))
        of_basis, further = of_basis + rest @ of_rest.t, [basis @ of_rest]
    inner = symmetric_from_lower(upper @ of_upper.t - of_basis.t @ basis)
    return [reorg.join_columns(solve(upper, (of_basis + basis @ inner).t).t, *further)]


@op()
@workspace(3)
def pivoted_lu(xp: Array, cells: Array) -> tuple[Array, Array, Array]:
    """P, L and U with P A = L U."""
    from scipy.linalg import lu

    permutation, lower, upper = lu(cells, check_finite=False)
    return permutation.T, lower, upper


@pivoted_lu.gradient
def _(g: tuple[Term, ...], y: tuple[Term, ...], cells: Term) -> list[Term]:
    (_, of_lower, of_upper), (permutation, lower, upper) = g, y
    inner = triangle(lower.t @ of_lower, params=[True, False]) + triangle(of_upper @ upper.t, params=[False, True])
    return [permutation.t @ solve(upper, solve(lower.t, inner).t).t]


@op()
@workspace(6)
def thin_svd(xp: Array, cells: Array) -> tuple[Array, Array, Array]:
    """U, the singular values as a descending column, and V."""
    left, values, right = np.linalg.svd(cells, full_matrices=False)
    return left, values.reshape(-1, 1), right.T


def _over(numerators: Term, gaps: Term) -> Term:
    """Equal values leave a gap of 0. That does no harm as long as only the values are used, and not their vectors."""
    return cell.select(gaps, numerators / gaps, 0.0)


@thin_svd.gradient
def _(g: tuple[Term, ...], y: tuple[Term, ...], cells: Term) -> list[Term]:
    (of_left, of_values, of_right), (left, values, right) = g, y
    gaps = cell.square(values).t - cell.square(values)
    left_turn, right_turn = left.t @ of_left, right.t @ of_right
    core = _over(left_turn - left_turn.t, gaps) * values.t + _over(right_turn - right_turn.t, gaps) * values
    within = left @ (core + diagonal_matrix(of_values)) + _over(of_left - left @ left_turn, values.t)
    return [within @ right.t + left @ _over(of_right - right @ right_turn, values.t).t]


@op()
@workspace(6)
def eigenpairs(xp: Array, cells: Array) -> tuple[Array, Array]:
    """The eigenvalues as an ascending column, and unit eigenvectors as columns."""
    values, vectors = np.linalg.eigh(cells) if is_symmetric(np, cells) else _real_eigenpairs(cells)
    return values.reshape(-1, 1), vectors


@eigenpairs.gradient
def _(g: tuple[Term, ...], y: tuple[Term, ...], cells: Term) -> list[Term]:
    (of_values, of_vectors), (values, vectors) = g, y
    turn = vectors.t @ of_vectors
    keeping_lengths = turn - (vectors.t @ vectors) * diagonal(turn).t
    return [solve(vectors.t, (_over(keeping_lengths, values.t - values) + diagonal_matrix(of_values)) @ vectors.t)]


def _real_eigenpairs(cells: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eig(cells)
    most_complex = values[np.abs(values.imag).argmax()]
    if abs(most_complex.imag) > 100 * rounding_noise(np, cells):
        example = f"{most_complex.real:.4g} + {abs(most_complex.imag):.4g}i"
        raise ScriptError(
            f"eigen: the matrix has complex eigenvalues, such as {example}",
            "those of a symmetric matrix are always real",
        )
    # Rounding may split a repeated value into a complex pair, whose two parts span the same space.
    vectors = np.where(values.imag < 0, vectors.imag, vectors.real)
    ascending = np.argsort(values.real, kind="stable")
    return values.real[ascending], (vectors / np.linalg.norm(vectors, axis=0))[:, ascending]


@op()
@workspace(6)
def principal_root(xp: Array, cells: Array) -> Array:
    noise = rounding_noise(np, cells)
    if is_symmetric(np, cells):
        values, vectors = np.linalg.eigh(cells)
        if values[0] >= -noise:
            return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    else:
        from scipy.linalg import sqrtm

        with ignoring_warnings():  # the residual below decides
            root = np.array(sqrtm(cells).real)
        if np.abs(root @ root - cells).max() <= noise:
            return root
    raise ScriptError("the matrix has no real principal square root", "it needs eigenvalues that are not negative")


@principal_root.gradient
def _(g: Term, y: Term, cells: Term) -> list[Term]:
    """A function of [A E; 0 A] holds its derivative at A, in the direction E, in its upper right block."""
    blocks = reorg.join_rows(reorg.join_columns(cells.t, g), reorg.join_columns(reorg.zeros(y.shape), cells.t))
    return [reorg.window(principal_root(blocks), 0, y.shape.cols, params=[y.shape])]
