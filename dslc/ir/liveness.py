"""Finds where each variable is used for the last time, so that its value can be let go there."""

from __future__ import annotations

from collections.abc import Iterable

from dslc import ir


class Liveness:
    """A branch or a loop is analysed among the variables that it mentions, and can be asked only about those.

    Carrying all the others through each would take quadratic time and memory in a long script.
    """

    def __init__(self, body: ir.Block, results: Iterable[str], kept: Iterable[str] = ()) -> None:
        """The variables that are `kept` count as live everywhere."""
        self.dead_after: dict[ir.Statement, set[str]] = {}
        self.dead_on_entry: dict[int, set[str]] = {}  # by the id of a block
        self._kept = set(kept)
        self._mentioned: dict[ir.Statement, set[str]] = {}
        self._after: dict[ir.Statement, set[str]] = {}
        self._exposed: dict[ir.Statement, set[str]] = {}
        self.live_on_entry = self._before(body, self._kept.union(results))

    def live_after(self, statement: ir.If | ir.For | ir.While, among: Iterable[str]) -> set[str]:
        return self._after[statement].intersection(among)

    def read_before_set(self, loop: ir.For | ir.While) -> set[str]:
        """The variables that a turn may read before it has assigned them."""
        return self._exposed[loop]

    def live_between_turns(self, loop: ir.For | ir.While, among: Iterable[str]) -> set[str]:
        return (self._exposed[loop] | self._after[loop]).intersection(among)

    def _before(self, block: ir.Block, after: set[str]) -> set[str]:
        """What is live before the block, given what is live after it."""
        live = set(after)
        for statement in reversed(block):
            if isinstance(statement, ir.Assign):
                reads = ir.names_read(statement.value)
                self.dead_after[statement] = reads.union(statement.targets) - live
                live -= set(statement.targets) - self._kept
                live |= reads
                continue
            if statement not in self._mentioned:
                self._mentioned[statement] = ir.mentioned_in([statement])
            self._after[statement] = among = self._mentioned[statement] & live
            live -= among
            live |= self._before_compound(statement, among)
        return live

    def _before_compound(self, statement: ir.If | ir.For | ir.While | ir.Pinned, after: set[str]) -> set[str]:
        match statement:
            case ir.If():
                return self._before_branch(statement, after)
            case ir.Pinned():
                return self._before(statement.body, after)
        return self._before_loop(statement, after)

    def _before_branch(self, branch: ir.If, after: set[str]) -> set[str]:
        in_then, in_otherwise = self._before(branch.then, after), self._before(branch.otherwise, after)
        before = ir.names_read(branch.condition) | in_then | in_otherwise
        self.dead_on_entry[id(branch.then)] = before - in_then
        self.dead_on_entry[id(branch.otherwise)] = before - in_otherwise
        return before

    def _before_loop(self, loop: ir.For | ir.While, after: set[str]) -> set[str]:
        if loop not in self._exposed:  # remembered, or nested loops would take exponential time
            self._exposed[loop] = self._before_turn(loop, set(), set())
        before = self._before_turn(loop, after | self._exposed[loop], after) | after
        return before | {loop.turns.name} if isinstance(loop, ir.For) else before

    def _before_turn(self, loop: ir.For | ir.While, at_head: set[str], after: set[str]) -> set[str]:
        """What is live before one turn, given what is live before the next and after the loop."""
        flags = {loop.until.name} if isinstance(loop, ir.For) and loop.until else set()
        in_body = self._before(loop.body, at_head | flags)
        at_test = in_body | after | (ir.names_read(loop.condition) if isinstance(loop, ir.While) else set())
        self.dead_on_entry[id(loop.body)] = at_test - in_body
        self.dead_after[loop] = at_test - after
        return self._before(loop.prelude, at_test) if isinstance(loop, ir.While) else in_body - {loop.variable}


def liveness_of(function: ir.Function, kept: Iterable[str] = ()) -> Liveness:
    return Liveness(function.body, [result.name for result in function.results], kept)
