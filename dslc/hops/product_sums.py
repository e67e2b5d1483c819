"""Turns a sum of shallow products into a few deep ones, as for the gradient of weights that every step shares.

Each shallow product would read and write the whole sum for little arithmetic.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Hop, in_order
from dslc.ops import cell, linalg, reorg

_MIN_TERMS = 3


def _is_shallow(hop: Hop) -> bool:
    if hop.op is not linalg.matmul or hop.inputs[0].op is not reorg.transpose:
        return False
    return 0 < sum(each.shape.cells for each in hop.inputs) <= hop.shape.cells


def _as_one(products: Sequence[Hop]) -> Hop:
    last = products[-1]
    left = last.derive(reorg.join_rows, [each.inputs[0].inputs[0] for each in products])
    right = last.derive(reorg.join_rows, [each.inputs[1] for each in products])
    return last.derive(linalg.matmul, [last.derive(reorg.transpose, [left]), right])


def _regrouped(terms: Sequence[Hop], shallow: set[Hop]) -> Hop:
    kept, waiting, depth = [], [], 0
    for term in terms:
        if term not in shallow:
            kept.append(term)
            continue
        waiting.append(term)
        if (depth := depth + term.inputs[1].shape.rows) >= THRESHOLDS.summed_product_depth:
            kept.append(_as_one(waiting) if len(waiting) > 1 else term)
            waiting, depth = [], 0
    total, *others = kept + ([_as_one(waiting)] if len(waiting) > 1 else waiting)
    for term in others:
        total = max(total, term, key=lambda hop: hop.origin).derive(cell.add, [total, term])
    return total


def join_summed_products(outputs: Sequence[Hop], fired: Counter[str]) -> list[Hop]:
    hops = in_order(outputs)
    if sum(map(_is_shallow, hops)) < _MIN_TERMS:
        return list(outputs)
    uses = Counter([*outputs, *(operand for hop in hops for operand in hop.inputs)])
    sums = {hop for hop in hops if hop.op is cell.add and hop.inputs[0].shape == hop.inputs[1].shape}
    continued = {hop.inputs[0] for hop in sums if hop.inputs[0] in sums and uses[hop.inputs[0]] == 1}
    rebuilt: dict[Hop, Hop] = {}
    for hop in hops:
        rebuilt[hop] = hop.with_inputs(tuple([rebuilt[operand] for operand in hop.inputs]))
        if hop in sums and hop not in continued:
            first, terms = hop.inputs[0], [hop.inputs[1]]
            while first in continued:
                terms.append(first.inputs[1])
                first = first.inputs[0]
            terms = [first, *reversed(terms)]
            shallow = {rebuilt[term] for term in terms if uses[term] == 1 and _is_shallow(term)}
            if len(shallow) >= _MIN_TERMS:
                rebuilt[hop] = _regrouped([rebuilt[term] for term in terms], shallow)
                fired["join_summed_products"] += 1
    return [rebuilt[hop] for hop in outputs]
