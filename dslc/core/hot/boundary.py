"""How values pass between Python and a compiled loop: in through guards, and out through exits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from dslc.backends.cpu.whole_loops.code import FIRST_FREE_WORD, Code
from dslc.core.hot.state import Frame, Variables
from dslc.core.hot.symbols import Buffer, Mixed, Number, Opaque, Symbol, Turns, View
from dslc.core.support import NO_VALUE
from dslc.values.matrix import Matrix

FIRST_INPUT_WORD = FIRST_FREE_WORD + len(Turns._fields)


def guard_of(value: Any) -> Any:
    """All that compiled code may assume of an input: its type, or the shape and order of a dense matrix on the host."""
    if type(value) is not Matrix:
        return type(value)
    storage = value.storage
    if storage is None or storage.host is None or storage.is_sparse or not storage.host.flags.forc:
        return Matrix
    return value.shape, not storage.host.flags.c_contiguous


class Entry(NamedTuple):
    """The variables with which a loop is entered."""

    names: Sequence[str]
    values: Sequence[Any]
    changing: set[str]


class Word(NamedTuple):
    """Where Python finds a number after an exit."""

    position: int
    kind: type


class Exit(NamedTuple):
    frames: list[Frame]  # with a Word for each Number
    finished: bool  # the loop has ended; otherwise the interpreter must finish this turn


class Boundary:
    def __init__(self, code: Code, entry: Entry, fixed: frozenset[int]) -> None:
        self._code = code
        self._words: dict[Number, Word] = {}
        self.buffers: list[Buffer] = []
        self.exits: list[Exit] = []
        self.turns = Turns(*(self._number(word, int) for word in range(FIRST_FREE_WORD, FIRST_INPUT_WORD)))
        self.inputs: Variables = {
            name: value if position in fixed else self._input(position, value, name in entry.changing)
            for position, (name, value) in enumerate(zip(entry.names, entry.values, strict=True))
        }
        self._first_output = self.word_count = FIRST_INPUT_WORD + len(entry.names)

    def _number(self, word: int, kind: type) -> Number:
        number = Number(kind, self._code.read_word(word, kind))
        self._words[number] = Word(word, kind)
        return number

    def _input(self, position: int, value: Any, changes: bool) -> Symbol:
        word, guard = FIRST_INPUT_WORD + position, guard_of(value)
        if type(value) in (int, float, bool):
            number = self._number(word, type(value))
            if not changes:
                number.inputs, number.varies = frozenset([position]), False
            return number
        if isinstance(guard, tuple):
            self.buffers.append(Buffer(address=self._code.read_address(word), given=(position, value.shape, guard[1])))
            return View(self.buffers[-1], *guard)
        return value if value is NO_VALUE else Opaque(position, can_be_fixed=type(value) is str and not changes)

    def leave(self, frames: Sequence[Frame], finished: bool = False) -> None:
        written = dict(self._words)

        def stored(symbol: Symbol) -> Symbol:
            if isinstance(symbol, Mixed):
                return Mixed(stored(symbol.tag), tuple(map(stored, symbol.options)))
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
        self._code.leave(len(self.exits))
        self.exits.append(Exit(kept, finished))
