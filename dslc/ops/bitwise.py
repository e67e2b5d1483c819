"""Bit operations on the whole parts of cells, as 64-bit integers. A cell that has no such part gives NaN."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dslc.ops.cell import broadcast
from dslc.ops.op import Op, stepwise
from dslc.values.matrix import Array

_LIMIT = 2.0**63


def _bit_op(name: str, combine: Callable[[Array, Array], Array]) -> Op:
    def kernel(xp: Array, left: Array | float, right: Array | float) -> Array:
        fits = (np.abs(left) < _LIMIT) & (np.abs(right) < _LIMIT)
        result = combine(*(np.asarray(each).astype(np.int64) for each in (left, right)))
        return np.where(fits, result, np.nan).astype(np.result_type(left, right), copy=False)

    defined = Op(name, broadcast, kernel)
    defined.gradient(stepwise)
    return defined


def _shift_left(values: Array, places: Array) -> Array:
    return np.where(places < 0, np.nan, np.ldexp(values.astype(np.float64), np.clip(places, 0, 2048).astype(np.intc)))


def _shift_right(values: Array, places: Array) -> Array:
    return np.where(places < 0, np.nan, values >> np.clip(places, 0, 63))


bit_and = _bit_op("bit_and", np.bitwise_and)
bit_or = _bit_op("bit_or", np.bitwise_or)
bit_xor = _bit_op("bit_xor", np.bitwise_xor)
shift_left = _bit_op("shift_left", _shift_left)
shift_right = _bit_op("shift_right", _shift_right)
