"""Renders a fused loop as LLVM IR.

The inner loop is written with explicit vectors, and every value is computed in the outermost loop that changes it.
So no optimiser has to run, and no fast-math flag is needed to vectorise a sum.
"""

from __future__ import annotations

from collections.abc import Sequence

from dslc.backends.cpu.llvm_text import Vectors, Writer
from dslc.lops.loops import UNIT, Kernel, PerLoop, Store

_LANES = 8
_SHORT_ROW = 128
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
        self.kernel, self.cell, self.writer = kernel, cell, Writer()
        self.inner = kernel.depth - 1
        self.one = Vectors(self.writer, 1, cell)
        self.motions = [*kernel.loads, *(store.motion for store in kernel.stores)]
        self.types = [cell] * len(kernel.loads)
        self.types += ["double" if store.reduction and not whole_rows else cell for store in kernel.stores]
        self.stores = list(enumerate(kernel.stores, len(kernel.loads)))
        self.in_registers = [
            (array, store) for array, store in self.stores if store.reduction and not store.motion[self.inner]
        ]
        self.levels = [*map(_level, kernel.loads), *[-1] * kernel.numbers]
        for instruction in kernel.code:
            self.levels.append(max(self.levels[operand] for operand in instruction.operands))
        self.values: dict[int, str] = {}

        self._read_arguments()
        self._compute(-1, self.one, self.values, self.addresses)
        self._outer_loop(0, self.addresses)

    def _read_arguments(self) -> None:
        arrays, depth = range(len(self.motions)), self.kernel.depth
        self.addresses = [self.writer.word("%values", array, "ptr") for array in arrays]
        self.strides = [
            [self.writer.word("%strides", depth * array + axis) for axis in range(depth)] for array in arrays
        ]
        for position, (array, number) in enumerate(self.kernel.shifts, depth * len(arrays)):
            count = self.writer.let(
                f"fptosi double {self.writer.word('%values', len(arrays) + number, 'double')} to i64"
            )
            cells = self.writer.let(f"mul i64 {count}, {self.writer.word('%strides', position)}")
            self.addresses[array] = self._moved(array, self.addresses[array], cells)
        for array, store in self.stores:
            if store.reduction:
                self.addresses[array] = self._moved(array, self.addresses[array], "%offset")
        for number in range(self.kernel.numbers):
            value = self.writer.word("%values", len(arrays) + number, "<1 x double>")
            value = self.writer.let(f"fptrunc <1 x double> {value} to <1 x float>") if self.cell == "float" else value
            self.values[len(self.kernel.loads) + number] = value

    def _moved(self, array: int, address: str, cells: str) -> str:
        return self.writer.let(f"getelementptr {self.types[array]}, ptr {address}, i64 {cells}")

    def _advanced(self, addresses: Sequence[str], axis: int, index: str) -> list[str]:
        advanced = list(addresses)
        for array, motion in enumerate(self.motions):
            if motion[axis]:
                cells = (
                    index if motion[axis] == UNIT else self.writer.let(f"mul i64 {index}, {self.strides[array][axis]}")
                )
                advanced[array] = self._moved(array, addresses[array], cells)
        return advanced

    def _compute(self, level: int, vectors: Vectors, values: dict[int, str], addresses: Sequence[str]) -> None:
        for array, motion in enumerate(self.kernel.loads):
            if self.levels[array] == level:
                contiguous = vectors.lanes == 1 or motion[self.inner] == UNIT
                values[array] = (
                    vectors.load(addresses[array]) if contiguous else self._gather(array, vectors, addresses[array])
                )
        for value, (op, operands) in enumerate(self.kernel.code, len(self.kernel.loads) + self.kernel.numbers):
            if self.levels[value] == level:
                values[value] = vectors.apply(op, [values[operand] for operand in operands])

    def _gather(self, array: int, vectors: Vectors, address: str) -> str:
        vector = "poison"
        for lane in range(vectors.lanes):
            cell = self.writer.let(f"load {self.cell}, ptr {address}")
            vector = self.writer.let(f"insertelement {vectors.type} {vector}, {self.cell} {cell}, i32 {lane}")
            address = self._moved(array, address, self.strides[array][self.inner])
        return vector

    def _store(self, array: int, vectors: Vectors, vector: str, address: str) -> None:
        if vectors.lanes == 1 or self.motions[array][self.inner] == UNIT:
            vectors.store(vector, address)
            return
        for lane in range(vectors.lanes):
            self.one.store(self.one.pick(vector, vectors, [lane]), address)
            address = self._moved(array, address, self.strides[array][self.inner])

    def _outer_loop(self, axis: int, addresses: Sequence[str]) -> None:
        name = f"loop{axis}"
        addresses = self._advanced(addresses, axis, self.writer.open_loop(name, f"%start{axis}", f"%stop{axis}", 1))
        self._compute(axis, self.one, self.values, addresses)
        if axis + 1 < self.inner:
            self._outer_loop(axis + 1, addresses)
        else:
            self._inner_loops(addresses)
        self.writer.close_loop(name)

    def _inner_loops(self, addresses: Sequence[str]) -> None:
        """Each takes what the one before it left, in shorter vectors."""
        first, sums = f"%start{self.inner}", Vectors(self.writer, self.lanes[0], "double")
        totals = [sums.constant(store.reduction.identity) for _, store in self.in_registers if store.reduction]
        if self.kernel.fills_runs:
            self._copy_margins(addresses[-1])
            aligned = self._first_aligned(addresses[-1])
            self._inner_loop("ragged", first, aligned, self.one, sums, dict(self.values), [], addresses)
            first = aligned
        for lanes in self.lanes:
            totals, sums = self._narrowed(totals, sums, lanes), Vectors(self.writer, lanes, "double")
            vectors = Vectors(self.writer, lanes, self.cell)
            spread = {value: vectors.pick(name, self.one, [0] * lanes) for value, name in self.values.items()}
            totals = self._inner_loop(
                f"lanes{lanes}", first, f"%stop{self.inner}", vectors, sums, spread, totals, addresses
            )
            first = f"%lanes{lanes}.index"
        totals, one_sum = self._narrowed(totals, sums, 1), Vectors(self.writer, 1, "double")
        for (array, store), total in zip(self.in_registers, totals, strict=True):
            if self.whole_rows:
                narrow = self.cell == "float"
                total = self.writer.let(f"fptrunc {one_sum.type} {total} to {self.one.type}") if narrow else total
                self.one.store(total, addresses[array])
            else:
                self._accumulate(store, total, one_sum, addresses[array])

    def _copy_margins(self, run: str) -> None:
        """After the numbers come the bytes from the result to the old matrix, and those to copy at each end."""
        writer, first = self.writer, len(self.motions) + self.kernel.numbers
        distance, before, after = (writer.word("%values", first + word) for word in range(3))
        starts = [writer.let(f"getelementptr i8, ptr {run}, i64 {writer.let(f'sub i64 0, {before}')}")]
        starts.append(self._moved(-1, run, f"%stop{self.inner}"))
        writer.declarations.add("declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)")
        for start, size in zip(starts, (before, after), strict=True):
            old = writer.let(f"getelementptr i8, ptr {start}, i64 {distance}")
            writer.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {start}, ptr {old}, i64 {size}, i1 false)")

    def _first_aligned(self, run: str) -> str:
        """Where the vectors of a run start. Stores that straddle cache lines are slower."""
        let = self.writer.let
        start, stop = f"%start{self.inner}", f"%stop{self.inner}"
        address = let(f"ptrtoint ptr {self._moved(-1, run, start)} to i64")
        cells = let(f"lshr i64 {let(f'sub i64 0, {address}')}, {2 if self.cell == 'float' else 3}")
        aligned = let(f"add i64 {start}, {let(f'and i64 {cells}, {_LANES - 1}')}")
        is_long = let(f"icmp sge i64 {let(f'sub i64 {stop}, {start}')}, {_SHORT_ROW}")
        return let(f"select i1 {is_long}, i64 {aligned}, i64 {start}")

    def _inner_loop(
        self,
        name: str,
        first: str,
        stop: str,
        vectors: Vectors,
        sums: Vectors,
        values: dict[int, str],
        totals: Sequence[str],
        addresses: Sequence[str],
    ) -> list[str]:
        index = self.writer.open_loop(name, first, stop, vectors.lanes, [(sums.type, total) for total in totals])
        addresses = self._advanced(addresses, self.inner, index)
        self._compute(self.inner, vectors, values, addresses)
        if vectors.lanes == _LANES and self.kernel.fills_runs:  # the processor loses track of so many close streams
            for array, motion in enumerate(self.motions):
                if motion[self.inner] == UNIT:
                    self.writer.prefetch(self.writer.let(f"getelementptr i8, ptr {addresses[array]}, i64 {_AHEAD}"))
        carried = {array: f"%{name}.{number}" for number, (array, _) in enumerate(self.in_registers)}
        for array, store in self.stores:
            value = values[store.value]
            if store.reduction is None:
                self._store(array, vectors, value, addresses[array])
                continue
            value = self.writer.let(f"fpext {vectors.type} {value} to {sums.type}") if self.cell == "float" else value
            if array in carried:
                total = sums.apply(store.reduction.combine, [carried[array], value])
                self.writer.do(f"{carried[array]}.next = bitcast {sums.type} {total} to {sums.type}")
            else:
                self._accumulate(store, value, sums, addresses[array])
        self.writer.close_loop(name)
        return list(carried.values())

    def _narrowed(self, totals: Sequence[str], sums: Vectors, lanes: int) -> list[str]:
        combiners = [store.reduction.combine for _, store in self.in_registers if store.reduction]
        return [
            sums.fold(total, lambda half, parts, op=op: half.apply(op, parts), lanes)  # type: ignore[misc]
            for total, op in zip(totals, combiners, strict=True)
        ]

    def _accumulate(self, store: Store, value: str, sums: Vectors, address: str) -> None:
        assert store.reduction is not None
        sums.store(sums.apply(store.reduction.combine, [sums.load(address), value]), address)


def render_loop(kernel: Kernel, precision: str, whole_rows: bool = False, inner: int | None = None) -> str:
    """The function takes the addresses and numbers, the strides, the range of each loop, and a chunk's offset.

    With `whole_rows`, each run of the inner loop finishes its reductions, and writes them like any other result.
    If the inner loop always has the length `inner`, then short rows get vectors that fit them.
    """
    lanes = [_LANES, 1]
    if inner is not None and inner < _SHORT_ROW:
        lanes = [_LANES] * (inner >= _LANES) + [each for each in (4, 2, 1) if inner & each]
    renderer = _LoopRenderer(kernel, "float" if precision == "float32" else "double", whole_rows, lanes)
    return renderer.writer.function(parameters(kernel.depth))
