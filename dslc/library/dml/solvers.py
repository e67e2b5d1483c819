"""Linear systems, inverses and determinants."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from dslc.base.errors import ScriptError, ShapeError
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.ops import solvers
from dslc.runtime.recorder import Recorder
from dslc.values.kinds import Lazy
from dslc.values.matrix import Matrix
from dslc.values.unknown import Unknown, sizes_of

builtin = Family(Effects.PURE, any_labels=True)

_REGULARISE = "its columns depend on each other; drop one, or add a small value to the diagonal"


def require_square(name: str, target: Matrix, hint: str | None = None) -> None:
    if target.shape.rows != target.shape.cols:
        raise ShapeError(f"{name} needs a square matrix, but this is {target.shape}", hint)


@builtin("solve", sizes=lambda left, right: Unknown(Matrix, sizes_of(left)[1], sizes_of(right)[1]))
def solve(session: Recorder, A: Matrix, b: Matrix) -> Matrix:
    """The x with `A %*% x == b`, for a square A. b may have several columns.

    If A is singular and there are many solutions, it gives one of them.
    """
    require_square("solve", A, "for least squares, write solve(t(A) %*% A, t(A) %*% b)")
    if b.shape.rows != A.shape.rows:
        hint = "transpose b with t(...)" if b.shape.cols == A.shape.rows else None
        raise ShapeError(f"solve: A is {A.shape}, so b needs {A.shape.rows} rows, but it is {b.shape}", hint)
    for op in (solvers.regular_solution, solvers.shortest_solution):
        with suppress(np.linalg.LinAlgError):
            return session.evaluate(op, (A, b))
    raise ScriptError(f"solve: the {A.shape} matrix is singular, and there is no solution", _REGULARISE)


@builtin("inv", "inverse", sizes=sizes.like_first)
def inverse(session: Recorder, A: Matrix) -> Matrix:
    """The inverse of a square matrix. One that is singular, or within rounding of that, is refused."""
    require_square("inv", A)
    try:
        return session.evaluate(solvers.inverse, (A,))
    except np.linalg.LinAlgError:
        raise ScriptError(f"inv: the {A.shape} matrix is singular", _REGULARISE) from None


@builtin("cholesky", sizes=sizes.like_first)
def cholesky(session: Recorder, A: Matrix) -> Matrix:
    """The lower triangular L with `L %*% t(L) == A`, for a symmetric, positive definite A."""
    require_square("cholesky", A)
    try:
        return session.evaluate(solvers.cholesky, (A,))
    except np.linalg.LinAlgError:
        hint = "if rounding is to blame, add a small value to the diagonal"
        raise ScriptError(f"cholesky: the {A.shape} matrix is not positive definite", hint) from None


@builtin("det")
def determinant(session: Recorder, A: Matrix) -> Lazy:
    """The determinant of a square matrix."""
    require_square("det", A)
    try:
        return session.scalar(session.evaluate(solvers.determinant, (A,)))
    except np.linalg.LinAlgError:
        return 0.0
