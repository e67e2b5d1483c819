"""Renders a fused loop as LLVM IR.

The inner loop is written with explicit vectors, and every value is computed in the outermost loop that changes it.
So no optimiser has to run, and no fast-math flag is needed to vectorise a sum.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache

from dslc.backends.cpu.native.jobs import PARAMETERS
from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Function, Integer
from dslc.backends.llvm.vectors import CELL_BYTES, Vectors
from dslc.lops.loops import UNIT, Kernel, PerLoop, Store

_AHEAD = 2048  # bytes
_VAST_RUN = 4096  # cells, whose sum in float32 is still as good as a pairwise one, as each lane has its own


def _level(motion: PerLoop) -> int:
    """The innermost loop that moves an operand, or -1."""
    return max((axis for axis, how in enumerate(motion) if how), default=-1)


class _LoopRenderer:
    """Reductions accumulate in doubles, whatever the precision, except along one run that is not vast."""

    def __init__(
        self, kernel: Kernel, cell: str, whole_rows: bool, lanes: Sequence[int], is_vast: bool, cached: Collection[int]
    ) -> None:
        self.whole_rows, self.lanes, self.cached = whole_rows, lanes, cached
        self.kernel, self.cell, self.f = kernel, cell, Function(cell, PARAMETERS)
        self.summing = "double" if is_vast else cell
        self.inner = kernel.depth - 1
        *self.bounds, self.start, self.stop, self.offset = self.f.words("%bounds", 2 * kernel.depth + 1)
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
        self.strides = [f.words("%table", depth, first=depth * array) for array in range(arrays)]
        for position, (array, number) in enumerate(self.kernel.shifts, depth * arrays):
            count = f.convert(f.word("%values", arrays + number, float), float, int)
            self.addresses[array] = f.at(self.addresses[array], count, f.word("%table", position), self.types[array])
        for array, store in self.stores.items():
            if store.reduction:
                self.addresses[array] = f.at(self.addresses[array], self.offset, kind=self.types[array])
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
        with self.f.loop(self.bounds[2 * axis + 1], start=self.bounds[2 * axis]) as index:
            addresses = self._advanced(addresses, axis, index)
            self._compute(axis, self.one, self.values, addresses)
            if axis + 1 < self.inner:
                self._outer_loop(axis + 1, addresses)
            else:
                self._inner_loops(addresses)

    def _inner_loops(self, addresses: Sequence[str]) -> None:
        """Each takes what the one before it left, in shorter vectors."""
        first, sums = self.start, Vectors(self.f, self.lanes[0], self.summing)
        totals = [sums.constant(reduction.identity) for reduction in self.in_registers.values()]
        if self.kernel.fills_runs:
            first = self._first_aligned(addresses[-1])
            self._inner_loop(self.start, first, 1, [], addresses)
        for lanes in self.lanes:
            first, totals = self._inner_loop(first, self.stop, lanes, self._narrowed(totals, sums, lanes), addresses)
            sums = Vectors(self.f, lanes, self.summing)
        for array, total in zip(self.in_registers, self._narrowed(totals, sums, 1), strict=True):
            total = self.one.cast(total, self.summing, self.types[array])
            if self.whole_rows:
                self.one.store(total, addresses[array])
            else:
                _accumulate(Vectors(self.f, 1, "double"), self.stores[array], total, addresses[array])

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
        f, vectors, sums = self.f, Vectors(self.f, lanes), Vectors(self.f, lanes, self.summing)
        values, totals = {value: vectors.spread(name) for value, name in self.values.items()}, sums.carried(so_far)
        with f.loop(stop, totals, first, lanes) as index:
            addresses = self._advanced(addresses, self.inner, index)
            self._compute(self.inner, vectors, values, addresses)
            for array, motion in enumerate(self.motions):  # the processor loses track of many streams
                if lanes >= jit.MIN_LANES and motion[self.inner] == UNIT and array not in self.cached:
                    f.prefetch(f.at(addresses[array], _AHEAD, kind="i8"), cache=1)
            for array, store in self.stores.items():
                if store.reduction is None:
                    vectors.store(values[store.value], addresses[array], self._step(array, self.inner))
                    continue
                kind = self.summing if array in self.in_registers else "double"
                value = vectors.cast(values[store.value], self.cell, kind)
                if array in self.in_registers:
                    position = list(self.in_registers).index(array)
                    totals[position] = sums.apply(store.reduction.combine, [totals[position], value])
                else:
                    _accumulate(Vectors(f, lanes, kind), store, value, addresses[array])
        return index, totals

    def _narrowed(self, totals: Sequence[str], sums: Vectors, lanes: int) -> list[str]:
        pairs = zip(totals, self.in_registers.values(), strict=True)
        return [sums.fold(total, reduction.combine, lanes) for total, reduction in pairs]


def _accumulate(sums: Vectors, store: Store, value: str, address: str) -> None:
    assert store.reduction is not None
    sums.store(sums.apply(store.reduction.combine, [sums.load(address), value]), address)


@cache
def _entry(kernel: Kernel, cell: str, whole_rows: bool, lanes: tuple[int, ...], is_vast: bool, cached: PerLoop) -> int:
    return jit.entry_of(_LoopRenderer(kernel, cell, whole_rows, lanes, is_vast, cached).f.text())


def compile_loop(
    kernel: Kernel, cell: str, whole_rows: bool, inner: int, is_fixed: bool = False, cached: PerLoop = ()
) -> int:
    """Its bounds end with the offset of a chunk's copy of the reductions. The inner loop has up to `inner` turns.

    With `whole_rows`, each run of the inner loop finishes its reductions, and writes them like any other result.
    If that length `is_fixed`, then short rows get vectors that fit them. The arrays `cached` are not fetched ahead.
    """
    widest = jit.loop_lanes(cell, is_fixed or inner >= jit.LONG_RUN)
    lanes = [widest, 1]
    if is_fixed and inner < jit.LONG_RUN:
        rest = [1 << power for power in reversed(range(widest.bit_length())) if inner % widest & 1 << power]
        lanes = [widest] * (inner >= widest) + rest
    folds_runs = any(store.reduction and not store.motion[-1] for store in kernel.stores)
    return _entry(kernel, cell, whole_rows, tuple(lanes), folds_runs and cell == "float" and inner > _VAST_RUN, cached)
