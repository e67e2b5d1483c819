"""Random matrices, cell for cell as SystemDS draws them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from dslc.ops.generators import JavaRandom, Well1024
from dslc.ops.op import op
from dslc.values import scalars
from dslc.values.matrix import Array, Shape

BLOCK_SIDE = 1000  # every block of this size has its own stream


class Stream(Protocol):
    def doubles(self, count: int) -> Array: ...


def box_muller(draws: Array, result: Array) -> None:
    """Each pair of uniform draws gives two normal ones: the cosine, then the sine."""
    radius, angle = np.sqrt(-2 * np.log(draws[..., ::2])), 2 * math.pi * draws[..., 1::2]
    np.multiply(radius, np.cos(angle), out=result[..., ::2])
    np.multiply(radius, np.sin(angle), out=result[..., 1::2])


class _Normal:
    def __init__(self, seed: int) -> None:
        self.uniform = JavaRandom(seed)
        self.spare = np.empty(0)

    def doubles(self, count: int) -> Array:
        kept = len(self.spare)
        draws = self.uniform.doubles((count - kept + 1) // 2 * 2)
        result = np.empty(kept + len(draws))
        result[:kept] = self.spare
        box_muller(draws, result[kept:])
        self.spare = result[count:]
        return result[:count]


Source = Callable[[int], Stream]  # makes the stream of a seed
STREAMS: dict[str, Source] = {"uniform": JavaRandom, "normal": _Normal}


def stream_of(pdf: str | Source, seed: int) -> Stream:
    return (STREAMS[pdf] if isinstance(pdf, str) else pdf)(seed)


class Block(NamedTuple):
    top: int
    left: int
    shape: Shape
    seed: int


def block_seeds(seed: int) -> Well1024:
    first = JavaRandom(seed)
    return Well1024([first.bits(32) for _ in range(32)])


def blocks(shape: Shape, seed: int) -> Iterator[Block]:
    seeds = block_seeds(seed)
    for top in range(0, shape.rows, BLOCK_SIDE):
        for left in range(0, shape.cols, BLOCK_SIDE):
            size = Shape(min(BLOCK_SIDE, shape.rows - top), min(BLOCK_SIDE, shape.cols - left))
            yield Block(top, left, size, seeds.long())


def _streams(block: Block, pdf: str | Source, picking: Source) -> tuple[Stream, Callable[[], Stream]]:
    """That of the values, and a maker of the one that picks the cells."""
    values = stream_of(pdf, block.seed)
    picker_seed = max(scalars.INT_MIN, min(scalars.INT_MAX, int(values.doubles(1).item() * 2.0**63)))
    return values, lambda: picking(picker_seed)


def draw_block(
    block: Block, pdf: str | Source, sparsity: float, picking: Source = JavaRandom
) -> tuple[Array | None, Array]:
    """The positions of the drawn cells in row order, or None for all of them, and their values."""
    values, picker = _streams(block, pdf, picking)
    if sparsity >= 1:
        return None, values.doubles(block.shape.cells)
    if is_drawn_by_skipping(block.shape, sparsity):
        positions = _positions_by_skipping(picker(), block.shape.cells, sparsity)
    else:
        positions = np.flatnonzero(picker().doubles(block.shape.cells) <= sparsity)
    return positions, values.doubles(len(positions))


def is_drawn_by_skipping(shape: Shape, sparsity: float) -> bool:
    """Whether SystemDS stores such a block sparse, by its estimate of the bytes that each format takes in the JVM."""
    non_zeros = int(sparsity * shape.rows * shape.cols)
    density = non_zeros / shape.rows / shape.cols
    filled_rows = min(shape.rows, non_zeros)
    sparse_bytes = 48 + 8 * shape.rows + 88 * filled_rows + 12 * max(4 * filled_rows, non_zeros)
    return density < 0.4 and shape.cols > 1 and (non_zeros == 0 or sparse_bytes < 96 + 8 * shape.cells)


def gaps(draws: Array, sparsity: float) -> Array:
    """How far each drawn cell of a sparse block lies after the one before."""
    return np.ceil(np.log(draws) / -abs(math.log(1 - sparsity)))


def _positions_by_skipping(picker: Stream, cells: int, sparsity: float) -> Array:
    batches, reached = [], 0.0
    while reached < cells:
        draws = picker.doubles(int((cells - reached) * sparsity * 1.1) + 16)
        batches.append(reached + np.cumsum(gaps(draws, sparsity)))
        reached = batches[-1][-1]
    ordinals = np.concatenate(batches)
    return ordinals[ordinals <= cells].astype(np.int64) - 1


def fill_block(
    result: Array,
    block: Block,
    low: float,
    high: float,
    sparsity: float,
    pdf: str | Source,
    picking: Source = JavaRandom,
) -> None:
    """`picking` must give the numbers of `JavaRandom`."""
    cells = result[block.top : block.top + block.shape.rows, block.left : block.left + block.shape.cols]
    if low == high == 1 and sparsity < 1 and not is_drawn_by_skipping(block.shape, sparsity):  # a mask, as for dropout
        picker = _streams(block, pdf, picking)[1]()
        cells[...] = picker.doubles(block.shape.cells).reshape(block.shape) <= sparsity
        return
    positions, values = draw_block(block, pdf, sparsity, picking)
    if (low, high) != (0, 1):
        values *= high - low
        values += low
    if positions is not None:
        values, drawn = np.zeros(block.shape.cells), values
        values[positions] = drawn
    cells[...] = values.reshape(block.shape)


@op(lambda seed, low, high, sparsity, shape, pdf: shape)
def rand(xp: Array, seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: str) -> Array:
    """Each cell is drawn with probability `sparsity`, as `low + (high - low) * draw`."""
    result = np.empty(shape)
    for block in blocks(shape, seed):
        fill_block(result, block, low, high, sparsity, pdf)
    return result
