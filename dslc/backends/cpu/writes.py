"""Finds the memory that a loop fills when it writes a block into a matrix."""

from __future__ import annotations

from collections.abc import Sequence

from dslc.backends.cpu.resources import Resources
from dslc.backends.llvm.jit import address_of
from dslc.lops.loops import Loop
from dslc.lops.plan import Lop
from dslc.values.matrix import Array

NO_MARGINS = (0, 0, 0)


class BlockWrite:
    """A line is a row or a column, whichever is contiguous."""

    def __init__(self, host: Resources, lop: Lop, loop: Loop, has_whole_runs: bool) -> None:
        self._host, self._loop, self._order = host, loop, lop.orders[0]
        self._may_overwrite = bool(lop.overwrites)
        self._rereads = [at for at, slot in enumerate(lop.inputs[:-1]) if slot == lop.inputs[-1]]
        (hop,), way = lop.results, 1 if self._order == "C" else -1
        (self._lines, self._length), self._pitch = hop.inputs[1].shape[::way], hop.shape[::way][1]
        self._runs_are_lines = has_whole_runs and loop.kernel.fills_runs and loop.extents[-1] == self._length

    def memory(self, target: Array, numbers: Sequence[float], is_compiled: bool) -> tuple[Array, tuple[int, int, int]]:
        """The target, if it dies and the loop reads no cell of it but the one that it writes. Else a spare buffer.

        That gets the cells around the block, except the margins that compiled code is to copy while they are in cache.
        """
        loop, offsets = self._loop, self._loop.offsets(numbers)
        first, strides = offsets[-1], loop.store_strides[0]
        if self._may_overwrite and all(
            offsets[at] == first and loop.load_strides[at] == strides for at in self._rereads
        ):
            return target, NO_MARGINS
        spare, pitch, length = self._host.empty(target.shape, self._order), self._pitch, self._length
        old, new, left = target.ravel("K"), spare.ravel("K"), first % pitch
        top, bottom = first - left, first - left + self._lines * pitch
        new[:top], new[bottom:] = old[:top], old[bottom:]
        if is_compiled and self._runs_are_lines:
            size = spare.itemsize
            return spare, (address_of(target) - address_of(spare), left * size, (pitch - left - length) * size)
        for margin in (slice(left), slice(left + length, None)):
            new[top:bottom].reshape(-1, pitch)[:, margin] = old[top:bottom].reshape(-1, pitch)[:, margin]
        return spare, NO_MARGINS
