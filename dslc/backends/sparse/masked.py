"""Evaluates cell ops over products only at the cells that a sparse matrix stores."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.multiplier import Multiplier, Sampler, coordinates_in, row_ranges, stored_in
from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Hop, in_order
from dslc.ops import linalg, reorg
from dslc.ops.cell import CellOp

Use: TypeAlias = tuple[Hop, bool]  # a hop, and whether it is read transposed


def apply_masked(op: CellOp, mask: Csr, root: Hop, leaves: Mapping[Hop, Any], multiplier: Multiplier) -> Csr:
    """`op(mask, root)` at the cells of the mask, and 0 elsewhere.

    `leaves` gives the dense or sparse array, or the number, of some hops. Those between them and the root are cell
    ops, transposes, and products of two leaves that are not sparse.
    """
    uses = _uses(root, leaves)
    samplers = {
        (hop, flip): _leaf_sampler(leaves[hop], flip, mask)
        if hop in leaves
        else multiplier.sampler(mask, *_factors(hop, flip, leaves))
        for hop, flip in uses
        if hop in leaves or hop.op is linalg.matmul
    }
    result = np.empty(mask.nnz, mask.dtype)

    def evaluate(rows: range) -> None:
        values: dict[Use, Any] = {}
        for use in uses:
            hop, flip = use
            if use in samplers:
                values[use] = samplers[use](rows)
            elif hop.op is reorg.transpose:
                values[use] = values[hop.inputs[0], not flip]
            else:
                computed = hop.op.kernel(np, *[values[operand, flip] for operand in hop.inputs])
                values[use] = np.asarray(computed, mask.dtype)
        stored = stored_in(mask, rows)
        result[stored] = op.formula(np, mask.data[stored], values[root, False])

    multiplier.threads.map(evaluate, row_ranges(mask, -(-mask.nnz // THRESHOLDS.masked_chunk_cells)))
    return csr.with_values(mask, result)


def _uses(root: Hop, leaves: Mapping[Hop, Any]) -> list[Use]:
    """What must be sampled, each after its operands."""
    hops = in_order([root])
    flips: dict[Hop, set[bool]] = {hop: set() for hop in hops}
    flips[root].add(False)
    for hop in reversed(hops):
        if hop not in leaves and hop.op is not linalg.matmul:
            for operand in hop.inputs:
                flips[operand] |= {flip != (hop.op is reorg.transpose) for flip in flips[hop]}
    return [(hop, flip) for hop in hops for flip in sorted(flips[hop])]


def _factors(product: Hop, flip: bool, leaves: Mapping[Hop, Any]) -> tuple[Any, Any]:
    left, right = (np.broadcast_to(leaves[factor], factor.shape) for factor in product.inputs)
    return (right.T, left.T) if flip else (left, right)


def _leaf_sampler(leaf: Any, flip: bool, mask: Csr) -> Sampler:
    if csr.is_sparse(leaf):
        values = csr.values_at(csr.transposed(leaf) if flip else leaf, mask)
        return lambda rows: values[stored_in(mask, rows)]
    cells = np.atleast_2d(np.asarray(leaf, mask.dtype))
    if cells.size == 1:
        return lambda rows: cells.ravel()
    return lambda rows: csr.dense_at(cells.T if flip else cells, *coordinates_in(mask, rows))
