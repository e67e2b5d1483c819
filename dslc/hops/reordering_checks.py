"""The check of a reordered chain of products as hops, so that a GPU makes it without the host having to wait.

It decides as `check_reordered` does. The products of the script's order are launched too, and do nothing unless asked.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce as fold
from typing import Any

import numpy as np

from dslc.hops.node import Hop
from dslc.ops import cell, linalg, reduce
from dslc.ops.op import Op


def checked_on_device(
    products: Sequence[Hop], factors: Sequence[Hop], written: Any, scope: reduce.Scope | None, precision: str
) -> Hop:
    """`products` are those of the new order, of which the last is the result. `written` is the script's bracketing."""
    result, limits = products[-1], np.finfo(precision)

    def apply(op: Op, *operands: Any) -> Hop:
        return result.derive(op, [each if type(each) is Hop else result.literal(each) for each in operands])

    def largest(cells: Hop) -> Hop:
        return result.derive(reduce.largest, [cells], reduce.ALL)

    def product_of(cells: Sequence[Hop]) -> Hop:
        return fold(lambda left, right: apply(cell.multiply, left, right), cells)

    def bound(factor: Hop) -> Hop:
        size = largest(apply(cell.maximum, apply(cell.replace, apply(cell.absolute, factor), math.nan, 1.0), 1.0))
        return apply(cell.multiply, size, max(factor.shape))

    def least(factor: Hop) -> Hop:
        size = apply(cell.absolute, factor)
        sizes = apply(cell.select, apply(cell.greater, size, 0.0), apply(cell.minimum, size, 1.0), 1.0)
        return result.derive(reduce.smallest, [sizes], reduce.ALL)

    is_spoilt = largest(apply(cell.logical_or, apply(cell.is_nan, result), apply(cell.is_infinite, result)))
    doubt = apply(cell.logical_and, is_spoilt, apply(cell.is_infinite, product_of(list(map(bound, factors)))))
    may_vanish = apply(cell.less, product_of(list(map(least, factors))), float(limits.tiny))
    for product in products[:-1]:
        is_tiny = largest(apply(cell.less, apply(cell.absolute, product), float(limits.tiny / limits.eps)))
        doubt = apply(cell.logical_or, doubt, apply(cell.logical_and, is_tiny, may_vanish))

    def as_written(part: Any) -> Hop:
        return factors[part] if isinstance(part, int) else apply(linalg.product_if, doubt, *map(as_written, part))

    redone = as_written(written) if scope is None else result.derive(reduce.total, [as_written(written)], scope)
    return apply(cell.select, doubt, redone, result)
