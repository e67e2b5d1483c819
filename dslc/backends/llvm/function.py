"""One LLVM function under construction: its control flow, integers, addresses and memory.

A value is named by its text in the IR. Most kernels skip the optimiser, so what is written is what runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, TypeAlias

Integer: TypeAlias = str | int  # a value, or a constant
Kind: TypeAlias = str | type  # a type of LLVM, or int, float or bool

_TYPES: dict[Kind, str] = {int: "i64", float: "double", bool: "i1"}
_ON_INTEGERS = {"+": "add", "-": "sub", "*": "mul", "/": "sdiv", "%": "srem", "u/": "udiv", "u%": "urem"}
_ON_INTEGERS |= {"&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "ashr", "u>>": "lshr", "u<=": "icmp ule"}
_ON_INTEGERS |= {"<": "icmp slt", "<=": "icmp sle", ">": "icmp sgt", ">=": "icmp sge", "==": "icmp eq", "!=": "icmp ne"}
_CONVERSIONS = {
    ("i64", "double"): "sitofp i64 {} to double",
    ("i1", "double"): "uitofp i1 {} to double",
    ("double", "i64"): "fptosi double {} to i64",
    ("i1", "i64"): "zext i1 {} to i64",
    ("i32", "i64"): "zext i32 {} to i64",
    ("i64", "i32"): "trunc i64 {} to i32",
    ("ptr", "i64"): "ptrtoint ptr {} to i64",
    ("i64", "ptr"): "inttoptr i64 {} to ptr",
    ("double", "i1"): "fcmp une double {}, 0.0",
    ("i64", "i1"): "icmp ne i64 {}, 0",
}
LIKELY = ", !prof !0"  # after a branch or a select whose test is nearly always true
_HINTS = ['!0 = !{!"branch_weights", i32 10000, i32 1}', "!1 = distinct !{!1, !2}", '!2 = !{!"llvm.loop.unroll.full"}']


def _type(kind: Kind) -> str:
    return kind if isinstance(kind, str) else _TYPES[kind]


def vector_type(lanes: int, kind: str) -> str:
    """One lane is a plain number, which LLVM handles better than a vector of one."""
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def in_every_lane(lanes: int, kind: str, constant: object) -> str:
    return str(constant) if lanes == 1 else f"splat ({kind} {constant})"


class Carried(list[str]):
    """Values of one type that a loop's body reads and replaces. After the loop they are the last ones."""

    def __init__(self, kind: str, values: Iterable[str]) -> None:
        super().__init__(values)
        self.type = kind


class Slot(NamedTuple):
    """A place for a value that differs by path. Only the optimiser makes it a register."""

    address: str
    type: str


