"""The search for the best split of a tree's node among the sums of its bins."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError
from dslc.ops.op import op
from dslc.values.matrix import Array

IMPURITIES = ("rss", "gini", "entropy")
LEAST_WEIGHT = 1e-6
RESULT_COLUMNS = 6


def starts_of_runs(sums: Array, lengths: Array) -> Array:
    """And the end of the last one."""
    if not ((lengths >= 0).all() and (lengths == np.floor(lengths)).all() and lengths.sum(dtype=float) == len(sums)):
        raise ScriptError(f"bestSplits: the lengths must be counts that add up to {len(sums)}, the rows of sums")
    starts = np.zeros(lengths.size + 1, np.int64)
    np.cumsum(lengths.ravel().astype(np.int64), out=starts[1:])
    return starts


def _running_sums(sums: Array, starts: Array) -> Array:
    """Each run is summed from 0, so none carries the rounding of another. Runs of like length go together."""
    lengths, running = np.diff(starts), np.empty(sums.shape)
    sizes = np.frexp(lengths)[1]
    for size in np.unique(sizes[lengths > 0]):
        runs = np.flatnonzero(sizes == size)
        places = np.arange(lengths[runs].max())
        rows, is_inside = starts[runs, None] + places, places < lengths[runs, None]
        running[rows[is_inside]] = np.cumsum(sums.take(rows, axis=0, mode="clip"), axis=1, dtype=float)[is_inside]
    return running


def _merit(sums: Array, impurity: str, penalty: float) -> Array:
    """The negated impurity times the count, but for terms that no split changes."""
    count, *others = sums.T
    if impurity == "rss":
        return others[0] * others[0] / np.maximum((others[1] if len(others) > 1 else count) + penalty, LEAST_WEIGHT)
    count = np.maximum(count, 1)
    if impurity == "gini":
        return sum(each * each for each in others) / count
    return sum(each * np.log(np.maximum(each, 1)) for each in others) - count * np.log(count)


@op()
def best_splits(
    xp: Array, sums: Array, lengths: Array, tried: Array, impurity: str, penalty: float, min_leaf: float
) -> Array:
    """As the builtin. An empty `tried` allows every split."""
    starts, width = starts_of_runs(sums, lengths), lengths.shape[1]
    left, runs = _running_sums(sums, starts), np.repeat(np.arange(lengths.size), np.diff(starts))
    wholes = np.zeros((len(lengths), sums.shape[1]))
    has_rows = lengths[:, 0] > 0
    wholes[has_rows] = left[starts[1::width][has_rows] - 1]
    before = _merit(wholes, impurity, penalty)

    used = np.flatnonzero(sums[:, 0] > 0)
    rows, following = (each[runs[used[:-1]] == runs[used[1:]]] for each in (used[:-1], used[1:]))
    nodes, left = runs[rows] // width, left[rows]
    right = wholes[nodes] - left
    gains = _merit(left, impurity, penalty) + _merit(right, impurity, penalty) - before[nodes]
    is_allowed = (gains > 0) & (left[:, 0] >= min_leaf) & (right[:, 0] >= min_leaf)
    if tried.size:
        is_allowed &= tried[rows, 0] != 0

    found = np.zeros((len(lengths), RESULT_COLUMNS))
    np.maximum.at(found[:, 0], nodes[is_allowed], gains[is_allowed])
    best = np.flatnonzero(is_allowed & (gains == found[nodes, 0]))
    best = best[np.unique(nodes[best], return_index=True)[1]]
    found[nodes[best], 1:4] = np.column_stack([rows[best] + 1, following[best] + 1, left[best, 0]])
    found[:, 4], found[:, 5] = wholes[:, 0], before
    return found
