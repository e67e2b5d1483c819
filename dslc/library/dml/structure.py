"""Diagonals, triangles, and moving whole rows."""

from __future__ import annotations

from dslc.base.errors import ShapeError
from dslc.base.thresholds import THRESHOLDS
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.ops import reduce, reorg, structure
from dslc.runtime.recorder import Recorder
from dslc.values.kinds import Lazy
from dslc.values.matrix import Matrix, Shape, constant_matrix
from dslc.values.unknown import Unknown, sizes_of

builtin = Family(Effects.PURE)

_STENCIL_REACH = 4  # rows


def _diag_sizes(target: Lazy) -> Unknown:
    rows, cols = sizes_of(target)
    return Unknown(Matrix, rows, None if cols is None else rows if cols == 1 else 1)


@builtin("diag", any_labels=True, sizes=_diag_sizes)
def diag(session: Recorder, target: Matrix) -> Matrix:
    """The square matrix with a column on its diagonal, or the diagonal of a square matrix as a column."""
    rows, cols = target.shape
    if rows == cols:
        return session.apply(structure.diagonal, (target,))
    if cols != 1:
        hint = "transpose it with t(...)" if rows == 1 else None
        raise ShapeError(f"diag needs a column or a square matrix, but this is {target.shape}", hint)
    return session.evaluate(structure.diagonal_matrix, (target,))


@builtin("trace", "tr", any_labels=True, sizes=sizes.number)
def trace(session: Recorder, target: Matrix) -> Lazy:
    """The sum of the diagonal of a square matrix."""
    diagonal = session.apply(structure.diagonal, (target,))
    return session.scalar(session.apply(reduce.total, (diagonal,), (reduce.ALL,)))


def _triangle(session: Recorder, target: Matrix, lower: bool, with_diagonal: bool, values: bool) -> Matrix:
    cells = target if values else constant_matrix(target.shape, 1.0)
    return session.apply(structure.triangle, (cells,), (lower, with_diagonal))


@builtin("lower.tri")
def lower_triangle(session: Recorder, target: Matrix, diag: bool = False, values: bool = False) -> Matrix:
    """Ones below the diagonal, and zeros elsewhere.

    `diag` includes the diagonal. `values` keeps the cells in place of ones.
    """
    return _triangle(session, target, True, diag, values)


@builtin("upper.tri")
def upper_triangle(session: Recorder, target: Matrix, diag: bool = False, values: bool = False) -> Matrix:
    """As lower.tri, for the cells above the diagonal."""
    return _triangle(session, target, False, diag, values)


@builtin("rev", any_labels=True, sizes=sizes.like_first)
def rev(session: Recorder, target: Matrix) -> Matrix:
    """The rows in reverse order."""
    return session.apply(structure.reverse_rows, (target,))


@builtin("roll", any_labels=True)
def roll(session: Recorder, target: Matrix, shift: int) -> Matrix:
    """Every row moved down by `shift`, or up if that is negative. Rows that leave at one end enter at the other."""
    rows, cols = target.shape
    shift %= max(rows, 1)
    is_large = target.shape.cells >= THRESHOLDS.min_shifted_cells and not target.absent_zeros
    if is_large and session.takes_shortcuts and 0 < min(shift, rows - shift) <= _STENCIL_REACH:
        # As a join of slices it fuses with the cell ops that read it, but each shift needs a plan of its own.
        blocks = ((rows - shift, shift), (0, rows - shift))
        parts = [session.apply(reorg.window, (target, top, 0), (Shape(height, cols),)) for top, height in blocks]
        return session.apply(reorg.join_rows, parts)
    return session.apply(structure.roll_rows, (target, shift))
