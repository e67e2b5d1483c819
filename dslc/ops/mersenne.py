"""Uniform draws from the Mersenne Twister, made as GNU's C++ library makes them. None is ever 0."""

from __future__ import annotations

from typing import Any

import numpy as np

from dslc.ops.op import op
from dslc.ops.reorg import given_shape
from dslc.values.matrix import Array, Shape

_BATCH = 1 << 15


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
        result, done = np.empty(count, dtype), 0
        while done < count:
            batch = self._batch(min(count - done, _BATCH), low, high, result.dtype)
            batch = batch if allow_zero or batch.all() else batch[batch != 0]
            result[done : done + len(batch)] = batch
            done += len(batch)
        return result

    def scattered(self, shape: Shape, filled: int, low: Any, high: Any, dtype: str) -> tuple[Array, Array]:
        """The ascending positions and the values of exactly so many cells."""
        positions = np.sort(self.generator.choice(shape.cells, filled, replace=False, shuffle=False))
        return positions, self.draws(filled, low, high, dtype)


@op(lambda *shapes_then_dtype: given_shape(*shapes_then_dtype[:-1]))
def twister_rand(xp: Array, seed: int, low: Any, high: Any, filled: int, shape: Shape, dtype: str) -> Array:
    twister = Twister(int(seed))
    if filled == shape.cells:
        return twister.draws(shape.cells, low, high, dtype).reshape(shape)
    cells = np.zeros(shape.cells, dtype)
    positions, values = twister.scattered(shape, int(filled), low, high, dtype)
    cells[positions] = values
    return cells.reshape(shape)
