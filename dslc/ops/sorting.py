"""Stable sorting orders. NaN counts as the largest value.

NumPy sorts plain numbers in vectors, many times as fast as it finds a stable order. So each position is put into the
low bits of its key, those are sorted, and only keys that differed in the bits that were lost are looked at again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from dslc.base.memory import require_memory
from dslc.values.matrix import Array

Sort: TypeAlias = Callable[[Array], None]  # in place
_PACKED_FROM = 500  # rows


def _as_integers(values: Array, descending: bool) -> Array:
    """Unsigned integers in the order that is wanted."""
    numbers = np.subtract(0.0, values, dtype=float) if descending else np.add(values, 0.0, dtype=float)  # no -0.0
    keys, is_nan = numbers.view(np.int64), np.isnan(numbers)
    flips = keys >> 63
    flips |= np.iinfo(np.int64).min
    keys ^= flips
    keys[is_nan] = 0 if descending else -1
    return keys.view(np.uint64)


def order_of_integers(keys: Array, sort: Sort = np.ndarray.sort) -> Array:
    """The keys are uint64, and there is at least one."""
    position_bits, lowest = (len(keys) - 1).bit_length(), keys.min()
    lost_bits = max(0, int(keys.max() - lowest).bit_length() + position_bits - 64)
    packed = keys - lowest
    packed >>= lost_bits
    packed <<= position_bits
    packed |= np.arange(len(keys), dtype=np.uint32 if position_bits <= 32 else np.uint64)
    sort(packed)
    ties = (packed[1:] ^ packed[:-1]) < (1 << position_bits) if lost_bits else np.False_
    packed &= (1 << position_bits) - 1
    order = packed.view(np.int64)
    if ties.any():
        doubtful = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
        whole = keys[rows := order[doubtful]]
        if (whole[1:] < whole[:-1]).any():
            order[doubtful] = rows[np.argsort(whole, kind="stable")]
    return order


def stable_order(cells: Array, columns: tuple[int, ...], descending: bool, sort: Sort = np.ndarray.sort) -> Array:
    """The offsets of the rows, by columns of which the first matters most."""
    require_memory(32 * len(cells), f"sorting {len(cells)} rows")
    if len(cells) < _PACKED_FROM:
        keys = [cells[:: -1 if descending else 1, column] for column in reversed(columns)]
        return len(cells) - 1 - np.lexsort(keys)[::-1] if descending else np.lexsort(keys)
    order = order_of_integers(_as_integers(cells[:, columns[-1]], descending), sort)
    for column in columns[-2::-1]:
        order = order[order_of_integers(_as_integers(cells[order, column], descending), sort)]
    return order
