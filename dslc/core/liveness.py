"""Finds where each variable is used for the last time, so that its value can be let go there."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from dslc.core import ir

# A set of variables, one bit for each. Every branch copies and keeps one, which real sets would make quadratic.
_Bits: TypeAlias = int


def _reads(expression: ir.Expression) -> set[str]:
    if isinstance(expression, ir.Exists):
        return {expression.name}
    return {variable.name for variable in ir.variables_in(expression)}


class Liveness:
    def __init__(self, body: ir.Block, results: Iterable[str], kept: Iterable[str] = ()) -> None:
        """The variables that are `kept` count as live everywhere."""
        self.dead_after: dict[ir.Statement, set[str]] = {}
        self.dead_on_entry: dict[int, set[str]] = {}  # by the id of a block
        self._positions: dict[str, int] = {}
        self._names: list[str] = []
        self._after: dict[ir.Statement, _Bits] = {}
        self._exposed: dict[ir.Statement, _Bits] = {}
        self._always = self._encode(kept)
        self.live_on_entry = self._decode(self._block(body, self._encode(results) | self._always))

    def live_after(self, statement: ir.If | ir.For | ir.While, among: Iterable[str]) -> set[str]:
        return self._decode(self._after[statement] & self._encode(among))

    def read_before_set(self, loop: ir.For | ir.While, among: Iterable[str] | None = None) -> set[str]:
        """The variables that a turn may read before it has assigned them."""
        return self._decode(self._exposed[loop] & (-1 if among is None else self._encode(among)))

    def live_between_turns(self, loop: ir.For | ir.While, among: Iterable[str]) -> set[str]:
        return self._decode((self._exposed[loop] | self._after[loop]) & self._encode(among))

    def _encode(self, names: Iterable[str]) -> _Bits:
        bits = 0
        for name in names:
            if name not in self._positions:
                self._positions[name] = len(self._names)
                self._names.append(name)
            bits |= 1 << self._positions[name]
        return bits

    def _decode(self, bits: _Bits) -> set[str]:
        names = set()
        while bits:
            position = bits.bit_length() - 1
            names.add(self._names[position])
            bits ^= 1 << position
        return names

    def _block(self, block: ir.Block, live: _Bits) -> _Bits:
        """What is live before the block, given what is live after it."""
        for statement in reversed(block):
            match statement:
                case ir.Assign():
                    reads, writes = self._encode(_reads(statement.value)), self._encode(statement.targets)
                    self.dead_after[statement] = self._decode((reads | writes) & ~live)
                    live = live & ~writes | reads | self._always
                case ir.If():
                    live = self._branch(statement, live)
                case ir.Pinned():
                    live = self._block(statement.body, live)
                case _:
                    live = self._loop(statement, live)
        return live

    def _branch(self, branch: ir.If, after: _Bits) -> _Bits:
        in_then, in_otherwise = self._block(branch.then, after), self._block(branch.otherwise, after)
        before = self._encode(_reads(branch.condition)) | in_then | in_otherwise
        self.dead_on_entry[id(branch.then)] = self._decode(before & ~in_then)
        self.dead_on_entry[id(branch.otherwise)] = self._decode(before & ~in_otherwise)
        self._after[branch] = after
        return before

    def _loop(self, loop: ir.For | ir.While, after: _Bits) -> _Bits:
        if loop not in self._exposed:
            self._exposed[loop] = self._turn(loop, 0, 0)
        self._after[loop] = after
        before = self._turn(loop, after | self._exposed[loop], after)
        return before | after | (self._encode([loop.turns.name]) if isinstance(loop, ir.For) else 0)

    def _turn(self, loop: ir.For | ir.While, at_head: _Bits, after: _Bits) -> _Bits:
        """What is live before one turn, given what is live before the next and after the loop."""
        flags = [loop.until.name] if isinstance(loop, ir.For) and loop.until else []
        in_body = self._block(loop.body, at_head | self._encode(flags))
        at_test = in_body | after | (self._encode(_reads(loop.condition)) if isinstance(loop, ir.While) else 0)
        self.dead_on_entry[id(loop.body)] = self._decode(at_test & ~in_body)
        self.dead_after[loop] = self._decode(at_test & ~after)
        if isinstance(loop, ir.While):
            return self._block(loop.prelude, at_test)
        return in_body & ~self._encode([loop.variable])


def liveness_of(function: ir.Function, kept: Iterable[str] = ()) -> Liveness:
    return Liveness(function.body, [result.name for result in function.results], kept)
