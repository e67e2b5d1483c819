"""What --verify does about a loop that is compiled whole: before it counts, the machine code gets a trial.

Both it and the interpreter run the coming turns on copies of the variables, with nothing printed. A loop that has any
other effect cannot be run twice, and is left to the interpreter. Copies would hide a write to cells that another
variable shares, so on later entries the variables that the loop does not assign are checked too.
"""

from __future__ import annotations

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import length_hint
from typing import Any, cast

import numpy as np

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.source import Place
from dslc.compile.emitter import Emitter
from dslc.compile.linker import Linker, LoopCompiler, Taken
from dslc.compile.support import NO_VALUE, Unset
from dslc.ir.units import Remainder, Routine
from dslc.library.builtin import Effects
from dslc.probes.agreement import difference
from dslc.probes.verdict import ComparingSession
from dslc.values.kinds import Lazy, describe, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, share

_TRIAL_TURNS = 200
_TURNS = "%trial turns"


class _Interpreted(Remainder):
    """The loop alone, as a function of its variables."""


class TrialEmitter(Emitter):
    def _hand_over(self, hot: LoopCompiler, turns: str) -> None:
        if not isinstance(self._routine, _Interpreted) and _is_repeatable(hot.loop, self._linker):
            super()._hand_over(hot, turns)

    def _native_entry(self, hot: LoopCompiler) -> Callable[..., Taken]:
        return _Trial(hot, self.locals).take_over


def _is_repeatable(loop: ir.Statement, linker: Linker) -> bool:
    blocks, seen = [[loop]], set()
    for block in blocks:
        for statement in ir.walk(block):
            if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Call):
                callee = linker.bindings[statement.value].callee
                if not isinstance(callee, Routine):
                    if callee.effects > Effects.REPEATABLE:
                        return False
                elif callee not in seen:
                    seen.add(callee)
                    blocks += [callee.function.body, *(each.default or [] for each in callee.function.parameters)]
    return True


def _checksums(value: Lazy) -> Iterator[int]:
    """Of the dense matrices on the host that a value holds, but for constants, whose cells are made on demand."""
    values = [value]
    for each in values:
        if type(each) is ListValue:
            values += each.entries
        elif type(each) is Matrix and each.storage and each.storage.host is not None and each.storage.constant is None:
            yield zlib.crc32(each.storage.host.ravel("K"))


class _Trial:
    def __init__(self, hot: LoopCompiler, locals_: dict[str, str]) -> None:
        self._hot, self._locals = hot, locals_
        self._session = cast(ComparingSession, hot.linker.session)
        self._natively: Callable[..., Taken] = hot.take_over
        self._is_over = False
        self._entries = 0  # since the trial

    def take_over(self, variables: dict[str, Any], turns: Any = None, cursor: Any = None) -> Taken:
        if self._is_over:
            return self._sparing_others(variables, turns, cursor)
        if not (turns is None or isinstance(turns, range)):
            return self._natively(variables, turns, cursor)
        for value in variables.values():
            share(value)  # so that a write copies it
        # The cursor has already given out the turn that is about to start. A while loop has neither.
        coming = turns and turns[-length_hint(cursor) - 1 :][:_TRIAL_TURNS]
        with self._silenced():
            taken = self._natively(variables.copy(), coming, coming and iter(coming[1:]))
            if taken and taken[0]:
                self._compare(taken[1:], self._interpreted(variables, coming))
                self._session.verified["compiled loop"] += 1
                self._is_over = True
        if self._is_over:
            return self._natively(variables, turns, cursor)
        variables.clear()
        return None

    def _sparing_others(self, variables: dict[str, Any], turns: Any, cursor: Any) -> Taken:
        """Checks ever fewer entries, as each check reads all cells."""
        self._entries += 1
        if self._entries.bit_count() > 2:
            return self._natively(variables, turns, cursor)
        assigned = {name for _, name in self._hot.outputs}
        others = {name: variables.get(local) for name, local in self._locals.items() if name not in assigned}
        self._session.flush()
        before = {name: list(_checksums(value)) for name, value in others.items()}
        taken = self._natively(variables, turns, cursor)
        for name, value in others.items():
            if list(_checksums(value)) != before[name]:
                raise self._mismatch(name, "the loop has changed its cells, though it does not assign it")
        return taken

    def _mismatch(self, name: str, found: object) -> ScriptError:
        loop = self._hot.loop
        error = self._session.mismatch(f"in this loop, which is compiled whole, {name}", found)
        error.place = Place(
            self._hot.routine.unit.source, loop.span if isinstance(loop, ir.For) else loop.condition.span
        )
        return error

    @contextmanager
    def _silenced(self) -> Iterator[None]:
        output, self._session.output = self._session.output, io.StringIO()
        try:
            yield
        finally:
            self._session.output = output

    def _interpreted(self, variables: dict[str, Any], turns: range | None) -> list[Lazy]:
        """The loop's outputs after these turns."""
        routine, loop, linker = self._hot.routine, self._hot.loop, self._hot.linker
        given = {name: share(variables[local]) for name, local in self._locals.items() if local in variables}
        if isinstance(loop, ir.For):
            loop, given[_TURNS] = replace(loop, turns=loop.turns._replace(name=_TURNS)), turns
        parameters, results = (
            tuple(ir.Declaration(name, "unknown", routine.function.span) for name in names)
            for names in (given, [name for _, name in self._hot.outputs])
        )
        function = replace(routine.function, parameters=parameters, results=results, body=[loop])
        entry = linker.entry(_Interpreted(function, routine.unit, routine.written, continues_caller=True))
        values = linker.namespace[entry](*given.values())
        return [values] if len(results) == 1 else list(values or ())

    def _compare(self, native: list[Lazy], interpreted: list[Lazy]) -> None:
        hot, loop = self._hot, self._hot.loop
        names = [name for _, name in hot.outputs]
        used = hot.linker.liveness(hot.routine).live_after(loop, set(names))
        for name, got, wanted in zip(names, native, interpreted, strict=True):
            is_set = got is not NO_VALUE and type(wanted) is not Unset
            if name in used and is_set and (found := self._difference(got, wanted)):
                raise self._mismatch(name, found)

    def _difference(self, got: Lazy, wanted: Lazy) -> object:
        session, got, wanted = self._session, settle(got), settle(wanted)
        kind = type(got) if type(got) is type(wanted) else None
        if got is wanted:
            return None
        if kind is float:
            return difference(np.full((1, 1), got), np.full((1, 1), wanted), session.rounding)
        if kind is Matrix and got.shape == wanted.shape:
            return difference(session.peek(got), session.peek(wanted), session.rounding)
        if kind is ListValue and got.length == wanted.length:
            return next(filter(None, map(self._difference, got.entries, wanted.entries)), None)
        return None if kind and got == wanted else f"{describe(got)} in place of {describe(wanted)}"
