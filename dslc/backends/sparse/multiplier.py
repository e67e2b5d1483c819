"""Products between a sparse array and dense factors: by SciPy and NumPy at first, and as machine code once hot.

The parts that threads take depend on sizes alone, and heat is counted in terms, so a seeded run repeats exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.llvm.jit import address_of, kernel
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.llvm_products import Loop, render
from dslc.base.config import Config
from dslc.base.thresholds import THRESHOLDS
from dslc.values.matrix import Array

_GATHERED = 1 << 16  # numbers that NumPy gathers from each factor at a time, so that they stay in cache

_TERMS_PER_SCALED_CELL = 8  # forming such a cell takes NumPy as long as so many terms take SciPy

Sampler = Callable[[range], Array]  # gives a value for each cell that some rows of a pattern store


def row_ranges(cells: Csr, count: int) -> list[range]:
    """At most `count` ranges that cover the rows, with about as many stored cells each."""
    shares = (np.arange(1, count) * cells.nnz // max(count, 1)).astype(cells.indptr.dtype)
    edges = np.unique([0, *cells.indptr.searchsorted(shares).tolist(), cells.shape[0]]).tolist()
    return [range(top, bottom) for top, bottom in pairwise(edges)]


def stored_in(cells: Csr, rows: range) -> slice:
    return slice(int(cells.indptr[rows.start]), int(cells.indptr[rows.stop]))


def coordinates_in(cells: Csr, rows: range) -> tuple[Array, Array]:
    lengths = np.diff(cells.indptr[rows.start : rows.stop + 1])
    return np.repeat(np.arange(rows.start, rows.stop), lengths), cells.indices[stored_in(cells, rows)]


class Multiplier:
    def __init__(self, config: Config, host: Resources) -> None:
        self.threads, self._empty = host.threads, host.empty
        self._terms_until_hot = math.inf if config.eager else 0 if config.warm else THRESHOLDS.hot_sparse_terms

    def times(self, cells: Csr, dense: Array, transposed: bool) -> Array:
        """`cells @ dense`, or `cells.T @ dense`."""
        if not self._is_hot(cells, dense.shape[1]):
            return (cells.T if transposed else cells) @ dense
        dense, values = np.ascontiguousarray(dense, cells.dtype), np.ascontiguousarray(cells.data)
        shape = cells.shape[transposed], dense.shape[1]
        run = _runner(Loop.SCATTER if transposed else Loop.GATHER, cells, shape[1])
        parts = min(THRESHOLDS.max_sparse_parts, cells.nnz * shape[1] // THRESHOLDS.sparse_part_terms)
        if not transposed:
            result = self._empty(shape)
            self.threads.map(lambda rows: run(values.ctypes.data, result, dense, rows), row_ranges(cells, parts))
            return result

        def partial_product(rows: range) -> Array:
            (partial := self._empty(shape)).fill(0)
            run(values.ctypes.data, dense, partial, rows)
            return partial

        # Each part has a result of its own, which must be small beside its work.
        parts = min(parts, cells.nnz // (16 * shape[0]))
        total, *others = self.threads.map(partial_product, row_ranges(cells, 1 << max(parts.bit_length() - 1, 0)))
        for other in others:
            total += other
        return total

    def folded_rows(self, loop: Loop, cells: Csr, factors: Array) -> Array | None:
        """The sum or an extreme of each row, of its cells times their column's factor. None while it is cold."""
        if not self._is_hot(cells, _TERMS_PER_SCALED_CELL):
            return None
        result, values = self._empty((cells.shape[0], 1)), np.ascontiguousarray(cells.data)
        run, parts = (
            _runner(loop, cells, 1),
            min(THRESHOLDS.max_sparse_parts, cells.nnz // THRESHOLDS.sparse_part_terms),
        )
        self.threads.map(lambda rows: run(values.ctypes.data, result, factors, rows), row_ranges(cells, parts))
        if loop is not Loop.GATHER:
            pick = np.maximum if loop is Loop.LARGEST else np.minimum
            pick(result, 0, out=result, where=np.diff(cells.indptr)[:, None] < cells.shape[1])
        return result

    def sampler(self, pattern: Csr, left: Array, right: Array) -> Sampler:
        """Of `left @ right`. Several threads may call it at once."""
        by_row, by_column = (np.ascontiguousarray(factor, pattern.dtype) for factor in (left, right.T))
        if not self._is_hot(pattern, left.shape[1]):
            return lambda rows: _dot_products(by_row, by_column, *coordinates_in(pattern, rows))
        run = _runner(Loop.SAMPLE, pattern, left.shape[1])

        def sample(rows: range) -> Array:
            stored = stored_in(pattern, rows)
            values = np.zeros(stored.stop - stored.start, pattern.dtype)
            run(values.ctypes.data - stored.start * values.itemsize, by_row, by_column, rows)
            return values

        return sample

    def _is_hot(self, cells: Csr, width: int) -> bool:
        self._terms_until_hot -= cells.nnz * width
        return self._terms_until_hot <= 0 and cells.nnz * width > 0


def _runner(loop: Loop, cells: Csr, width: int) -> Callable[[int, Array, Array, range], None]:
    """Runs the loop over some rows, given the address of the value of the array's first cell."""
    starts, columns = np.ascontiguousarray(cells.indptr), np.ascontiguousarray(cells.indices, cells.indptr.dtype)
    panel = THRESHOLDS.sparse_panel_bytes // cells.dtype.itemsize
    panels = {
        left * cells.dtype.itemsize: kernel(render, cells.dtype, loop, min(panel, width - left), 8 * starts.itemsize)
        for left in range(0, width, panel)
    }

    def run(values: int, by_row: Array, by_column: Array, rows: range) -> None:
        own, other = address_of(by_row), address_of(by_column)
        for offset, function in panels.items():
            function(starts, columns, values, own + offset, other + offset, width, rows.start, rows.stop)

    return run


def _dot_products(by_row: Array, by_column: Array, rows: Array, columns: Array) -> Array:
    result = np.empty(len(rows), by_row.dtype)
    step = max(1, _GATHERED // max(1, by_row.shape[1]))
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        np.einsum("ij,ij->i", by_row.take(rows[part], axis=0), by_column.take(columns[part], axis=0), out=result[part])
    return result
