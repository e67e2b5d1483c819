"""Which matrices count as sparse, and which are stored so."""

from __future__ import annotations

from dslc.values.matrix import HUGE_CELLS, Matrix, Shape

MIN_CELLS = 1 << 20  # below this, dense work costs less than loading SciPy
SAVING, SAVING_IF_HUGE = 8, 2  # how many times smaller the sparse form must be


def made_sparse(matrix: Matrix, density: float) -> Matrix:
    """For a new matrix that was built from a list of cells. If they fill at most half of it, the rest are absent."""
    matrix.absent_zeros = density <= 0.5 and matrix.shape.cells > 1
    return matrix


def prefers_sparse(shape: Shape, non_zeros: float) -> bool:
    """Whether CSR saves enough. Sizes are those of doubles at any precision, so that the choice is the same."""
    saving = SAVING_IF_HUGE if shape.cells >= HUGE_CELLS else SAVING
    return shape.cells >= MIN_CELLS and saving * (12 * non_zeros + 4 * shape.rows) <= 8 * shape.cells
