"""Arithmetic on vectors of one length and type, and their way to and from memory."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from dslc.backends.llvm.elementary import LANE_BY_LANE, VECTORISED, Elementary
from dslc.backends.llvm.function import LIKELY, Carried, Function, Integer, in_every_lane, vector_type
from dslc.lops.formulas import CONNECTIVES, Renderer, primitives_of
from dslc.ops.cell import CellOp

CELL_BYTES = {"double": 8, "float": 4}
_INSTRUCTIONS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv", "negate": "fneg", "==": "fcmp oeq"}
_INSTRUCTIONS |= {"<": "fcmp olt", "<=": "fcmp ole", ">": "fcmp ogt", ">=": "fcmp oge", "!=": "fcmp une"}


def cell_of(precision: str) -> str:
    return "float" if precision == "float32" else "double"


@cache
def cost_of(op: CellOp) -> int:
    """In plain primitives on whole vectors."""
    return sum(1000 if each in LANE_BY_LANE else VECTORISED.get(each, 1) for each in primitives_of(op))


def _listed(kind: str, values: Iterable[int]) -> str:
    return f"<{', '.join(f'{kind} {value}' for value in values)}>"


class Vectors:
    def __init__(self, function: Function, lanes: int, cell: str | None = None, c_library: bool = False) -> None:
        """With `c_library`, the elementary functions call it. Otherwise they give the same at any number of lanes."""
        self._f, self.lanes, self.cell, self._c_library = function, lanes, cell or function.cell, c_library
        self.type, self._truths = vector_type(lanes, self.cell), vector_type(lanes, "i1")
        self._suffix = f"v{lanes}" * (lanes > 1) + f"f{8 * CELL_BYTES[self.cell]}"
        self._renderer = Renderer(self.emit, self.constant)
        self._likely: set[str] = set()  # tests that a number is not NaN. As branches, they delay no chain of scalars

    def constant(self, value: float) -> str:
        bits = struct.pack(">d", np.float32(value) if self.cell == "float" else value).hex()
        return in_every_lane(self.lanes, self.cell, f"0x{bits}")

    def carried(self, values: Iterable[str]) -> Carried:
        return Carried(self.type, values)

    def apply(self, op: CellOp, operands: Sequence[str]) -> str:
        return self._renderer.apply(op, operands)

    def emit(self, primitive: str, operands: Sequence[str]) -> str:
        """A primitive of the formulas, or an intrinsic such as "fmuladd"."""
        f = self._f
        if primitive in _INSTRUCTIONS:
            result = f.let(f"{_INSTRUCTIONS[primitive]} {self.type} {', '.join(operands)}")
            if primitive == "==" and operands[0] == operands[1] and self.lanes == 1:
                self._likely.add(result)
            return result
        if primitive in CONNECTIVES:
            return f.integer(primitive, operands[0], operands[1], self._truths)
        if primitive in ("select", "number"):
            test, yes, no = operands if primitive == "select" else (*operands, self.constant(1), self.constant(0))
            hint = LIKELY * (test in self._likely)
            return f.let(f"select {self._truths} {test}, {self.type} {yes}, {self.type} {no}{hint}")
        if primitive == "single":
            return self.cast(self.cast(operands[0], self.cell, "float"), "float", self.cell)
        if primitive == "fmod":
            return self._remainder(*operands)
        if primitive == "pow" and self.cell == "float" and not self._c_library:
            base, exponent = (self.cast(each, "float", "double") for each in operands)
            doubles = Elementary(f, self.lanes, "double", Vectors(f, self.lanes, "double")._renderer)
            return self.cast(doubles.pow(base, exponent, is_for_floats=True), "double", "float")
        if primitive in VECTORISED and not self._c_library:
            return getattr(Elementary(f, self.lanes, self.cell, self._renderer), primitive)(*operands)
        return f.call(self.type, f"@llvm.{primitive}.{self._suffix}", *[(self.type, each) for each in operands])

    def cos_and_sin(self, angle: str) -> tuple[str, str]:
        return Elementary(self._f, self.lanes, self.cell, self._renderer).cos_and_sin(angle)

    def _remainder(self, a: str, b: str) -> str:
        """frem calls the C library for each lane. It is skipped if every dividend is its own remainder."""
        f, packed = self._f, f"i{self.lanes}"
        is_small = self.emit("<", [self.emit("fabs", [a]), self.emit("fabs", [b])])
        bits, before = f.let(f"bitcast {self._truths} {is_small} to {packed}"), f.block
        with f.when(f.integer("!=", bits, -1, packed)):
            reduced, slow = f.let(f"frem {self.type} {a}, {b}"), f.block
        return f.let(f"phi {self.type} [{a}, %{before}], [{reduced}, %{slow}]")

    def cast(self, vector: str, cell: str, wanted: str) -> str:
        """From one precision to another, at this number of lanes."""
        if cell == wanted:
            return vector
        source, target = vector_type(self.lanes, cell), vector_type(self.lanes, wanted)
        return self._f.let(f"{'fpext' if cell == 'float' else 'fptrunc'} {source} {vector} to {target}")

    def add_dot(self, number: str, a: str, b: str) -> str:
        """The number plus the dot product, summed in any order."""
        if self.lanes == 1:
            return self.emit("fmuladd", [a, b, number])
        terms = (self.cell, number), (self.type, self._f.let(f"fmul contract {self.type} {a}, {b}"))
        return self._f.call(self.cell, f"@llvm.vector.reduce.fadd.{self._suffix}", *terms, flags="reassoc contract")

    # Lanes

    def spread(self, number: str, kind: str | None = None) -> str:
        if self.lanes == 1:
            return number
        vector = vector_type(self.lanes, kind := kind or self.cell)
        first = self._f.let(f"insertelement {vector} poison, {kind} {number}, i32 0")
        return self._f.let(f"shufflevector {vector} {first}, {vector} poison, <{self.lanes} x i32> zeroinitializer")

    def part(self, vector: str, first: int, lanes: int = 1) -> str:
        if lanes == self.lanes:
            return vector
        if lanes == 1:
            return self._f.let(f"extractelement {self.type} {vector}, i32 {first}")
        chosen = f"<{lanes} x i32> {_listed('i32', range(first, first + lanes))}"
        return self._f.let(f"shufflevector {self.type} {vector}, {self.type} poison, {chosen}")

    def fold(self, vector: str, op: CellOp, lanes: int = 1) -> str:
        """Combines halves until this many lanes are left."""
        if self.lanes == lanes:
            return vector
        half = Vectors(self._f, self.lanes // 2, self.cell)
        return half.fold(half.apply(op, [self.part(vector, first, half.lanes) for first in (0, half.lanes)]), op, lanes)

    def transposed(self, square: Sequence[str]) -> list[str]:
        """Of as many vectors as each has lanes. Every round swaps the blocks off the diagonal, at twice the size."""
        square, lanes = list(square), range(self.lanes)
        for size in (1 << power for power in range(self.lanes.bit_length() - 1)):
            lower = _listed("i32", (lane + (self.lanes - size) * bool(lane & size) for lane in lanes))
            upper = _listed("i32", (lane + (self.lanes if lane & size else size) for lane in lanes))
            for row in (row for row in lanes if not row & size):
                pair = f"{self.type} {square[row]}, {self.type} {square[row + size]}, <{self.lanes} x i32>"
                square[row], square[row + size] = (
                    self._f.let(f"shufflevector {pair} {each}") for each in (lower, upper)
                )
        return square

    def any_lane(self, truths: str) -> str:
        packed = f"i{self.lanes}"
        return self._f.integer("!=", self._f.let(f"bitcast {self._truths} {truths} to {packed}"), 0, packed)

    def first_lanes(self, count: Integer) -> str:
        """A mask: truth values that hold in so many lanes."""
        if isinstance(count, int):
            return _listed("i1", (int(lane < count) for lane in range(self.lanes)))
        counts = self.spread(self._f.convert(count, int, "i32"), "i32")
        return self._f.integer("<", _listed("i32", range(self.lanes)), counts, vector_type(self.lanes, "i32"))

    # Memory

    def _addresses(self, address: str, step: Integer) -> Iterator[str]:
        for lane in range(self.lanes):
            yield (address := self._f.at(address, step if lane else 0, kind=self.cell))

    def load(self, address: str, step: Integer = 1) -> str:
        """Cells that are `step` apart. A step of 0 repeats one."""
        if self.lanes == 1 or step == 1:
            return self._f.let(f"load {self.type}, ptr {address}, align 4")
        if step == 0:
            return self.spread(self._f.load(self.cell, address))
        return self.gather(self._addresses(address, step))

    def gather(self, addresses: Iterable[str]) -> str:
        vector = "poison"
        for lane, address in enumerate(addresses):
            cell = self._f.load(self.cell, address)
            vector = self._f.let(f"insertelement {self.type} {vector}, {self.cell} {cell}, i32 {lane}")
        return vector

    def store(self, vector: str, address: str, step: Integer = 1) -> None:
        if self.lanes == 1 or step == 1:
            self._f.do(f"store {self.type} {vector}, ptr {address}, align 4")
            return
        for lane, place in enumerate(self._addresses(address, step)):
            self._f.store(self.cell, self.part(vector, lane), place)

    def load_lanes(self, address: str, mask: str) -> str:
        """The other lanes are 0, and their memory is not touched."""
        arguments = ("ptr", address), ("i32", 4), (self._truths, mask), (self.type, "zeroinitializer")
        return self._f.call(self.type, f"@llvm.masked.load.{self._suffix}.p0", *arguments)

    def store_lanes(self, stores: Sequence[tuple[str, str]], count: str) -> None:
        """Stores the first lanes of each vector at its address. Masked stores are slow, so whole vectors avoid them."""
        f = self._f
        with f.when(f.integer("==", count, self.lanes)):
            for vector, address in stores:
                self.store(vector, address)
        with f.when(f.integer("!=", count, self.lanes)):
            mask = self.first_lanes(count)
            for vector, address in stores:
                self.store_masked(vector, address, mask)

    def store_masked(self, vector: str, address: str, mask: str) -> None:
        arguments = (self.type, vector), ("ptr", address), ("i32", 4), (self._truths, mask)
        self._f.call("void", f"@llvm.masked.store.{self._suffix}.p0", *arguments)
