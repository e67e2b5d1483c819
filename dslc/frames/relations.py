"""Joining and grouping rows by their keys. These take columns and give positions of rows."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

import numpy as np

from dslc.base.errors import plural
from dslc.base.memory import require_memory
from dslc.values.matrix import Array


def ranks(column: Array) -> Array:
    """For each cell, how many distinct values are below it. Text goes by code points, and NaN is the highest."""
    if column.dtype != object:
        return np.unique(column, return_inverse=True)[1]
    cells = column.tolist()
    rank_of = dict(zip(sorted(set(cells)), count()))
    return np.fromiter(map(rank_of.__getitem__, cells), np.intp, len(cells))


def groups(keys: Sequence[Array]) -> tuple[Array, Array]:
    """The group of each row, and the first row of each group. Groups are numbered in the order of their keys."""
    group = np.zeros(len(keys[0]), np.intp)
    for key in keys:
        _, first, group = np.unique(group * len(key) + ranks(key), return_index=True, return_inverse=True)
    return group, first


def group_sums(values: Array, group: Array, group_count: int) -> Array:
    """In the type of the values, so that integers stay exact. Booleans are counted."""
    if values.dtype.kind == "f":
        return np.bincount(group, values, group_count).astype(values.dtype)
    sums = np.zeros(group_count, np.int64 if values.dtype == bool else values.dtype)
    np.add.at(sums, group, values)
    return sums


def _shared_ranks(left: Array, right: Array) -> tuple[Array, Array, Array]:
    """Ranks over both columns together, and how many rows on the right have each. NaN matches nothing."""
    common = np.result_type(left, right)
    if common.kind == "f" and "f" not in (left.dtype.kind, right.dtype.kind):
        common = np.dtype(object)  # signed with unsigned, which doubles would round
    both = ranks(np.concatenate([left.astype(common), right.astype(common)]))
    left_ranks, right_ranks = both[: len(left)], both[len(left) :]
    return left_ranks, right_ranks, np.bincount(right_ranks[right == right], minlength=len(both))


def _require_room(rows: int, cols: int) -> None:
    require_memory(8 * rows * (cols + 3), f"a result of {plural(rows, 'row')} and {plural(cols, 'column')}")


def all_pairs(left_rows: int, right_rows: int, cols: int) -> tuple[Array, Array]:
    """Each row on the left with each on the right. `cols` is the width of the table that they will make."""
    _require_room(left_rows * right_rows, cols)
    return np.repeat(np.arange(left_rows), right_rows), np.tile(np.arange(right_rows), left_rows)


def equal_pairs(left: Array, right: Array, cols: int) -> tuple[Array, Array]:
    """As `all_pairs`, and in the same order, for the rows whose keys are equal."""
    left_ranks, right_ranks, counts = _shared_ranks(left, right)
    partners = counts[left_ranks]
    total = int(partners.sum())
    _require_room(total, cols)
    # Sorted by key, the partners of a row are one run. The result copies each run from its start.
    run_starts = (np.cumsum(counts) - counts)[left_ranks]
    shifts = np.repeat(run_starts - (np.cumsum(partners) - partners), partners)
    return np.repeat(np.arange(len(left)), partners), np.argsort(right_ranks, kind="stable")[np.arange(total) + shifts]


def matched_rows(left: Array, right: Array) -> Array:
    """The rows on the left whose key is on the right too."""
    left_ranks, _, counts = _shared_ranks(left, right)
    return np.flatnonzero(counts[left_ranks])


def matched_sums(left: Array, right: Array, values: Array) -> tuple[Array, Array]:
    """For each key that both sides have, its first row on the left, and the sum of `values` on the right."""
    left_ranks, right_ranks, counts = _shared_ranks(left, right)
    first = np.sort(np.unique(left_ranks, return_index=True)[1])
    rows = first[counts[left_ranks[first]] > 0]
    return rows, group_sums(values, right_ranks, len(counts))[left_ranks[rows]]
