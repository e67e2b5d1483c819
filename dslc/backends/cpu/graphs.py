"""Connected components by union and find, in machine code."""

from __future__ import annotations

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.jit import kernel, optimised
from dslc.backends.llvm.vectors import Vectors
from dslc.ops import graphs
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import Array

_SECONDS_PER_EDGE = 1e-7  # that SciPy takes
_EDGES_PER_CALL = 1 << 22  # so that Ctrl-C gets through
_AHEAD = (48, 32, 16)  # edges before their turn at which the ends are fetched, their parents, and their grandparents


@kernel_for(CPU, graphs.largest_linked)
def largest_linked(host: Resources, edges: Array, count: int) -> Array:
    if count >= 2**31 or not host.heat.family_is_hot("graphs", len(edges) * _SECONDS_PER_EDGE):
        return NotImplemented
    graphs.check_ends(edges, count)
    parents, unite = np.arange(count + 1, dtype=np.int32), kernel(_render_union, host.dtype)
    for part in pieces(len(edges), -(-len(edges) // _EDGES_PER_CALL)):
        unite(edges[part], parents, part.stop - part.start, *edges.strides)
    kernel(_render_roots, host.dtype)(parents, count)
    return parents[1:, None]


def _parent(f: Function, parents: str, vertex: str) -> str:
    return f.convert(f.load("i32", f.at(parents, vertex, kind="i32")), "i32", int)


def _adopt(f: Function, parents: str, vertex: str, parent: str) -> None:
    f.store("i32", f.convert(parent, int, "i32"), f.at(parents, vertex, kind="i32"))


@optimised
def _render_union(cell: str) -> str:
    """Rem's method: a parent is never below its child, and the two paths are spliced as they are climbed."""
    f = Function(cell)
    (edges, parents), (count, row_bytes, column_bytes) = f.arguments(2, "ptr"), f.arguments(3)
    climbers = f.slot(int), f.slot(int)

    def end_of(edge: str, end: int) -> str:
        number = f.load(cell, f.past(f.past(edges, edge, row_bytes), end, column_bytes))
        return f.convert(Vectors(f, 1).cast(number, cell, "double"), float, int)

    with f.loop(count) as edge:
        for end, climber in enumerate(climbers):
            for generation, distance in enumerate(_AHEAD):
                ancestor = end_of(f.least(f.integer("+", edge, distance), f.integer("-", count, 1)), end)
                for _ in range(generation):
                    ancestor = _parent(f, parents, ancestor)
                f.prefetch(f.at(parents, ancestor, kind="i32"), cache=1)
            f.put(climber, end_of(edge, end))
        with f.repeat() as go_on_if:
            vertices = [f.get(each) for each in climbers]
            above = [_parent(f, parents, each) for each in vertices]
            go_on_if(f.integer("!=", *above))
            first_is_lower = f.integer("<", *above)
            lower, higher = (f.select(first_is_lower, int, *pair) for pair in (vertices, vertices[::-1]))
            _adopt(f, parents, lower, f.greatest(*above))
            go_on_if(f.integer("!=", onward := f.least(*above), lower))
            f.put(climbers[0], onward)
            f.put(climbers[1], higher)
    return f.text()


def _render_roots(cell: str) -> str:
    """From the top down, so that each parent already has its root."""
    f = Function(cell)
    (parents,), (count,) = f.arguments(1, "ptr"), f.arguments(1)
    with f.loop(count) as step:
        vertex = f.integer("-", count, step)
        _adopt(f, parents, vertex, _parent(f, parents, _parent(f, parents, vertex)))
    return f.text()
