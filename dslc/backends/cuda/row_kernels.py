"""Joins fused loops over the same rows into one program, and launches it on any range of those rows."""

from __future__ import annotations

import struct
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dslc.backends.cuda.cuda_rows import Apply, Fold, Load, Number, RowProgram, Value, render_rows
from dslc.backends.cuda.source import THREADS, by_value
from dslc.lops.loops import Loop
from dslc.lops.plan import Stage
from dslc.lops.stages import by_rows
from dslc.ops.strides import Runs

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

_WARP = 32
_USUAL_CELLS, _MOST_CELLS = 8, 16  # of a row, in the registers of one thread


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


class _Chain:
    """The values of some stages. What several of them load or compute is there once."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.values: list[Value] = []
        self.arrays: list[tuple[int, int]] = []  # the slot of each, and its width if it is tall
        self.numbers: list[int] = []  # their slots
        self.sizes: list[int] = []
        self.made: dict[int, tuple[int, int]] = {}  # the value and the width of each result
        self._known: dict[Hashable, int] = {}
        for stage in stages:
            assert stage.lop.loop is not None
            self._add(stage, stage.lop.loop)

    def _add(self, stage: Stage, loop: Loop) -> None:
        numbers = list(map(self._number, stage.lop.numbers))
        values = [self._load(stage, loop, array) for array in range(len(loop.load_strides))] + numbers
        for op, operands in loop.kernel.code:
            values.append(self._value(Apply(op, tuple(values[each] for each in operands))))
        for slot, (at, _, reduction) in zip(stage.lop.outputs, loop.kernel.stores, strict=True):
            value = self._value(Fold(reduction, values[at])) if reduction and stage.columns else values[at]
            self.made[slot] = value, stage.widths.get(slot, 1)

    def _value(self, value: Value, key: Hashable = None) -> int:
        if (key := key or value) not in self._known:
            self._known[key] = len(self.values)
            self.values.append(value)
        return self._known[key]

    def _number(self, slot: int) -> int:
        self.numbers += [slot] * (slot not in self.numbers)
        return self._value(Number(self.numbers.index(slot)))

    def _load(self, stage: Stage, loop: Loop, array: int) -> int:
        if (slot := stage.lop.inputs[array]) in self.made:
            return self.made[slot][0]
        width, way = stage.widths.get(slot, 0), by_rows(loop, loop.load_strides[array])
        assert way is not None
        moves = zip(loop.shifts, loop.shift_strides, strict=True)
        shifts = tuple((stage.lop.numbers[shift.number], stride) for shift, stride in moves if shift.array == array)
        if (key := (slot, width or way, shifts)) in self._known:
            return self._known[key]
        if width:
            start, along = ("local * a.cols", "col") if width > 1 else ("local", "")
        else:
            terms = [f"(Index)a.numbers[{self.numbers.index(by)}] * {self._size(stride)}" for by, stride in shifts]
            start = " + ".join(terms + self._terms("row", way.rows)) or "0"
            along = " + ".join(self._terms("col", way.cols))
        self.arrays.append((slot, width))
        return self._value(Load(len(self.arrays) - 1, start, along), key)

    def _size(self, size: int) -> str:
        self.sizes.append(size)
        return f"a.sizes[{len(self.sizes) - 1}]"

    def _terms(self, index: str, runs: Runs) -> list[str]:
        """C for each digit of an index times its stride. Division is far cheaper in 32 bits."""
        terms = []
        for outer, (extent, stride) in reversed(list(enumerate(runs))):
            digit = index
            if outer:
                base = f"(unsigned){self._size(extent)}"
                digit, index = f"{index} % {base}", f"{index} / {base}"
            if stride:
                terms.append(f"(Index)({digit})" + ("" if stride == 1 else f" * {self._size(stride)}"))
        return terms


class RowKernel:
    """Stores those results that are `needed`. One that is folded over all rows is stored as a cell for each row."""

    def __init__(self, device: Device, stages: Sequence[Stage], needed: Collection[int]) -> None:
        self._device, self._chain = device, (chain := _Chain(stages))
        self._columns = columns = max(1, *(stage.columns for stage in stages))
        self._lanes = min(THREADS, max(min(_WARP, _power_of_two(columns)), _power_of_two(-(-columns // _USUAL_CELLS))))
        stored = {slot: each for slot, each in chain.made.items() if slot in needed}
        self._arrays = [*chain.arrays, *((slot, width) for slot, (_, width) in stored.items())]
        each = _MOST_CELLS if THREADS * _USUAL_CELLS < columns <= THREADS * _MOST_CELLS else _USUAL_CELLS
        stores = tuple((value, width > 1) for value, width in stored.values())
        self.program = RowProgram(tuple(chain.values), stores, len(chain.sizes), each, columns <= THREADS * each)
        self._pack = struct.Struct(f"{len(self._arrays)}Q{len(chain.numbers) + 1}d{len(chain.sizes) + 4}q").pack

    def __call__(self, origins: Mapping[int, int], numbers: Mapping[int, Any], first: int, stop: int) -> None:
        """`origins` has the address of row 0 for each slot."""
        device, chain, program, rows = self._device, self._chain, self.program, stop - first
        addresses = [origins[slot] + first * width * device.dtype.itemsize for slot, width in self._arrays]
        scalars = [numbers[slot] for slot in chain.numbers]
        packed = self._pack(*addresses, *scalars, 0, first, rows, self._columns, *chain.sizes, 0)
        # A block is whole warps, as they trade values.
        block_rows = max(_WARP // self._lanes, min(THREADS // self._lanes, _power_of_two(rows)))
        function = device.generated(program, lambda: render_rows(program, device.dtype.name))
        function((-(-rows // block_rows),), (self._lanes, block_rows), (by_value(packed),))
