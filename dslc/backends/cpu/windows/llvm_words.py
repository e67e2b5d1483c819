"""Writes LLVM functions that take one table of 64-bit words: addresses, then sizes and strides in cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dslc.backends.cpu.llvm_text import Vectors, Writer


class WordFunction(Writer):
    def __init__(self, cell: str) -> None:
        super().__init__()
        self.cell = cell
        self._arguments = 0

    def words(self, table: str, count: int, kind: str = "i64", first: int = 0) -> list[str]:
        return [self.word(table, first + number, kind) for number in range(count)]

    def arguments(self, count: int, kind: str = "i64") -> list[str]:
        self._arguments += count
        return self.words("%words", count, kind, self._arguments - count)

    def integer(self, operation: str, a: object, b: object) -> str:
        return self.let(f"{operation} i64 {a}, {b}")

    def index(self, row: object, length: object, column: object) -> str:
        """Of a cell among rows of that length."""
        return self.integer("add", self.integer("mul", row, length), column)

    def runs(self, count: object, length: int) -> str:
        """How many runs of that length hold `count` cells."""
        return self.integer("udiv", self.integer("add", count, length - 1), length)

    def least(self, a: object, b: object) -> str:
        return self.let(f"select i1 {self.integer('icmp slt', a, b)}, i64 {a}, i64 {b}")

    def at(self, address: str, index: object, stride: object = 1) -> str:
        return self.let(f"getelementptr {self.cell}, ptr {address}, i64 {self.integer('mul', index, stride)}")

    @contextmanager
    def loop(self, stop: object, carried: list[str] | None = None, types: Sequence[str] = ()) -> Iterator[str]:
        """The body reads and replaces the entries of `carried`, which hold the final values afterwards."""
        name, carried = f"loop{len(self.lines)}", carried if carried is not None else []
        index = self.open_loop(name, "0", str(stop), 1, list(zip(types, carried, strict=True)))
        carried[:] = entering = [f"%{name}.{number}" for number in range(len(carried))]
        yield index
        for phi, value, kind in zip(entering, carried, types, strict=True):
            self.do(f"{phi}.next = bitcast {kind} {value} to {kind}")
        self.close_loop(name)
        carried[:] = entering

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        name = f"when{len(self.lines)}"
        self.do(f"br i1 {condition}, label %{name}, label %{name}.end")
        self.label(name)
        yield
        self.do(f"br label %{name}.end")
        self.label(f"{name}.end")

    def splat(self, vectors: Vectors, address: str) -> str:
        one = Vectors(self, 1, self.cell)
        return vectors.pick(one.load(address), one, [0] * vectors.lanes)

    def first_lanes(self, lanes: str, width: int) -> str:
        """A mask of `width` lanes, with its type."""
        kind, numbers = f"<{width} x i32>", ", ".join(f"i32 {lane}" for lane in range(width))
        count = self.let(f"insertelement {kind} poison, i32 {self.let(f'trunc i64 {lanes} to i32')}, i32 0")
        counts = self.let(f"shufflevector {kind} {count}, {kind} poison, {kind} zeroinitializer")
        return f"<{width} x i1> {self.let(f'icmp slt {kind} <{numbers}>, {counts}')}"

    def _masked(self, result: str, name: str, vectors: Vectors, arguments: Sequence[str]) -> str:
        function = f"{result} @llvm.masked.{name}.{vectors.suffix}.p0"
        self.declarations.add(f"declare {function}({', '.join(each.rpartition(' ')[0] for each in arguments)})")
        call = f"call {function}({', '.join(arguments)})"
        if result != "void":
            return self.let(call)
        self.do(call)
        return ""

    def load_lanes(self, vectors: Vectors, address: str, mask: str) -> str:
        """The other lanes are 0, and their memory is not touched."""
        arguments = [f"ptr {address}", "i32 4", mask, f"{vectors.type} zeroinitializer"]
        return self._masked(vectors.type, "load", vectors, arguments)

    def store_lanes(self, vectors: Vectors, stores: Sequence[tuple[str, str]], lanes: str) -> None:
        """Stores the first lanes of each value at its address. Masked stores are slow, so whole vectors avoid them."""
        with self.when(self.integer("icmp eq", lanes, vectors.lanes)):
            for value, address in stores:
                vectors.store(value, address)
        with self.when(self.integer("icmp ne", lanes, vectors.lanes)):
            mask = self.first_lanes(lanes, vectors.lanes)
            for value, address in stores:
                arguments = [f"{vectors.type} {value}", f"ptr {address}", "i32 4", mask]
                self._masked("void", "store", vectors, arguments)

    def row_of(self, table: str, index: object, length: int) -> str:
        return self.let(f"getelementptr [{length} x i64], ptr {table}, i64 {index}")

    def text(self) -> str:
        return self.function("ptr %words")
