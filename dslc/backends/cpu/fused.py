"""Runs a fused loop in chunks on all threads: through NumPy at first, and as machine code once it is hot.

The chunks depend on the sizes alone, and a kernel is promoted by counted cells, never by the clock, so a seeded run
repeats exactly.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.tiled import run_tiled
from dslc.base.errors import ScriptError
from dslc.lops.loops import Loop
from dslc.lops.plan import Lop
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cpu.host import Host

HOT_WORK = 20_000_000  # cells times ops; NumPy needs about as long for this as compiling takes
_FIRST_COMPILE_FACTOR = 4  # which also has to load the compiler
_CELLS_PER_CALL = 4_000  # what one call of NumPy costs
_CELLS_PER_RUN = 24  # and what it costs NumPy to start the inner loop
_CHUNK_CELLS = 100_000
_MAX_CHUNKS = 32
_MAX_CELLS = 10**13  # a loop that stores nothing is not bounded by memory, and this takes hours
_MAX_KERNELS = 10_000


def work_of(loop: Loop, calls: int = 1) -> int:
    runs = loop.extents[0] * loop.extents[1]
    return (loop.cells + runs * _CELLS_PER_RUN + calls * _CELLS_PER_CALL) * (
        len(loop.kernel.code) + len(loop.kernel.stores)
    )


class _Heat:
    def __init__(self) -> None:
        self.work = 0
        self.compiled: Callable[..., None] | None = None


class Kernels:
    def __init__(self, dtype: np.dtype, warm: bool = False) -> None:
        self._dtype, self._is_warm = dtype, warm
        self._heat: dict[Hashable, _Heat] = {}
        self._total_work = 0

    def heat_of(self, kernel: Hashable) -> _Heat:
        if len(self._heat) > _MAX_KERNELS:
            self._heat.clear()
        return self._heat.setdefault(kernel, _Heat())

    def is_hot_after(self, heat: _Heat, work: int, kernels: int = 1) -> bool:
        """Counts `work`, and tells whether it now pays to compile this many kernels."""
        heat.work += work
        self._total_work += work
        pays = heat.work >= HOT_WORK * kernels and self._total_work >= HOT_WORK * _FIRST_COMPILE_FACTOR
        return pays or self._is_warm

    def warm(self, heat: _Heat, loop: Loop) -> None:
        if self.is_hot_after(heat, work_of(loop)):
            from dslc.backends.cpu.jit import compile_loop

            heat.compiled = compile_loop(loop.kernel, self._dtype.name)


class FusedLoop:
    def __init__(self, host: Host, lop: Lop, loop: Loop) -> None:
        if loop.cells > _MAX_CELLS:
            raise ScriptError(f"this work is too large: it has {loop.cells:.3g} dense cells, and the limit is 1e13")
        self._host, self._lop, self._loop = host, lop, loop
        self._heat = host.kernels.heat_of(loop.kernel)
        self._reduced = [position for position, store in enumerate(loop.kernel.stores) if store.reduction]

        count = min(_MAX_CHUNKS, max(1, loop.cells // _CHUNK_CELLS))
        count -= count % 2 if count > 1 else 0
        reduced_cells = lop.results[self._reduced[0]].shape.cells if self._reduced else 0
        # Chunks that meet in one cell of a reduction each need a copy of it.
        meet = [bool(self._reduced) and not loop.store_strides[self._reduced[0]][axis] for axis in range(3)]
        suitable = [
            axis
            for axis in range(3)
            if loop.extents[axis] >= 2 * count and not (meet[axis] and reduced_cells * count * 16 > loop.cells)
        ]
        axis = suitable[0] if suitable else max(range(3), key=loop.extents.__getitem__)
        parts = pieces(loop.extents[axis], count, 16 if axis == 2 else 1)
        self._chunks = []
        for number, part in enumerate(parts):
            bounds = [(part.start, part.stop) if each == axis else (0, loop.extents[each]) for each in range(3)]
            self._chunks.append((*bounds[0], *bounds[1], *bounds[2], number * reduced_cells if meet[axis] else 0))
        self._partial_shape = (len(parts) if meet[axis] else 1, reduced_cells)

        strides = [stride for each in (*loop.load_strides, *loop.store_strides) for stride in each]
        self._strides = struct.pack(f"{len(strides)}q", *strides)
        self._pack = struct.Struct(f"{len(strides) // 3}Q{loop.kernel.numbers}d").pack

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        lop, loop = self._lop, self._loop
        results = []
        for position, (hop, store) in enumerate(zip(lop.results, loop.kernel.stores, strict=True)):
            if store.reduction:
                results.append(np.full(self._partial_shape, store.reduction.identity, np.float64))
            elif position in lop.overwrites:
                results.append(arrays[lop.overwrites[position]])
            else:
                results.append(self._host.empty(hop.shape, lop.orders[position]))

        if self._heat.compiled is None:
            self._host.kernels.warm(self._heat, loop)
        if (compiled := self._heat.compiled) is None:
            scalars = list(map(self._host.dtype.type, numbers))
            self._each_chunk(lambda chunk: run_tiled(loop, arrays, scalars, results, chunk, self._host.dtype))
        else:
            values = self._pack(*[array.ctypes.data for array in (*arrays, *results)], *numbers)
            self._each_chunk(lambda chunk: compiled(values, self._strides, *chunk))

        for position in self._reduced:
            partials, hop = results[position], lop.results[position]
            folded = getattr(partials, hop.op.name)(axis=0) if len(partials) > 1 else partials
            results[position] = folded.astype(self._host.dtype, copy=False).reshape(hop.shape)
        return results

    def _each_chunk(self, run: Callable[[tuple[int, ...]], None]) -> None:
        if len(self._chunks) == 1:
            run(self._chunks[0])
        else:
            self._host.threads.map(run, self._chunks)
