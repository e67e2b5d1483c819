"""Searches among finite rows of few columns, in SciPy's k-d tree. Distances come from differences, in doubles."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.ops.op import op, stepwise
from dslc.values.matrix import Array

_CANDIDATES = 1 << 21  # that are held at a time
_MANY_PAIRS = 1 << 26  # from which they are counted before they are listed


def _tree(rows: Array) -> Array:
    from scipy.spatial import cKDTree

    if not np.abs(rows).max(initial=0) < 1e150:
        raise ScriptError("a search for neighbours needs finite cells below 1e150")
    return cKDTree(rows, balanced_tree=False)


@op()
def nearest_rows(xp: Array, rows: Array, queries: Array, k: int) -> Array:
    """For each query the numbers of the k nearest rows, from 1: nearest first, and the earlier of equally near ones."""
    require_memory(8 * len(queries) * k, f"{k} neighbours of {len(queries)} rows")
    tree, nearest = _tree(rows), np.empty((len(queries), k))
    waiting, count = _tree(queries).indices, k + 1  # in this order, one query finds the last one's path in cache
    while len(waiting):
        count, tied = min(count, len(rows)), []
        for some in np.array_split(waiting, -(-len(waiting) * count // _CANDIDATES)):
            distances, found = (each.reshape(-1, count) for each in tree.query(queries[some], count))
            if (distances[:, 1:] == distances[:, :-1]).any():
                found = np.take_along_axis(found, np.lexsort((found, distances)), axis=1)
            nearest[some] = found[:, :k] + 1
            tied.append(some[(distances[:, k - 1] == distances[:, -1]) & (count < len(rows))])
        waiting, count = np.concatenate(tied), 4 * count
    return nearest


@op()
def pairs_within(xp: Array, first: Array, second: Array, radius: float) -> Array:
    """A row (i, j), in order and from 1, for each row i of the first and j of the second that are so close."""
    one = _tree(first)
    other = one if first is second else _tree(second)
    if len(first) * len(second) > _MANY_PAIRS:
        sample = _tree(first[:: (step := max(1, len(first) // 1000))])
        require_memory(48 * step * sample.count_neighbors(other, radius), "the pairs of close rows")
    if one is other:
        lower, upper = one.query_pairs(radius, output_type="ndarray").T
        own = np.arange(len(first))
        starts, ends = np.concatenate((lower, upper, own)), np.concatenate((upper, lower, own))
    else:
        found = one.sparse_distance_matrix(other, radius, output_type="ndarray")
        starts, ends = found["i"], found["j"]
    return np.array(np.divmod(np.sort(starts * len(second) + ends), max(len(second), 1))).T + 1


nearest_rows.gradient(stepwise)
pairs_within.gradient(stepwise)
