"""Ops that find, sort or pick cells by their values."""

from __future__ import annotations

import math

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.reductions import Groups
from dslc.ops import selection
from dslc.ops.op import SPARSE, kernel_for
from dslc.ops.reduce import ALL, EACH_COLUMN, EACH_ROW, Scope
from dslc.values.matrix import Array, Shape


def _column_of_largest(cells: Csr, values: Array) -> Array:
    groups, width = Groups(cells, EACH_ROW), cells.shape[1]
    best = groups.fold(np.maximum, np.fmax(values, -math.inf), -math.inf)
    last_stored = groups.fold(np.maximum, np.where(values == groups.spread(best), cells.indices + 1.0, 0.0), 0.0)
    stored_after = groups.spread(cells.indptr[1:]) - np.arange(cells.nnz)
    last_absent = width - groups.sums((cells.indices + stored_after == width).astype(np.float64))
    zero_wins = (best < 0) & (groups.absent() > 0)
    return np.where(zero_wins, last_absent, np.maximum(last_stored, 1.0)).reshape(groups.shape)  # 1 for a row of NaN


@kernel_for(SPARSE, selection.column_of_largest)
def column_of_largest(cells: Csr) -> Array:
    return _column_of_largest(cells, cells.data)


@kernel_for(SPARSE, selection.column_of_smallest)
def column_of_smallest(cells: Csr) -> Array:
    return _column_of_largest(cells, -cells.data)


@kernel_for(SPARSE, selection.sorting_order)
def sorting_order(cells: Csr, keys: tuple[int, ...], descending: bool) -> Array:
    used = sorted(set(keys))
    columns = csr.to_dense(take_lines(cells, np.array(used), 1), "sorting keys")
    return selection.sorting_order.kernel(np, columns.astype(np.float64), tuple(map(used.index, keys)), descending)


@kernel_for(SPARSE, selection.sort_rows)
def sort_rows(cells: Csr, keys: tuple[int, ...], descending: bool) -> Csr:
    return cells[sorting_order(cells, keys, descending).ravel().astype(np.int64) - 1]


def used_lines(cells: Csr, axis: int) -> Array:
    """The numbers of the rows (axis 0) or columns (axis 1) that store a cell."""
    if axis == 0:
        return np.flatnonzero(csr.row_lengths(cells))
    columns = np.sort(cells.indices)  # np.unique hashes integers, which takes many times as long
    return columns[np.diff(columns, prepend=-1) != 0]


def take_lines(cells: Csr, lines: Array, axis: int) -> Csr:
    """The rows or columns with these ascending numbers."""
    if axis == 0:
        return cells[lines]
    columns = np.searchsorted(lines, cells.indices)
    kept = np.flatnonzero(np.append(lines, -1)[columns] == cells.indices)
    shape = Shape(cells.shape[0], len(lines))
    return csr.from_parts(cells.data[kept], columns[kept], np.searchsorted(kept, cells.indptr), shape)


@kernel_for(SPARSE, selection.keep_marked)
def keep_marked(cells: Csr | Array, marks: Csr | Array, axis: int) -> Csr:
    if not csr.is_sparse(cells):
        return NotImplemented
    return take_lines(cells, marks.nonzero()[marks.shape[0] == 1], axis)


@kernel_for(SPARSE, selection.drop_empty)
def drop_empty(cells: Csr, axis: int) -> Csr:
    return take_lines(cells, used_lines(cells, axis), axis)


@kernel_for(SPARSE, selection.non_zero_cells)
def non_zero_cells(cells: Csr) -> Array:
    csr.require_room(csr.shape_of(cells), cells.nnz)
    rows = np.repeat(np.arange(cells.shape[0], dtype=cells.indices.dtype), csr.row_lengths(cells))
    return selection.listed_cells(rows, cells.indices, cells.data)


def _distinct_in_lines(cells: Csr, scope: Scope) -> tuple[Array, Array, Array]:
    """The distinct values of each group in ascending order, the group of each, and how many each group has."""
    groups = Groups(cells, scope)
    with_zeros = np.flatnonzero(groups.absent())
    lines = np.broadcast_to(groups.spread(np.arange(groups.shape.cells)), cells.nnz)
    values = np.concatenate((cells.data, np.zeros(len(with_zeros), cells.dtype)))
    lines = np.concatenate((lines, with_zeros))
    order = np.lexsort((values, lines))
    values, lines = values[order], lines[order]
    firsts = np.ones(len(values), bool)
    firsts[1:] = (lines[1:] != lines[:-1]) | ((values[1:] != values[:-1]) & ~np.isnan(values[:-1]))
    return values[firsts], lines[firsts], np.bincount(lines[firsts], minlength=groups.shape.cells)


@kernel_for(SPARSE, selection.distinct_count)
def distinct_count(cells: Csr, scope: Scope) -> Array:
    if scope == ALL:
        return np.full((1, 1), len(distinct(cells, scope)))
    return _distinct_in_lines(cells, scope)[2].reshape(scope.result(csr.shape_of(cells)))


@kernel_for(SPARSE, selection.distinct)
def distinct(cells: Csr, scope: Scope) -> Csr | Array:
    if scope == ALL:
        zero = np.zeros(int(cells.nnz < csr.shape_of(cells).cells), cells.dtype)
        return np.unique(np.concatenate((cells.data, zero))).reshape(-1, 1)
    values, lines, counts = _distinct_in_lines(cells, scope)
    ranks = np.arange(len(values)) - csr.starts_from(counts)[lines]
    result = csr.from_coordinates(values, lines, ranks, Shape(len(counts), int(counts.max(initial=0))))
    return csr.transposed(result) if scope == EACH_COLUMN else result
