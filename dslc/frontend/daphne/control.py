"""Lowers branches and loops, and holds the variables that they assign to one type."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from dslc import ir
from dslc.frontend.daphne import syntax
from dslc.frontend.daphne.calls import CallLowering
from dslc.frontend.daphne.expressions import is_unchecked
from dslc.frontend.daphne.scopes import File, Variable
from dslc.library.daphne.casts import conformed
from dslc.library.daphne.rules import accepted
from dslc.library.daphne.types import UNCHECKED, Type, common, scalar
from dslc.values.value_types import SI64

# Python, which the IR becomes, has such limits.
MAX_BLOCKS = 80
MAX_LOOPS = 16
_MAX_NESTED_ARMS = 12


class _Path(NamedTuple):
    """One way through a branch that goes on after it."""

    block: ir.Block
    variables: dict[str, Variable]


class ControlLowering(CallLowering):
    def __init__(self, file: File, sees: float) -> None:
        super().__init__(file, sees)
        self.scopes: list[list[str]] = [[]]  # the names that each open block has brought in
        self.loops = 0
        self.depth = 0  # of the IR's blocks

    @abstractmethod
    def statement(self, node: syntax.Statement) -> bool:
        """Tells whether what follows can be reached."""

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.scopes.append([])
        try:
            yield
        finally:
            for name in self.scopes.pop():
                del self.variables[name]
                self.ended.add(name)

    @contextmanager
    def inside(self, block: ir.Block, node: syntax.Statement, loops: int = 0) -> Iterator[ir.Block]:
        self.depth, self.loops = self.depth + 1, self.loops + loops
        try:
            if self.depth > MAX_BLOCKS or self.loops > MAX_LOOPS:
                message = f"blocks nest too deeply: the limit is {MAX_BLOCKS}, of which {MAX_LOOPS} may be loops"
                raise self.error(message, node.span, "move some into a function")
            with self.writing(block):
                yield block
        finally:
            self.depth, self.loops = self.depth - 1, self.loops - loops

    def _outer_variables(self, node: syntax.Statement) -> dict[str, Variable]:
        """Those that exist before the statement, and that it assigns."""
        return {name: self.variables[name] for name in syntax.assigned_in(node) if name in self.variables}

    def _conform(self, name: str, wanted: Type) -> None:
        if (variable := self.variables[name]).type != wanted:
            if UNCHECKED not in (wanted, variable.type):
                self.store([variable.slot], [conformed(self, self.read(name, self.span), wanted)])
            self.variables[name] = variable._replace(type=wanted, constant=None)

    def branch(self, node: syntax.Branch) -> bool:
        before, paths = self._outer_variables(node), list[_Path]()

        def arm(body: syntax.Statement | None, block: ir.Block) -> ir.Block:
            with self.inside(block, node), self.scope():
                if body is None or self.statement(body):
                    paths.append(_Path(block, {name: self.variables[name] for name in before}))
            self.variables.update(before)
            return block

        (self._nested_arms if len(node.arms) <= _MAX_NESTED_ARMS else self._flat_arms)(node, arm)
        for name in before if paths else ():
            self._join(name, paths)
        return bool(paths)

    def _nested_arms(self, node: syntax.Branch, arm: Callable[..., ir.Block]) -> None:
        if not node.arms:
            arm(node.otherwise, self.block)
            return
        condition, body = node.arms[-1]
        self.block.append(branch := ir.If(self.condition(condition), arm(body, []), []))
        with self.inside(branch.otherwise, node):
            self._nested_arms(node._replace(arms=node.arms[:-1]), arm)

    def _flat_arms(self, node: syntax.Branch, arm: Callable[..., ir.Block]) -> None:
        """Each arm of a long chain waits for a flag."""
        undecided = ir.Var(f"%undecided {self.depth}", node.span)
        self.block.append(ir.Assign((undecided.name,), ir.Const(True, node.span)))
        for condition, body in reversed(node.arms):
            self.block.append(guard := ir.If(undecided, [], []))
            with self.inside(guard.then, node):
                decided = ir.Assign((undecided.name,), ir.Const(False, node.span))
                self.block.append(ir.If(self.condition(condition), arm(body, [decided]), []))
        self.block.append(ir.If(undecided, arm(node.otherwise, []), []))

    def _join(self, name: str, paths: Sequence[_Path]) -> None:
        joined = paths[0].variables[name].type
        for path in paths[1:]:
            if (wider := common(joined, other := path.variables[name].type)) is None:
                hint = "give it one type in every branch, and before them if there is no else"
                raise self.error(f"after this if, {name} may be {joined} or {other}", self.span, hint)
            joined = wider
        for path in paths:
            self.variables[name] = path.variables[name]
            with self.writing(path.block):
                self._conform(name, joined)
        self.variables[name] = self.variables[name]._replace(constant=None)

    def _loop(self, node: syntax.While | syntax.For, lower_turn: Callable[[], ir.Statement]) -> None:
        """A turn is lowered again if it shows that less is known of a variable than before the loop."""
        names = list(self._outer_variables(node))
        while True:
            self.variables.update({name: self.variables[name]._replace(constant=None) for name in names})
            at_head = {name: self.variables[name] for name in names}
            loop, wider = lower_turn(), {}
            for name in names:
                before, after = at_head[name].type, self.variables[name].type
                if (joined := common(before, after)) is None:
                    hint = f"a variable keeps its type in a loop: make it {after} before, or cast it inside"
                    raise self.error(f"{name} is {before} before this loop, but {after} after a turn", node.span, hint)
                if joined != before:
                    wider[name] = joined
            if not wider:
                break
            self.variables.update(at_head)
            for name, joined in wider.items():
                self._conform(name, joined)
        with self.writing(ir.blocks_in(loop)[0 if isinstance(node, syntax.While) and node.tests_last else -1]):
            for name in names:
                self._conform(name, at_head[name].type)
        self.variables.update(at_head)
        self.block.append(loop)

    def while_loop(self, node: syntax.While) -> None:
        def turn() -> ir.While:
            with self.inside([], node, loops=1) as prelude:
                if node.tests_last:
                    with self.scope():
                        self.statement(node.body)
                # Its own name, as the casts at the end of a turn use temporaries.
                condition = ir.Var(f"%goes on {self.depth}", node.condition.span)
                self.block.append(ir.Assign((condition.name,), self.condition(node.condition)))
            with self.inside([], node, loops=1) as body, self.scope():
                if not node.tests_last:
                    self.statement(node.body)
            return ir.While(prelude, condition, body)

        self._loop(node, turn)

    def for_loop(self, node: syntax.For) -> None:
        bounds = list(map(self.value, node.bounds))
        if is_unchecked(*bounds):
            self.unchecked()
        else:
            first, last, *step = (accepted(self, each, "Whole", "a bound of a for loop") for each in bounds)
            self.turns(first, last, step[0] if step else None)
        kept = ir.Var(f"%turns {self.depth}", node.span)
        self.block[-1].targets = (kept.name,)  # type: ignore[union-attr]
        name = node.variable.name

        def turn() -> ir.For:
            # The loop sets an integer variable of that name from outside it, and hides any other.
            outer = self.variables.get(name)
            is_shared = outer is None or (outer.type == scalar(SI64) and not outer.is_loop_variable)
            slot = name if is_shared else f"%{name} {self.depth}"
            self.variables[name] = Variable(slot, scalar(SI64), is_loop_variable=True)
            try:
                with self.inside([], node, loops=1) as body, self.scope():
                    self.statement(node.body)
            finally:
                del self.variables[name]
                self.variables.update({name: outer} if outer else {})
                self.ended.add(name)
            return ir.For(slot, kept, body, node.span)

        self._loop(node, turn)
