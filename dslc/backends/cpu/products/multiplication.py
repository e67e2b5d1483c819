"""Chooses the register tile, the blocks and the packing for one product, and writes its calls."""

from __future__ import annotations

import math
from array import array
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from dslc.backends.cpu.native.jobs import SCRATCH, Call, Job, Word, in_lines, start_of, table_of
from dslc.backends.cpu.products.llvm_blocks import render_dots, render_tiles
from dslc.backends.cpu.products.llvm_multiply import ARRAYS, Recipe, multiplying
from dslc.backends.cpu.products.llvm_packing import render_copying, render_turning
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm import jit
from dslc.backends.llvm.jit import compiled
from dslc.backends.llvm.vectors import cell_of
from dslc.base.alignment import CACHE_LINE
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Product

ROWS, COLS, DEPTH = range(3)
_BAND_ROWS = 48  # of a left operand that is packed: a multiple of every tile's rows, and of a vector's lanes
_FEW_DOTS = 3
# Rows and vectors, the usual one first. More than eight rows would need more address registers than there are.
_TILES = {32: ((6, 4), (8, 3), (8, 2), (8, 1), (4, 4), (2, 4), (1, 8)), 16: ((6, 2), (4, 3), (8, 1), (2, 4), (1, 8))}


def register_tile(rows: int, cols: int, lanes: int, multiple: int = 0) -> tuple[int, int]:
    """Its rows and its vectors, whose lanes together are a multiple of that."""

    def cycles(height: int, vectors: int) -> float:
        """Of one step: two multiplications or two loads a cycle, each sum waiting four for the one before."""
        return max(height * vectors / 2, (height + 1.5 * vectors) / 2, 4) if vectors else 0

    def cost(tile: tuple[int, int]) -> float:
        panels, rest = divmod(-(-cols // lanes), tile[1])
        return -(-rows // tile[0]) * (panels * cycles(*tile) + cycles(tile[0], rest))

    usual, *others = _TILES[jit.vector_registers()]
    best = min((tile for tile in others if tile[1] * lanes % (multiple or lanes) == 0), key=cost)
    return best if cost(best) < 0.95 * cost(usual) else usual


def evenly(size: int, most: int, multiple: int) -> int:
    """The size of the fewest equal blocks of about `most` or less."""
    return -(-size // (-(-size // max(most, 1)) * multiple)) * multiple


class Ranges(NamedTuple):
    """Of one call. With `copy`, it sums into a copy of the result that lies so many bytes on."""

    rows: range
    cols: range
    depth: range
    stack: range
    copy: int = 0


def adding(call: Call) -> Call:
    """The call of a product, changed to add to what its result holds."""
    return call._replace(bounds=[(*bounds[:-1], -1) for bounds in call.bounds])


class Multiplication:
    def __init__(
        self,
        product: Product,
        dtype: np.dtype,
        is_symmetric: bool = False,
        rows_at_once: int = 0,
        in_tiles: bool = False,
        is_unfolded: bool = False,
        panel_multiple: int = 0,
    ) -> None:
        """`rows_at_once` is given if a call has fewer than all. Only a product `in_tiles` can have a bias.

        The right operand `is_unfolded` if it exists only once a packer of the caller's has made it.
        """
        self._product, self._size, self._cell = product, dtype.itemsize, cell_of(dtype.name)
        self._lanes = lanes = jit.vector_lanes(dtype)
        *self.stack, rows, cols, depth = product.extents
        (left_row, _, left_depth), (_, right_col, right_depth) = (each[-3:] for each in product.load_strides)
        result_row, result_col, _ = product.store_strides[0][-3:]
        self.by_dots = (
            left_depth == right_depth == 1 and min(rows, cols) <= _FEW_DOTS and depth >= lanes and not in_tiles
        )
        # Computing the transpose gives dots their many rows, and vectors their many lanes.
        self.is_flipped = rows < cols if self.by_dots else cols == 1 and left_row == result_row == 1 and not in_tiles
        if self.is_flipped:
            rows, cols, result_row, result_col = cols, rows, result_col, result_row
            left_row, left_depth, right_col, right_depth = right_col, right_depth, left_row, left_depth
        self.rows, self.cols, self.depth = rows, cols, depth
        self.is_row_major = (result_row, result_col) == (cols, 1)
        self.is_symmetric = is_symmetric and not self.by_dots and cols > 2 * lanes
        self._strides = [each * self._size for each in (right_depth, right_col or 1, left_depth, left_row)]
        self._strides += [result_row * self._size, (result_col or 1) * self._size]
        rows = rows if self.is_flipped else min(rows, rows_at_once or rows)
        has_tail = left_depth == result_col == 1 and min(rows, cols, depth // 4) >= lanes >= 4 * (cols % lanes)
        self._tail = cols % lanes * (has_tail and not self.by_dots)
        self.height, self._vectors = (
            (4, 0) if self.by_dots else register_tile(rows, cols - self._tail, lanes, panel_multiple)
        )
        self.width = self._vectors * lanes or 1
        self._is_turned = right_col > 1 and not self.by_dots
        has_gaps = cols > self.width or right_depth > 2 * self.width
        self._unfolding: tuple[int, list[array[int]]] | None = None
        self.gains_by_packing = (
            is_unfolded or self._is_turned or (not self.by_dots and has_gaps and rows > THRESHOLDS.unpacked_rows)
        )
        self._packs_left = left_row == 1 and left_depth * self._size > 256 and rows >= _BAND_ROWS and cols > self.width
        self.padded_depth = -(-depth // lanes) * lanes

        run_bytes = THRESHOLDS.product_run_bytes * 32 // jit.vector_registers()
        self.block_depth = evenly(depth, run_bytes // self._size, lanes)
        block_bytes = THRESHOLDS.product_block_bytes * jit.vector_registers() // 32
        self.block_cols = evenly(cols, block_bytes // (self.block_depth * self._size), self.width)
        self._streams = (
            not (self.by_dots or self.gains_by_packing)
            and cols > self.width
            and depth * cols * self._size > block_bytes
        )
        if self.by_dots:
            self.block_depth = evenly(depth, 8 * THRESHOLDS.product_run_bytes // self._size, lanes)
        elif self._streams:  # a few whole rows at a time are read faster than a panel of all
            self.block_depth = max(8 if rows < 4 else 32, 2048 // cols)
            self.block_cols = evenly(cols, 4096, self.width)
        self._block_bytes = in_lines((self.block_depth + lanes) * self.block_cols * self._size) * self.gains_by_packing
        self.scratch = self._block_bytes + in_lines(_BAND_ROWS * self.block_depth * self._size) * self._packs_left

    @property
    def work(self) -> float:
        """In nanoseconds, roughly."""
        padded = -(-self.rows // self.height) * self.height * max(self.cols, 1 if self.by_dots else self._lanes)
        touched = self.depth * (self.rows + self.cols) + self.rows * self.cols
        return math.prod(self.stack) * (padded * self.depth / (6 * self._lanes) + 0.03 * touched * self._size + 50)

    @property
    def packed_bytes(self) -> int:
        """Of the whole right operand. A spare line keeps the items of a stack out of each other's way in the caches."""
        cells = self.padded_depth * -(-self.cols // self.width) * self.width
        return math.prod(self.stack) * (cells * self._size + CACHE_LINE)

    @property
    def packed_form(self) -> Hashable:
        """Two products of the same right operand can share its packing if this is equal."""
        return (*self.stack, self.cols, self.depth), self._product.load_strides[1], self.width

    def _recipe(self, is_prepacked: bool) -> Recipe:
        lanes, size, width, cell = self._lanes, self._size, self.width, self._cell
        right_depth, right_col, _, left_row = self._strides[:4]
        if is_prepacked:
            panels = width * size, self.padded_depth * size, self.padded_depth * width * size, width * size
        elif self.gains_by_packing:
            panels = 0, 0, (self.block_depth + lanes) * width * size, width * size
        else:
            panels = right_depth, right_col, right_col * width, right_depth
        if self.by_dots:
            whole, edge = compiled(render_dots, cell, lanes, self.height, min(self.cols, _FEW_DOTS)), 0
            ahead = left_row * self.height * max(1, 4096 // (self.height * self.depth * size))
        else:
            fetches = "right" if self._streams else "left" if self._strides[2] == size else ""
            counts = self._vectors * (self.cols >= width), -(-((self.cols - self._tail) % width) // lanes)
            whole, edge = (
                count and compiled(render_tiles, cell, lanes, self.height, count, is_edge, fetches)
                for is_edge, count in zip((False, True), counts, strict=True)
            )
            ahead = right_depth * self.block_depth
        blocks = width, _BAND_ROWS if self._packs_left else self.rows, self.block_cols, self.block_depth
        recipe = Recipe(*self._strides, *panels, *blocks, whole, edge, ahead=ahead, is_symmetric=self.is_symmetric)  # type: ignore[call-arg,misc]
        if self._tail:
            recipe = recipe._replace(tail=compiled(render_dots, cell, lanes, 4, self._tail, True), tail_multiple=lanes)
        if self._packs_left:
            pack = compiled(render_copying, cell, lanes, -(-_BAND_ROWS // lanes))
            recipe = recipe._replace(pack_left=pack, band_depth=-(-_BAND_ROWS // lanes) * lanes * size, band_row=size)
        return recipe

    def unfold_with(self, packer: int, tables: list[array[int]]) -> None:
        """The first of the tables is the packer's own."""
        self._unfolding = packer, tables

    def _packer(self) -> int:
        return compiled(render_turning if self._is_turned else render_copying, self._cell, self._lanes, self._vectors)

    def _call(self, recipe: Recipe, words: Sequence[Word], is_prepacked: bool, chunks: Sequence[Ranges]) -> Call:
        product, size = self._product, self._size
        left, right = product.load_strides[:: -1 if self.is_flipped else 1]
        is_direct = not (is_prepacked or self.gains_by_packing)
        table, item = [], self.packed_bytes // math.prod(self.stack)
        for axis in reversed(range(len(self.stack))):
            strides = [each[axis] * size for each in (left, right, product.store_strides[0])]
            table += [self.stack[axis], *strides, strides[1] if is_direct else item * is_prepacked]
            item *= self.stack[axis]
        shifts = []
        for (operand, number), stride in zip(product.shifts, product.shift_strides, strict=True):
            arrays = [0] if operand == self.is_flipped else [1, 3] if is_direct else [1]
            shifts += [word for each in arrays for word in (each, len(ARRAYS) + number, stride * size)]
        recipe = recipe._replace(loops=len(self.stack), shifts=len(shifts) // 3)
        bounds = []
        for rows, cols, depth, stack, copy in chunks:
            ranges = (cols, rows, depth, stack) if self.is_flipped else (rows, cols, depth, stack)
            bounds.append([*(bound for each in ranges for bound in (each.start, each.stop)), copy, depth.start])
        return Call(multiplying(), table_of([*recipe, *table, *shifts]), words, bounds)

    def call(
        self,
        words: Sequence[Word],
        chunks: Sequence[Ranges],
        moving: int,
        scratch: int = 0,
        packed: Word | None = None,
        bias: Word | None = None,
    ) -> Call:
        """`words` are the operands, the result and the numbers. Its scratch memory starts at that offset."""
        (left, right), result, numbers = words[:2][:: -1 if self.is_flipped else 1], words[2], words[3:]
        recipe, panels = self._recipe(packed is not None), packed or right
        if self._unfolding:
            packer, (table, *_) = self._unfolding
            recipe, panels = recipe._replace(pack_right=packer, right_table=start_of(table)), Word(SCRATCH, scratch)
        elif packed is None and self.gains_by_packing:
            recipe, panels = recipe._replace(pack_right=self._packer()), Word(SCRATCH, scratch)
        recipe = recipe._replace(bias_row=self._size if bias else 0)
        words = [left, right, result, panels, Word(SCRATCH, scratch + self._block_bytes), bias or left, *numbers]
        axis = moving if moving == DEPTH or not self.is_flipped else 1 - moving
        return self._call(recipe, words, packed is not None, chunks)._replace(moving=axis, keeps=self._unfolding)

    def packing(self, right: Word, numbers: Sequence[Word], packed: Word) -> Job:
        """Packs all of the right operand, for calls that are then given `packed`."""
        count, items = min(self.packed_bytes // 50_000, 32), math.prod(self.stack)
        chunks = [
            Ranges(range(0), range(cols.start, cols.stop), range(self.depth), range(stack.start, stack.stop))
            for stack in pieces(items, count)
            for cols in pieces(self.cols, count // items, self.width)
        ]
        recipe = self._recipe(True)._replace(pack_right=self._packer())
        return Job([self._call(recipe, [right, right, right, packed, right, right, *numbers], True, chunks)])
