"""Random matrices, one block to a thread. Large or frequent ones are drawn by machine code.

Its normal numbers may differ from NumPy's in the last place. So a seed stays with its first kernel, and repeats.
"""

from __future__ import annotations

import math
from functools import cache, partial

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.llvm.function import Carried, Function, in_every_lane, vector_type
from dslc.backends.llvm.jit import kernel
from dslc.backends.llvm.vectors import Vectors
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import random
from dslc.ops.generators import INCREMENT, MULTIPLIER, JavaRandom
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import Array, Shape

_LANES = 8
_STEP = 2 * _LANES  # numbers from one turn of the loop
_MAX_NARROW_COLUMNS = 64
_FEW_BLOCKS = 256  # whose seeds do not fill a batch
_CELLS_PER_CALL = 1 << 15
_SECONDS_PER_BLOCK = 4e-5  # that machine code saves
_SECONDS_PER_CELL: dict[object, float] = {"uniform": 2e-9, "normal": 15e-9}


@kernel_for(CPU, random.rand)
def rand(
    host: Resources, seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: str | random.Source
) -> Array:
    result = host.empty(shape)
    picking: random.Source = JavaRandom
    seconds = shape.rows / random.BLOCK_SIDE * _SECONDS_PER_BLOCK + shape.cells * _SECONDS_PER_CELL.get(pdf, 0)
    # A smaller matrix is mostly drawn by the reference kernel, without coming here.
    least_normal_cells = min(THRESHOLDS.max_plain_normal_cells + 1, THRESHOLDS.small_cells)
    if (pdf == "uniform" or (pdf == "normal" and shape.cells >= least_normal_cells)) and (
        shape.cells >= THRESHOLDS.min_compiled_random_cells
        or host.heat.family_is_hot("rand", seconds, case=(seed, shape) if pdf == "normal" else None)
    ):
        if sparsity >= 1 and shape.cols <= _MAX_NARROW_COLUMNS and result.flags.c_contiguous:
            _fill_narrow(host, result, seed, low, high, pdf == "normal")
            return result
        pdf, picking = partial(_CompiledStream, pdf == "normal"), partial(_CompiledStream, False)
    host.threads.map(
        lambda block: random.fill_block(result, block, low, high, sparsity, pdf, picking), random.blocks(shape, seed)
    )
    return result


def _fill_narrow(host: Resources, result: Array, seed: int, low: float, high: float, is_normal: bool) -> None:
    """Its blocks are small and lie one after the other, so one call draws many."""
    draw, cells = kernel(_render, np.dtype(float), is_normal), result.reshape(-1)
    length = random.BLOCK_SIDE * result.shape[1]
    drawn, together = length + _STEP - length % _STEP, _CELLS_PER_CALL // length + 1  # a block drops its first number
    states = _lane_states(_block_seeds(seed, -(-len(cells) // length)))

    def fill(first: int) -> None:
        some, target = states[first : first + together], cells[first * length : (first + together) * length]
        draw(some, numbers := np.empty((len(some), drawn)), drawn, len(some))
        if (low, high) != (0, 1):
            numbers *= high - low
            numbers += low
        target[:] = numbers[:, 1 : length + 1].reshape(-1)[: len(target)]

    host.threads.map(fill, range(0, len(states), together))


def _block_seeds(seed: int, count: int) -> Array:
    """As `random.blocks` gives them, but in bulk."""
    source = random.block_seeds(seed)
    if count < _FEW_BLOCKS:
        return np.array([source.long() for _ in range(count)], np.uint64)
    batches, words = source.batches(), [np.empty(0, np.uint32)]
    while sum(map(len, words)) < 2 * count:
        words.append(next(batches))
    halves = np.concatenate(words)[: 2 * count].astype(np.uint64)
    return halves[::2] << 32 | halves[1::2]


def _lane_states(seeds: Array) -> Array:
    """A row for each unsigned seed."""
    factors, offsets = _lane_leaps()
    return factors * ((seeds[:, None] ^ MULTIPLIER) << 16) + offsets


@cache
def _lane_leaps() -> Array:
    return np.array([_leap(4 * lane) for lane in range(_LANES)], np.uint64).T.copy()


class _CompiledStream:
    """Each lane makes a pair of neighbouring numbers, from four steps of java.util.Random, and then leaps ahead."""

    def __init__(self, is_normal: bool, seed: int) -> None:
        self._draw, self._spare = kernel(_render, np.dtype(float), is_normal), np.empty(0)
        self._states = _lane_states(np.array([seed % 2**64], np.uint64))

    def doubles(self, count: int) -> Array:
        kept = len(self._spare)
        drawn = max(0, -(-(count - kept) // _STEP) * _STEP)
        result = np.empty(kept + drawn)
        result[:kept] = self._spare
        self._draw(self._states, result[kept:], drawn, 1)
        self._spare = result[count:].copy()
        return result[:count]


def _leap(steps: int) -> tuple[int, int]:
    """The factor and the offset of that many steps, for a state in the top 48 of 64 bits."""
    offset = INCREMENT * (MULTIPLIER**steps - 1) // (MULTIPLIER - 1)
    return MULTIPLIER**steps % 2**64, (offset << 16) % 2**64


def _render(cell: str, is_normal: bool) -> str:
    """Takes the states of each stream's lanes, which it advances, the result, a stream's length and their count."""
    f, words = Function(cell), vector_type(_LANES, "i64")
    vectors = Vectors(f, _LANES)
    (all_states, results), (count, streams) = f.arguments(2, "ptr"), f.arguments(2)

    def on_bits(symbol: str, bits: str, constant: int) -> str:
        return f.integer(symbol, bits, in_every_lane(_LANES, "i64", constant - (constant >> 63 << 64)), words)

    def after(steps: int) -> str:
        factor, offset = _leap(steps)
        return on_bits("+", on_bits("*", states[0], factor), offset)

    def top_bits(steps: int, count: int) -> str:
        narrow = f.let(f"trunc {words} {on_bits('u>>', after(steps), 64 - count)} to {vector_type(_LANES, 'i32')}")
        return f.let(f"sitofp {vector_type(_LANES, 'i32')} {narrow} to {vectors.type}")

    def times(vector: str, number: float) -> str:
        return vectors.emit("*", [vector, vectors.constant(number)])

    with f.loop(streams) as stream:
        states_at, result = f.word_at(all_states, stream, _LANES), f.at(results, stream, count)
        states = Carried(words, [f.let(f"load {words}, ptr {states_at}, align 8")])
        with f.loop(count, states, step=_STEP) as at:
            pair = [
                vectors.emit("+", [times(top_bits(step, 26), 2.0**-26), times(top_bits(step + 1, 27), 2.0**-53)])
                for step in (1, 3)
            ]
            if is_normal:
                radius = vectors.emit("sqrt", [times(vectors.emit("log", pair[:1]), -2)])
                pair = [vectors.emit("*", [radius, each]) for each in vectors.cos_and_sin(times(pair[1], 2 * math.pi))]
            in_turn = ", ".join(f"i32 {lane // 2 + lane % 2 * _LANES}" for lane in range(_STEP))
            both = f.let(
                f"shufflevector {vectors.type} {pair[0]}, {vectors.type} {pair[1]}, <{_STEP} x i32> <{in_turn}>"
            )
            Vectors(f, _STEP).store(both, f.at(result, at))
            states[0] = after(4 * _LANES)
        f.do(f"store {words} {states[0]}, ptr {states_at}, align 8")
    return f.text()
