"""Writes LLVM IR: counted loops, and arithmetic on vectors."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence

import numpy as np

from dslc.backends.cpu.llvm_math import VECTORISED, Functions
from dslc.lops.formulas import Renderer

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


class Writer:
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

    def word(self, table: str, index: str | int, kind: str = "i64") -> str:
        """An entry of a table of 64-bit words."""
        address = self.let(f"getelementptr i64, ptr {table}, i64 {index}")
        return self.let(f"load {kind}, ptr {address}, align 1")

    def prefetch(self, address: str) -> None:
        """Any address will do."""
        self.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.do(f"call void @llvm.prefetch.p0(ptr {address}, i32 0, i32 2, i32 1)")

    def open_loop(self, name: str, first: str, stop: str, step: int, carried: Sequence[tuple[str, str]] = ()) -> str:
        """`carried` gives the type and first value of what passes from turn to turn, as %name.0, %name.1 and so on."""
        before = self.block
        self.do(f"br label %{name}")
        self.label(name)
        for suffix, (kind, value) in [("index", ("i64", first)), *enumerate(carried)]:
            self.do(f"%{name}.{suffix} = phi {kind} [{value}, %{before}], [%{name}.{suffix}.next, %{name}.latch]")
        self.do(f"%{name}.index.next = add i64 %{name}.index, {step}")
        fits = self.let(f"icmp sle i64 %{name}.index.next, {stop}")
        self.do(f"br i1 {fits}, label %{name}.body, label %{name}.end")
        self.label(f"{name}.body")
        return f"%{name}.index"

    def close_loop(self, name: str) -> None:
        self.do(f"br label %{name}.latch")
        self.label(f"{name}.latch")
        self.do(f"br label %{name}")
        self.label(f"{name}.end")

    def function(self, parameters: str) -> str:
        """The whole module, with all that was written as the body of @kernel."""
        header = f"define void @kernel({parameters}) nounwind {{"
        return "\n".join([*sorted(self.declarations), header, "entry:", *self.lines, "  ret void", "}"])


class Vectors:
    """Arithmetic on vectors of one length and type."""

    def __init__(self, writer: Writer, lanes: int, cell: str) -> None:
        self.writer, self.lanes, self.cell = writer, lanes, cell
        self.type = f"<{lanes} x {cell}>"
        self.truths, self.suffix = f"<{lanes} x i1>", f"v{lanes}f{32 if cell == 'float' else 64}"
        self.apply = Renderer(self.emit, self.constant).apply

    def constant(self, value: float) -> str:
        bits = struct.pack(">d", np.float32(value) if self.cell == "float" else value).hex()
        return f"<{', '.join([f'{self.cell} 0x{bits}'] * self.lanes)}>"

    def emit(self, primitive: str, operands: Sequence[str]) -> str:
        truths, let = self.truths, self.writer.let
        if primitive in _INSTRUCTIONS:
            return let(f"{_INSTRUCTIONS[primitive]} {self.type} {', '.join(operands)}")
        if primitive in _CONNECTIVES:
            return let(f"{_CONNECTIVES[primitive]} {truths} {', '.join(operands)}")
        if primitive in ("select", "number"):
            test, yes, no = operands if primitive == "select" else (*operands, self.constant(1), self.constant(0))
            return let(f"select {truths} {test}, {self.type} {yes}, {self.type} {no}")
        if primitive == "single":
            if (narrow := self.type.replace("double", "float")) == self.type:
                return operands[0]
            return let(f"fpext {narrow} {let(f'fptrunc {self.type} {operands[0]} to {narrow}')} to {self.type}")
        if primitive == "fmod":
            return self._remainder(*operands)
        if primitive in VECTORISED and self.type != self.cell:
            return getattr(Functions(self), primitive)(*operands)
        function = f"{self.type} @llvm.{primitive}.{self.suffix}"
        self.writer.declarations.add(f"declare {function}({', '.join([self.type] * len(operands))})")
        return let(f"call {function}({', '.join(f'{self.type} {operand}' for operand in operands)})")

    def _remainder(self, a: str, b: str) -> str:
        """frem calls the C library for each lane. It is skipped if every dividend is its own remainder."""
        writer = self.writer
        is_small = self.emit("<", [self.emit("fabs", [a]), self.emit("fabs", [b])])
        bits = writer.let(f"bitcast {self.truths} {is_small} to i{self.lanes}")
        all_small = writer.let(f"icmp eq i{self.lanes} {bits}, -1")
        name = f"remainder.{all_small.removeprefix('%')}"
        writer.do(f"br label %{name}")
        writer.label(name)
        writer.do(f"br i1 {all_small}, label %{name}.end, label %{name}.slow")
        writer.label(f"{name}.slow")
        reduced = writer.let(f"frem {self.type} {a}, {b}")
        writer.do(f"br label %{name}.end")
        writer.label(f"{name}.end")
        return writer.let(f"phi {self.type} [{a}, %{name}], [{reduced}, %{name}.slow]")

    def pick(self, vector: str, source: Vectors, lanes: Sequence[int]) -> str:
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.writer.let(f"shufflevector {source.type} {vector}, {source.type} poison, {mask}")

    def fold(self, vector: str, combine: Callable[[Vectors, Sequence[str]], str], lanes: int = 1) -> str:
        """Combines halves until this many lanes are left."""
        if self.lanes == lanes:
            return vector
        half = Vectors(self.writer, self.lanes // 2, self.cell)
        parts = [half.pick(vector, self, range(start, start + half.lanes)) for start in (0, half.lanes)]
        return half.fold(combine(half, parts), combine, lanes)

    def load(self, address: str) -> str:
        return self.writer.let(f"load {self.type}, ptr {address}, align 4")

    def store(self, vector: str, address: str) -> None:
        self.writer.do(f"store {self.type} {vector}, ptr {address}, align 4")
