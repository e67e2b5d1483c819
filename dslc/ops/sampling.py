"""Random whole numbers. A script's own seed gives the numbers that SystemDS gives."""

from __future__ import annotations

import numpy as np

from dslc.ops.generators import JavaRandom
from dslc.ops.op import op
from dslc.values.matrix import Array

MAX_SEEDED_POPULATION = 2**31 - 1  # without replacement
_DRAW_LIMIT = 2**31  # a draw has 31 bits
_BATCH = 1 << 12
_RARE = 150  # once only one candidate in so many enters the reservoir, it pays to test them in bulk


def _below(draws: Array, bounds: Array) -> tuple[Array, Array]:
    """What java.util.Random.nextInt(bound) makes of each draw, and whether it rejects the draw as biased."""
    values = draws % bounds
    rejected = draws - values + bounds > _DRAW_LIMIT
    powers_of_two = np.flatnonzero(bounds & (bounds - 1) == 0)
    values[powers_of_two] = (draws[powers_of_two] * bounds[powers_of_two]) >> 31
    return values, rejected


class _Draws:
    """A stream of 31-bit draws that can be read ahead in bulk."""

    def __init__(self, source: JavaRandom) -> None:
        self.source = source
        self.ahead = np.empty(0, np.int64)

    def peek(self, wanted: int) -> Array:
        if len(self.ahead) < wanted:
            more = (self.source.words(max(wanted, _BATCH)) >> 1).astype(np.int64)
            self.ahead = np.concatenate((self.ahead, more))
        return self.ahead[:wanted]

    def skip(self, used: int) -> None:
        self.ahead = self.ahead[used:]

    def below_each(self, bounds: Array) -> Array:
        result, done = np.empty(len(bounds), np.int64), 0
        while done < len(bounds):
            window = bounds[done : done + _BATCH]
            values, rejected = _below(self.peek(len(window)), window)
            good = int(rejected.argmax()) if rejected.any() else len(window)
            result[done : done + good] = values[:good]
            self.skip(min(good + 1, len(window)))
            done += good
        return result


def _offer_one_by_one(draws: _Draws, kept: Array, candidate: int, last: int) -> int:
    """Offer the reservoir as many candidates as one batch of draws decides. Gives the next candidate."""
    size, entering = len(kept), False
    for used, draw in enumerate(draws.peek(_BATCH).tolist(), 1):
        bound = size if entering else candidate
        value = draw % bound if bound & (bound - 1) else draw * bound >> 31
        if draw - draw % bound + bound > _DRAW_LIMIT:
            continue
        if entering:
            kept[value] = candidate
        entering = not entering and value < size
        if not entering:
            candidate += 1
            if candidate > last:
                draws.skip(used)
                return candidate
    draws.skip(_BATCH)
    return _admit(draws, kept, candidate) if entering else candidate


def _offer_in_bulk(draws: _Draws, kept: Array, candidate: int, last: int) -> int:
    """Offer candidates up to the first that takes a second draw, as that shifts the draws of the rest."""
    bounds = np.arange(candidate, min(candidate + 2 * candidate // len(kept), candidate + _BATCH, last + 1))
    values, rejected = _below(draws.peek(len(bounds)), bounds)
    eventful = rejected | (values < len(kept))
    first = int(eventful.argmax())
    if not eventful[first]:
        draws.skip(len(bounds))
        return candidate + len(bounds)
    draws.skip(first + 1)
    return candidate + first if rejected[first] else _admit(draws, kept, candidate + first)


def _admit(draws: _Draws, kept: Array, candidate: int) -> int:
    kept[draws.below_each(np.array([len(kept)]))] = candidate
    return candidate + 1


def _after_swaps(partners: Array) -> Array:
    """Where each item comes from, once every position in turn was swapped with its partner, itself or a later one."""
    size = len(partners)
    targets, steps = np.divmod(np.sort(partners * size + np.arange(size)), size)
    repeated = np.flatnonzero(targets[1:] == targets[:-1])
    # A step carries off what the last earlier step left at its position: follow these links back to an unmoved item.
    carried = np.arange(size)
    moving = np.flatnonzero(steps != targets)
    is_last = np.append(targets[moving[1:]] != targets[moving[:-1]], True)[: len(moving)]
    carried[targets[moving[is_last]]] = steps[moving[is_last]]
    while not np.array_equal(further := carried[carried], carried):
        carried = further
    origins = partners.copy()
    origins[steps[repeated + 1]] = carried[steps[repeated]]
    return origins


def _without_replacement(seed: int, population: int, size: int) -> Array:
    """A reservoir, then a Fisher-Yates shuffle."""
    draws, kept, candidate = _Draws(JavaRandom(seed)), np.arange(1, size + 1), size + 1
    while candidate <= population:
        offer = _offer_one_by_one if candidate < _RARE * size else _offer_in_bulk
        candidate = offer(draws, kept, candidate, population)
    return _shuffled(draws, kept)


def _shuffled(draws: _Draws, kept: Array) -> Array:
    return kept[_after_swaps(np.arange(len(kept)) + draws.below_each(np.arange(len(kept), 0, -1)))]


def shuffled(source: JavaRandom, kept: Array) -> Array:
    return _shuffled(_Draws(source), kept)


def _with_replacement(seed: int, population: int, size: int) -> Array:
    source, picks, done = JavaRandom(seed), np.empty(size, np.int64), 0
    while done < size:
        halves = source.words(2 * min(size - done, _BATCH)).view(np.int32)
        draws = (halves[::2].astype(np.int64) << 32) + halves[1::2]
        draws &= 2**63 - 1
        multiples = draws // population * population  # NumPy divides in vectors, but takes no remainder so
        fair = (draws - multiples)[multiples <= 2**63 - population]
        picks[done : (done := done + len(fair))] = fair + 1
    return picks


@op()
def seeded_sample(xp: Array, seed: int, population: int, size: int, replace: bool) -> Array:
    """A column of at least one number from 1 to `population`, as SystemDS draws it."""
    return (_with_replacement if replace else _without_replacement)(seed, population, size).reshape(size, 1)


@op()
def sample(xp: Array, seed: int, population: int, size: int, replace: bool) -> Array:
    """As `seeded_sample` but with other numbers, in a time that does not grow with the population."""
    return np.random.default_rng(seed).choice(population, (size, 1), replace) + 1
