"""The variables at one point of a loop that is being compiled, and what remains of the turn from there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from dslc import ir
from dslc.hot_loops.symbols import Buffer, Symbol, views_in
from dslc.ir.units import Routine

Variables: TypeAlias = dict[str, Symbol]  # only the live ones


class Rest(NamedTuple):
    """The statements of a block from one of them on."""

    block: ir.Block
    start: int


class Test(NamedTuple):
    """A while loop whose condition has just been computed."""

    loop: ir.While


class LaterTurns(NamedTuple):
    loop: ir.For | ir.While


Step: TypeAlias = Rest | Test | LaterTurns


def turns_variable(loop: ir.For) -> str:
    """It holds the turns that have not begun."""
    return f"%turns {loop.span.start}"


class Frame(NamedTuple):
    """The function that holds the loop, or an inlined call."""

    routine: Routine
    call: ir.Assign | None
    variables: Variables
    steps: list[Step]  # the last comes first

    def copy(self) -> Frame:
        return self._replace(variables=dict(self.variables), steps=list(self.steps))


class State:
    def __init__(self, routine: Routine) -> None:
        self.frames = [Frame(routine, None, {}, [])]

    @property
    def variables(self) -> Variables:
        return self.frames[-1].variables

    def restore(self, variables: Variables) -> None:
        self.frames[-1] = self.frames[-1]._replace(variables=dict(variables))

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self.variables.pop(name, None)

    @contextmanager
    def followed_by(self, step: Step) -> Iterator[None]:
        steps = self.frames[-1].steps
        steps.append(step)
        try:
            yield
        finally:
            steps.pop()

    def is_shared(self, buffer: Buffer, name: str, variables: Variables | None = None) -> bool:
        """Whether any variable but this one can see the buffer."""
        variables = self.variables if variables is None else variables
        others = [value for other, value in variables.items() if other != name]
        others += [value for frame in self.frames[:-1] for value in frame.variables.values()]
        return any(view.buffer is buffer for value in others for view in views_in(value))
