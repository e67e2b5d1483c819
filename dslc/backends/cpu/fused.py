"""Runs a fused loop in chunks on all threads: through NumPy at first, and as machine code once it is hot.

The chunks depend on the sizes alone, so a seeded run repeats exactly.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from dslc.backends.cpu.heat import work_of
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.tiled import run_tiled
from dslc.backends.cpu.writes import NO_MARGINS, BlockWrite
from dslc.backends.llvm.jit import LONG_RUN, address_of
from dslc.base.errors import ScriptError
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.loops import Loop
from dslc.lops.plan import Lop
from dslc.values.matrix import Array

_WORK_PER_CALL = 1 << 26  # cells times ops; Ctrl-C has to wait for a call
_MAX_CELLS = 10**13  # a loop that stores nothing is not bounded by memory, and this takes hours


class FusedLoop:
    def __init__(self, host: Resources, lop: Lop, loop: Loop) -> None:
        if loop.cells > _MAX_CELLS:
            raise ScriptError(f"this work is too large: it has {loop.cells:.3g} dense cells, and the limit is 1e13")
        self._host, self._lop, self._loop = host, lop, loop
        # Only float32 has vectors that are too wide for short runs.
        self._has_long_runs = host.dtype == np.float32 and loop.extents[-1] >= LONG_RUN
        self._tally = host.heat.tally_of((loop.kernel, self._has_long_runs))
        self._reduced = [position for position, store in enumerate(loop.kernel.stores) if store.reduction]

        count = min(THRESHOLDS.max_fused_chunks, max(1, loop.cells // THRESHOLDS.fused_chunk_cells))
        count -= count % 2 if count > 1 else 0
        reduced_cells = lop.results[self._reduced[0]].shape.cells if self._reduced else 0
        # Chunks that meet in one cell of a reduction each need a copy of it.
        axes = range(len(loop.extents))
        meet = [bool(self._reduced) and not loop.store_strides[self._reduced[0]][axis] for axis in axes]
        suitable = [
            axis
            for axis in axes
            if loop.extents[axis] >= 2 * count and not (meet[axis] and reduced_cells * count * 16 > loop.cells)
        ]
        axis = suitable[0] if suitable else max(axes, key=loop.extents.__getitem__)
        parts = pieces(loop.extents[axis], count, 16 if axis == axes[-1] else 1)
        self._chunks = []
        for number, part in enumerate(parts):
            bounds = [(part.start, part.stop) if each == axis else (0, loop.extents[each]) for each in axes]
            self._chunks.append((*chain.from_iterable(bounds), number * reduced_cells if meet[axis] else 0))
        self._calls_per_chunk = work_of(loop) // len(parts) // _WORK_PER_CALL
        self._suits_crew = len(parts) > 1 and host.threads.count > 1 and work_of(loop) <= _WORK_PER_CALL
        self._job = b""
        self._partial_shape = (len(parts) if meet[axis] else 1, reduced_cells)

        strides, arrays = loop.all_strides, len(loop.load_strides) + len(loop.store_strides)
        self._strides = struct.pack(f"{len(strides)}q", *strides)
        self._pack = struct.Struct(f"{arrays}Q{loop.kernel.numbers}d{len(NO_MARGINS)}q").pack
        has_whole_runs = (axis != axes[-1] or len(parts) == 1) and self._calls_per_chunk <= 1
        self._write = BlockWrite(host, lop, loop, has_whole_runs) if lop.is_write else None

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        lop, loop = self._lop, self._loop
        results, margins, compiled = [], NO_MARGINS, self._tally.compiled or self._compiled_if_hot()
        for position, (hop, store) in enumerate(zip(lop.results, loop.kernel.stores, strict=True)):
            if store.reduction:
                results.append(np.full(self._partial_shape, store.reduction.identity, np.float64))
            elif self._write:
                *arrays, target = arrays
                result, margins = self._write.memory(target, numbers, compiled is not None)
                results.append(result)
            elif position in lop.overwrites:
                results.append(arrays[lop.overwrites[position]])
            else:
                results.append(self._host.empty(hop.shape, lop.orders[position]))

        if compiled is None:
            self._each_chunk(lambda chunk: run_tiled(loop, arrays, numbers, results, chunk, self._host.dtype))
        else:
            values = self._pack(*map(address_of, arrays), *map(address_of, results), *numbers, *margins)
            if self._suits_crew:
                crew = self._host.threads.crew
                self._job = self._job or crew.job(compiled, self._strides, self._chunks)
                crew.run(self._job, values, len(self._chunks))
            else:
                self._each_chunk(lambda chunk: compiled(values, self._strides, *chunk))

        for position in self._reduced:
            partials, hop = results[position], lop.results[position]
            folded = getattr(partials, hop.op.name)(axis=0) if len(partials) > 1 else partials
            results[position] = folded.astype(self._host.dtype, copy=False).reshape(hop.shape)
        return results

    def _compiled_if_hot(self) -> Callable[..., None] | None:
        if self._host.heat.kernel_is_hot(self._tally, work_of(self._loop)):
            from dslc.backends.cpu.llvm_loops import compile_loop

            self._tally.compiled = compile_loop(self._loop.kernel, self._host.dtype.name, self._has_long_runs)
        return self._tally.compiled

    def _each_chunk(self, run: Callable[[tuple[int, ...]], None]) -> None:
        if self._calls_per_chunk > 1:
            for turn in zip_longest(*[_cut(chunk, self._calls_per_chunk) for chunk in self._chunks]):
                self._host.threads.map(run, filter(None, turn))
        elif len(self._chunks) == 1:
            run(self._chunks[0])
        else:
            self._host.threads.map(run, self._chunks)


def _cut(chunk: tuple[int, ...], count: int) -> Iterator[tuple[int, ...]]:
    """Parts of a chunk's longest loop."""
    at = max(range(0, len(chunk) - 1, 2), key=lambda start: chunk[start + 1] - chunk[start])
    for part in pieces(chunk[at + 1] - chunk[at], count, 16):
        yield (*chunk[:at], chunk[at] + part.start, chunk[at] + part.stop, *chunk[at + 2 :])
