"""Sorts and encodes cells of any value type. Positions and codes count from 0."""

from __future__ import annotations

from collections.abc import Sequence

from dslc.base.lazy import np
from dslc.values.matrix import Array


def sorting_positions(keys: Sequence[Array], ascending: Sequence[bool]) -> Array:
    """Stable. The first key matters most, and NaN counts as the largest value."""
    order = np.arange(len(keys[0]))
    for key, rises in zip(keys[::-1], ascending[::-1], strict=True):
        way = 1 if rises else -1
        order = order[::way]
        order = order[np.argsort(key[order], kind="stable")][::way]
    return order


def codes_of(column: Array, sort: bool) -> tuple[Array, Array]:
    """A code for each cell, and the value of each code. Unless sorted, the values are in order of appearance."""
    values, firsts, codes = np.unique(column, return_index=True, return_inverse=True)
    if sort:
        return codes, values
    order = np.argsort(firsts)
    return np.argsort(order)[codes], values[order]
