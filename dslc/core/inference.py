"""Infers which variables are certainly set at each statement, and the types of those whose type is certain."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from dslc.core import ir
from dslc.core.units import Binding, Routine
from dslc.library.builtin import Builtin, Inline
from dslc.values.kinds import DECLARED

Types: TypeAlias = dict[str, type | None]  # None: set, but to any type


def _join(left: Types, right: Types) -> Types:
    return {name: kind if right[name] is kind else None for name, kind in left.items() if name in right}


class Inference:
    def __init__(self, routine: Routine, bindings: Mapping[ir.Call, Binding]) -> None:
        self._bindings = bindings
        self.operands: dict[ir.Statement, tuple[type | None, ...]] = {}
        self.results: dict[ir.Assign, tuple[type | None, ...]] = {}
        self.inlined: dict[ir.Assign, Inline] = {}
        self.set_before: dict[ir.If, set[str]] = {}

        types: Types = {}
        for parameter in routine.function.parameters:
            self._block(parameter.default or [], dict(types))
            kind = DECLARED[parameter.kind]
            types[parameter.name] = None if kind.lazy else kind.exact
        self.at_exit = self._block(routine.function.body, types)

    def _block(self, block: ir.Block, types: Types) -> Types:
        """Takes over the types before the block, and gives those after it."""
        for statement in block:
            match statement:
                case ir.Assign():
                    self.results[statement] = results = self._assigned(statement, types)
                    types.update(zip(statement.targets, results, strict=False))
                case ir.If():
                    self.operands[statement] = (_type_of(statement.condition, types),)
                    self.set_before[statement] = set(types)
                    types = _join(self._block(statement.then, dict(types)), self._block(statement.otherwise, types))
                case ir.Pinned():
                    types = self._block(statement.body, types)
                case _:
                    types = self._loop(statement, types)
        return types

    def _loop(self, loop: ir.For | ir.While, types: Types) -> Types:
        counts_in_ints = isinstance(loop, ir.For) and types.get(loop.turns.name) is range
        while True:
            turn = dict(types)
            if isinstance(loop, ir.For):
                turn[loop.variable] = int if counts_in_ints else None
                after = types
            else:
                turn = self._block(loop.prelude, turn)
                self.operands[loop] = (_type_of(loop.condition, turn),)
                after = dict(turn)
            joined = _join(types, self._block(loop.body, turn))
            if joined == types:
                return after
            types = joined

    def _assigned(self, statement: ir.Assign, types: Types) -> tuple[type | None, ...]:
        value = statement.value
        if isinstance(value, ir.Const | ir.Var):
            return (_type_of(value, types),)
        if not isinstance(value, ir.Call):
            return (None if isinstance(value, ir.Argument) else bool,)
        self.operands[statement] = operands = tuple(_type_of(argument, types) for argument in value.arguments)
        callee = self._bindings[value].callee
        self.inlined.pop(statement, None)
        if isinstance(callee, Builtin) and operands in callee.inline and not any(value.labels):
            self.inlined[statement] = callee.inline[operands]
            return (callee.inline[operands].result,)
        return callee.signature.results


def _type_of(atom: ir.Atom, types: Types) -> type | None:
    return type(atom.value) if isinstance(atom, ir.Const) else types.get(atom.name)
