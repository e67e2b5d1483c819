"""What is known of a value while a loop is being compiled. A Python scalar stands for itself."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from dslc.backends.cpu.whole_loops.code import Extent
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Shape

Symbol: TypeAlias = Any
Form: TypeAlias = dict["Number | None", float]  # the weight of each term of a sum; None is the constant term


MODEST = 2**60  # a few ints of this size can be added with no check for overflow
_serials = itertools.count()


class Unsupported(Exception):
    """The statement is left to the interpreter, which may run it or find its error."""


class NeedsConstants(Exception):
    """Start again, with these inputs fixed at their present values."""

    def __init__(self, inputs: frozenset[int]) -> None:
        self.inputs = inputs


class Number:
    """An int, double or boolean that only the run knows."""

    def __init__(self, kind: type, name: str, operands: Sequence[Symbol] = (), form: Form | None = None) -> None:
        numbers = [each for each in operands if isinstance(each, Number)]
        self.kind = kind
        self.name = name
        self.serial = next(_serials)  # tells which of two was made first
        self.limit = 2**63  # of its size, if it is an int
        self.inputs: frozenset[int] = frozenset().union(*(each.inputs for each in numbers))  # unchanging ones behind it
        self.varies: bool = not numbers or any(each.varies for each in numbers)  # it depends on more than those
        # A guess, used only to find the size of a range of indices. The compiled code checks that size.
        self.form: Form = {self: 1} if form is None else form


def turn_number(name: str) -> Number:
    """A value of a loop's variable."""
    number = Number(int, name)
    number.limit = MODEST
    return number


@dataclass(eq=False)
class Buffer:
    """The memory of a matrix: part of the arena, or the cells of one of the loop's inputs."""

    offset: int = 0
    address: str | None = None
    given: tuple[int, Shape, bool] | None = None  # the input's position, shape and order
    written: bool = False
    on_stack: bool = False  # a single cell, which can then live in a register, and reaches the arena only at an exit


class View(NamedTuple):
    """A matrix. It starts where its buffer does, and is laid out as if it filled the room for its shape."""

    buffer: Buffer
    shape: Shape
    by_column: bool = False  # never true of a vector
    absent_zeros: bool = False


class Growing(NamedTuple):
    """An input to which the loop only adds rows or columns, in the spare room behind it."""

    position: int
    axis: int
    across: int  # the length of a row or column
    buffer: Buffer
    capacity: str
    length: Symbol


class Opaque(NamedTuple):
    """An input that compiled code only passes along."""

    position: int
    kind: type
    can_be_fixed: bool


class Entries(NamedTuple):
    """A list."""

    values: tuple[Symbol, ...]
    names: tuple[str, ...] | None

    @staticmethod
    def of(original: ListValue, values: Iterable[Symbol]) -> Entries:
        return Entries(tuple(values), None if original.names is None else tuple(original.names))


class Turns(NamedTuple):
    """A range of ints that meets its end exactly."""

    first: Symbol
    end: Symbol
    step: Symbol


class Mixed(NamedTuple):
    """A variable whose kind or shape depends on the path taken."""

    tag: Symbol  # the position of the option that holds
    options: tuple[Symbol, ...]


def kind_of(symbol: Symbol) -> type:
    return symbol.kind if isinstance(symbol, Number) else type(symbol)


def is_number(symbol: Symbol) -> bool:
    return kind_of(symbol) in (int, float, bool)


def is_matrix(symbol: Symbol) -> bool:
    return isinstance(symbol, View) or (isinstance(symbol, Opaque) and symbol.kind is Matrix)


def options_of(symbol: Symbol) -> tuple[Symbol, ...]:
    return symbol.options if isinstance(symbol, Mixed) else (symbol,)


def layout_of(symbol: Symbol) -> Any:
    """Values with the same layout can be kept in the same place."""
    if isinstance(symbol, View) and not varies_in_size(symbol):
        return symbol.shape, symbol.absent_zeros
    if isinstance(symbol, Growing):
        return symbol.buffer
    if isinstance(symbol, Entries):
        return Entries(tuple(map(layout_of, symbol.values)), symbol.names)
    if isinstance(symbol, Turns | View):
        raise Unsupported
    return kind_of(symbol) if is_number(symbol) else (type(symbol), symbol)


def views_in(symbol: Symbol) -> Iterator[View]:
    if isinstance(symbol, View):
        yield symbol
    elif isinstance(symbol, Mixed | Entries):
        for part in symbol.options if isinstance(symbol, Mixed) else symbol.values:
            yield from views_in(part)


def varies_in_size(symbol: Symbol) -> bool:
    return isinstance(symbol, View) and Extent in map(type, symbol.shape)


def room_for(shape: Shape) -> Shape:
    """The largest that a matrix of this shape can be."""
    return Shape(*(size.limit if isinstance(size, Extent) else size for size in shape))


def form_of(symbol: Symbol) -> Form:
    return symbol.form if isinstance(symbol, Number) else {None: symbol}


def weighted_sum(*terms: tuple[float, Symbol]) -> Form:
    total: Form = {}
    for factor, symbol in terms:
        for term, weight in form_of(symbol).items():
            total[term] = total.get(term, 0) + factor * weight
    return {term: weight for term, weight in total.items() if weight}


def likeliest_form(*candidates: Symbol) -> Form | None:
    """Where a moving value is clipped at a fixed limit, as the end of a batch is, it is seldom at the limit."""
    moving = [each for each in candidates if isinstance(each, Number) and each.varies]
    return moving[0].form if len(moving) == 1 else None


def demand_constants(*symbols: Symbol) -> Exception:
    """What to raise where these values must be known."""
    inputs: frozenset[int] = frozenset()
    for symbol in symbols:
        if isinstance(symbol, Number):
            inputs |= symbol.inputs
        elif isinstance(symbol, Opaque) and symbol.can_be_fixed:
            inputs |= {symbol.position}
    return NeedsConstants(inputs) if inputs else Unsupported()