class Function:
    """Unless told otherwise, it takes one table of 64-bit words, and its addresses count cells of the type `cell`."""

    stays_in_bounds = False  # a promise to the optimiser that no address is even formed outside its array

    def __init__(
        self,
        cell: str = "double",
        parameters: str = "ptr %words",
        result: str = "void",
        name: str = "kernel",
        attributes: str = "",
    ) -> None:
        self.cell, self._result, self._name = cell, result, f"@{name}"
        self._header = f"define {'internal ' * (name != 'kernel')}{result} @{name}({parameters}) nounwind {attributes}"
        self.lines: list[str] = []
        self._entry: list[str] = []
        self._declarations: dict[str, str] = {}
        self._names = self._arguments = 0

    def text(self, *helpers: Function) -> str:
        """The whole module. A function without a result returns at its end."""
        declarations = {name: line for each in (self, *helpers) for name, line in each._declarations.items()}
        lines = []
        for each in (*helpers, self):
            declarations.pop(each._name, None)
            ending = "ret void" if each._result == "void" else ""
            lines += [each._header, "{", "entry:", *each._entry, *each.lines, ending, "}"]
        return "\n".join([*declarations.values(), *lines, *_HINTS])

    def fresh_name(self) -> str:
        self._names += 1
        return f"n{self._names}"

    def let(self, instruction: str) -> str:
        name = f"%{self.fresh_name()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    @contextmanager
    def writing_to(self, lines: list[str]) -> Iterator[None]:
        before, self.lines = self.lines, lines
        try:
            yield
        finally:
            self.lines = before

    def on_entry(self) -> AbstractContextManager[None]:
        """The code inside, which must not branch, runs when the function starts."""
        return self.writing_to(self._entry)

    def call(self, result: Kind, function: str, *arguments: tuple[Kind, Integer], flags: str = "") -> str:
        """`function` is an address, or the @name of an intrinsic, a helper or a function of the C library."""
        typed = f"{_type(result)} {function}"
        if function.startswith("@"):
            self._declarations[function] = f"declare {typed}({', '.join(_type(kind) for kind, _ in arguments)})"
        call = f"call {flags} {typed}({', '.join(f'{_type(kind)} {value}' for kind, value in arguments)})"
        if result != "void":
            return self.let(call)
        self.do(call)
        return ""

    def give(self, result: Integer) -> None:
        self.do(f"ret {self._result} {result}")

    # Control flow

    @property
    def block(self) -> str:
        """The label of the block being written. It is looked up, since a writer may take back its last lines."""
        return next((line[:-1] for line in reversed(self.lines) if line.endswith(":")), "entry")

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")

    def jump(self, label: str, unrolls: bool = False) -> None:
        """`unrolls` asks the optimiser to write out every turn of the loop that this jump closes."""
        self.do(f"br label %{label}{', !llvm.loop !1' * unrolls}")

    def jump_if(self, truth: str, label: str) -> None:
        self.do(f"br i1 {truth}, label %{label}, label %{(onward := self.fresh_name())}")
        self.label(onward)

    def branch(self, truth: str, mostly_true: bool = False) -> tuple[str, str]:
        """Gives the labels of the two ways, which are yet to be placed."""
        yes, no = self.fresh_name(), self.fresh_name()
        self.do(f"br i1 {truth}, label %{yes}, label %{no}{LIKELY * mostly_true}")
        return yes, no

    @contextmanager
    def when(self, truth: str) -> Iterator[None]:
        inside, onward = self.branch(truth)
        self.label(inside)
        yield
        self.jump(onward)
        self.label(onward)

    @contextmanager
    def unless(self, truth: str) -> Iterator[None]:
        """The code inside seldom runs, and must leave the function."""
        onward, seldom = self.branch(truth, mostly_true=True)
        self.label(seldom)
        yield
        self.label(onward)

    @contextmanager
    def repeat(self) -> Iterator[Callable[[str], None]]:
        """Gives a function that writes a test: the loop ends there unless the truth holds."""
        head, end = self.fresh_name(), self.fresh_name()

        def go_on_if(truth: str) -> None:
            self.do(f"br i1 {truth}, label %{(onward := self.fresh_name())}, label %{end}")
            self.label(onward)

        self.jump(head)
        self.label(head)
        yield go_on_if
        self.jump(head)
        self.label(end)

    @contextmanager
    def loop(self, stop: Integer, carried: Carried | None = None, start: Integer = 0, step: int = 1) -> Iterator[str]:
        """Takes every whole step that fits. Gives the index, which stays where it ended if `stop` is no constant."""
        if isinstance(start, int) and stop == start + step:
            yield str(start)
            return
        carried = Carried("", []) if carried is None else carried
        limit = stop if step == 1 else self.integer("-", stop, step - 1)
        before, firsts = self.block, [start, *carried]
        index, *entering = phis = [f"%{self.fresh_name()}" for _ in firsts]
        with self.repeat() as go_on_if:
            position = len(self.lines)
            go_on_if(self.integer("<", index, limit))
            carried[:] = entering
            yield index
            nexts, last = [self.integer("+", index, step), *carried], self.block
        self.lines[position:position] = [
            f"{phi} = phi {'i64' if phi == index else carried.type} [{first}, %{before}], [{following}, %{last}]"
            for phi, first, following in zip(phis, firsts, nexts, strict=True)
        ]
        carried[:] = entering

    # Integers and truth values

    def integer(self, symbol: str, left: Integer, right: Integer, kind: Kind = int) -> str:
        """Sums and products wrap. Division rounds toward zero, and must be defined. A leading u means unsigned."""
        return self.let(f"{_ON_INTEGERS[symbol]} {_type(kind)} {left}, {right}")

    def checked(self, symbol: str, left: Integer, right: Integer) -> tuple[str, str]:
        """A sum, difference or product, and whether it fits."""
        pair = self.call("{i64, i1}", f"@llvm.s{_ON_INTEGERS[symbol]}.with.overflow.i64", (int, left), (int, right))
        value, overflows = (self.let(f"extractvalue {{i64, i1}} {pair}, {part}") for part in (0, 1))
        return value, self.negation(overflows)

    def index(self, row: Integer, length: Integer, column: Integer) -> str:
        """Of a cell among rows of that length."""
        return self.integer("+", self.integer("*", row, length), column)

    def runs(self, count: Integer, length: Integer) -> str:
        """How many runs of that length hold `count` cells."""
        return self.integer("u/", self.integer("+", count, self.integer("-", length, 1)), length)

    def least(self, left: Integer, right: Integer) -> str:
        return self.select(self.integer("<", left, right), int, left, right)

    def greatest(self, left: Integer, right: Integer) -> str:
        return self.select(self.integer(">", left, right), int, left, right)

    def magnitude(self, value: Integer) -> str:
        return self.greatest(value, self.integer("-", 0, value))

    def assume(self, truth: str) -> None:
        self.call("void", "@llvm.assume", (bool, truth))

    def within(self, value: str, lowest: int, highest: int) -> str:
        return self.integer("u<=", self.integer("-", value, lowest), highest - lowest)

    def negation(self, truth: str) -> str:
        return self.integer("^", truth, "true", bool)

    def all_of(self, first: str, *others: str) -> str:
        for truth in others:
            first = self.integer("&", first, truth, bool)
        return first

    def select(self, truth: str, kind: Kind, yes: Integer, no: Integer) -> str:
        return self.let(f"select i1 {truth}, {_type(kind)} {yes}, {_type(kind)} {no}")

    def convert(self, value: str, kind: Kind, wanted: Kind) -> str:
        """A double is cut toward zero, and must be in range."""
        types = _type(kind), _type(wanted)
        return value if types[0] == types[1] else self.let(_CONVERSIONS[types].format(value))

    # Addresses and memory

    def at(self, address: str, index: Integer, stride: Integer = 1, kind: Kind | None = None) -> str:
        """The address that is `index * stride` cells further, or as many values of another kind."""
        if index in (0, "0") or stride == 0:
            return address
        offset = index if stride == 1 else self.integer("*", index, stride)
        flag = "inbounds " * self.stays_in_bounds
        return self.let(f"getelementptr {flag}{_type(kind or self.cell)}, ptr {address}, i64 {offset}")

    def past(self, address: str, index: Integer, stride: Integer = 1) -> str:
        """As `at`, in bytes."""
        return self.at(address, index, stride, "i8")

    def load(self, kind: Kind, address: str) -> str:
        return self.let(f"load {_type(kind)}, ptr {address}")

    def store(self, kind: Kind, value: Integer, address: str, volatile: bool = False) -> None:
        self.do(f"store {'volatile ' * volatile}{_type(kind)} {value}, ptr {address}")

    def atomic(self, operation: str, address: str, value: Integer = 0, kind: Kind = int, order: str = "seq_cst") -> str:
        """A "load" or a "store" of a word, or an "add", "sub" or "xchg", which give what was there."""
        if operation == "load":
            return self.let(f"load atomic {_type(kind)}, ptr {address} {order}, align 8")
        if operation == "store":
            self.do(f"store atomic {_type(kind)} {value}, ptr {address} {order}, align 8")
            return ""
        return self.let(f"atomicrmw {operation} ptr {address}, {_type(kind)} {value} {order}")

    def prefetch(self, address: str, cache: int = 2) -> None:
        """Into the cache of that level. Any address will do."""
        self.call("void", "@llvm.prefetch.p0", ("ptr", address), ("i32", 0), ("i32", 4 - cache), ("i32", 1))

    def copy_bytes(self, target: str, source: str, size: Integer) -> None:
        self.call("void", "@llvm.memcpy.p0.p0.i64", ("ptr", target), ("ptr", source), (int, size), (bool, 0))

    def zeroed_bytes(self, size: Integer) -> str:
        """On the stack, from the start of a cache line."""
        address = self.let(f"alloca i8, i64 {size}, align 64")
        self.call("void", "@llvm.memset.p0.i64", ("ptr", address), ("i8", 0), (int, size), (bool, 0))
        return address

    def slot(self, kind: Kind) -> Slot:
        with self.on_entry():
            return Slot(self.let(f"alloca {_type(kind)}"), _type(kind))

    def get(self, slot: Slot) -> str:
        return self.load(slot.type, slot.address)

    def put(self, slot: Slot, value: Integer) -> None:
        self.store(slot.type, value, slot.address)

    # Tables of 64-bit words

    def word_at(self, table: str, index: Integer, stride: int = 1) -> str:
        return self.at(table, index, stride, int)

    def word(self, table: str, index: Integer, kind: Kind = int) -> str:
        return self.load(kind, self.word_at(table, index))

    def words(self, table: str, count: int, kind: Kind = int, first: int = 0) -> list[str]:
        return [self.word(table, first + number, kind) for number in range(count)]

    def record(self, table: str, index: Integer, length: int) -> list[str]:
        """One row of a table of integers."""
        return self.words(self.word_at(table, index, length), length)

    def arguments(self, count: int, kind: Kind = int) -> list[str]:
        """The next words of the function's own table."""
        self._arguments += count
        return self.words("%words", count, kind, self._arguments - count)
