"""Uniform draws from the Mersenne Twister, made as GNU's C++ library makes them. None is ever 0."""

from __future__ import annotations

from typing import Any

import numpy as np

from dslc.base.alignment import aligned_bytes
from dslc.base.errors import ShapeError
from dslc.ops.op import op
from dslc.ops.reorg import given_shape
from dslc.values.matrix import Array, Shape

_BATCH = 1 << 15
_SCANNED_AT_A_TIME = 4096
_MAX_SCANNED = 1 << 25  # in a larger matrix, positions are drawn in time that depends only on their number


class Twister:
    def __init__(self, seed: int) -> None:
        self._bits = np.random.MT19937()
        state: Any = np.random.RandomState(seed % 2**32).get_state(legacy=False)
        self._bits.state = state
        self.generator = np.random.Generator(self._bits)

    def _batch(self, count: int, low: Any, high: Any, dtype: np.dtype) -> Array:
        """Up to `count` draws."""
        if dtype == np.float64:
            words = self._bits.random_raw(2 * count)
            shares = (words[::2] + words[1::2] * 2.0**32) * 2.0**-64
            return np.minimum(shares, 1 - 2.0**-53) * (high - low) + low
        if dtype == np.float32:
            shares = self._bits.random_raw(count).astype(dtype) * np.float32(2.0**-32)
            return np.minimum(shares, np.float32(1 - 2.0**-24)) * np.float32(high - low) + np.float32(low)
        choices = int(high) - int(low) + 1
        if choices > 2**32:
            return self.generator.integers(low, high, count, dtype, endpoint=True)
        scaled = self._bits.random_raw(count) * np.uint64(choices)
        unbiased = scaled[scaled & np.uint64(2**32 - 1) >= 2**32 % choices] >> np.uint64(32)
        return (unbiased + np.uint64(int(low) % 2**64)).astype(dtype)

    def draws(self, count: int, low: Any, high: Any, dtype: str, allow_zero: bool = False) -> Array:
        """Integers may reach `high`. The range must hold something but 0."""
        result, done = aligned_bytes(count * np.dtype(dtype).itemsize).view(dtype), 0
        while done < count:
            batch = self._batch(min(count - done, _BATCH), low, high, result.dtype)
            batch = batch if allow_zero or batch.all() else batch[batch != 0]
            result[done : done + len(batch)] = batch
            done += len(batch)
        return result


def _chosen(seed: int, cells: int, count: int) -> Array:
    """Selection sampling: each position is taken with the chance (still wanted) / (still to come)."""
    twister, parts = Twister(3 * seed), [np.empty(0, np.int64)]
    if cells > _MAX_SCANNED:
        return np.sort(twister.generator.choice(cells, count, replace=False, shuffle=False))
    for start in range(0, cells, _SCANNED_AT_A_TIME):
        size = min(_SCANNED_AT_A_TIME, cells - start)
        ranks = twister.draws(size, 0, cells - 1, "int64", allow_zero=True) % (cells - start - np.arange(size))
        # Only ranks just below `count` depend on the choices before them in this batch.
        taken = ranks < count - size
        before, late = np.cumsum(taken), 0
        for position in np.flatnonzero((ranks < count) & ~taken).tolist():
            if ranks[position] < count - before[position] - late:
                taken[position], late = True, late + 1
        parts.append(start + np.flatnonzero(taken))
        count -= len(parts[-1])
    return np.concatenate(parts)


def scattered(seed: int, low: Any, high: Any, filled: int, shape: Shape, dtype: str) -> tuple[Array, Array]:
    """The ascending positions and the values of exactly so many cells."""
    if shape.cells >= 2**63:
        raise ShapeError(f"rand draws from fewer than 2^63 cells, but the matrix is {shape}")
    return _chosen(seed, shape.cells, filled), Twister(seed).draws(filled, low, high, dtype)


@op(lambda *shapes_then_dtype: given_shape(*shapes_then_dtype[:-1]))
def twister_rand(xp: Array, seed: int, low: Any, high: Any, filled: int, shape: Shape, dtype: str) -> Array:
    seed, filled = int(seed), int(filled)
    if 2 * filled >= shape.cells:
        cells = Twister(seed).draws(shape.cells, low, high, dtype)
        if filled < shape.cells:
            cells[_chosen(seed, shape.cells, shape.cells - filled)] = 0
    else:
        cells = np.zeros(shape.cells, dtype)
        positions, values = scattered(seed, low, high, filled, shape, dtype)
        cells[positions] = values
    return cells.reshape(shape)
