"""Shows from the ranges of its operands that work which has not been done would give only finite cells."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from dslc.hops.node import Hop, in_order
from dslc.ops import cell, linalg, reorg

_MONOTONE = {cell.add, cell.subtract, cell.multiply, cell.minimum, cell.maximum, cell.negate, cell.relu}
_MONOTONE |= {cell.exp, cell.log, cell.sqrt, cell.tanh, cell.divide}


def finite_range(root: Hop, leaves: Mapping[Hop, Any]) -> tuple[float, float] | None:
    """Bounds on the cells of the root, or None if they may not be finite. The leaves are as for `apply_masked`."""
    ranges: dict[Hop, tuple[float, float]] = {}
    for hop in in_order([root]):
        if hop in leaves:
            values = [np.min(leaves[hop]), np.max(leaves[hop])]
        else:
            values = _extremes(hop, [ranges[operand] for operand in hop.inputs])
        if not np.isfinite(values).all():
            return None
        ranges[hop] = min(values), max(values)
    return ranges[root]


def _extremes(hop: Hop, operands: list[tuple[float, float]]) -> list[float]:
    corners = np.array(list(product(*operands))).T
    if hop.op is reorg.transpose:
        return list(operands[0])
    if hop.op is linalg.matmul:
        return list(corners[0] * corners[1] * hop.inputs[0].shape.cols)
    if hop.op in (cell.square, cell.absolute):
        return [0.0, *hop.op.kernel(np, *corners)]
    if hop.op not in _MONOTONE or (hop.op is cell.divide and operands[1][0] <= 0 <= operands[1][1]):
        return [np.nan]
    return list(hop.op.kernel(np, *corners))
