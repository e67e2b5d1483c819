"""Evaluates cell ops over products only at the cells that a sparse matrix stores."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.hops.node import Hop, in_order
from dslc.ops import linalg, reorg
from dslc.values.matrix import Array

_CHUNK = 1 << 14  # cells evaluated at a time, so that temporaries stay in cache
_GATHERED = 1 << 16  # numbers gathered from each factor at a time

Use: TypeAlias = tuple[Hop, bool]  # a hop, and whether it is read transposed
Sampler: TypeAlias = Callable[[slice, Array, Array], Any]  # of some stored cells, with their rows and columns


def sample(root: Hop, leaves: Mapping[Hop, Any], pattern: Csr) -> Array:
    """The value of `root` at each cell of the pattern.

    `leaves` gives the dense or sparse array, or the number, of some hops. Those between them and the root are cell
    ops, transposes, and products of two dense leaves.
    """
    uses = _uses(root, leaves)
    samplers = {use: _sampler(*use, leaves, pattern) for use in uses if use[0] in leaves or use[0].op is linalg.matmul}
    result = np.empty(pattern.nnz, pattern.dtype)
    all_rows = csr.row_numbers(pattern)

    for start in range(0, pattern.nnz, _CHUNK):
        chunk = slice(start, start + _CHUNK)
        values: dict[Use, Any] = {}
        for use in uses:
            hop, flip = use
            if use in samplers:
                values[use] = samplers[use](chunk, all_rows[chunk], pattern.indices[chunk])
            elif hop.op is reorg.transpose:
                values[use] = values[hop.inputs[0], not flip]
            else:
                computed = hop.op.kernel(np, *[values[operand, flip] for operand in hop.inputs])
                values[use] = np.asarray(computed, pattern.dtype)
        result[chunk] = values[root, False]
    return result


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


def _sampler(hop: Hop, flip: bool, leaves: Mapping[Hop, Any], pattern: Csr) -> Sampler:
    if hop not in leaves:
        left, right = (
            np.broadcast_to(np.asarray(leaves[factor], pattern.dtype), factor.shape) for factor in hop.inputs
        )
        by_row, by_column = map(np.ascontiguousarray, (right.T, left) if flip else (left, right.T))
        return lambda chunk, rows, columns: _dot_products(by_row, by_column, rows, columns)
    leaf = leaves[hop]
    if csr.is_sparse(leaf):
        values = csr.values_at(csr.transposed(leaf) if flip else leaf, pattern)
        return lambda chunk, rows, columns: values[chunk]
    cells = np.atleast_2d(np.asarray(leaf, pattern.dtype))
    return lambda chunk, rows, columns: csr.dense_at(cells.T if flip else cells, rows, columns)


def _dot_products(by_row: Array, by_column: Array, rows: Array, columns: Array) -> Array:
    result = np.empty(len(rows), by_row.dtype)
    step = max(1, _GATHERED // max(1, by_row.shape[1]))
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        np.einsum("ij,ij->i", by_row.take(rows[part], axis=0), by_column.take(columns[part], axis=0), out=result[part])
    return result
