"""Which matrices count as sparse, and which are stored so."""

from __future__ import annotations

from dslc.base.thresholds import THRESHOLDS
from dslc.values.matrix import HUGE_CELLS, Matrix, Shape


def made_sparse(matrix: Matrix, density: float) -> Matrix:
    """For a new matrix that was built from a list of cells. If they fill at most half of it, the rest are absent."""
    matrix.absent_zeros = density <= 0.5 and matrix.shape.cells > 1
    return matrix


def prefers_sparse(shape: Shape, non_zeros: float) -> bool:
    """Whether CSR saves enough. Sizes are those of doubles at any precision, so that the choice is the same."""
    saving = THRESHOLDS.sparse_saving_if_huge if shape.cells >= HUGE_CELLS else THRESHOLDS.sparse_saving
    return shape.cells >= THRESHOLDS.min_sparse_cells and saving * (12 * non_zeros + 4 * shape.rows) <= 8 * shape.cells
