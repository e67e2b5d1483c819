"""Computes a matrix of all pairs a second time where it is needed much later, as in the backward pass of attention.

Both uses then run in row tiles, and the matrix never exists whole. Its sums and extremes by row are kept.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Hop, in_order
from dslc.ops import einsum, linalg, reduce, reorg
from dslc.ops.axes import size_of
from dslc.ops.cell import CellOp

_MAX_RECOMPUTED = 24  # hops, among them one product


def _pairs_up(hop: Hop, min_cells: int) -> bool:
    """Whether it is a product that is far larger than its operands."""
    if hop.op is linalg.matmul:
        (rows, cols), depth = hop.shape, hop.inputs[0].shape.cols
    elif hop.op is einsum.stacked_product:
        rows, cols, depth = map(size_of, einsum.product_axes(hop.params[0])[1:])
    else:
        return False
    return min(rows, cols) >= THRESHOLDS.quadratic_ratio * depth and hop.shape.cells >= min_cells


def matrices_of_pairs(hops: Sequence[Hop], min_cells: int) -> set[Hop]:
    """Such products, what cell ops and moves make of them, and the masks of their size that go into that."""
    found: set[Hop] = set()
    for hop in hops:
        passes_on = _is_cellwise(hop) and not found.isdisjoint(hop.inputs)
        if (passes_on and hop.shape.cells >= min_cells) or _pairs_up(hop, min_cells):
            found.add(hop)
    for hop in reversed(hops):
        if hop in found and _is_cellwise(hop):
            found.update(each for each in hop.inputs if _is_cellwise(each) and each.shape == hop.shape)
    return found


def _is_cellwise(hop: Hop) -> bool:
    return isinstance(hop.op, CellOp) or bool(hop.op.moves) or hop.op is reorg.fill


def _stays_in_rows(hop: Hop) -> bool:
    return isinstance(hop.op, CellOp) or (isinstance(hop.op, reduce.Reduction) and hop.params[0] == reduce.EACH_ROW)


class _Pairs:
    """A hop's phase counts how often the way to it has left the matrices of pairs, unless it is needed only later."""

    def __init__(self, hops: Sequence[Hop], outputs: set[Hop], min_cells: int, transposed: bool) -> None:
        self.sources: dict[Hop, set[Hop]] = {}  # of each matrix of pairs, all such that it is made from
        self.phases: dict[Hop, int] = {}
        after: dict[Hop, int] = {}  # the first phase that can use each
        for hop in hops:
            wide = [each for each in hop.inputs if each in self.sources]
            self.phases[hop] = max((after[each] for each in hop.inputs), default=0)
            passes_on = isinstance(hop.op, CellOp) or (transposed and hop.op is reorg.transpose)
            after[hop] = self.phases[hop] + bool(wide and not (passes_on or _stays_in_rows(hop)))
            if hop not in outputs and ((wide and passes_on) or (not wide and _pairs_up(hop, min_cells))):
                found = {hop}.union(*(self.sources[each] for each in wide))
                if len(found) <= _MAX_RECOMPUTED:
                    self.sources[hop] = found
        self._uses: defaultdict[Hop, set[int]] = defaultdict(set)
        for hop in reversed(hops):
            is_inside = hop in self.sources or (_stays_in_rows(hop) and hop.inputs[0] in self.sources)
            if is_inside and hop not in outputs:
                self.phases[hop] = min(self._uses[hop])
            for operand in hop.inputs:
                self._uses[operand].add(self.phases[hop])

    def is_recomputed(self, hop: Hop, phase: int) -> bool:
        """One that many phases use, as a kernel matrix in a solver, is cheaper to keep."""
        if hop not in self.sources or self.phases[hop] == phase:
            return False
        products = sum(not _is_cellwise(each) for each in self.sources[hop])
        return products == 1 and len({phase}.union(*(self._uses[each] for each in self.sources[hop]))) == 2


def recompute_pairs(outputs: Sequence[Hop], fired: Counter[str], min_cells: int, transposed: bool) -> list[Hop]:
    """A matrix of fewer cells is kept for its later use. So is one that is used transposed, unless `transposed`."""
    hops = in_order(outputs)
    if not any(_pairs_up(hop, min_cells) for hop in hops):
        return list(outputs)
    pairs, rebuilt, twins = _Pairs(hops, set(outputs), min_cells, transposed), dict[Hop, Hop](), dict[Hop, Hop]()

    def twin(hop: Hop, user: Hop) -> Hop:
        if hop not in twins:
            inputs = [twin(each, user) if each in pairs.sources else rebuilt[each] for each in hop.inputs]
            twins[hop] = user.derive(hop.op, inputs, *hop.params)
            fired["recompute_pairs"] += not _is_cellwise(hop)
        return twins[hop]

    for hop in hops:
        phase = pairs.phases[hop]
        inputs = [twin(each, hop) if pairs.is_recomputed(each, phase) else rebuilt[each] for each in hop.inputs]
        rebuilt[hop] = hop.with_inputs(tuple(inputs))
    return [rebuilt[hop] for hop in outputs]
