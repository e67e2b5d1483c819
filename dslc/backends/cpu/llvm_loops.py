"""Renders a fused loop as LLVM IR.

The inner loop is written with explicit vectors, and every value is computed in the outermost loop that changes it.
So no optimiser has to run, and no fast-math flag is needed to vectorise a sum.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence

from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Function, Integer
from dslc.backends.llvm.vectors import CELL_BYTES, Vectors, cell_of
from dslc.lops.loops import UNIT, Kernel, PerLoop, Store

_AHEAD = 2048  # bytes


def parameters(depth: int) -> str:
    ranges = ", ".join(f"i64 %start{axis}, i64 %stop{axis}" for axis in range(depth))
    return f"ptr %values, ptr %strides, {ranges}, i64 %offset"


def _level(motion: PerLoop) -> int:
    """The innermost loop that moves an operand, or -1."""
    return max((axis for axis, how in enumerate(motion) if how), default=-1)


class _LoopRenderer:
    """Reductions accumulate in doubles, whatever the precision."""

    def __init__(self, kernel: Kernel, cell: str, whole_rows: bool, lanes: Sequence[int]) -> None:
        self.whole_rows, self.lanes = whole_rows, lanes
        self.kernel, self.cell, self.f = kernel, cell, Function(cell, parameters(kernel.depth))
        self.inner = kernel.depth - 1
        self.start, self.stop = f"%start{self.inner}", f"%stop{self.inner}"
        self.one = Vectors(self.f, 1)
        self.motions = [*kernel.loads, *(store.motion for store in kernel.stores)]
        self.types = [cell] * len(kernel.loads)
        self.types += ["double" if store.reduction and not whole_rows else cell for store in kernel.stores]
        self.stores = dict(enumerate(kernel.stores, len(kernel.loads)))
        self.in_registers = {
            array: store.reduction
            for array, store in self.stores.items()
            if store.reduction and not store.motion[self.inner]
        }
        self.levels = [*map(_level, kernel.loads), *[-1] * kernel.numbers]
        for instruction in kernel.code:
            self.levels.append(max(self.levels[operand] for operand in instruction.operands))
        self.values: dict[int, str] = {}

        self._read_arguments()
        self._compute(-1, self.one, self.values, self.addresses)
        self._outer_loop(0, self.addresses)

    def _read_arguments(self) -> None:
        f, arrays, depth = self.f, len(self.motions), self.kernel.depth
        self.addresses = f.words("%values", arrays, "ptr")
        self.strides = [f.words("%strides", depth, first=depth * array) for array in range(arrays)]
        for position, (array, number) in enumerate(self.kernel.shifts, depth * arrays):
            count = f.convert(f.word("%values", arrays + number, float), float, int)
            self.addresses[array] = f.at(self.addresses[array], count, f.word("%strides", position), self.types[array])
        for array, store in self.stores.items():
            if store.reduction:
                self.addresses[array] = f.at(self.addresses[array], "%offset", kind=self.types[array])
        for value, double in enumerate(f.words("%values", self.kernel.numbers, float, arrays), len(self.kernel.loads)):
            self.values[value] = self.one.cast(double, "double", self.cell)

    def _step(self, array: int, axis: int) -> Integer:
        how = self.motions[array][axis]
        return 1 if how == UNIT else self.strides[array][axis] if how else 0

    def _advanced(self, addresses: Sequence[str], axis: int, index: str) -> list[str]:
        return [self.f.at(at, index, self._step(array, axis), self.types[array]) for array, at in enumerate(addresses)]

    def _compute(self, level: int, vectors: Vectors, values: dict[int, str], addresses: Sequence[str]) -> None:
        for array in range(len(self.kernel.loads)):
            if self.levels[array] == level:
                values[array] = vectors.load(addresses[array], self._step(array, self.inner))
        for value, (op, operands) in enumerate(self.kernel.code, len(self.kernel.loads) + self.kernel.numbers):
            if self.levels[value] == level:
                values[value] = vectors.apply(op, [values[operand] for operand in operands])

    def _outer_loop(self, axis: int, addresses: Sequence[str]) -> None:
        with self.f.loop(f"%stop{axis}", start=f"%start{axis}") as index:
            addresses = self._advanced(addresses, axis, index)
            self._compute(axis, self.one, self.values, addresses)
            if axis + 1 < self.inner:
                self._outer_loop(axis + 1, addresses)
            else:
                self._inner_loops(addresses)

    def _inner_loops(self, addresses: Sequence[str]) -> None:
        """Each takes what the one before it left, in shorter vectors."""
        first, sums = self.start, Vectors(self.f, self.lanes[0], "double")
        totals = [sums.constant(reduction.identity) for reduction in self.in_registers.values()]
        if self.kernel.fills_runs:
            self._copy_margins(addresses[-1])
            first = self._first_aligned(addresses[-1])
            self._inner_loop(self.start, first, 1, [], addresses)
        for lanes in self.lanes:
            first, totals = self._inner_loop(first, self.stop, lanes, self._narrowed(totals, sums, lanes), addresses)
            sums = Vectors(self.f, lanes, "double")
        for array, total in zip(self.in_registers, self._narrowed(totals, sums, 1), strict=True):
            if self.whole_rows:
                self.one.store(self.one.cast(total, "double", self.cell), addresses[array])
            else:
                _accumulate(Vectors(self.f, 1, "double"), self.stores[array], total, addresses[array])

    def _copy_margins(self, run: str) -> None:
        """After the numbers come the bytes from the result to the old matrix, and those to copy at each end."""
        f = self.f
        distance, before, after = f.words("%values", 3, first=len(self.motions) + self.kernel.numbers)
        for start, size in ((f.at(run, f.integer("-", 0, before), kind="i8"), before), (f.at(run, self.stop), after)):
            f.copy_bytes(start, f.at(start, distance, kind="i8"), size)

    def _first_aligned(self, run: str) -> str:
        """Where the vectors of a run start. Stores that straddle cache lines are slower."""
        f = self.f
        address = f.convert(f.at(run, self.start), "ptr", int)
        cells = f.integer("u/", f.integer("-", 0, address), CELL_BYTES[self.cell])
        aligned = f.integer("+", self.start, f.integer("u%", cells, self.lanes[0]))
        return f.select(f.integer(">=", f.integer("-", self.stop, self.start), jit.LONG_RUN), int, aligned, self.start)

    def _inner_loop(
        self, first: str, stop: str, lanes: int, so_far: Sequence[str], addresses: Sequence[str]
    ) -> tuple[str, list[str]]:
        """Gives where it stopped, and the totals."""
        f, vectors, sums = self.f, Vectors(self.f, lanes), Vectors(self.f, lanes, "double")
        values, totals = {value: vectors.spread(name) for value, name in self.values.items()}, sums.carried(so_far)
        with f.loop(stop, totals, first, lanes) as index:
            addresses = self._advanced(addresses, self.inner, index)
            self._compute(self.inner, vectors, values, addresses)
            if lanes >= jit.MIN_LANES and self.kernel.fills_runs:  # the processor loses track of so many close streams
                for array, motion in enumerate(self.motions):
                    if motion[self.inner] == UNIT:
                        f.prefetch(f.at(addresses[array], _AHEAD, kind="i8"))
            for array, store in self.stores.items():
                if store.reduction is None:
                    vectors.store(values[store.value], addresses[array], self._step(array, self.inner))
                    continue
                value = vectors.cast(values[store.value], self.cell, "double")
                if array in self.in_registers:
                    position = list(self.in_registers).index(array)
                    totals[position] = sums.apply(store.reduction.combine, [totals[position], value])
                else:
                    _accumulate(sums, store, value, addresses[array])
        return index, totals

    def _narrowed(self, totals: Sequence[str], sums: Vectors, lanes: int) -> list[str]:
        pairs = zip(totals, self.in_registers.values(), strict=True)
        return [sums.fold(total, reduction.combine, lanes) for total, reduction in pairs]


def _accumulate(sums: Vectors, store: Store, value: str, address: str) -> None:
    assert store.reduction is not None
    sums.store(sums.apply(store.reduction.combine, [sums.load(address), value]), address)


def render_loop(kernel: Kernel, cell: str, whole_rows: bool, inner: int | None) -> str:
    """The function takes the addresses and numbers, the strides, the range of each loop, and a chunk's offset.

    With `whole_rows`, each run of the inner loop finishes its reductions, and writes them like any other result.
    If the inner loop always has the length `inner`, then short rows get vectors that fit them. A long length only
    chooses the widest vectors, and the function still serves any.
    """
    widest = jit.loop_lanes(cell, inner is not None and inner >= jit.LONG_RUN)
    lanes = [widest, 1]
    if inner is not None and inner < jit.LONG_RUN:
        rest = [1 << power for power in reversed(range(widest.bit_length())) if inner % widest & 1 << power]
        lanes = [widest] * (inner >= widest) + rest
    return _LoopRenderer(kernel, cell, whole_rows, lanes).f.text()


def compile_loop(kernel: Kernel, precision: str, has_long_runs: bool) -> Callable[..., None]:
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, *[ctypes.c_int64] * (2 * kernel.depth + 1))
    text = render_loop(kernel, cell_of(precision), False, jit.LONG_RUN if has_long_runs else None)
    return prototype(jit.entry_of(text))
