"""One function under construction: its control flow, its 64-bit words and its integer arithmetic.

The function takes a table of words, through which it meets Python, and an arena for small matrices. It gives the
number of the exit that it took. Values are named by their text in the IR, and their kinds by Python's types.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from dslc.backends.cpu.llvm_text import Vectors, Writer
from dslc.backends.cpu.whole_loops import signals
from dslc.lops.formulas import COMPARISONS

WORK_WORD, FIRST_FREE_WORD = signals.WORDS, signals.WORDS + 1
_WORK_BETWEEN_PAUSES = 1 << 18
_TYPES = {int: "i64", float: "double", bool: "i1"}
_ON_INTEGERS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "sdiv",
    "%": "srem",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "shl",
    ">>": "ashr",
    **dict(zip(COMPARISONS, [f"icmp {test}" for test in ("slt", "sle", "sgt", "sge", "eq", "ne")], strict=True)),
}
_CONVERSIONS = {
    (int, float): "sitofp i64 {} to double",
    (bool, float): "uitofp i1 {} to double",
    (float, int): "fptosi double {} to i64",
    (bool, int): "zext i1 {} to i64",
    (float, bool): "fcmp une double {}, 0.0",
    (int, bool): "icmp ne i64 {}, 0",
}


class Extent(int):
    """A size that only the run knows, from 1 up to a limit.

    As an int it equals any other extent and no real size, so shape rules work on it, but arithmetic means nothing.
    """

    name: str
    limit: int

    def __new__(cls, name: str, limit: int) -> Extent:
        extent = super().__new__(cls, 2**64)
        extent.name, extent.limit = name, limit
        return extent

    def __str__(self) -> str:
        return self.name


class Slot(NamedTuple):
    """A place for a value that differs by path. The optimiser makes it a register."""

    address: str
    type: str


class Code(Writer):
    def __init__(self) -> None:
        super().__init__()
        self._entry: list[str] = []
        self._words: dict[int, str] = {}  # their addresses
        self._names = 0
        self.doubles = Reals(self, "double")
        self._work, self._next_check = self.slot(int), self.slot(int)
        self.put(self._work, 0)
        self.put(self._next_check, _WORK_BETWEEN_PAUSES)

    def text(self) -> str:
        header = "define internal i64 @turns(ptr noalias %words, ptr noalias align 64 %arena) nounwind {"
        seldom = '!0 = !{!"branch_weights", i32 10000, i32 1}'
        return "\n".join(
            [*sorted(self.declarations), header, *self._entry, *self.lines, "}", signals.AROUND_TURNS, seldom]
        )

    def fresh_name(self) -> str:
        self._names += 1
        return f"n{self._names}"

    def let(self, instruction: str, on_entry: bool = False) -> str:
        name = f"%{self.fresh_name()}"
        (self._entry if on_entry else self.lines).append(f"{name} = {instruction}")
        return name

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, truth: str, mostly_true: bool = False) -> tuple[str, str]:
        """Gives the labels of the two ways, which are yet to be placed."""
        yes, no = self.fresh_name(), self.fresh_name()
        self.do(f"br i1 {truth}, label %{yes}, label %{no}{', !prof !0' * mostly_true}")
        return yes, no

    @contextmanager
    def unless(self, truth: str) -> Iterator[None]:
        """The code inside seldom runs, and must leave the function."""
        onward, seldom = self.branch(truth, mostly_true=True)
        self.label(seldom)
        yield
        self.label(onward)

    @contextmanager
    def counting(self, stop: str | int, step: int = 1, start: str = "0") -> Iterator[str]:
        """A loop whose length is a multiple of the step."""
        if (start, stop) == ("0", step):
            yield "0"
            return
        counter, head = self.slot(int), self.fresh_name()
        self.put(counter, start)
        self.jump(head)
        self.label(head)
        index = self.get(counter)
        body, end = self.branch(self.integer("<", index, stop))
        self.label(body)
        yield index
        self.put(counter, self.integer("+", index, step))
        self.jump(head)
        self.label(end)

    def leave(self, exit_number: int) -> None:
        self.write_word(WORK_WORD, int, self.get(self._work))
        self.do(f"ret i64 {exit_number}")

    def end_turn(self, work: int) -> None:
        """Count the work, and now and then pause, which is how Ctrl-C gets through."""
        self.put(self._work, done := self.integer("+", self.get(self._work), work))
        onward, check = self.branch(self.integer("<", done, self.get(self._next_check)), mostly_true=True)
        self.label(check)
        self.put(self._next_check, self.integer("+", done, _WORK_BETWEEN_PAUSES))
        with self.unless(self.let("call i1 @pause(ptr %words)")):
            self.leave(-1)
        self.jump(onward)
        self.label(onward)

    def slot(self, kind: type | str) -> Slot:
        text = kind if isinstance(kind, str) else _TYPES[kind]
        return Slot(self.let(f"alloca {text}", on_entry=True), text)

    def get(self, slot: Slot) -> str:
        return self.let(f"load {slot.type}, ptr {slot.address}")

    def put(self, slot: Slot, value: str | int) -> None:
        self.do(f"store {slot.type} {value}, ptr {slot.address}")

    def _word(self, index: int) -> str:
        if index not in self._words:
            self._words[index] = self.let(f"getelementptr i64, ptr %words, i64 {index}", on_entry=True)
        return self._words[index]

    def read_word(self, index: int, kind: type) -> str:
        """What the word holds when the function starts."""
        word = self.let(f"load {'double' if kind is float else 'i64'}, ptr {self._word(index)}", on_entry=True)
        return self.let(_CONVERSIONS[int, bool].format(word), on_entry=True) if kind is bool else word

    def read_address(self, index: int) -> str:
        return self.let(f"load ptr, ptr {self._word(index)}", on_entry=True)

    def write_word(self, index: int, kind: type, value: str) -> None:
        stored = float if kind is float else int
        self.put(Slot(self._word(index), _TYPES[stored]), self.convert(value, kind, stored))

    def publish_word(self, index: int, value: str) -> None:
        """Write an int that a signal handler may read while the function runs."""
        self.do(f"store volatile i64 {value}, ptr {self._word(index)}")

    def literal(self, value: float) -> str:
        return self.doubles.constant(value) if type(value) is float else str(value).lower()

    def convert(self, value: str, kind: type, wanted: type) -> str:
        """A double is cut toward zero, and must be in range."""
        return value if kind is wanted else self.let(_CONVERSIONS[kind, wanted].format(value))

    def select(self, truth: str, kind: type, yes: str | int, no: str | int) -> str:
        return self.let(f"select i1 {truth}, {_TYPES[kind]} {yes}, {_TYPES[kind]} {no}")

    def integer(self, symbol: str, left: str | int, right: str | int) -> str:
        """Sums and products wrap. Division rounds toward zero, and must be defined."""
        return self.let(f"{_ON_INTEGERS[symbol]} i64 {left}, {right}")

    def checked(self, symbol: str, left: str | int, right: str | int) -> tuple[str, str]:
        """A sum, difference or product, and whether it fits."""
        function = f"{{i64, i1}} @llvm.s{_ON_INTEGERS[symbol]}.with.overflow.i64"
        self.declarations.add(f"declare {function}(i64, i64)")
        pair = self.let(f"call {function}(i64 {left}, i64 {right})")
        value, overflows = (self.let(f"extractvalue {{i64, i1}} {pair}, {part}") for part in (0, 1))
        return value, self.negation(overflows)

    def within(self, value: str, lowest: int, highest: int) -> str:
        return self.let(f"icmp ule i64 {self.integer('-', value, lowest)}, {highest - lowest}")

    def negation(self, truth: str) -> str:
        return self.let(f"xor i1 {truth}, true")

    def all_of(self, first: str, *others: str) -> str:
        for truth in others:
            first = self.let(f"and i1 {first}, {truth}")
        return first


class Reals(Vectors):
    """One lane is a plain number here, which the optimiser handles better than a vector of one."""

    def __init__(self, code: Code, cell: str, lanes: int = 1) -> None:
        super().__init__(code, lanes, cell)
        self.code = code
        if lanes == 1:
            self.type, self.truths, self.suffix = cell, "i1", self.suffix.removeprefix("v1")

    def constant(self, value: float) -> str:
        vector = super().constant(value)
        return vector.removeprefix(f"<{self.cell} ").removesuffix(">") if self.lanes == 1 else vector

    def spread(self, number: str) -> str:
        if self.lanes == 1:
            return number
        first = self.code.let(f"insertelement {self.type} poison, {self.cell} {number}, i32 0")
        return self.pick(first, self, [0] * self.lanes)

    def lane(self, vector: str, lane: int) -> str:
        return vector if self.lanes == 1 else self.code.let(f"extractelement {self.type} {vector}, i32 {lane}")

    def moved(self, address: str, cells: str | int) -> str:
        return self.code.let(f"getelementptr inbounds {self.cell}, ptr {address}, i64 {cells}")

    def load(self, address: str, step: int = 1) -> str:
        let = self.code.let
        if self.lanes == 1 or step == 1:
            return super().load(address)
        if step == 0:
            return self.spread(let(f"load {self.cell}, ptr {address}"))
        vector = "poison"
        for lane in range(self.lanes):
            cell = let(f"load {self.cell}, ptr {self.moved(address, lane * step)}")
            vector = let(f"insertelement {self.type} {vector}, {self.cell} {cell}, i32 {lane}")
        return vector

    def store(self, value: str, address: str, step: int = 1) -> None:
        if self.lanes == 1 or step == 1:
            super().store(value, address)
            return
        for lane in range(self.lanes):
            self.code.put(Slot(self.moved(address, lane * step), self.cell), self.lane(value, lane))


def compile_code(code: Code) -> Callable[[int, int], int]:
    """The result takes the addresses of the words and the arena. It is called with the GIL; see `signals`."""
    from dslc.backends.cpu.jit import compile_optimised

    return compile_optimised(code.text(), ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p))
