"""Poisson counts. A script's own seed gives the numbers that SystemDS gives."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain

import numpy as np

from dslc.ops import random
from dslc.ops.generators import Well1024
from dslc.ops.op import op
from dslc.ops.reorg import given_shape
from dslc.values.matrix import Array, Shape

MAX_MEAN = 2.0**31
LARGE_MEAN = 40  # from here on, multiplying uniform draws would take too many of them

# The sums of ln(2)^k / k! for k = 1, 2, ..., which approach 1.
_EXPONENTIAL_STEPS = list(accumulate(math.log(2) ** k / math.factorial(k) for k in range(1, 18)))


def _uniform_batches(seed: int) -> Iterator[list[float]]:
    for words in Well1024.from_long(seed).batches():
        halves = (words >> 6).astype(np.int64)
        yield ((halves[::2] << 26 | halves[1::2]) * 2.0**-52).tolist()


class _Counts:
    """One block's stream. Every count takes a varying number of uniform draws, so they are made one by one."""

    def __init__(self, mean: float, seed: int) -> None:
        self.uniforms = chain.from_iterable(_uniform_batches(seed))
        self.normals = self._box_muller()
        self.counts = self._by_products(mean) if mean < LARGE_MEAN else self._by_rejection(mean)

    def doubles(self, count: int) -> Array:
        return np.fromiter(self.counts, np.float64, count)

    def _by_products(self, mean: float) -> Iterator[int]:
        """Knuth's method."""
        limit, most, product, count = math.exp(-mean), 1000 * mean, 1.0, 0
        for draw in self.uniforms:
            product *= draw
            if product >= limit:
                count += 1
                if count < most:
                    continue
            yield count
            product, count = 1.0, 0

    def _box_muller(self) -> Iterator[float]:
        for turn, height in zip(self.uniforms, self.uniforms, strict=True):
            radius = math.sqrt(-2 * math.log(height))
            yield radius * math.cos(2 * math.pi * turn)
            yield radius * math.sin(2 * math.pi * turn)

    def _exponential(self) -> float:
        """Ahrens and Dieter's algorithm SA."""
        draw, offset = next(self.uniforms), 0.0
        while 0 < draw < 0.5:
            draw, offset = 2 * draw, offset + math.log(2)
        draw = 2 * draw - 1
        if draw <= math.log(2):
            return offset + draw
        least = next(self.uniforms)
        for step in _EXPONENTIAL_STEPS[1:]:
            least = min(least, next(self.uniforms))
            if draw <= step:
                break
        return offset + least * math.log(2)

    def _by_rejection(self, mean: float) -> Iterator[int]:
        """Devroye's method for the whole part of the mean: a normal body, an exponential tail, and the mode."""
        mode = math.floor(mean)
        fractions = self._by_products(mean - mode)
        reach = math.sqrt(mode * math.log(32 * mode / math.pi + 1))
        width = 2 * mode + reach
        body = math.sqrt(math.pi * width) * math.exp(1 / (8 * mode))
        tail = width / reach * math.exp(-reach * (1 + reach) / width)

        def offset_from_mode() -> int:
            while True:
                region = next(self.uniforms) * (body + tail + 1)
                if region <= body:
                    normal = next(self.normals)
                    point = normal * math.sqrt(mode + reach / 2) - 0.5
                    if not -mode <= point <= reach:
                        continue
                    level = -self._exponential() - normal * normal / 2 + 1 / (8 * mode)
                elif region <= body + tail:
                    point = reach + width / reach * self._exponential()
                    level = -self._exponential() - reach * (point + 1) / width
                else:
                    return 0
                offset = math.floor(point) if point < 0 else math.ceil(point)
                if level < offset * math.log(mode) - math.lgamma(mode + offset + 1) + math.lgamma(mode + 1):
                    return offset

        while True:
            yield (next(fractions) if mean > mode else 0) + mode + offset_from_mode()


def source(mean: float) -> random.Source:
    return partial(_Counts, mean)


@op(given_shape)
def seeded_poisson(xp: Array, seed: int, mean: float, sparsity: float, shape: Shape) -> Array:
    """Each cell is drawn with probability `sparsity`, as SystemDS draws it."""
    result = np.empty(shape)
    for block in random.blocks(shape, seed):
        random.fill_block(result, block, 0, 1, sparsity, source(mean))
    return result


@op(given_shape)
def poisson(xp: Array, seed: int, mean: float, sparsity: float, shape: Shape) -> Array:
    """As `seeded_poisson` but with other numbers, which are much quicker to draw."""
    generator = np.random.default_rng(seed)
    counts = generator.poisson(mean, shape).astype(np.float64)
    if sparsity < 1:
        counts *= generator.random(shape) < sparsity
    return counts
