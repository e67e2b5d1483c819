"""Keeps the variables of the calls that were under way when a script failed, for a look at them afterwards."""

from __future__ import annotations

import traceback
from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple

from dslc.base.errors import ScriptError
from dslc.base.source import Place
from dslc.core import ir
from dslc.core.liveness import Liveness
from dslc.core.program import Program
from dslc.core.support import NO_VALUE, Unset
from dslc.core.units import Routine, Unit
from dslc.interactive.workspace import Workspace, matrices_in
from dslc.values.kinds import Value, settle
from dslc.values.matrix import Pending


class FailedCall(NamedTuple):
    routine: Routine
    place: Place
    variables: dict[str, Value]
    lost: list[str]  # the variables whose computation the error cut short

    def __str__(self) -> str:
        return f"{self.routine.function.name}, at {self.place}"


class _NothingDies(Liveness):
    """Only temporaries are let go."""

    def __init__(self, function: ir.Function) -> None:
        names = ir.assigned_in(function.body) | {each.name for each in function.parameters}
        self._kept = [name for name in names if not ir.is_temporary(name)]
        super().__init__(function.body, [each.name for each in function.results])

    def _block(self, block: ir.Block, live: int) -> int:
        kept = self._encode(self._kept)
        for statement in reversed(block):
            live = super()._block([statement], live | kept)
        return live | kept


class WatchedProgram(Program):
    """Adds the calls that an error ends to a list, the innermost first."""

    def __init__(self, failed: list[FailedCall], keeps_all: bool, *arguments: Any) -> None:
        """Unless it `keeps_all`, only the top level keeps its variables beyond their last use."""
        super().__init__(*arguments)
        self._failed, self._keeps_all = failed, keeps_all
        self._keeping: dict[Routine, Liveness] = {}

    def liveness(self, routine: Routine) -> Liveness:
        if not (self._keeps_all or routine.function.name == routine.unit.main.function.name):
            return super().liveness(routine)
        if routine not in self._keeping:
            self._keeping[routine] = _NothingDies(routine.function)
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
    call = FailedCall(routine, place, {}, [])
    for name, value in variables:
        if ir.is_temporary(name) or value is None or value is NO_VALUE or type(value) is Unset:
            continue
        if any(each.storage is None for each in matrices_in([value.cell if type(value) is Pending else value])):
            call.lost.append(name)
        else:
            call.variables[name] = settle(value)
    return call


def workspace_in(call: FailedCall, outer: Workspace) -> Workspace:
    """It sees the variables of the call, and the functions and modules of its file."""
    workspace, unit = copy(outer), call.routine.unit
    workspace.variables, workspace.scope = {}, Unit(outer.scope.source, outer.scope.module, unit.folder)
    workspace.assign(call.variables)
    workspace.define(unit.routines, unit.imports)
    workspace.recompile()
    return workspace
