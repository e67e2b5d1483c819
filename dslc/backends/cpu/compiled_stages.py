"""Consecutive stages of a group of row tiles, as a table of calls that machine code works through."""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from dslc.backends.cpu.llvm_loops import render_loop
from dslc.backends.cpu.llvm_tiles import DRIVER_PROTOTYPE, render_driver, render_product
from dslc.backends.cpu.tile_products import is_swapped, tile_product
from dslc.backends.llvm import jit
from dslc.backends.llvm.vectors import cell_of
from dslc.lops.loops import Loop
from dslc.lops.plan import Stage


class CompiledStages:
    """Each call finds its addresses and numbers in one list of words, whose addresses move on from tile to tile."""

    def __init__(self, stages: Sequence[Stage], scratch: Collection[int], tile: int, dtype: np.dtype) -> None:
        self._tile, self._cell = tile, cell_of(dtype.name)
        self._driver = DRIVER_PROTOTYPE(jit.entry_of(render_driver()))
        self._words: list[tuple[int, str | None]] = []  # a slot, and the memory order that its array must be given
        self._strides: list[Any] = []  # keeps alive what the table points to
        calls, steps, formats = [], [], ""
        for stage in stages:
            lop, widths, first_word = stage.lop, stage.widths, len(self._words)
            function, *rest = self._loop_call(stage, lop.loop) if lop.loop else self._product_call(stage)
            calls.append([function, first_word, *rest])
            for slot, order in self._words[first_word:]:
                moves = slot in widths and slot not in scratch and order is None
                steps.append(widths[slot] * dtype.itemsize if moves else 0)
                formats += "d" if slot in lop.numbers else "Q"
        self._calls, self._steps = np.array(calls, np.uint64), np.array(steps, np.uint64)
        self._formats = formats

    def _loop_call(self, stage: Stage, loop: Loop) -> list[int]:
        lop = stage.lop
        self._words += [(slot, None) for slot in (*lop.inputs, *lop.outputs, *lop.numbers)]
        self._strides.append(strides := np.array(loop.all_strides, np.int64))
        stores = zip(loop.kernel.stores, stage.tall_results, strict=True)
        whole_rows = any(store.reduction and tall for store, tall in stores)
        fixed, per_row = list(loop.extents), [0, 0, 0]
        fixed[loop.first_axis], per_row[loop.first_axis] = 0, loop.extents[loop.first_axis] // stage.rows
        function = jit.entry_of(render_loop(loop.kernel, self._cell, whole_rows, fixed[2] or None))
        return [function, strides.ctypes.data, *fixed, *per_row]

    def _product_call(self, stage: Stage) -> list[int]:
        shape = tile_product(stage)
        assert shape is not None
        left, right = reversed(stage.lop.inputs) if is_swapped(stage) else stage.lop.inputs
        order = None if shape.folds else "F" if shape.by_dots else "C"
        self._words += [(left, None), (right, order), (stage.lop.outputs[0], None)]
        return [jit.entry_of(render_product(shape, self._cell, jit.vector_bytes())), 0, 0, 0, 0, 1, 0, 0]

    def __call__(self, values: dict[int, Any], first_row: int) -> Callable[[int, int], None]:
        """The result must be called for consecutive ranges of rows, from `first_row` on."""
        held = [np.asarray(values[slot], order=order) if order else values[slot] for slot, order in self._words]  # type: ignore[call-overload]
        numbers = [each if kind == "d" else each.ctypes.data for each, kind in zip(held, self._formats, strict=True)]
        words = np.frombuffer(struct.pack(self._formats, *numbers), np.uint64) + self._steps * first_row
        held.append(words)
        tables = self._calls.ctypes.data, len(self._calls), words.ctypes.data, self._steps.ctypes.data, len(words)

        def run(start: int, stop: int, held: object = held) -> None:
            self._driver(*tables, stop - start, self._tile)

        return run
