"""Runs a fused loop in chunks on all threads: through NumPy at first, and as machine code once it is hot.

The chunks depend on the sizes alone, so a seeded run repeats exactly.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from dslc.backends.cpu.heat import work_of
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.tiled import run_tiled
from dslc.base.errors import ScriptError
from dslc.lops.loops import Loop
from dslc.lops.plan import Lop
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cpu.host import Host

_CHUNK_CELLS = 100_000
_MAX_CHUNKS = 32
_WORK_PER_CALL = 1 << 26  # cells times ops; Ctrl-C has to wait for a call
_MAX_CELLS = 10**13  # a loop that stores nothing is not bounded by memory, and this takes hours


class FusedLoop:
    def __init__(self, host: Host, lop: Lop, loop: Loop) -> None:
        if loop.cells > _MAX_CELLS:
            raise ScriptError(f"this work is too large: it has {loop.cells:.3g} dense cells, and the limit is 1e13")
        self._host, self._lop, self._loop = host, lop, loop
        self._tally = host.heat.tally_of(loop.kernel)
        self._reduced = [position for position, store in enumerate(loop.kernel.stores) if store.reduction]

        count = min(_MAX_CHUNKS, max(1, loop.cells // _CHUNK_CELLS))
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
        self._partial_shape = (len(parts) if meet[axis] else 1, reduced_cells)

        strides, arrays = loop.all_strides, len(loop.load_strides) + len(loop.store_strides)
        self._strides = struct.pack(f"{len(strides)}q", *strides)
        self._pack = struct.Struct(f"{arrays}Q{loop.kernel.numbers}d").pack
        self._is_write = lop.is_write
        self._rereads = [at for at, slot in enumerate(lop.inputs[:-1]) if lop.is_write and slot == lop.inputs[-1]]

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        lop, loop = self._lop, self._loop
        results = []
        for position, (hop, store) in enumerate(zip(lop.results, loop.kernel.stores, strict=True)):
            if store.reduction:
                results.append(np.full(self._partial_shape, store.reduction.identity, np.float64))
            elif self._is_write:
                *arrays, target = arrays
                results.append(self._to_write_into(target, numbers))
            elif position in lop.overwrites:
                results.append(arrays[lop.overwrites[position]])
            else:
                results.append(self._host.empty(hop.shape, lop.orders[position]))

        if (compiled := self._tally.compiled or self._compiled_if_hot()) is None:
            self._each_chunk(lambda chunk: run_tiled(loop, arrays, numbers, results, chunk, self._host.dtype))
        else:
            values = self._pack(*[array.ctypes.data for array in (*arrays, *results)], *numbers)
            self._each_chunk(lambda chunk: compiled(values, self._strides, *chunk))

        for position in self._reduced:
            partials, hop = results[position], lop.results[position]
            folded = getattr(partials, hop.op.name)(axis=0) if len(partials) > 1 else partials
            results[position] = folded.astype(self._host.dtype, copy=False).reshape(hop.shape)
        return results

    def _to_write_into(self, target: Array, numbers: Sequence[Any]) -> Array:
        """The target, if it dies and the loop reads no cell of it but the one that it writes. Else a spare buffer."""
        lop, loop, offsets = self._lop, self._loop, self._loop.offsets(numbers)
        written = loop.store_strides[0], offsets[-1]
        if lop.overwrites and all((loop.load_strides[at], offsets[at]) == written for at in self._rereads):
            return target
        spare = self._host.empty(target.shape, lop.orders[0])
        (top, left), (height, width) = numbers[:2], lop.results[0].inputs[1].shape
        beside = slice(top, top + height)
        for part in (slice(top), slice(top + height, None), (beside, slice(left)), (beside, slice(left + width, None))):
            spare[part] = target[part]
        return spare

    def _compiled_if_hot(self) -> Callable[..., None] | None:
        if self._host.heat.kernel_is_hot(self._tally, work_of(self._loop)):
            from dslc.backends.cpu.jit import compile_loop

            self._tally.compiled = compile_loop(self._loop.kernel, self._host.dtype.name)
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
