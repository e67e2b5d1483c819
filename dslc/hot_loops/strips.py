"""A `for` loop runs in strips of turns, and what would be checked in every turn is checked once for a strip.

A number that moves one way with the loop's variable lies between its values in the strip's first and last turn. So
an index that is in range in both is in range throughout. If such a check fails, the strip is halved. A single turn
that fails goes to the interpreter.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from dslc import ir
from dslc.backends.cpu.whole_loops.code import EFFORT_BETWEEN_PAUSES, Code
from dslc.hot_loops.symbols import Number, Symbol, turn_number

_MAX_COUNT = 2**20  # that one statement adds. A strip has too few turns for such steps to make up 2^60


def counted_in(loop: ir.For) -> list[str]:
    """The variables that the loop changes only by adding or subtracting a small int, as in `hits = hits + 1`."""
    statements = list(ir.walk(loop.body))
    if any(isinstance(each, ir.For | ir.While) for each in statements):
        return []
    counted, others = set[str](), {loop.variable}
    for statement in statements:
        match statement:
            case ir.Assign(
                targets=[target], value=ir.Call("+" | "-", [ir.Var(name), ir.Const(int() as amount)], callee=None)
            ) if name == target and abs(amount) <= _MAX_COUNT:
                counted.add(target)
            case ir.Assign():
                others.update(statement.targets)
    return sorted(counted - others)


class Strip:
    def __init__(self, code: Code, first: Number, step: str, end: str) -> None:
        """The code that prepares the strip goes here, once `finish` has been called."""
        self._code, self._first, self._step, self._end = code, first, step, end
        self._position = len(code.lines)
        self._lines: list[str] = []
        self._stop = code.slot(int)
        self._attempt, self._halve = code.fresh_name(), code.fresh_name()
        self.failure: str | None = None  # the label at which the first turn has failed a check, if there is a check
        with self.ahead():
            code.label(self._attempt)
            self.stop = code.get(self._stop)  # the first turn of the next strip
            self.last = turn_number(code.integer("-", self.stop, step))
        self._steady: set[Number] = set()  # besides those that are older than the strip
        self._ends: dict[Number, Sequence[Symbol]] = {}
        self.cells_read: set[Hashable] = set()  # by every turn, each turn another

    @contextmanager
    def ahead(self) -> Iterator[None]:
        """The code inside runs before the strip's turns."""
        with self._code.writing_to(self._lines):
            yield

    def require(self, truth: str) -> None:
        self.failure = self.failure or self._code.fresh_name()
        with self._code.unless(truth):
            self._code.jump(self._halve)

    def is_steady(self, symbol: Symbol) -> bool:
        return not isinstance(symbol, Number) or symbol.serial < self._first.serial or symbol in self._steady

    def note_steady(self, symbol: Symbol) -> None:
        self._steady.add(symbol)

    def note_ends(self, symbol: Symbol, ends: Sequence[Symbol]) -> None:
        self._ends[symbol] = ends

    def moves(self, symbol: Symbol) -> bool:
        return isinstance(symbol, Number) and bool(self._ends.get(symbol))

    def at_both_ends(self, operands: Sequence[Symbol]) -> list[list[Symbol]]:
        """The operands in the first and the last turn, if just one of them moves, and one way. Otherwise nothing."""
        moving = [each for each in operands if not self.is_steady(each)]
        ends = self._ends.get(moving[0], ()) if len(moving) == 1 else ()
        return [[end if each is moving[0] else each for each in operands] for end in ends]

    def finish(self, effort_of_a_turn: int) -> None:
        code, first, step, lines = self._code, self._first.name, self._step, list[str]()
        doublings = (EFFORT_BETWEEN_PAUSES // effort_of_a_turn >> 1).bit_length()
        with code.writing_to(lines):
            room = code.integer(">>", code.magnitude(code.integer("-", self._end, first)), doublings)
            beyond = code.integer("+", first, code.integer("<<", step, doublings))
            code.put(self._stop, code.select(code.integer(">=", room, code.magnitude(step)), int, beyond, self._end))
            code.jump(self._attempt)
            if self.failure:
                code.label(self._halve)
                half = code.integer(">>", code.integer("/", code.integer("-", self.stop, first), step), 1)
                code.jump_if(code.integer("==", half, 0), self.failure)
                code.put(self._stop, code.index(half, step, first))
                code.jump(self._attempt)
        code.lines[self._position : self._position] = [*lines, *self._lines]
