"""The encoded forms of columns, and the matrix that they make side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dslc.base.memory import require_memory
from dslc.values.matrix import Array

_SPARSE_FROM_CELLS = 100_000  # a smaller result is not worth importing SciPy for
_SPARSE_BELOW_DENSITY = 0.4
_BAND_CELLS = 1 << 16  # which stay in cache while each column is written to them
Mapper: TypeAlias = Callable[..., Iterable[Any]]  # a `map` that may use several threads


class Scattered(NamedTuple):
    """The non-zero cells of a block, each once."""

    width: int
    rows: Array
    cols: Array
    values: Array


Block: TypeAlias = Any  # a vector, a two-dimensional array or Scattered


def one_hot(codes: Array, width: int) -> Scattered:
    """A missing code gives a row of zeros."""
    rows = np.flatnonzero(~np.isnan(codes))
    cols = (codes if len(rows) == len(codes) else codes[rows]).astype(int)
    cols -= 1
    return Scattered(width, rows, cols, np.broadcast_to(1.0, len(rows)))


def hot_codes(cells: Any) -> Array:
    """For each row of a dense or sparse array, which column from 1 holds its largest non-zero. NaN if none does."""
    rows, cols = cells.nonzero()
    values = np.asarray(cells[rows, cols]) if len(rows) else np.empty(0)
    best_first = np.lexsort((cols, -values, rows))
    best_first = best_first[~np.isnan(values[best_first])]
    found, first = np.unique(rows[best_first], return_index=True)
    codes = np.full(cells.shape[0], np.nan)
    codes[found] = cols[best_first[first]] + 1
    return codes


def assembled(blocks: Sequence[Block], rows: int, on_threads: Mapper = map) -> Any:
    """A NumPy array, or a SciPy sparse one if most cells are sure to be zero."""
    blocks = [block if type(block) is Scattered or block.ndim == 2 else block[:, None] for block in blocks]
    widths = [block.width if type(block) is Scattered else block.shape[1] for block in blocks]
    stored = sum(len(block.values) if type(block) is Scattered else block.size for block in blocks)
    cells = rows * sum(widths)
    if cells >= _SPARSE_FROM_CELLS and stored < _SPARSE_BELOW_DENSITY * cells:
        return _sparse(blocks, rows, on_threads)
    require_memory(cells * 8, f"the encoded {rows}x{sum(widths)} matrix")
    dense, left = np.zeros((rows, sum(widths)), order="F"), 0
    for block, width in zip(blocks, widths, strict=True):
        if type(block) is Scattered:
            dense[block.rows, left + block.cols] = block.values
        else:
            dense[:, left : left + width] = block
        left += width
    return dense


def _sparse(blocks: Sequence[Block], rows: int, on_threads: Mapper) -> Any:
    from scipy import sparse

    if all(type(block) is not Scattered or (block.rows[1:] > block.rows[:-1]).all() for block in blocks):
        return _from_slots(blocks, rows, on_threads)
    pieces = [
        sparse.csr_array((block.values, (block.rows, block.cols)), (rows, block.width))
        if type(block) is Scattered
        else sparse.csr_array(block)
        for block in blocks
    ]
    return sparse.hstack(pieces, format="csr")


def _from_slots(blocks: Sequence[Block], rows: int, on_threads: Mapper) -> Any:
    """For scattered blocks with at most one cell in a row. All rows then have room for equally many cells."""
    from scipy import sparse

    widths = [block.width if type(block) is Scattered else block.shape[1] for block in blocks]
    slots = np.cumsum([0, *(1 if type(block) is Scattered else block.shape[1] for block in blocks)]).tolist()
    index = np.int32 if max(rows * slots[-1], sum(widths)) < 2**31 else np.int64
    require_memory(16 * rows * slots[-1], f"the encoded {rows}x{sum(widths)} matrix")
    values, places = np.zeros((rows, slots[-1])), np.zeros((rows, slots[-1]), index)
    lefts, height = np.cumsum([0, *widths]).tolist(), max(_BAND_CELLS // slots[-1], 4096)

    def fill(top: int) -> bool:
        """Tells whether the band of rows has a 0."""
        band = slice(top, top + height)
        for block, slot, left in zip(blocks, slots, lefts, strict=False):
            if type(block) is Scattered:
                own = slice(*np.searchsorted(block.rows, (band.start, band.stop)))
                filled = band if len(block.rows) == rows else block.rows[own]
                values[filled, slot], places[filled, slot] = block.values[own], left + block.cols[own]
            else:
                taken = slice(slot, slot + block.shape[1])
                values[band, taken], places[band, taken] = block[band], left + np.arange(block.shape[1])
        return bool((values[band] == 0).any())

    bands_with_zeros = sum(on_threads(fill, range(0, rows, height)))
    starts = np.arange(0, (rows + 1) * slots[-1], slots[-1], dtype=index)
    cells = sparse.csr_array((values.ravel(), places.ravel(), starts), (rows, sum(widths)))
    if bands_with_zeros:
        cells.eliminate_zeros()
    cells.has_canonical_format = True
    return cells
