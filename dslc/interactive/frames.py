"""Keeps the variables of the calls that were under way when a script failed or was stopped, for a look at them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.interrupts import CtrlC
from dslc.base.source import Place
from dslc.compile.pauses import OpenCall, Pauses
from dslc.compile.program import Program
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


class KeptCall(NamedTuple):
    routine: Routine
    place: Place
    variables: dict[str, Value]
    lost: list[str]  # the variables whose computation an error cut short
    routines: dict[str, Routine]
    imports: dict[str, Unit]

    def __str__(self) -> str:
        return f"{self.routine.function.name}, at {self.place}"


class Watch(NamedTuple):
    """What a script that runs before a prompt tells it. Calls come with the innermost first."""

    keeps_all: bool  # otherwise only the top level keeps its variables beyond their last use
    failed: list[KeptCall]  # is given the calls that an error ends
    ctrl_c: CtrlC
    on_stop: Callable[[list[OpenCall]], None]  # the script goes on if it returns


class WatchedProgram(Program):
    def __init__(self, watch: Watch, session: Session, loader: Loader, arguments: Mapping[str, Scalar]) -> None:
        super().__init__(session, loader, arguments, STANDARD_PLUGINS)
        self.pauses = Pauses(watch.ctrl_c, session, lambda unseen: watch.on_stop(self.open_calls(unseen)))
        self._watch = watch
        self._keeping: dict[Routine, Liveness] = {}

    def liveness(self, routine: Routine) -> Liveness:
        if not (self._watch.keeps_all or routine.function.name == routine.unit.main.function.name):
            return super().liveness(routine)
        if routine not in self._keeping:
            function = routine.function
            names = ir.assigned_in(function.body) | {each.name for each in function.parameters}
            self._keeping[routine] = liveness_of(function, kept=[name for name in names if not ir.is_temporary(name)])
        return self._keeping[routine]

    def _located(self, cause: Exception) -> Exception:
        error = super()._located(cause)
        self._watch.failed[:] = kept_calls(self.session, self.open_calls(ended_by=cause))
        return error


def kept_calls(session: Session, calls: Sequence[OpenCall]) -> list[KeptCall]:
    """With the variables computed, as far as that can be done."""
    try:
        session.flush()
    except (ScriptError, MemoryError):
        session.tape.discard()
    return list(map(_kept_call, calls))


def _kept_call(open_call: OpenCall) -> KeptCall:
    routine, place, variables = open_call
    call = KeptCall(routine, place, {}, [], dict(routine.unit.routines), dict(routine.unit.imports))
    for name, value in variables.items():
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
    """Moves a workspace between calls. In each it sees that call's variables, and the functions of its file."""

    def __init__(self, calls: list[KeptCall], workspace: Workspace) -> None:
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


def _scope_of(call: KeptCall) -> Unit:
    scope = Unit(call.routine.unit.source, ir.Module([], {}, []), call.routine.unit.folder)
    scope.routines, scope.imports = call.routines, call.imports
    return scope
