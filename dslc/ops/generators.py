"""The random number generators that SystemDS uses, so that a seed gives the same numbers here."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from dslc.values.matrix import Array

MULTIPLIER, INCREMENT = 0x5DEECE66D, 0xB
_MASK_32, _MASK_48 = 2**32 - 1, 2**48 - 1
_BATCH = 1 << 14  # doubles made at a time; their temporaries stay in cache
_WELL_WORDS, _WELL_LANE, _WELL_MAX_LANES = 32, 512, 1024


@cache
def _single_jumps() -> tuple[Array, Array]:
    """After k + 1 steps the state is `factors[k] * state + offsets[k]`.

    Offsets and states are kept in the top 48 of 64 bits, where overflow takes the modulus.
    """
    factors = np.multiply.accumulate(np.full(2 * _BATCH, MULTIPLIER, np.uint64))
    return factors, (np.cumsum(factors) - factors + np.uint64(1)) * np.uint64(INCREMENT << 16)


@cache
def _jumps() -> list[Array]:
    """The same at [k % 2, k // 2], since a double takes two steps."""
    return [each.reshape(-1, 2).T.copy() for each in _single_jumps()]


class JavaRandom:
    """java.util.Random."""

    def __init__(self, seed: int) -> None:
        self.state = (seed ^ MULTIPLIER) & _MASK_48

    def bits(self, count: int) -> int:
        self.state = (self.state * MULTIPLIER + INCREMENT) & _MASK_48
        return self.state >> (48 - count)

    def words(self, count: int) -> Array:
        """`count` calls of `bits(32)`."""
        factors, offsets = _single_jumps()
        result = np.empty(count, np.uint32)
        for start in range(0, count, 2 * _BATCH):
            size = min(2 * _BATCH, count - start)
            states = factors[:size] * np.uint64(self.state << 16)
            states += offsets[:size]
            self.state = int(states[-1]) >> 16
            states >>= 32
            result[start : start + size] = states
        return result

    def doubles(self, count: int) -> Array:
        factors, offsets = _jumps()
        result = np.empty(count)
        for start in range(0, count, _BATCH):
            size = min(_BATCH, count - start)
            states = factors[:, :size] * np.uint64(self.state << 16)
            states += offsets[:, :size]
            self.state = int(states[1, -1]) >> 16
            high, low = states
            high >>= 38
            high <<= 27
            low >>= 37
            high |= low
            np.multiply(high.view(np.int64), 2.0**-53, out=result[start : start + size])
        return result


def first_doubles(seeds: Array, count: int) -> Array:
    """A row with the first few doubles of `JavaRandom(seed)` for each of the unsigned seeds."""
    factors, offsets = _jumps()
    starts = (seeds[:, None] ^ MULTIPLIER) << 16
    high, low = (factors[half, :count] * starts + offsets[half, :count] for half in (0, 1))
    return (high >> 38 << 27 | low >> 37).view(np.int64) * 2.0**-53


class Well1024:
    """WELL1024a, by Panneton, L'Ecuyer and Matsumoto. The words of the state may be arrays of lanes."""

    def __init__(self, state: list[Any]) -> None:
        self.state = state
        self.index = 0

    @classmethod
    def from_long(cls, seed: int) -> Well1024:
        """Seeded as Commons Math does it."""
        state = [seed >> 32 & _MASK_32, seed & _MASK_32]
        for position in range(2, _WELL_WORDS):
            signed = (state[position - 2] ^ 2**31) - 2**31
            state.append((1812433253 * (signed ^ (signed >> 30)) + position) & _MASK_32)
        return cls(state)

    def batches(self) -> Iterator[Array]:
        """All further words, an even number at a time. Long stretches are cut into lanes that step together."""
        for _ in range(32):
            yield np.array([self.word() for _ in range(_WELL_LANE)], np.uint32)
        start, lanes = np.roll(np.array(self.state, np.uint32), -self.index), 64
        while True:
            starts = np.empty((_WELL_WORDS, lanes), np.uint32)
            for lane in range(lanes):
                starts[:, lane] = start
                start = np.bitwise_xor.reduce(
                    _well_jump().compress(np.unpackbits(start.view(np.uint8)), axis=1), axis=1
                )
            together = Well1024(list(starts))
            yield np.stack([together.word() for _ in range(_WELL_LANE)], axis=1).ravel()
            lanes = min(2 * lanes, _WELL_MAX_LANES)

    def word(self) -> Any:
        state, index = self.state, self.index
        before = (index - 1) % 32
        near, far, middle = state[(index + 3) % 32], state[(index + 24) % 32], state[(index + 10) % 32]
        z0 = state[before]
        z1 = state[index] ^ near ^ (near >> 8)
        z2 = (far ^ (far << 19) ^ middle ^ (middle << 14)) & _MASK_32
        state[index] = z1 ^ z2
        state[before] = (z0 ^ (z0 << 11) ^ z1 ^ (z1 << 7) ^ z2 ^ (z2 << 13)) & _MASK_32
        self.index = before
        return state[before]

    def long(self) -> int:
        return self.word() << 32 | self.word()


@cache
def _well_jump() -> Array:
    """Column k is where a lane ends that starts from bit k alone. The generator is linear, so these combine by xor."""
    single_bits = np.packbits(np.eye(32 * _WELL_WORDS, dtype=np.uint8), axis=1).view(np.uint32)
    lanes = Well1024(list(single_bits.T.copy()))
    for _ in range(_WELL_LANE):
        lanes.word()
    return np.roll(np.array(lanes.state), -lanes.index, axis=0)
