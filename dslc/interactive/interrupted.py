"""An entry that Ctrl-C stops is undone, but what it had done is put by, so that the user can have it after all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NoReturn

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.interrupts import CtrlC
from dslc.compile.pauses import OpenCall, Pauses
from dslc.compile.program import Program
from dslc.frontend.assembly import STANDARD_PLUGINS
from dslc.frontend.entries import Held
from dslc.interactive.frames import KeptCall, kept_calls
from dslc.interactive.workspace import Workspace
from dslc.ir.units import Loader, Routine, Unit
from dslc.runtime.session import Session
from dslc.values.scalars import Scalar


class InterruptedEntries:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.forget()

    def forget(self) -> None:
        self._variables: dict[str, Held] = {}
        self._top_level: KeptCall | None = None
        self._is_news = False

    def kept(self) -> AbstractContextManager[None]:
        """Outside this, Ctrl-C ends an entry at once, and nothing is put by."""
        return self._workspace.compiled_by(self._program)

    def take_news(self) -> bool:
        """Whether something has been put by since this was last asked."""
        is_news, self._is_news = self._is_news, False
        return is_news

    def keep(self) -> list[str]:
        """Gives the names of the variables."""
        if self._top_level is None:
            raise ScriptError("there is nothing to keep", ":keep follows an entry that Ctrl-C has stopped")
        workspace, variables = self._workspace, self._variables
        # A function that has been defined since then stays.
        workspace.define(
            self._top_level.routines | workspace.scope.routines, self._top_level.imports | workspace.scope.imports
        )
        workspace.assign(variables)
        self.forget()
        return sorted(variables)

    def _program(self, session: Session, loader: Loader, arguments: Mapping[str, Scalar]) -> Program:
        program = _EntryProgram(session, loader, arguments, STANDARD_PLUGINS)
        program.pauses = Pauses(CtrlC(), session, lambda unseen: self._put_by(program.open_calls(unseen)))
        return program

    def _put_by(self, open_calls: Sequence[OpenCall]) -> NoReturn:
        *inner, top_level = kept_calls(self._workspace.session, open_calls)
        types = self._workspace.result_types
        variables = {name: Held(value, types[name]) for name, value in top_level.variables.items() if name in types}
        for call in inner:  # of a recursion, the outermost call counts
            prefix = f"in_{call.routine.function.name}_"
            variables |= {prefix + name: Held(value) for name, value in call.variables.items()}
        if variables:
            self._variables, self._top_level, self._is_news = variables, top_level, True
        raise KeyboardInterrupt


class _EntryProgram(Program):
    @contextmanager
    def running(self, unit: Unit) -> Iterator[None]:
        assert self.pauses is not None
        with self.pauses.ctrl_c.counted() if self._has_steps(unit) else nullcontext(), super().running(unit):
            yield

    def _has_steps(self, unit: Unit) -> bool:
        """An entry such as `x = solve(A, b)` has nothing to keep before its end, so Ctrl-C need not wait."""
        assignments = 0
        for statement in unit.main.function.body:
            if not isinstance(statement, ir.Assign):
                return True
            if isinstance(statement.value, ir.Call):
                callee = self.bindings[statement.value].callee
                if isinstance(callee, Routine) or callee.wants_scope:
                    return True
            assignments += not all(map(ir.is_temporary, statement.targets))
        return assignments > 1
