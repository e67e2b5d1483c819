"""The function of a compiled loop.

It takes a table of words, through which it meets Python, and an arena for small matrices. It gives the
number of the exit that it took. Values are named by their text in the IR, and their kinds by Python's types.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dslc.backends.cpu.whole_loops import signals
from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import Vectors

# STOP_DEPTH_WORD: loops up to this depth stop at their next turn. SHOWN_WORD: the exit that describes the variables.
WORK_WORD, STOP_DEPTH_WORD, SHOWN_WORD, _ARENA_WORD, _NEXT = range(signals.WORDS, signals.WORDS + 5)
# The C function and the state of the session's generator of seeds, and how many have been drawn.
DRAW_WORD, GENERATOR_WORD, DRAWS_WORD, FIRST_FREE_WORD = range(_NEXT, _NEXT + 4)
EFFORT_BETWEEN_PAUSES = 1 << 23  # a pause reads the clock, which takes as long as thousands of short turns
_EFFORT_OF_LENGTHY_WORK = 32  # beside 1 for work on scalars and single cells
_LENGTHY = re.compile(r" = phi |\bcall (?!.*@llvm\.(?!mem)|.*@pause)")  # a loop, a copy, or a call of a function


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


class Code(Function):
    stays_in_bounds = True

    def __init__(self) -> None:
        super().__init__(parameters="ptr noalias %words, ptr noalias align 64 %arena", result="i64", name="turns")
        self._words: dict[int, str] = {}  # their addresses
        self.draws_seeds = self.wants_vectors = False
        self.doubles = self.vectors(1, "double")
        self._work, self._effort = self.slot(int), self.slot(int)
        self.put(self._work, 0)
        self.put(self._effort, 0)

    def vectors(self, lanes: int, cell: str) -> Vectors:
        """A single number gets the C library's functions, as it does outside compiled code."""
        return Vectors(self, lanes, cell, c_library=lanes == 1)

    def is_plain_from(self, position: int) -> bool:
        """Whether the lines from there on hold nothing lengthy, and no loop of the script."""
        return not any("@pause" in line or _LENGTHY.search(line) for line in self.lines[position:])

    def leave(self, exit_number: int) -> None:
        self.write_word(WORK_WORD, int, self.get(self._work))
        self.give(exit_number)

    def fresh_seed(self) -> str:
        """As the session's."""
        self.draws_seeds = True
        self.write_word(DRAWS_WORD, int, self.integer("+", self.load(int, self._word(DRAWS_WORD)), 1))
        bits = self.call(int, self.read_address(DRAW_WORD), ("ptr", self.read_address(GENERATOR_WORD)))
        return self.integer("u>>", bits, 2)

    def count(self, work: int, position: int) -> int:
        """`work` is what the lines from there on would cost the interpreter. Gives their effort in machine code."""
        effort = work * (_EFFORT_OF_LENGTHY_WORK if any(map(_LENGTHY.search, self.lines[position:])) else 1)
        for slot, amount in ((self._work, work), (self._effort, effort)):
            self.put(slot, self.integer("+", self.get(slot), amount))
        return effort

    def pause_if_due(self) -> None:
        """This is how Ctrl-C gets through."""
        onward, check = self.branch(self.integer("<", self.get(self._effort), EFFORT_BETWEEN_PAUSES), mostly_true=True)
        self.label(check)
        self.put(self._effort, 0)
        with self.unless(signals.pause(self)):
            self.leave(-1)
        self.jump(onward)
        self.label(onward)

    @contextmanager
    def stopping_if_asked(self, depth: int, exit_number: int) -> Iterator[None]:
        """The code inside stores the variables as for that exit, for Python to see in a pause. The loop goes on."""
        onward, stop = self.branch(self.integer("<", self.load(int, self._word(STOP_DEPTH_WORD)), depth), True)
        self.label(stop)
        yield
        self.store("ptr", "%arena", self._word(_ARENA_WORD))  # or LLVM would take it that the pause cannot read there
        self.write_word(SHOWN_WORD, int, str(exit_number))
        self.write_word(signals.NEXT_CHECK, int, "0")
        with self.unless(signals.pause(self)):
            self.leave(-1)
        self.jump(onward)
        self.label(onward)

    def _word(self, index: int) -> str:
        if index not in self._words:
            with self.on_entry():
                self._words[index] = self.word_at("%words", index)
        return self._words[index]

    def read_word(self, index: int, kind: type) -> str:
        """What the word holds when the function starts."""
        stored = float if kind is float else int
        with self.on_entry():
            return self.convert(self.load(stored, self._word(index)), stored, kind)

    def read_address(self, index: int) -> str:
        with self.on_entry():
            return self.load("ptr", self._word(index))

    def write_word(self, index: int, kind: type, value: str) -> None:
        stored = float if kind is float else int
        self.store(stored, self.convert(value, kind, stored), self._word(index))

    def publish_word(self, index: int, value: str) -> None:
        """Write an int that a signal handler may read while the function runs."""
        self.store(int, value, self._word(index), volatile=True)

    def literal(self, value: float) -> str:
        return self.doubles.constant(value) if type(value) is float else str(value).lower()


def compile_code(code: Code) -> Callable[[int, int], int]:
    """The result takes the addresses of the words and the arena. It is called with the GIL; see `signals`."""
    entry = jit.entry_of(signals.module_around(code), optimise=True, vectorise=code.wants_vectors)
    return ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)(entry)
