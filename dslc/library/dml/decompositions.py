"""Factorisations."""

from __future__ import annotations

from typing import Any

import numpy as np

from dslc.base.errors import ScriptError, ShapeError
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.solvers import require_square
from dslc.library.dml.structure import diag
from dslc.ops import decompositions, reduce
from dslc.ops.op import Op
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix, untraced

builtin = Family(Effects.REPEATABLE, any_labels=True)


def _is_finite(session: Session, target: Matrix) -> bool:
    if session.storage(target).is_partitioned:
        extremes = [session.apply(op, (target,), (reduce.ALL,)) for op in (reduce.smallest, reduce.largest)]
        return all(_is_finite(session, session.matrix(session.array(each))) for each in extremes)
    return bool(np.isfinite(session.peek(target)).all())


def _factor(session: Session, name: str, op: Op, target: Matrix) -> Any:
    if not target.shape.cells:
        raise ShapeError(f"{name} needs at least one cell, but the matrix is {target.shape}")
    if not _is_finite(session, untraced(target)):
        raise ScriptError(
            f"{name}: the {target.shape} matrix holds NaN or Inf",
            "replace(target=X, pattern=NaN, replacement=0) fills in missing values",
        )
    try:
        return session.evaluate(op, (target,))
    except np.linalg.LinAlgError:
        raise ScriptError(f"{name} did not converge on this {target.shape} matrix", "scale its columns alike") from None


@builtin("qr")
def qr(session: Session, A: Matrix) -> tuple[Matrix, Matrix]:
    """H and R, both shaped like A. The columns of H are Householder vectors, whose reflections multiply to Q."""
    return _factor(session, "qr", decompositions.householder_qr, A)


@builtin("lu")
def lu(session: Session, A: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """A permutation P and triangular L and U with `P %*% A == L %*% U`, for a square A."""
    require_square("lu", A)
    return _factor(session, "lu", decompositions.pivoted_lu, A)


@builtin("svd")
def svd(session: Session, A: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The thin U, S and V with `A == U %*% S %*% t(V)`. S is a diagonal matrix of descending values."""
    left, values, right = _factor(session, "svd", decompositions.thin_svd, A)
    return left, diag(session, values), right


@builtin("eigen", sizes=sizes.eigenpairs)
def eigen(session: Session, A: Matrix) -> tuple[Matrix, Matrix]:
    """The eigenvalues, which must be real, as an ascending column, and unit eigenvectors of either sign as columns."""
    require_square("eigen", A)
    return _factor(session, "eigen", decompositions.eigenpairs, A)


@builtin("sqrtMatrixJava")
def matrix_root(session: Session, A: Matrix) -> Matrix:
    """The principal square root R of a square matrix, with `R %*% R == A`."""
    require_square("sqrtMatrixJava", A)
    return _factor(session, "sqrtMatrixJava", decompositions.principal_root, A)
