"""Emits functions that consult their call memos, for a run on a GPU. See runtime/call_memos.py."""

from __future__ import annotations

from dslc import ir
from dslc.compile.emitter import Emitter
from dslc.library.builtin import Builtin, Effects
from dslc.runtime.call_memos import CallMemos
from dslc.values.kinds import DECLARED, SCALAR_TYPES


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

    def _assign(self, statement: ir.Assign) -> None:
        callee = self._linker.bindings[statement.value].callee if isinstance(statement.value, ir.Call) else None
        if isinstance(callee, Builtin) and callee.effects > Effects.RECORDS:
            self._line("session.effects += 1")
        super()._assign(statement)
