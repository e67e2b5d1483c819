"""Decides how a product in a group of row tiles is computed."""

from __future__ import annotations

from typing import NamedTuple

from dslc.base.thresholds import THRESHOLDS
from dslc.lops.plan import Stage

_MIN_LANES = 4  # that are worth a vector; the choice is made before the processor is known


class TileProduct(NamedTuple):
    """`tile %*% small`, or if it folds, `small += t(tile) %*% tile`. All are row-major, unless it goes by dots."""

    folds: bool
    left: int  # columns of each operand
    right: int

    @property
    def by_dots(self) -> bool:
        """There are too few columns to fill a vector."""
        return not self.folds and self.right < _MIN_LANES and self.left >= 2 * _MIN_LANES


def is_swapped(stage: Stage) -> bool:
    """Whether to compute the transpose of `t(tall) %*% tall`, as its rows fill vectors better."""
    rows, cols = stage.lop.results[0].shape
    return not stage.tall_results[0] and (cols * -(-rows // _MIN_LANES), cols) < (
        rows * -(-cols // _MIN_LANES),
        rows,
    )


def tile_product(stage: Stage) -> TileProduct | None:
    """None if BLAS does it better, or if it is no product."""
    if not stage.is_product:
        return None
    folds, (first, second) = not stage.tall_results[0], stage.lop.inputs
    left, right = stage.widths[first], stage.lop.shapes[1].cols
    if not stage.row_major or (first == second and left >= THRESHOLDS.symmetric_product_columns):
        return None
    if not folds and right > THRESHOLDS.long_product_row:
        return None
    if min(left, right) > THRESHOLDS.narrow_product_columns and left * right > THRESHOLDS.unpacked_product_cells:
        return None
    return TileProduct(folds, right, left) if is_swapped(stage) else TileProduct(folds, left, right)
