"""Graphs, by SciPy. Vertices count from 1."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.ops.op import op, stepwise
from dslc.values.matrix import Array


def check_ends(edges: Array, count: int) -> None:
    require_memory(16 * len(edges) + 32 * count, f"a graph of {count} vertices and {len(edges)} edges")
    if len(edges) and not (edges[:, :2].min() >= 1 and edges[:, :2].max() < count + 1):
        raise ScriptError(f"the ends of every edge must be vertices from 1 to {count}")


def _ends(edges: Array, count: int) -> tuple[Array, Array]:
    check_ends(edges, count)
    starts, stops = (edges[:, end].astype(np.int32 if count < 2**31 else np.int64) - 1 for end in (0, 1))
    return starts, stops


@op()
def largest_linked(xp: Array, edges: Array, count: int) -> Array:
    """For each vertex, the largest to which a path of edges leads in either direction. An edge is a row of two ends."""
    from scipy.sparse import csgraph, csr_array

    graph = csr_array((np.ones(len(edges)), _ends(edges, count)), (count, count))
    found, labels = csgraph.connected_components(graph, directed=False)
    np.maximum.at(largest := np.zeros(found), labels, np.arange(1.0, count + 1))
    return largest[labels, None]


largest_linked.gradient(stepwise)


@op()
def path_lengths(xp: Array, edges: Array, count: int, source: int) -> Array:
    """From the source to each vertex, or Inf. An edge is a row of its start, its end and its length."""
    from scipy.sparse import csgraph, csr_array

    starts, stops = _ends(edges, count)
    if not edges[:, 2].min(initial=0) >= 0:
        raise ScriptError("the length of an edge cannot be negative or NaN")
    # Built by rows, since building from coordinates would add up parallel edges.
    order = np.argsort(starts, kind="stable")
    firsts = np.append(0, np.cumsum(np.bincount(starts, minlength=count))).astype(stops.dtype)
    graph = csr_array((edges[order, 2].astype(float), stops[order], firsts), (count, count))
    return csgraph.dijkstra(graph, indices=source - 1)[:, None]
