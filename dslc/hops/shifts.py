"""Computes cell ops on shifted matrices, such as `rbind(U[2:n, ], U[1, ])`, without making the joins.

The result is cut into blocks wherever a join has a seam. In one block each join is a slice of one of its parts, so a
loop reads it where it lies, and writes that block of the result.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise, product

from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Hop, in_order, matrix_input, users_of
from dslc.ops import reorg
from dslc.ops.cell import CellOp
from dslc.ops.reduce import Reduction
from dslc.values.matrix import Shape

_AXES = {reorg.join_rows: 0, reorg.join_columns: 1}
_MAX_BLOCKS = 9
_MAX_RESULTS = 4  # that one join reaches. Each gets loops of its own, where one loop would have served all
_MAX_TERMS = 200  # between joins and results

Block = tuple[range, range]


def _is_shift(hop: Hop) -> bool:
    """Whether it is a join of which nearly all lies in memory already."""
    if hop.op not in _AXES or not all(type(side) is int for each in hop.inputs for side in each.shape):
        return False  # a size that is taken at run time would be fixed by a seam
    largest = max(hop.inputs, key=lambda part: part.shape.cells)
    is_at_hand = largest.op in (reorg.window, matrix_input) and 4 * largest.shape.cells >= 3 * hop.shape.cells
    return is_at_hand and hop.shape.cells >= THRESHOLDS.min_shifted_cells


def _continues(user: Hop, operand: Hop) -> bool:
    return isinstance(user.op, CellOp) and user.shape == operand.shape


def _seams(join: Hop) -> list[int]:
    return list(accumulate((part.shape[_AXES[join.op]] for part in join.inputs), initial=0))


def _reached(join: Hop, users: Mapping[Hop, list[Hop]], outputs: set[Hop]) -> tuple[set[Hop], list[Hop]] | None:
    """The cell ops that follow, and those of them that must be stored. None if storing them would be a loss."""
    terms, results, unvisited = set[Hop](), [], [join]
    while unvisited:
        hop = unvisited.pop()
        others = [user for user in users[hop] if not _continues(user, hop)]
        if hop in outputs or others:
            if hop is join or not (hop in outputs or any(not isinstance(user.op, Reduction) for user in others)):
                return None
            results.append(hop)
        else:
            unvisited += (new := [user for user in users[hop] if user not in terms])
            terms.update(new)
        if len(terms) > _MAX_TERMS or len(results) > _MAX_RESULTS:
            return None
    return terms, results


def _window(hop: Hop, block: Block) -> Hop:
    """An operand that is broadcast along an axis stays whole there."""
    rows, cols = (range(1) if size == 1 else span for size, span in zip(hop.shape, block, strict=True))
    if (shape := Shape(len(rows), len(cols))) == hop.shape:
        return hop
    return hop.derive(reorg.window, [hop, hop.literal(rows.start), hop.literal(cols.start)], shape)


class _Splitter:
    def __init__(self, inlined: set[Hop], rebuilt: Mapping[Hop, Hop]) -> None:
        """`inlined` holds the joins, and the cell ops between them and their results."""
        self._inlined, self._rebuilt = inlined, rebuilt
        self._parts: dict[tuple[Hop, Block], Hop] = {}

    def in_blocks(self, result: Hop, blocks: Sequence[Block]) -> Hop:
        whole = result.derive(reorg.fill, [result.literal(0.0)], result.shape)
        for block in blocks:
            corner = (result.literal(span.start) for span in block)
            whole = result.derive(reorg.insert, [whole, self._computed(result, block), *corner])
        return whole

    def _computed(self, hop: Hop, block: Block) -> Hop:
        if hop.op not in _AXES:
            return hop.derive(hop.op, [self._part(operand, block) for operand in hop.inputs], *hop.params)
        axis, spans = _AXES[hop.op], list(block)
        part, (start, _) = next(
            each for each in zip(hop.inputs, pairwise(_seams(hop)), strict=True) if each[1][1] > block[axis].start
        )
        spans[axis] = range(block[axis].start - start, block[axis].stop - start)
        return _window(self._rebuilt[part], (spans[0], spans[1]))

    def _part(self, hop: Hop, block: Block) -> Hop:
        if (hop, block) not in self._parts:
            is_inlined = hop in self._inlined
            self._parts[hop, block] = self._computed(hop, block) if is_inlined else _window(self._rebuilt[hop], block)
        return self._parts[hop, block]


def _blocks(joins: Sequence[Hop]) -> list[Block]:
    cuts = [{0, size} for size in joins[0].shape]
    for join in joins:
        cuts[_AXES[join.op]].update(_seams(join))
    rows, cols = ([range(*ends) for ends in pairwise(sorted(each))] for each in cuts)
    return list(product(rows, cols))


def _has_images(hops: Sequence[Hop]) -> bool:
    """They are stored by columns, and the blocks are written by rows."""
    return any(hop.op.orders and hop.op.orders[1] == "F" for hop in hops)


def split_at_shifts(outputs: Sequence[Hop], fired: Counter[str]) -> list[Hop]:
    hops = in_order(outputs)
    if not (joins := list(filter(_is_shift, hops))) or _has_images(hops):
        return list(outputs)
    users, wanted = users_of(hops), set(outputs)
    reach = {join: found for join in joins if (found := _reached(join, users, wanted))}
    joins_of: dict[Hop, list[Hop]] = {}
    for join, (_, results) in reach.items():
        for result in results:
            joins_of.setdefault(result, []).append(join)
    blocks = {result: cut for result, own in joins_of.items() if len(cut := _blocks(own)) <= _MAX_BLOCKS}
    rebuilt: dict[Hop, Hop] = {}
    splitter = _Splitter({*reach}.union(*(terms for terms, _ in reach.values())) - joins_of.keys(), rebuilt)
    for hop in hops:
        if hop in blocks:
            rebuilt[hop] = splitter.in_blocks(hop, blocks[hop])
            fired["split_at_shifts"] += 1
        else:
            rebuilt[hop] = hop.with_inputs(tuple([rebuilt[operand] for operand in hop.inputs]))
    return [rebuilt[hop] for hop in outputs]
