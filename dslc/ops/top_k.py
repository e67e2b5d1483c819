"""The largest few cells of each row, found without sorting the row. As in sorting, NaN counts as the largest value."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ShapeError
from dslc.ops.onnx_graph import Graph, Tensor
from dslc.ops.op import op, stepwise
from dslc.ops.scatter import counting, scatter_cells
from dslc.ops.terms import Term
from dslc.ops.workspace import workspace
from dslc.values.matrix import Array, Shape


def _k_for_each_row(cells: Shape, k: int) -> Shape:
    if not 1 <= k <= cells.cols:
        hint = "each row is ranked by itself, so transpose a column with t(...)" if cells.cols == 1 < k else None
        raise ShapeError(f"cannot take the {k} largest of each row of a {cells} matrix", hint)
    return Shape(cells.rows, k)


def _among_largest(cells: Array, k: int) -> Array:
    """Marks k cells of each row."""
    least = np.partition(cells, -k, axis=1)[:, [-k]]
    marks = ~(cells < least)
    if len(crowded := np.flatnonzero(np.count_nonzero(marks, axis=1) > k)):
        cells, least = cells[crowded], least[crowded]
        is_nan, least_is_nan = np.isnan(cells), np.isnan(least)
        above, tied = (cells > least) | (is_nan & ~least_is_nan), (cells == least) | (is_nan & least_is_nan)
        marks[crowded] = above | (tied & (tied.cumsum(axis=1) <= k - above.sum(axis=1, keepdims=True)))
    return marks


@op(_k_for_each_row)
@workspace(6)
def top_columns(xp: Array, cells: Array, k: int) -> Array:
    """Counted from 1, that of the largest cell first. Of equal cells, the first comes first."""
    last_first = (np.flatnonzero(_among_largest(cells, k)) % cells.shape[1]).reshape(-1, k)[:, ::-1]
    ascending = np.argsort(np.take_along_axis(cells, last_first, axis=1), axis=1, kind="stable")
    return (np.take_along_axis(last_first, ascending[:, ::-1], axis=1) + 1).astype(cells.dtype)


top_columns.gradient(stepwise)
top_columns.export(lambda onnx, cells, k: onnx("Add", onnx.floats(onnx("TopK", cells, [k], outputs=2)), 1))


@op(lambda cells, columns: columns)
def take_in_rows(xp: Array, cells: Array, columns: Array) -> Array:
    """From each row, the cells that the same row of `columns` names. They count from 1, and lie inside."""
    return np.take_along_axis(cells, columns.astype(np.int64) - 1, axis=1)


@take_in_rows.export
def _(onnx: Graph, cells: Tensor, columns: Tensor) -> str:
    return onnx("GatherElements", cells, onnx("Sub", onnx.integers(columns), [1]), axis=1)


@take_in_rows.gradient
def _(g: Term, y: Term, cells: Term, columns: Term) -> list[Term]:
    return [scatter_cells(g, counting(cells.shape.rows), columns, params=[cells.shape])]
