"""Adds rows or columns to an array in spare room, which doubles when it runs out. So growing takes linear time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import reorg
from dslc.ops.op import CPU, IN_PLACE, kernel_for
from dslc.values.matrix import Array, Shape


class _Room(np.ndarray):
    """The memory of an array that fills only its start."""


def capacity(cells: Array, axis: int) -> int:
    """How many rows (axis 0) or columns (axis 1) it can have where it lies."""
    if type(cells.base) is not _Room or not cells.flags["CF"[axis]]:
        return 0
    return cells.base.size // max(cells.shape[1 - axis], 1)


def resized(cells: Array, axis: int, length: int, may_reuse: bool) -> Array:
    """With that many rows or columns, of which the new ones are not set. Memory may be reused if the array dies."""
    shape = Shape(cells.shape[0], length) if axis else Shape(length, cells.shape[1])
    reuses = may_reuse and 0 < length <= capacity(cells, axis)
    require_memory((shape.cells - cells.size * reuses) * cells.itemsize, f"a {shape} matrix")
    spare = min(max(shape.cells, THRESHOLDS.least_spare_cells), THRESHOLDS.most_spare_cells)
    room = cells.base if reuses else _Room(shape.cells + spare, cells.dtype)
    result = np.ndarray(shape, cells.dtype, room, order="F" if axis else "C")
    if not reuses:
        result[: cells.shape[0], : cells.shape[1]] = cells
    return result


def extended(cells: Array, parts: Sequence[Array], axis: int, may_reuse: bool) -> Array:
    start = cells.shape[axis]
    result = resized(cells, axis, start + sum([part.shape[axis] for part in parts]), may_reuse)
    for part in parts:
        reorg.overwrite(result, part, *((0, start) if axis else (start, 0)))
        start += part.shape[axis]
    return result


@kernel_for(IN_PLACE[CPU], reorg.join_rows)
def _join_rows(_: object, first: Array, *parts: Array) -> Array:
    is_by_rows = all(each.flags["C"] for each in (first, *parts))
    return extended(first, parts, 0, True) if is_by_rows else reorg.join_rows.kernel(np, first, *parts)


@kernel_for(IN_PLACE[CPU], reorg.append_columns)
def _append_columns(_: object, first: Array, *parts: Array) -> Array:
    return extended(first, parts, 1, True)
