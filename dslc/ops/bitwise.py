"""Bit operations on the whole parts of cells, as 64-bit integers. A cell that has no such part gives NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dslc.ops.cell import broadcast
from dslc.ops.op import Op, stepwise
from dslc.values.matrix import Array

_LIMIT = 2.0**63


def _bit_op(name: str, combine: Callable[..., Array], is_shift: bool = False) -> Op:
    """`combine` is called as a ufunc, which converts a few cells at a time."""

    def kernel(xp: Array, left: Array | float, right: Array | float) -> Array:
        result = np.empty(np.broadcast(left, right).shape, np.result_type(left, right))
        if _all_fit(left, -_LIMIT) and _all_fit(right, -1 if is_shift else -_LIMIT):
            return combine(left, right, out=result, dtype=np.int64, casting="unsafe")
        fits = (np.abs(left) < _LIMIT) & (right < _LIMIT) & (right > (-1 if is_shift else -_LIMIT))
        return np.where(fits, kernel(xp, np.where(fits, left, 0), np.where(fits, right, 0)), np.nan).astype(
            result.dtype
        )

    defined = Op(name, broadcast, kernel)
    defined.gradient(stepwise)
    return defined


def _all_fit(cells: Array | float, bound: float) -> bool:
    return bool(bound < np.min(cells, initial=0) and np.max(cells, initial=0) < _LIMIT)


def _shift_left(values: Array, places: Array, out: Array, **_: object) -> Array:
    """In floats, as the result may outgrow 64 bits. Adding 0 leaves no sign on a zero."""
    np.add(np.trunc(values, out=out), 0.0, out=out)
    return np.ldexp(out, np.minimum(places, 2048).astype(np.intc), out=out)


def _shift_right(values: Array, places: Array, **how: Any) -> Array:
    return np.right_shift(values, np.minimum(places, 63), **how)


bit_and = _bit_op("bit_and", np.bitwise_and)
bit_or = _bit_op("bit_or", np.bitwise_or)
bit_xor = _bit_op("bit_xor", np.bitwise_xor)
shift_left = _bit_op("shift_left", _shift_left, is_shift=True)
shift_right = _bit_op("shift_right", _shift_right, is_shift=True)
