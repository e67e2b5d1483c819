"""Keeps the variables of the calls that were under way when a script failed, for a look at them afterwards."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.source import Place
from dslc.compile.program import Program
from dslc.compile.support import NO_VALUE, Unset
from dslc.frontend.assembly import STANDARD_PLUGINS
from dslc.interactive.workspace import Workspace
from dslc.ir.liveness import Liveness, liveness_of
from dslc.ir.units import Loader, Routine, Unit
from dslc.library.dml.trees import leaves, map_leaves
from dslc.runtime.session import Session
from dslc.values.kinds import Lazy, Value, settle
from dslc.values.matrix import Matrix, Pending, share, untraced
from dslc.values.scalars import Scalar
from dslc.values.value_types import ValueType


class FailedCall(NamedTuple):
    routine: Routine
    place: Place
    variables: dict[str, Value]
    lost: list[str]  # the variables whose computation the error cut short
    routines: dict[str, Routine]
    imports: dict[str, Unit]

    def __str__(self) -> str:
        return f"{self.routine.function.name}, at {self.place}"


class WatchedProgram(Program):
    """Adds the calls that an error ends to a list, the innermost first."""

    def __init__(
        self,
        failed: list[FailedCall],
        keeps_all: bool,
        session: Session,
        loader: Loader,
        arguments: Mapping[str, Scalar],
    ) -> None:
        """Unless it `keeps_all`, only the top level keeps its variables beyond their last use."""
        super().__init__(session, loader, arguments, STANDARD_PLUGINS)
        self._failed, self._keeps_all = failed, keeps_all
        self._keeping: dict[Routine, Liveness] = {}

    def liveness(self, routine: Routine) -> Liveness:
        if not (self._keeps_all or routine.function.name == routine.unit.main.function.name):
            return super().liveness(routine)
        if routine not in self._keeping:
            function = routine.function
            names = ir.assigned_in(function.body) | {each.name for each in function.parameters}
            self._keeping[routine] = liveness_of(function, kept=[name for name in names if not ir.is_temporary(name)])
        return self._keeping[routine]

    def _located(self, cause: Exception) -> Exception:
        error = super()._located(cause)
        try:
            self.session.flush()
        except (ScriptError, MemoryError):
            self.session.tape.discard()
        calls: list[FailedCall] = []
        for call in self._activations(traceback.walk_tb(cause.__traceback__)):
            routine, values = call.compiled.routine, call.frame.f_locals
            variables = {name: values.get(local) for name, local in call.compiled.locals.items()}
            if routine.continues_caller and calls:
                variables = calls.pop().variables | variables
            calls.append(_failed_call(routine, call.place, variables.items()))
        self._failed[:] = reversed(calls)
        return error


def _failed_call(routine: Routine, place: Place, variables: Iterable[tuple[str, Any]]) -> FailedCall:
    call = FailedCall(routine, place, {}, [], dict(routine.unit.routines), dict(routine.unit.imports))
    for name, value in variables:
        if ir.is_temporary(name) or value is None or value is NO_VALUE or type(value) is Unset:
            continue
        if any(map(_is_unformed, leaves(value))):
            call.lost.append(name)
        else:
            call.variables[name] = share(settle(map_leaves(untraced, value)))  # grad may have been recording
    return call


def _is_unformed(leaf: Lazy) -> bool:
    value = untraced(leaf)
    matrix = value.cell if type(value) is Pending else value
    return type(matrix) is Matrix and matrix.storage is None


class CallStack:
    """Moves a workspace between failed calls. In each it sees that call's variables, and the functions of its file."""

    def __init__(self, calls: list[FailedCall], workspace: Workspace) -> None:
        self.calls, self.depth = calls, 0
        self._workspace = workspace
        top = workspace.scope
        workspace.define(calls[-1].routines, calls[-1].imports)  # the error has undone the script's definitions
        self._scopes = [top if call.routine.unit.routines is top.routines else _scope_of(call) for call in calls]
        self._variables = [(call.variables, dict[str, ValueType]()) for call in calls]
        workspace.variables, workspace.value_types = self._variables[0]
        self.go_to(0)

    def go_to(self, depth: int) -> None:
        if not 0 <= depth < len(self.calls):
            raise ScriptError(f"this is the {'innermost call' if depth < 0 else 'top level'}")
        workspace = self._workspace
        self._variables[self.depth], self.depth = (workspace.variables, workspace.value_types), depth
        (workspace.variables, workspace.value_types), workspace.scope = self._variables[depth], self._scopes[depth]
        workspace.recompile()


def _scope_of(call: FailedCall) -> Unit:
    scope = Unit(call.routine.unit.source, ir.Module([], {}, []), call.routine.unit.folder)
    scope.routines, scope.imports = call.routines, call.imports
    return scope
