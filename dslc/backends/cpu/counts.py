"""Seeded samples and Poisson counts. Each takes a varying number of draws, which NumPy cannot follow in bulk."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.llvm.function import Function, Slot
from dslc.backends.llvm.jit import kernel, optimised
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import poisson, random, sampling
from dslc.ops.generators import INCREMENT, MULTIPLIER, JavaRandom, Well1024
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import Array, Shape

_CANDIDATES_PER_CALL = 1 << 24  # between which Ctrl-C gets through
_WORD = 2**32 - 1


@kernel_for(CPU, sampling.seeded_sample)
def seeded_sample(host: Resources, seed: int, population: int, size: int, replace: bool) -> Array:
    if replace or population - size < THRESHOLDS.min_compiled_draws:
        return NotImplemented
    offer, source, kept = kernel(_render_reservoir, np.dtype(float)), JavaRandom(seed), np.arange(1, size + 1)
    state = np.array([source.state])
    for first in range(size + 1, population + 1, _CANDIDATES_PER_CALL):
        offer(state, kept, size, first, min(first + _CANDIDATES_PER_CALL, population + 1))
    source.state = int(state[0])
    return sampling.shuffled(source, kept).reshape(size, 1)


@optimised
def _render_reservoir(cell: str) -> str:
    """Takes the generator's state, which it advances, the reservoir, its size, and a range of candidates."""
    f = Function(cell)
    (state, kept), (size, first, stop) = f.arguments(2, "ptr"), f.arguments(3)
    value = f.slot(int)

    def below(bound: str) -> str:
        """As java.util.Random.nextInt(bound)."""
        with f.repeat() as go_on_if:
            stepped = f.integer("+", f.integer("*", f.load(int, state), MULTIPLIER), INCREMENT)
            f.store(int, stepped := f.integer("&", stepped, 2**48 - 1), state)
            draw = f.integer("u>>", stepped, 17)
            rest = f.integer("u%", draw, bound)
            is_power = f.integer("==", f.integer("&", bound, f.integer("-", bound, 1)), 0)
            f.put(value, f.select(is_power, int, f.integer("u>>", f.integer("*", draw, bound), 31), rest))
            go_on_if(f.integer(">", f.integer("+", f.integer("-", draw, rest), bound), 2**31))
        return f.get(value)

    with f.loop(stop, start=first) as candidate, f.when(f.integer("<", below(candidate), size)):
        f.store(int, candidate, f.word_at(kept, below(size)))
    return f.text()


@kernel_for(CPU, poisson.seeded_poisson)
def seeded_poisson(host: Resources, seed: int, mean: float, sparsity: float, shape: Shape) -> Array:
    is_worth_it = mean < poisson.LARGE_MEAN and shape.cells * sparsity * (mean + 1) >= THRESHOLDS.min_compiled_draws
    result, source = host.empty(shape), partial(_CompiledCounts, mean) if is_worth_it else poisson.source(mean)
    host.threads.map(lambda block: random.fill_block(result, block, 0, 1, sparsity, source), random.blocks(shape, seed))
    return result


class _CompiledCounts:
    def __init__(self, mean: float, seed: int) -> None:
        self._draw = kernel(_render_counts, np.dtype(float))
        self._state = np.array([*Well1024.from_long(seed).state, 0])
        self._limit, self._most = np.array([math.exp(-mean)]), math.ceil(1000 * mean)

    def doubles(self, count: int) -> Array:
        self._draw(self._state, self._limit, result := np.empty(count), count, self._most)
        return result


def well_word(f: Function, state: str) -> str:
    """As `Well1024.word`, on 32 words and then the index."""
    index = f.word(state, 32)

    def place(offset: int) -> str:
        return f.word_at(state, f.integer("&", f.integer("+", index, offset), 31))

    def mixed(word: str, symbol: str, places: int) -> str:
        return f.integer("&", f.integer("^", word, f.integer(symbol, word, places)), _WORD)

    z0, own, near, far, middle = (f.load(int, place(offset)) for offset in (31, 0, 3, 24, 10))
    z1 = f.integer("^", own, mixed(near, "u>>", 8))
    z2 = f.integer("^", mixed(far, "<<", 19), mixed(middle, "<<", 14))
    word = f.integer("^", f.integer("^", mixed(z0, "<<", 11), mixed(z1, "<<", 7)), mixed(z2, "<<", 13))
    f.store(int, f.integer("^", z1, z2), place(0))
    f.store(int, word, place(31))
    f.store(int, f.integer("&", f.integer("+", index, 31), 31), f.word_at(state, 32))
    return word


@optimised
def _render_counts(cell: str) -> str:
    """Knuth's method. Takes the generator's state, the product to stop at, the result, its length and the top count."""
    f = Function(cell)
    (state, limit_at, result), (length, most) = f.arguments(3, "ptr"), f.arguments(2)
    limit, product, count = f.load(float, limit_at), f.slot(float), f.slot(int)

    def multiply_by_a_draw(slot: Slot) -> str:
        high, low = (f.integer("u>>", well_word(f, state), 6) for _ in range(2))
        whole = f.convert(f.integer("|", f.integer("<<", high, 26), low), int, float)
        draw = f.let(f"fmul double {whole}, 0x3CB0000000000000")  # 2^-52
        f.put(slot, multiplied := f.let(f"fmul double {f.get(slot)}, {draw}"))
        return multiplied

    with f.loop(length) as at:
        f.put(product, "1.0")
        f.put(count, 0)
        with f.repeat() as go_on_if:
            go_on_if(f.let(f"fcmp oge double {multiply_by_a_draw(product)}, {limit}"))
            f.put(count, counted := f.integer("+", f.get(count), 1))
            go_on_if(f.integer("<", counted, most))
        f.store(float, f.convert(f.get(count), int, float), f.at(result, at))
    return f.text()
