"""Ops that find, sort or pick cells by their values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from dslc.base.errors import ShapeError
from dslc.ops import cell
from dslc.ops.gather import scatter_lines
from dslc.ops.onnx_graph import Graph, Tensor
from dslc.ops.op import op, same_shape, stepwise
from dslc.ops.reduce import ALL, EACH_COLUMN, EACH_ROW, Scope, reduced, total
from dslc.ops.reorg import window
from dslc.ops.scatter import counting, scatter_cells
from dslc.ops.sorting import stable_order
from dslc.ops.terms import Term
from dslc.ops.workspace import workspace
from dslc.values.matrix import Array, Shape


def _one_for_each_row(cells: Shape, *parameters: object) -> Shape:
    return Shape(cells.rows, 1)


def _needs_a_column(cells: Shape) -> Shape:
    if cells.cols == 0:
        raise ShapeError(f"a {cells} matrix has no column to pick")
    return Shape(cells.rows, 1)


def _last_match(xp: Array, cells: Array, wanted: Array) -> Array:
    matches = cells == wanted
    matches[:, 0] = True  # for a row of NaN
    return (cells.shape[1] - xp.argmax(matches[:, ::-1], axis=1)).astype(cells.dtype).reshape(cells.shape[0], 1)


@op(_needs_a_column, portable=True)
@workspace(1.2)
def column_of_largest(xp: Array, cells: Array) -> Array:
    """For each row, counted from 1. The last of equal cells wins, and NaN is passed over."""
    return _last_match(xp, cells, xp.where(cells != cells, -math.inf, cells).max(axis=1, keepdims=True))


@op(_needs_a_column, portable=True)
@workspace(1.2)
def column_of_smallest(xp: Array, cells: Array) -> Array:
    """As `column_of_largest`."""
    return _last_match(xp, cells, xp.where(cells != cells, math.inf, cells).min(axis=1, keepdims=True))


column_of_largest.gradient(stepwise)
column_of_smallest.gradient(stepwise)


def _exported_column(operator: str, for_nan: float, onnx: Graph, cells: Tensor) -> str:
    numbers = onnx("Where", onnx("IsNaN", cells), for_nan, cells)
    return onnx("Add", onnx.floats(onnx(operator, numbers, axis=1, select_last_index=1)), 1)


column_of_largest.export(partial(_exported_column, "ArgMax", -math.inf))
column_of_smallest.export(partial(_exported_column, "ArgMin", math.inf))


@op(_one_for_each_row)
def sorting_order(xp: Array, cells: Array, keys: tuple[int, ...], descending: bool) -> Array:
    """The row numbers, from 1, that sort by these columns. They count from 0, and the first matters most."""
    return (stable_order(cells, keys, descending) + 1).astype(cells.dtype).reshape(len(cells), 1)


@op(same_shape)
def sort_rows(xp: Array, cells: Array, keys: tuple[int, ...], descending: bool) -> Array:
    if cells.shape[1] > 1:
        return cells.take(stable_order(cells, keys, descending), axis=0)
    ascending = np.sort(cells, axis=0)
    return ascending[::-1].copy() if descending else ascending


sorting_order.gradient(stepwise)
sort_rows.gradient(lambda g, y, cells, *order: [scatter_lines(g, sorting_order(cells, params=order), cells.shape)])


@op()
@workspace(1)
def keep_marked(xp: Array, cells: Array, marks: Array, axis: int) -> Array:
    """The rows (axis 0) or columns (axis 1) whose cell in the vector `marks` is not zero."""
    return cells if marks.all() else np.compress(marks.ravel() != 0, cells, axis=axis)


@op()
@workspace(1)
def drop_empty(xp: Array, cells: Array, axis: int) -> Array:
    """Without the rows (axis 0) or columns (axis 1) that are all zero."""
    return np.compress(cells.any(axis=1 - axis), cells, axis=axis)


@keep_marked.gradient
def _put_back(g: Term, y: Term, cells: Term, marks: Term, axis: int) -> list[Term]:
    kept = keep_marked(counting(cells.shape[axis]), marks, params=[0])
    return [scatter_lines(g, kept, cells.shape, axis)]


@drop_empty.gradient
def _(g: Term, y: Term, cells: Term, axis: int) -> Sequence[Term | None]:
    return _put_back(g, y, cells, total(cell.not_equal(cells, 0.0), params=[EACH_COLUMN if axis else EACH_ROW]), axis)


@op()
@workspace(5)
def non_zero_cells(xp: Array, cells: Array) -> Array:
    """A row for each, in row order: its row and its column, counted from 1, and its value."""
    rows, cols = np.divmod(np.flatnonzero(cells != 0), max(cells.shape[1], 1))
    return listed_cells(rows, cols, cells[rows, cols])


def listed_cells(rows: Array, cols: Array, values: Array) -> Array:
    listed = np.empty((3, len(values)), values.dtype)
    np.add(rows, 1, out=listed[0])
    np.add(cols, 1, out=listed[1])
    listed[2] = values
    return listed.T


@non_zero_cells.gradient
def _(g: Term, y: Term, cells: Term) -> list[Term]:
    column = Shape(y.shape.rows, 1)
    rows, cols, slopes = (window(each, 0, at, params=[column]) for at, each in enumerate((y, y, g)))
    return [scatter_cells(slopes, rows, cols, params=[cells.shape])]


def _sorted_with_firsts(lines: Array) -> tuple[Array, Array]:
    """Each row sorted, and a mark on the first cell of every run of equal values. All NaNs are one value."""
    ordered = np.sort(lines, axis=1)
    firsts = np.ones(ordered.shape, bool)
    firsts[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) & ~np.isnan(ordered[:, :-1])
    return ordered, firsts


def _as_rows(cells: Array, scope: Scope) -> Array:
    return cells.reshape(1, cells.size) if scope == ALL else cells.T if scope == EACH_COLUMN else cells


@op(reduced)
@workspace(1.5)
def distinct_count(xp: Array, cells: Array, scope: Scope) -> Array:
    counts = _sorted_with_firsts(_as_rows(cells, scope))[1].sum(axis=1)
    return counts.astype(cells.dtype).reshape(scope.result(Shape(*cells.shape)))


distinct_count.gradient(stepwise)


@op()
@workspace(2.2)
def distinct(xp: Array, cells: Array, scope: Scope) -> Array:
    """The distinct values in ascending order: a column of all, or those of each row or column, padded with zeros."""
    if scope == ALL:
        return np.unique(cells).reshape(-1, 1)
    ordered, firsts = _sorted_with_firsts(_as_rows(cells, scope))
    counts = firsts.sum(axis=1, keepdims=True)
    result = np.zeros((len(ordered), counts.max(initial=0)), cells.dtype)
    result[np.arange(result.shape[1]) < counts] = ordered[firsts]
    return result.T if scope == EACH_COLUMN else result
