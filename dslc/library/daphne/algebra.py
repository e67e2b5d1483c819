"""Linear algebra."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.daphne import builtin
from dslc.library.daphne.casts import rounded
from dslc.library.daphne.operators import common_type
from dslc.library.daphne.rules import Call, primitive, shared
from dslc.library.daphne.storage import Cells
from dslc.library.daphne.types import AnyMatrix, Floats, Numbers, Operand, matrix
from dslc.ops import decompositions, solvers, structure
from dslc.runtime.recorder import Recorder
from dslc.values.matrix import Matrix
from dslc.values.value_types import BOOL, F64


@builtin("syrk")
def syrk(call: Call, arg: Numbers) -> Operand:
    """t(arg) @ arg."""
    return gemv(call, arg, arg)


@builtin("gemv")
def gemv(call: Call, mat: Numbers, vec: Numbers) -> Operand:
    """t(mat) @ vec."""
    return call.builtin("@", call.builtin("t", mat), vec)


@builtin("solve")
def solve(call: Call, a: Floats, b: Floats) -> Operand:
    """The x with a @ x == b, for a square matrix a."""
    return rounded(call, call.run(shared("solve"), a, b, gives=matrix(common_type(a, b))))


@primitive("eigen", sizes=sizes.eigenpairs)
def _eigenpairs(session: Recorder, square: Matrix) -> tuple[Matrix, Matrix]:
    structure.require_square(square.shape)
    cells = session.peek(square)
    if not np.isfinite(cells).all() or not solvers.is_symmetric(np, cells):
        raise ScriptError(f"eigen needs a symmetric matrix of finite numbers, and this {square.shape} matrix is none")
    return session.evaluate(decompositions.eigenpairs, (square,))


@builtin("eigen")
def eigen(call: Call, arg: Floats) -> tuple[Operand, ...]:
    """The eigenvalues of a symmetric matrix as an ascending column, and its unit eigenvectors as columns."""
    return tuple(rounded(call, each) for each in call.run_for_all(_eigenpairs, arg, gives=[arg.type] * 2))


@primitive(effects=Effects.PURE)
def _square(session: Recorder, target: Cells) -> Cells:
    structure.require_square(target.shape)
    return target


@builtin("isSymmetric")
def is_symmetric(call: Call, arg: AnyMatrix) -> Operand:
    """Whether a square matrix equals its transpose."""
    arg = call.run(_square, arg, gives=arg.type)
    differs = call.cast(call.builtin("!=", arg, call.builtin("t", arg)), F64)
    count = call.builtin("sum", call.builtin("upperTri", differs, call.constant(False), call.constant(True)))
    return call.cast(call.builtin("==", count, call.constant(0.0)), BOOL)
