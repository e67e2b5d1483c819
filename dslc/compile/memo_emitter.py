"""Emits functions, calls of `grad` and turns of loops that consult their memos. See runtime/call_memos.py."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from dslc import ir
from dslc.compile.emitter import Emitter, Site
from dslc.ir.liveness import Liveness
from dslc.library.builtin import Builtin, Effects
from dslc.runtime.call_memos import CallMemos
from dslc.values.kinds import DECLARED, SCALAR_TYPES

_MAX_DEPTH = 8  # of a block that has a memo, which takes one of the few levels that Python allows
_MAX_TURN_STATEMENTS = 2000


class MemoEmitter(Emitter):
    def _function(self, function: ir.Function) -> None:
        super()._function(function)
        if not function.results or all(DECLARED[each.kind].exact in SCALAR_TYPES for each in function.parameters):
            return
        memos = self._linker.constant(CallMemos(self._linker.session))
        arguments, results = (
            ", ".join(self._local(each.name) for each in declared)
            for declared in (function.parameters, function.results)
        )
        opening = [
            f" start = {memos}.credits > 0 and {memos}.enter({arguments})",
            f" if type(start) is list: return {'start[0]' if len(function.results) == 1 else 'tuple(start)'}",
        ]
        self._insert(1, opening)
        self._insert(-1, [f" if start: {memos}.leave(start, {results})"])

    def _insert(self, position: int, lines: list[str]) -> None:
        self.lines[position:position] = lines
        self.sites[position:position] = [self.sites[0]] * len(lines)

    @contextmanager
    def _remembered(self, inputs: Iterable[str], outputs: Iterable[str], is_traced: bool = False) -> Iterator[None]:
        """Around code that reads only these values, and leaves only these variables."""
        memos, start = self._linker.constant(CallMemos(self._linker.session, is_traced)), f"start{self._depth}"
        results = ", ".join(map(self._local, outputs))
        self._line(f"{start} = {memos}.credits > 0 and {memos}.enter({', '.join(inputs)})")
        with self._suite(f"if type({start}) is list"):
            self._line(f"[{results}], {start} = {start}, None")
        with self._suite("else"):
            yield
            self._line(f"if {start}: {memos}.leave({start}, {results})")

    def _callee(self, statement: ir.Statement) -> object:
        is_call = isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Call)
        return self._linker.bindings[statement.value].callee if is_call else None  # type: ignore[union-attr,index]

    def _has_effect(self, statement: ir.Statement) -> bool:
        callee = self._callee(statement)
        if not isinstance(callee, Builtin):
            return False
        return callee.effects > Effects.RECORDS and not (callee.differentiates or callee.draws)

    def _assign(self, statement: ir.Assign) -> None:
        if self._has_effect(statement):
            self._line("session.effects += 1")
        elif isinstance(callee := self._callee(statement), Builtin) and callee.differentiates:
            assert isinstance(statement.value, ir.Call)
            self._site = Site(statement.value.span, statement.value)
            with self._remembered(map(self._atom, statement.value.arguments), statement.targets, is_traced=True):
                self._store(statement, callee)
            self._share_and_release(statement)
            return
        super()._assign(statement)

    def _turn(self, loop: ir.For | ir.While) -> None:
        """A turn that reads its counter differs from all others."""
        statements = list(islice(ir.walk(loop.body), _MAX_TURN_STATEMENTS))
        does_work = any(self._callee(each) and each not in self._types.inlined for each in statements)
        is_simple = self._depth < _MAX_DEPTH and len(statements) < _MAX_TURN_STATEMENTS
        if (
            isinstance(loop, ir.For)
            and not loop.until
            and is_simple
            and does_work
            and not any(map(self._has_effect, statements))
        ):
            outputs = self._liveness.live_between_turns(loop, ir.assigned_in(loop.body))
            inputs = Liveness(loop.body, outputs).live_on_entry
            if loop.variable not in inputs and inputs <= self._types.set_before[loop]:
                with self._remembered(map(self._local, sorted(inputs)), sorted(outputs)):
                    super()._turn(loop)
                return
        super()._turn(loop)
