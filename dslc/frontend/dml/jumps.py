"""Lowers break and continue to flags and branches, so that the IR stays structured."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto

from dslc import ir
from dslc.base.source import Span

# What follows a jump is nested in a branch, where the analyses see best what is set. Past this depth they start anew.
_MAX_NESTING = 10


class _Jumps(Enum):
    NEVER = auto()
    MAYBE = auto()
    ALWAYS = auto()


class Turn:
    """The body of one loop. `jumps` has the statement that stands for each of its jumps, with the keyword."""

    def __init__(self, body: ir.Block, jumps: Mapping[ir.Statement, str], keyword: Span) -> None:
        self._jumps = jumps
        words = set(jumps.values())
        self.broke = ir.Var(f"%broke {keyword.start}", keyword) if "break" in words else None
        self._jumped = self.broke if self.broke and len(words) == 1 else ir.Var(f"%jumped {keyword.start}", keyword)
        self._structure(body, 0)
        self.body = [*self._flags_set(False, with_break=True), *body]

    def _flags_set(self, value: bool, with_break: bool) -> ir.Block:
        flags = dict.fromkeys([self._jumped, *([self.broke] if self.broke and with_break else [])])
        return [ir.Assign((flag.name,), ir.Const(value, flag.span)) for flag in flags]

    def _structure(self, block: ir.Block, depth: int) -> _Jumps:
        """Rewrite the block so that nothing in it runs after a jump."""
        statements, outcome = block[:], _Jumps.NEVER
        block.clear()
        place, level, needs_guard = block, depth, False
        for statement in statements:
            if needs_guard:
                if level >= _MAX_NESTING:
                    place, level = block, depth
                place.append(guard := ir.If(self._jumped, [], []))
                place, level = guard.otherwise, level + 1
            if statement in self._jumps:
                place += self._flags_set(True, with_break=self._jumps[statement] == "break")
                outcome, needs_guard = _Jumps.ALWAYS, True
                continue
            place.append(statement)
            parts = ir.blocks_in(statement) if isinstance(statement, ir.If | ir.Pinned) else ()
            ways = [self._structure(part, level + 1) for part in parts]
            needs_guard = any(way is not _Jumps.NEVER for way in ways)
            if needs_guard and outcome is not _Jumps.ALWAYS:
                outcome = _Jumps.ALWAYS if set(ways) == {_Jumps.ALWAYS} else _Jumps.MAYBE
            if set(ways) == {_Jumps.ALWAYS, _Jumps.NEVER} and level < _MAX_NESTING:
                place, level, needs_guard = parts[ways.index(_Jumps.NEVER)], level + 1, False
        return outcome


def while_until(broke: ir.Var, loop: ir.While) -> ir.Block:
    """After a break, the condition is not computed again."""
    span = loop.condition.span
    goes_on, no = ir.Var(f"%goes on {broke.span.start}", span), ir.Const(False, span)
    test = ir.If(broke, [ir.Assign((goes_on.name,), no)], [*loop.prelude, ir.Assign((goes_on.name,), loop.condition)])
    return [ir.Assign((broke.name,), no), ir.While([test], goes_on, loop.body)]
