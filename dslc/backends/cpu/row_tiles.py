"""Runs the stages of a group on one tile of rows after another, with chunks of tiles spread over the threads.

At first every stage goes through NumPy. Once the group is hot, its loops and narrow products become machine code, and
a compiled driver walks the tiles without the GIL. Chunks and tiles depend on the sizes alone, so a run repeats exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from dslc.backends.cpu.heat import work_of
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.tile_products import is_swapped, tile_product
from dslc.backends.cpu.tiled import run_tiled
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.plan import Lop, Stage
from dslc.values.matrix import Array

_ROW_BLOCK = 24  # a multiple of the rows that any compiled product takes at once
_CELLS_PER_SETUP = 20_000  # what it costs to start a chunk
_MAX_CHUNKS = 64

Values: TypeAlias = dict[int, Any]  # an array or a number for each slot
# Given the values of one chunk and its first row, gives what runs some stages on a range of its rows.
Part: TypeAlias = Callable[[Values, int], Callable[[int, int], None]]


class RowTiles:
    def __init__(self, host: Resources, lop: Lop) -> None:
        self._host, self._lop, self._rows = host, lop, lop.stages[0].rows
        self._widths = {slot: width for stage in lop.stages for slot, width in stage.widths.items()}
        self._scratch, self._scratch_width = _lay_out_scratch(lop)
        self._folded = {
            slot: (stage, position)
            for stage in lop.stages
            for position, slot in enumerate(stage.lop.outputs)
            if not stage.tall_results[position]
        }
        whole_width = sum(width for slot, width in self._widths.items() if slot not in self._scratch)
        self._row_bytes = (whole_width + self._scratch_width) * host.dtype.itemsize

        self._kernels = [stage.lop.loop.kernel if stage.lop.loop else tile_product(stage) for stage in lop.stages]
        by_blas = [min(stage.widths.values()) for stage in lop.stages if stage.is_product and not tile_product(stage)]
        self._fewest_rows = min(THRESHOLDS.blas_tile_rows, max(_ROW_BLOCK * 2, 4 * max(by_blas))) if by_blas else 1
        self._tally = host.heat.tally_of(tuple(self._kernels))
        self._tile = self._tile_rows(THRESHOLDS.numpy_row_tile_bytes)
        tiles = -(-self._rows // self._tile)
        self._work = sum(
            work_of(stage.lop.loop, tiles) if stage.lop.loop else self._rows * sum(stage.widths.values())
            for stage in lop.stages
        )
        self._is_compiled = False
        self._parts: list[Part] = [self._through_numpy(stage) for stage in lop.stages]

        cells = self._rows * max(self._widths.values())
        count = min(_MAX_CHUNKS, math.isqrt(cells // _CELLS_PER_SETUP), self._rows // self._fewest_rows)
        # Each chunk has its own copy of whatever is folded over the rows.
        folded_cells = sum(stage.lop.results[position].shape.cells for stage, position in self._folded.values())
        count = max(2, min(count, cells // (8 * folded_cells + 1)) // 2 * 2)
        self._chunks = pieces(self._rows, count, 8)

    def _tile_rows(self, size: int) -> int:
        rows = max(size // self._row_bytes, self._fewest_rows)
        narrow_sides = [min(stage.widths.values()) for stage in self._lop.stages if stage.is_product]
        block = _ROW_BLOCK if rows >= _ROW_BLOCK or max(narrow_sides, default=0) > 1 else 4 if narrow_sides else 1
        return max(1, rows // block) * block

    def _compile(self) -> None:
        from dslc.backends.cpu.compiled_stages import CompiledStages

        self._is_compiled, self._parts = True, []
        if None not in self._kernels:
            self._tile = self._tile_rows(THRESHOLDS.compiled_row_tile_bytes)
        for by_numpy, run in groupby(zip(self._lop.stages, self._kernels, strict=True), lambda pair: pair[1] is None):
            stages = [stage for stage, _ in run]
            if by_numpy:
                self._parts += map(self._through_numpy, stages)
            else:
                self._parts.append(CompiledStages(stages, self._scratch, self._tile, self._host.dtype))

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        host, lop = self._host, self._lop
        if (
            not self._is_compiled
            and any(self._kernels)
            and host.heat.kernel_is_hot(self._tally, self._work, len(lop.stages))
        ):
            self._compile()
        values: Values = dict(zip([*lop.inputs, *lop.numbers], [*arrays, *numbers], strict=True))
        for position, (slot, hop) in enumerate(zip(lop.outputs, lop.results, strict=True)):
            if slot not in self._folded:
                values[slot] = arrays[lop.overwrites[position]] if position in lop.overwrites else host.empty(hop.shape)
        partials = {slot: self._partials(*source) for slot, source in self._folded.items()}

        def run_chunk(number: int) -> None:
            self._run(values | {slot: copies[number] for slot, copies in partials.items()}, self._chunks[number])

        host.threads.map(run_chunk, range(len(self._chunks)))
        for slot, (stage, position) in self._folded.items():
            hop = stage.lop.results[position]
            if stage.lop.loop:
                folded = getattr(partials[slot], hop.op.name)(axis=0)
            else:
                folded = partials[slot].sum(axis=0).T if is_swapped(stage) else partials[slot].sum(axis=0)
            values[slot] = np.ascontiguousarray(folded, host.dtype)
        return [values[slot] for slot in lop.outputs]

    def _partials(self, stage: Stage, position: int) -> Array:
        count, (rows, cols) = len(self._chunks), stage.lop.results[position].shape
        if stage.lop.loop is None:
            shape, dtype, identity = (cols, rows) if is_swapped(stage) else (rows, cols), self._host.dtype, 0.0
        else:
            reduction = stage.lop.loop.kernel.stores[position].reduction
            assert reduction is not None
            shape, dtype, identity = (rows, cols), np.dtype(np.float64), reduction.identity
        # The gap keeps two threads from writing to one cache line.
        return np.full((count, rows * cols + 32), identity, dtype)[:, : rows * cols].reshape(count, *shape)

    def _run(self, values: Values, chunk: slice) -> None:
        tile = self._tile
        scratch = self._host.empty((self._scratch_width * tile,))
        for slot, start in self._scratch.items():
            values[slot] = scratch[start * tile : (start + self._widths[slot]) * tile].reshape(tile, -1)
        calls = [part(values, chunk.start) for part in self._parts]
        stride = self._rows if self._is_compiled and None not in self._kernels else tile
        for start in range(chunk.start, chunk.stop, stride):
            for call in calls:
                call(start, min(start + stride, chunk.stop))

    def _through_numpy(self, stage: Stage) -> Part:
        lop, dtype = stage.lop, self._host.dtype
        slots, tall = [*lop.inputs, *lop.outputs], stage.tall_inputs + stage.tall_results
        swapped = stage.is_product and is_swapped(stage)

        def prepare(values: Values, first_row: int) -> Callable[[int, int], None]:
            arrays = [values[slot] for slot in slots]
            arrays[0] = arrays[0].T if stage.flipped else arrays[0]
            numbers = [values[slot] for slot in lop.numbers]

            def run(start: int, stop: int) -> None:
                tiles = [
                    (array[: stop - start] if slot in self._scratch else array[start:stop]) if is_tall else array
                    for slot, array, is_tall in zip(slots, arrays, tall, strict=True)
                ]
                if lop.loop:
                    _run_loop(stage, stop - start, tiles, numbers, dtype)
                elif not stage.is_product:
                    tiles[-1][...] = lop.results[0].op.kernel(np, *tiles[:-1], *numbers, *lop.results[0].params)
                elif stage.tall_results[0]:
                    np.matmul(tiles[0], tiles[1], out=tiles[2])
                else:
                    tiles[2] += tiles[1].T @ tiles[0] if swapped else tiles[0].T @ tiles[1]

            return run

        return prepare


def _run_loop(stage: Stage, rows: int, tiles: Sequence[Array], numbers: Sequence[Any], dtype: np.dtype) -> None:
    loop = stage.lop.loop
    assert loop is not None
    outer, middle, inner = (
        extent // stage.rows * rows if axis == loop.first_axis else extent for axis, extent in enumerate(loop.extents)
    )
    arrays, results = tiles[: len(stage.tall_inputs)], tiles[len(stage.tall_inputs) :]
    for store, result, tall in zip(loop.kernel.stores, results, stage.tall_results, strict=True):
        if store.reduction and tall:
            result.fill(store.reduction.identity)
    chunk = (0, outer, 0, middle, 0, inner, 0)
    run_tiled(loop._replace(extents=(outer, middle, inner)), arrays, numbers, results, chunk, dtype)


def _lay_out_scratch(lop: Lop) -> tuple[dict[int, int], int]:
    """Where each matrix that exists only as a tile starts, and the size of them all, in cells per row of a tile."""
    last_reader = {slot: number for number, stage in enumerate(lop.stages) for slot in stage.lop.inputs}
    starts: dict[int, int] = {}
    idle: dict[int, list[int]] = {}
    size = 0
    for number, stage in enumerate(lop.stages):
        widths = stage.widths
        for slot in stage.lop.outputs:
            if slot in widths and slot not in lop.outputs:
                if idle.get(widths[slot]):
                    starts[slot] = idle[widths[slot]].pop()
                else:
                    starts[slot], size = size, size + widths[slot]
        for slot in dict.fromkeys(stage.lop.inputs):
            if slot in starts and last_reader[slot] == number:
                idle.setdefault(widths[slot], []).append(starts[slot])
    return starts, size
