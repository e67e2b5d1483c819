"""How values pass between Python and a compiled loop: in through guards, and out through exits."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from dslc.backends.cpu.whole_loops.code import FIRST_FREE_WORD, Code, Extent
from dslc.compile.support import NO_VALUE
from dslc.hot_loops.state import Frame, Variables
from dslc.hot_loops.symbols import (
    MODEST,
    Buffer,
    Entries,
    Growing,
    Mixed,
    Number,
    Opaque,
    Symbol,
    Turns,
    View,
    room_for,
    varies_in_size,
)
from dslc.runtime.session import Session
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Pending

CURRENT_TURN_WORD = FIRST_FREE_WORD  # holds the first turn on entry, and keeps up if progress is shown
FIRST_INPUT_WORD = FIRST_FREE_WORD + len(Turns._fields)
_MAX_ENTRIES = 64  # of one list
_MAX_NESTED_ENTRIES = 2048  # of all lists together
_MAX_FILLED_CELLS = 1 << 22


def _is_short_list(value: Any) -> bool:
    return type(value) is ListValue and value.length <= _MAX_ENTRIES


def inputs_from(session: Session, variables: Sequence[Any]) -> list[Any] | None:
    """The values of the variables, then the entries of the lists among them, all computed. None for too many."""
    inputs = list(variables)
    session.effects += 1  # machine code sees the cells
    for position, value in enumerate(inputs):
        if type(value) is Pending:
            inputs[position] = value.value()
        elif type(value) is Matrix:
            if value.slot >= 0:  # recorded work computes it, or must still see its old cells
                session.flush()
            if session.storage(value).constant is not None and value.shape.cells <= _MAX_FILLED_CELLS:
                session.peek(value)
        elif _is_short_list(value):
            inputs += value.entries
            if len(inputs) > len(variables) + _MAX_NESTED_ENTRIES:
                return None
    return inputs


def guard_of(value: Any, growth_axis: int | None = None) -> Any:
    """All that compiled code assumes of an input: its type, a list's names, a dense matrix's shape and order.

    Of a matrix that grows, it assumes only the other side.
    """
    if _is_short_list(value):
        return [value.length, value.names and tuple(value.names)]
    if type(value) is not Matrix:
        return type(value)
    storage = value.storage
    if storage is None or storage.host is None or storage.is_sparse or not storage.host.flags.forc:
        return Matrix
    if growth_axis is not None and not value.absent_zeros:
        return value.shape[1 - growth_axis]
    return value.shape, not storage.host.flags.c_contiguous, value.absent_zeros


class Entry(NamedTuple):
    """The variables with which a loop is entered."""

    names: Sequence[str]
    values: Sequence[Any]  # from `inputs_from`
    changing: set[str]
    may_fix_sizes: bool  # whether to count on the values of the inputs that decide the size of a block
    growing: Mapping[int, int]  # by position, the axis of each input that the loop only adds to


class Word(NamedTuple):
    """Where Python finds a number after an exit."""

    position: int
    kind: type


class Corner(NamedTuple):
    """The part of a matrix that is in use."""

    whole: View
    rows: Word | int
    cols: Word | int


class Exit(NamedTuple):
    frames: list[Frame]  # with a Word for each Number
    finished: bool  # the loop has ended; otherwise the interpreter must finish this turn


class Boundary:
    def __init__(self, code: Code, entry: Entry, fixed: frozenset[int], publish: Callable[[Buffer], None]) -> None:
        self._code, self._publish = code, publish
        self._words: dict[Number, Word] = {}
        self.buffers: list[Buffer] = []
        self.exits: list[Exit] = []
        self.modest: list[int] = []  # the positions of the ints whose size the code counts on
        self.growing: dict[int, int] = {}  # the first word of each such input, by its position
        self.turns = Turns(*(self._number(word, int) for word in range(FIRST_FREE_WORD, FIRST_INPUT_WORD)))
        self._first_output = self.word_count = FIRST_INPUT_WORD + len(entry.values)

        changes = [name in entry.changing for name in entry.names]
        parts: dict[int, range] = {}  # for each list, the positions of its entries
        for position, value in enumerate(entry.values):
            if _is_short_list(value):
                parts[position] = range(len(changes), len(changes) + value.length)
                changes += [changes[position]] * value.length

        def symbol_at(position: int) -> Symbol:
            value = entry.values[position]
            if position in parts:
                return Entries.of(value, map(symbol_at, parts[position]))
            if type(across := guard_of(value, axis := entry.growing.get(position))) is int and axis is not None:
                return self._growing(position, axis, across)
            return value if position in fixed else self._input(position, value, changes[position])

        self.inputs: Variables = {name: symbol_at(position) for position, name in enumerate(entry.names)}

    def _number(self, word: int, kind: type) -> Number:
        number = Number(kind, self._code.read_word(word, kind))
        self._words[number] = Word(word, kind)
        return number

    def _growing(self, position: int, axis: int, across: int) -> Growing:
        """Its address, its capacity and its length get words of their own."""
        self.growing[position] = first = self.word_count
        self._first_output = self.word_count = first + 3
        buffer, capacity = Buffer(address=self._code.read_address(first)), self._code.read_word(first + 1, int)
        return Growing(position, axis, across, buffer, capacity, self._number(first + 2, int))

    def _input(self, position: int, value: Any, changes: bool) -> Symbol:
        word, guard = FIRST_INPUT_WORD + position, guard_of(value)
        if type(value) in (int, float, bool):
            number = self._number(word, type(value))
            if not changes:
                number.inputs, number.varies = frozenset([position]), False
                if type(value) is int and abs(value) < MODEST:
                    number.limit = MODEST
                    self.modest.append(position)
            return number
        if isinstance(guard, tuple):
            self.buffers.append(Buffer(address=self._code.read_address(word), given=(position, value.shape, guard[1])))
            return View(self.buffers[-1], *guard)
        if value is NO_VALUE:
            return value
        return Opaque(position, type(value), can_be_fixed=type(value) is str and not changes)

    def leave(self, frames: Sequence[Frame], finished: bool = False) -> None:
        """Write an exit."""
        self._store(frames, finished)
        self._code.leave(len(self.exits) - 1)

    def stop_if_asked(self, frames: Sequence[Frame], depth: int) -> None:
        """Write a place where Ctrl-C can stop a loop of that depth, and show its variables without leaving it."""
        with self._code.stopping_if_asked(depth, len(self.exits)):
            self._store(frames, finished=False)

    def _store(self, frames: Sequence[Frame], finished: bool) -> None:
        """Stores the numbers that the frames hold where Python can find them, and adds the exit that tells where."""
        written = dict(self._words)

        def stored(symbol: Symbol) -> Symbol:
            if isinstance(symbol, View):
                self._publish(symbol.buffer)
            if isinstance(symbol, Mixed):
                return Mixed(stored(symbol.tag), tuple(map(stored, symbol.options)))
            if isinstance(symbol, Entries):
                return symbol._replace(values=tuple(map(stored, symbol.values)))
            if isinstance(symbol, Growing):
                return symbol._replace(length=stored(symbol.length))
            if varies_in_size(symbol):
                sizes = [Number(int, size.name) if isinstance(size, Extent) else size for size in symbol.shape]
                return Corner(symbol._replace(shape=room_for(symbol.shape)), *map(stored, sizes))
            if isinstance(symbol, Turns):
                return Turns(*map(stored, symbol))
            if not isinstance(symbol, Number):
                return symbol
            if symbol not in written:
                written[symbol] = Word(self._first_output + len(written) - len(self._words), symbol.kind)
                self._code.write_word(written[symbol].position, symbol.kind, symbol.name)
            return written[symbol]

        kept = [frame.copy() for frame in frames]
        for frame in kept:
            frame.variables.update({name: stored(symbol) for name, symbol in frame.variables.items()})
        self.word_count = max(self.word_count, self._first_output + len(written))
        self.exits.append(Exit(kept, finished))
