"""What decision trees need of every row: histograms to grow them, and the way down to a leaf."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.ops.op import op, stepwise
from dslc.values.matrix import Array


def require_range(cells: Array, lowest: int, highest: int, what: str) -> None:
    if cells.size and not (cells.min() >= lowest and cells.max() < highest + 1):
        raise ScriptError(f"{what} must be from {lowest} to {highest}")


def check_histograms(codes: Array, values: Array, groups: Array, columns: Array, bins: int) -> None:
    require_memory(24 * columns.size * values.shape[1] * bins, f"{columns.size} histograms of {bins} bins")
    require_range(groups, 0, len(columns), "histograms: the groups")
    require_range(columns, 1, codes.shape[1], "histograms: the columns")


@op()
def histograms(xp: Array, codes: Array, values: Array, groups: Array, columns: Array, bins: int) -> Array:
    """A row for each group: the sums of `values` by the group's own `columns`, then by code, then by their column."""
    check_histograms(codes, values, groups, columns, bins)
    require_range(codes, 1, bins, "histograms: the codes")
    rows = np.flatnonzero(groups.ravel() >= 1)
    owners, summands = groups.ravel()[rows].astype(np.int64) - 1, values[rows].T.astype(float, order="C")
    sums = np.empty((*columns.shape, bins, len(summands)))
    for position, chosen in enumerate(columns.T.astype(np.int64) - 1):
        places = owners * bins + codes[rows, chosen[owners]].astype(np.int64) - 1
        for statistic, amounts in enumerate(summands):
            sums[:, position, :, statistic] = np.bincount(places, amounts, len(columns) * bins).reshape(-1, bins)
    return sums.reshape(len(columns), len(summands) * columns.shape[1] * bins)


def check_descent(cells: Array, nodes: Array, starts: Array) -> None:
    require_range(nodes[:, 0], 0, cells.shape[1], "descend: the features")
    require_range(starts, 1, len(nodes), "descend: the starting nodes")
    inner = np.flatnonzero(nodes[:, 0] >= 1)
    if not ((nodes[inner, 2] >= inner + 2) & (nodes[inner, 2] < len(nodes))).all():
        raise ScriptError("descend: both children of a node must be later rows of the nodes")


@op()
def descend(xp: Array, cells: Array, nodes: Array, starts: Array, ties_left: bool) -> Array:
    """The leaf that each row reaches. A node is a row of its feature or 0, its threshold, and its left child."""
    check_descent(cells, nodes, starts)
    features, children = (nodes[:, at].astype(np.int64) - 1 for at in (0, 2))
    reached, rows = starts.ravel().astype(np.int64) - 1, np.arange(len(cells))
    while len(rows := rows[features[reached[rows]] >= 0]):
        at = reached[rows]
        goes_right = (np.greater if ties_left else np.greater_equal)(cells[rows, features[at]], nodes[at, 1])
        reached[rows] = children[at] + goes_right
    return reached[:, None] + 1


descend.gradient(stepwise)
