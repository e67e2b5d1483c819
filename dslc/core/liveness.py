"""Finds where each variable is used for the last time, so that its value can be let go there."""

from __future__ import annotations

from dslc.core import ir


def _reads(expression: ir.Expression) -> set[str]:
    if isinstance(expression, ir.Exists):
        return {expression.name}
    return {variable.name for variable in ir.variables_in(expression)}


class Liveness:
    def __init__(self, body: ir.Block, results: set[str]) -> None:
        self.dead_after: dict[ir.Statement, set[str]] = {}
        self.dead_on_entry: dict[int, set[str]] = {}  # by the id of a block
        self.live_after_branch: dict[ir.If, set[str]] = {}
        self._exposed_by_loop: dict[ir.Statement, set[str]] = {}
        self.live_on_entry = self._block(body, set(results))

    def _block(self, block: ir.Block, live: set[str]) -> set[str]:
        """Takes over the set of what is live after the block, and gives what is live before it."""
        for statement in reversed(block):
            match statement:
                case ir.Assign():
                    reads = _reads(statement.value)
                    self.dead_after[statement] = reads.union(statement.targets) - live
                    live.difference_update(statement.targets)
                    live |= reads
                case ir.If():
                    live = self._branch(statement, live)
                case ir.Pinned():
                    live = self._block(statement.body, live)
                case _:
                    live = self._loop(statement, live)
        return live

    def _branch(self, branch: ir.If, after: set[str]) -> set[str]:
        arms = [(arm, self._block(arm, set(after))) for arm in (branch.then, branch.otherwise)]
        before = _reads(branch.condition).union(*(live for _, live in arms))
        for arm, live in arms:
            self.dead_on_entry[id(arm)] = before - live
        self.live_after_branch[branch] = after
        return before

    def _loop(self, loop: ir.For | ir.While, after: set[str]) -> set[str]:
        if loop not in self._exposed_by_loop:
            self._exposed_by_loop[loop] = self._turn(loop, set(), set())
        at_head = after | self._exposed_by_loop[loop]
        before = self._turn(loop, at_head, after)
        return before | after | ({loop.turns.name} if isinstance(loop, ir.For) else set())

    def _turn(self, loop: ir.For | ir.While, at_head: set[str], after: set[str]) -> set[str]:
        """What is live before one turn, given what is live before the next and after the loop."""
        in_body = self._block(loop.body, set(at_head))
        at_test = in_body | after | (_reads(loop.condition) if isinstance(loop, ir.While) else set())
        self.dead_on_entry[id(loop.body)] = at_test - in_body
        self.dead_after[loop] = at_test - after
        return self._block(loop.prelude, at_test) if isinstance(loop, ir.While) else in_body - {loop.variable}
