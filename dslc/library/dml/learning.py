"""The primitives under the builtins for trees, neighbours and graphs."""

from __future__ import annotations

from dslc.base.errors import ScriptError, ShapeError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.positions import require_countable
from dslc.ops import graphs, neighbours, splits, trees
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix, Shape, constant_matrix

builtin = Family(Effects.REPEATABLE)


def _require_shape(role: str, matrix: Matrix, rows: int | None, cols: int | None) -> None:
    wanted = Shape(matrix.shape.rows if rows is None else rows, matrix.shape.cols if cols is None else cols)
    if matrix.shape != wanted:
        raise ShapeError(f"{role} must be {wanted}, but it is {matrix.shape}")


def _require_within(role: str, number: float, lowest: int, highest: float = float("inf")) -> None:
    if not lowest <= number <= highest:
        limit = f"at least {lowest}" if highest == float("inf") else f"from {lowest} to {highest}"
        raise ScriptError(f"{role} must be {limit}, but it is {number}")


@builtin("histograms")
def histograms(session: Session, codes: Matrix, values: Matrix, groups: Matrix, columns: Matrix, bins: int) -> Matrix:
    """Sums of the rows of `values` by group, column of `codes`, and code from 1 to `bins`.

    Row g of `columns` names the columns that group g takes, and rows of group 0 are left out. The result has the axes
    "g (c b v)": group, then column of that group, bin, and column of `values`.
    """
    _require_shape("histograms: values", values, codes.shape.rows, None)
    _require_shape("histograms: groups", groups, codes.shape.rows, 1)
    _require_within("histograms: bins", bins, 1)
    return session.evaluate(trees.histograms, (codes, values, groups, columns), (bins,))


@builtin("bestSplits")
def best_splits(
    session: Session,
    sums: Matrix,
    lengths: Matrix,
    impurity: str = "rss",
    penalty: float = 0.0,
    min_leaf: float = 1.0,
    tried: Matrix | None = None,
) -> Matrix:
    """The split of each node of a tree that gains most, and the first of equally good ones.

    A row of `sums` is one bin: its count, then the counts of the classes for "gini" and "entropy", or for "rss" the sum
    of the residuals and optionally of their weights, to which `penalty` is added. `lengths[g, c]` rows in turn are the
    bins of feature c in node g. A split follows a bin where the column `tried` is not 0, and leaves at least `min_leaf`
    on both sides. A node's result is the gain or 0, the row of the last bin on the left, that of the next bin in use,
    the count on the left, the whole count, and the merit without a split, to which the gain adds.
    """
    if impurity not in splits.IMPURITIES:
        raise ScriptError(f'bestSplits: impurity must be "rss", "gini" or "entropy", but it is "{impurity}"')
    _require_within("bestSplits: the number of columns of sums", sums.shape.cols, 2)
    _require_within("bestSplits: the number of columns of lengths", lengths.shape.cols, 1)
    if tried is not None:
        _require_shape("bestSplits: tried", tried, sums.shape.rows, 1)
    require_countable(session, sums.shape.rows, "bestSplits")
    operands = sums, lengths, tried or constant_matrix(Shape(0, 1), 1.0)
    return session.evaluate(splits.best_splits, operands, (impurity, penalty, min_leaf))


@builtin("descend")
def descend(session: Session, X: Matrix, nodes: Matrix, start: Matrix | None = None, ties_left: bool = True) -> Matrix:
    """For each row of X, the row of `nodes` that holds its leaf, starting from node 1 or from the column `start`.

    A node has its feature (0 in a leaf), its threshold, and the row of its left child, which the right one follows.
    A row goes left if its feature is below the threshold or NaN, and with `ties_left` if it is equal.
    """
    start = start or constant_matrix(Shape(X.shape.rows, 1), 1.0)
    _require_shape("descend: nodes", nodes, None, 3)
    _require_shape("descend: start", start, X.shape.rows, 1)
    require_countable(session, nodes.shape.rows, "descend")
    return session.evaluate(trees.descend, (X, nodes, start), (ties_left,))


@builtin("nearestRows")
def nearest_rows(session: Session, X: Matrix, queries: Matrix, k: int) -> Matrix:
    """For each query, the numbers of the k nearest rows of X: nearest first, and the earlier of equally near ones.

    It searches a k-d tree, which suits up to about ten columns. `knnbf` chooses the method.
    """
    _require_shape("nearestRows: queries", queries, None, X.shape.cols)
    _require_within("nearestRows: the number of columns", X.shape.cols, 1)
    _require_within("nearestRows: k", k, 1, X.shape.rows)
    require_countable(session, X.shape.rows, "nearestRows")
    return session.evaluate(neighbours.nearest_rows, (X, queries), (k,))


@builtin("pairsWithin")
def pairs_within(session: Session, A: Matrix, B: Matrix, radius: float) -> Matrix:
    """A row (i, j), in order, for each row i of A and j of B that are at most `radius` apart. It uses k-d trees."""
    _require_shape("pairsWithin: B", B, None, A.shape.cols)
    _require_within("pairsWithin: the number of columns", A.shape.cols, 1)
    _require_within("pairsWithin: radius", radius, 0)
    require_countable(session, max(A.shape.rows, B.shape.rows), "pairsWithin")
    return session.evaluate(neighbours.pairs_within, (A, B), (radius,))


@builtin("linkedGroups")
def linked_groups(session: Session, edges: Matrix, n: int) -> Matrix:
    """For each of n vertices, the largest one in its connected component. A row of `edges` starts with two ends."""
    _require_within("linkedGroups: the number of columns of edges", edges.shape.cols, 2)
    _require_within("linkedGroups: n", n, 0)
    require_countable(session, n, "linkedGroups")
    return session.evaluate(graphs.largest_linked, (edges,), (n,))


@builtin("pathLengths")
def path_lengths(session: Session, edges: Matrix, n: int, start: int) -> Matrix:
    """The length of the shortest path from `start` to each of n vertices, or Inf. A row is from, to, length."""
    _require_shape("pathLengths: edges", edges, None, 3)
    _require_within("pathLengths: start", start, 1, n)
    require_countable(session, n, "pathLengths")
    return session.evaluate(graphs.path_lengths, (edges,), (n, start))
