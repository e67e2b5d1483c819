"""Renders a fused loop as LLVM IR.

The inner loop is written with explicit vectors, and every value is computed in the outermost loop that changes it.
So no optimiser has to run, and no fast-math flag is needed to vectorise a sum.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from dslc.lops.formulas import Renderer
from dslc.lops.loops import UNIT, Kernel, Store, Triple

_LANES = 8
_INNER = 2
_INSTRUCTIONS = {
    "+": "fadd",
    "-": "fsub",
    "*": "fmul",
    "/": "fdiv",
    "negate": "fneg",
    "<": "fcmp olt",
    "<=": "fcmp ole",
    ">": "fcmp ogt",
    ">=": "fcmp oge",
    "==": "fcmp oeq",
    "!=": "fcmp une",
}
_CONNECTIVES = {"&": "and", "|": "or", "^": "xor"}


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.block = "entry"

    def let(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.block = name


class _Vectors:
    """Arithmetic on vectors of one length and type."""

    def __init__(self, writer: _Writer, lanes: int, cell: str) -> None:
        self.writer, self.lanes, self.cell = writer, lanes, cell
        self.type = f"<{lanes} x {cell}>"
        self.apply = Renderer(self._emit, self.constant).apply

    def constant(self, value: float) -> str:
        bits = struct.pack(">d", np.float32(value) if self.cell == "float" else value).hex()
        return f"<{', '.join([f'{self.cell} 0x{bits}'] * self.lanes)}>"

    def _emit(self, primitive: str, operands: Sequence[str]) -> str:
        truths, let = f"<{self.lanes} x i1>", self.writer.let
        if primitive in _INSTRUCTIONS:
            return let(f"{_INSTRUCTIONS[primitive]} {self.type} {', '.join(operands)}")
        if primitive in _CONNECTIVES:
            return let(f"{_CONNECTIVES[primitive]} {truths} {', '.join(operands)}")
        if primitive in ("select", "number"):
            test, yes, no = operands if primitive == "select" else (*operands, self.constant(1), self.constant(0))
            return let(f"select {truths} {test}, {self.type} {yes}, {self.type} {no}")
        function = f"{self.type} @llvm.{primitive}.v{self.lanes}f{32 if self.cell == 'float' else 64}"
        self.writer.declarations.add(f"declare {function}({', '.join([self.type] * len(operands))})")
        return let(f"call {function}({', '.join(f'{self.type} {operand}' for operand in operands)})")

    def pick(self, vector: str, source: _Vectors, lanes: Sequence[int]) -> str:
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.writer.let(f"shufflevector {source.type} {vector}, {source.type} poison, {mask}")

    def load(self, address: str) -> str:
        return self.writer.let(f"load {self.type}, ptr {address}, align 4")

    def store(self, vector: str, address: str) -> None:
        self.writer.do(f"store {self.type} {vector}, ptr {address}, align 4")


def _level(motion: Triple) -> int:
    """The innermost loop that moves an operand, or -1."""
    return max((axis for axis in range(3) if motion[axis]), default=-1)


class _LoopRenderer:
    """Reductions accumulate in doubles, whatever the precision."""

    def __init__(self, kernel: Kernel, cell: str) -> None:
        self.kernel, self.cell, self.writer = kernel, cell, _Writer()
        self.one = _Vectors(self.writer, 1, cell)
        self.motions = [*kernel.loads, *(store.motion for store in kernel.stores)]
        self.types = [cell] * len(kernel.loads) + ["double" if store.reduction else cell for store in kernel.stores]
        self.stores = list(enumerate(kernel.stores, len(kernel.loads)))
        self.in_registers = [
            (array, store) for array, store in self.stores if store.reduction and not store.motion[_INNER]
        ]
        self.levels = [*map(_level, kernel.loads), *[-1] * kernel.numbers]
        for instruction in kernel.code:
            self.levels.append(max(self.levels[operand] for operand in instruction.operands))
        self.values: dict[int, str] = {}

        self._read_arguments()
        self._compute(-1, self.one, self.values, self.addresses)
        self._outer_loop(0, self.addresses)
        self.writer.do("ret void")

    def _word(self, table: str, index: int, kind: str) -> str:
        address = self.writer.let(f"getelementptr i64, ptr %{table}, i64 {index}")
        return self.writer.let(f"load {kind}, ptr {address}, align 1")

    def _read_arguments(self) -> None:
        arrays = range(len(self.motions))
        self.addresses = [self._word("values", array, "ptr") for array in arrays]
        self.strides = [[self._word("strides", 3 * array + axis, "i64") for axis in range(3)] for array in arrays]
        for array, store in self.stores:
            if store.reduction:
                self.addresses[array] = self._moved(array, self.addresses[array], "%offset")
        for number in range(self.kernel.numbers):
            value = self._word("values", len(arrays) + number, "<1 x double>")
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

    def _compute(self, level: int, vectors: _Vectors, values: dict[int, str], addresses: Sequence[str]) -> None:
        for array, motion in enumerate(self.kernel.loads):
            if self.levels[array] == level:
                contiguous = vectors.lanes == 1 or motion[_INNER] == UNIT
                values[array] = (
                    vectors.load(addresses[array]) if contiguous else self._gather(array, vectors, addresses[array])
                )
        for value, (op, operands) in enumerate(self.kernel.code, len(self.kernel.loads) + self.kernel.numbers):
            if self.levels[value] == level:
                values[value] = vectors.apply(op, [values[operand] for operand in operands])

    def _gather(self, array: int, vectors: _Vectors, address: str) -> str:
        vector = "poison"
        for lane in range(vectors.lanes):
            cell = self.writer.let(f"load {self.cell}, ptr {address}")
            vector = self.writer.let(f"insertelement {vectors.type} {vector}, {self.cell} {cell}, i32 {lane}")
            address = self._moved(array, address, self.strides[array][_INNER])
        return vector

    def _open_loop(self, name: str, first: str, stop: str, step: int, carried: Sequence[tuple[str, str]] = ()) -> str:
        """`carried` gives the type and first value of what passes from turn to turn, as %name.0, %name.1 and so on."""
        writer, before = self.writer, self.writer.block
        writer.do(f"br label %{name}")
        writer.label(name)
        for suffix, (kind, value) in [("index", ("i64", first)), *enumerate(carried)]:
            writer.do(f"%{name}.{suffix} = phi {kind} [{value}, %{before}], [%{name}.{suffix}.next, %{name}.latch]")
        writer.do(f"%{name}.index.next = add i64 %{name}.index, {step}")
        fits = writer.let(f"icmp sle i64 %{name}.index.next, {stop}")
        writer.do(f"br i1 {fits}, label %{name}.body, label %{name}.end")
        writer.label(f"{name}.body")
        return f"%{name}.index"

    def _close_loop(self, name: str) -> None:
        self.writer.do(f"br label %{name}.latch")
        self.writer.label(f"{name}.latch")
        self.writer.do(f"br label %{name}")
        self.writer.label(f"{name}.end")

    def _outer_loop(self, axis: int, addresses: Sequence[str]) -> None:
        name = f"loop{axis}"
        addresses = self._advanced(addresses, axis, self._open_loop(name, f"%start{axis}", f"%stop{axis}", 1))
        self._compute(axis, self.one, self.values, addresses)
        if axis + 1 < _INNER:
            self._outer_loop(axis + 1, addresses)
        else:
            self._inner_loops(addresses)
        self._close_loop(name)

    def _inner_loops(self, addresses: Sequence[str]) -> None:
        wide, sums, one_sum = (
            _Vectors(self.writer, *each) for each in ((_LANES, self.cell), (_LANES, "double"), (1, "double"))
        )
        spread = {value: wide.pick(name, self.one, [0] * _LANES) for value, name in self.values.items()}
        identities = [sums.constant(store.reduction.identity) for _, store in self.in_registers if store.reduction]
        totals = self._inner_loop("wide", "%start2", wide, sums, spread, identities, addresses)
        totals = [
            self._fold_lanes(store, total, sums) for (_, store), total in zip(self.in_registers, totals, strict=True)
        ]
        totals = self._inner_loop("rest", "%wide.index", self.one, one_sum, dict(self.values), totals, addresses)
        for (array, store), total in zip(self.in_registers, totals, strict=True):
            self._accumulate(store, total, one_sum, addresses[array])

    def _inner_loop(
        self,
        name: str,
        first: str,
        vectors: _Vectors,
        sums: _Vectors,
        values: dict[int, str],
        totals: Sequence[str],
        addresses: Sequence[str],
    ) -> list[str]:
        index = self._open_loop(name, first, "%stop2", vectors.lanes, [(sums.type, total) for total in totals])
        addresses = self._advanced(addresses, _INNER, index)
        self._compute(_INNER, vectors, values, addresses)
        carried = {array: f"%{name}.{number}" for number, (array, _) in enumerate(self.in_registers)}
        for array, store in self.stores:
            value = values[store.value]
            if store.reduction is None:
                vectors.store(value, addresses[array])
                continue
            value = self.writer.let(f"fpext {vectors.type} {value} to {sums.type}") if self.cell == "float" else value
            if array in carried:
                total = sums.apply(store.reduction.combine, [carried[array], value])
                self.writer.do(f"{carried[array]}.next = bitcast {sums.type} {total} to {sums.type}")
            else:
                self._accumulate(store, value, sums, addresses[array])
        self._close_loop(name)
        return list(carried.values())

    def _fold_lanes(self, store: Store, total: str, whole: _Vectors) -> str:
        assert store.reduction is not None
        while whole.lanes > 1:
            half = _Vectors(self.writer, whole.lanes // 2, "double")
            parts = [half.pick(total, whole, range(start, start + half.lanes)) for start in (0, half.lanes)]
            total, whole = half.apply(store.reduction.combine, parts), half
        return total

    def _accumulate(self, store: Store, value: str, sums: _Vectors, address: str) -> None:
        assert store.reduction is not None
        sums.store(sums.apply(store.reduction.combine, [sums.load(address), value]), address)


def render_loop(kernel: Kernel, precision: str) -> str:
    """The function takes the addresses and numbers, the strides, the range of each loop, and a chunk's offset."""
    writer = _LoopRenderer(kernel, "float" if precision == "float32" else "double").writer
    ranges = ", ".join(f"i64 %start{axis}, i64 %stop{axis}" for axis in range(3))
    header = f"define void @kernel(ptr %values, ptr %strides, {ranges}, i64 %offset) nounwind {{"
    return "\n".join([*sorted(writer.declarations), header, "entry:", *writer.lines, "}"])
