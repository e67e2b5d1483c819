"""Walks a loop with the kinds and shapes of its variables, inlining calls, and writes its native code.

Whatever cannot be done natively, a failed check included, becomes an exit just before its statement. The interpreter
carries on from there, so errors have a single source.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from dslc import ir
from dslc.compile.support import NO_VALUE
from dslc.hot_loops import kernels  # noqa: F401  (it registers them)
from dslc.hot_loops.boundary import Entry
from dslc.hot_loops.control import ControlFlow, TooLarge
from dslc.hot_loops.site import LoopSite, statement_work
from dslc.hot_loops.state import Frame, Variables
from dslc.hot_loops.symbols import (
    Entries,
    Growing,
    NeedsConstants,
    Number,
    Symbol,
    Unsupported,
    View,
    demand_constants,
    is_matrix,
    is_number,
)
from dslc.ir.units import Binding, Routine
from dslc.library.builtin import Builtin
from dslc.values.kinds import LIST, MATRIX, SCALAR, STRING, VALUE, Kind


def specialise(site: LoopSite, entry: Entry) -> Specialiser | None:
    """The loop's code, or None if its turns cannot run natively."""
    fixed: frozenset[int] = frozenset()
    while True:
        try:
            return Specialiser(site, entry, fixed)
        except NeedsConstants as need:
            fixed |= need.inputs
        except (Unsupported, TooLarge, RecursionError):  # the last in a script that is itself near the limit
            return None


class Specialiser(ControlFlow):
    def __init__(self, site: LoopSite, entry: Entry, fixed: frozenset[int]) -> None:
        super().__init__(site, entry, fixed)
        self._state.restore(self.boundary.inputs)
        self._loop(site.loop, self.boundary.turns)
        self.boundary.leave([Frame(site.routine, None, self._state.variables, [])], finished=True)

    def _assign(self, statement: ir.Assign) -> bool:
        value, read = statement.value, [variable.name for variable in ir.variables_in(statement.value)]
        if isinstance(value, ir.Call):
            binding = self._site.linker.bindings[value]
            if isinstance(binding.callee, Routine):
                return self._inline(statement, value, binding, binding.callee)
            return self._for_each_kind(read, partial(self._call_builtin, statement, value, binding))
        if isinstance(value, ir.Const | ir.Var):
            return self._for_each_kind(read, lambda: self._store(statement, [self._read(value)]))
        arguments = self._site.linker.arguments
        if isinstance(value, ir.Given):
            return self._store(statement, [value.name in arguments])
        if isinstance(value, ir.Argument) and value.name in arguments:
            return self._store(statement, [arguments[value.name]])
        raise Unsupported

    def _store(self, statement: ir.Assign, results: Sequence[Symbol]) -> bool:
        self._state.variables.update(zip(statement.targets, results, strict=False))
        self._state.forget(self._liveness.dead_after[statement])
        return True

    def _call_builtin(self, statement: ir.Assign, call: ir.Call, binding: Binding) -> bool:
        first = next(
            (self._state.variables.get(each.name) for each in call.arguments[:1] if isinstance(each, ir.Var)), None
        )
        growing = [first] if isinstance(first, Growing) and not any(call.labels) else []
        builtin, passed = binding.callee, [*growing, *map(self._read, call.arguments[len(growing) :])]
        assert isinstance(builtin, Builtin)
        if growing:
            self._work += statement_work(on_scalars=False)
            grows = binding.growth_axis(statement) is not None
            result = self._calls.grow(*passed) if grows else self._calls.look_at_growing(builtin, *passed)
            return self._store(statement, [result])
        if builtin.name == "list":
            names = tuple(label or "" for label in call.labels) if any(call.labels) else None
            return self._store(statement, [Entries(tuple(passed), names)])
        parameters = zip(binding.fixed, builtin.signature.parameters, strict=True)
        arguments = [each.default if at is None else passed[at] for at, each in parameters]
        arguments += [passed[at] for at in binding.rest]
        self._work += statement_work(on_scalars=all(map(is_number, arguments)))
        if self._update and builtin.name == "[]=":
            written = self._calls.write_cell_if(self._update.truth, statement.targets[0], *arguments)
            return self._store(statement, [written])
        if (statement.updates or builtin.name == "[]=") and not isinstance(arguments[0], Entries):
            return self._store(statement, [self._calls.write_indexed(statement.targets[0], *arguments)])
        if builtin.name == "ifelse" and is_number(arguments[0]) and not any(map(is_matrix, arguments)):
            arms = [partial(self._store, statement, [picked]) for picked in arguments[1:]]
            return self._fork(self._numbers.name(arguments[0], bool), *arms)
        named = {label: passed[at] for label, at in binding.named_rest.items()}
        return self._store(statement, [self._calls.result_of(builtin, arguments, named)])

    def _convert(self, atom: ir.Atom, kind: Kind, into: str) -> bool:
        """Give a variable the value of an argument or result, as its declared kind."""

        def convert() -> bool:
            value = self._read(atom)
            if kind.lossless and is_number(value) and not isinstance(value, Number):
                value = kind.adapt(value)
            elif kind.lossless and kind.exact:
                value = self._numbers.converted_exactly(value, kind.exact)
            elif kind.exact in (int, float, bool):
                value = self._numbers.converted(value, kind.exact)
            elif not _passes_as(kind, value):
                raise demand_constants(value) if kind is STRING else Unsupported
            self._state.variables[into] = value
            return True

        return self._for_each_kind([atom.name] if isinstance(atom, ir.Var) else [], convert)

    def _inline(self, statement: ir.Assign, call: ir.Call, binding: Binding, callee: Routine) -> bool:
        state, function = self._state, callee.function
        if any(frame.routine is callee for frame in state.frames):
            raise Unsupported
        for position, parameter in zip(binding.fixed, function.parameters, strict=True):
            atom = _constant_default(parameter) if position is None else call.arguments[position]
            if not self._convert(atom, callee.parameter_kinds[parameter.name], f"%argument {parameter.name}"):
                return False
        passed: Variables = {each.name: state.variables.pop(f"%argument {each.name}") for each in function.parameters}
        state.forget([*self._liveness.dead_after[statement], *statement.targets])
        wanted = function.results[: len(statement.targets)]

        def run_body() -> bool:
            state.forget(passed.keys() - self._liveness.live_on_entry)
            results = zip(function.results, callee.result_kinds, strict=True)
            return self._block(function.body) and all(
                self._result(each, kind, each in wanted) for each, kind in results
            )

        self._work += statement_work(on_scalars=True) * (1 + len(passed))
        state.frames.append(Frame(callee, statement, dict(passed), []))
        try:
            returns, results = run_body(), state.variables
        finally:
            state.frames.pop()
        return returns and self._store(statement, [results[each.name] for each in wanted])

    def _result(self, result: ir.Declaration, kind: Kind, wanted: bool) -> bool:
        def convert() -> bool:
            is_left_out = not wanted and self._state.variables.get(result.name, NO_VALUE) is NO_VALUE
            return is_left_out or self._convert(ir.Var(result.name, result.span), kind, result.name)

        return self._attempt(lambda: self._for_each_kind([result.name], convert))


def _passes_as(kind: Kind, value: Symbol) -> bool:
    own = {str: STRING, View: MATRIX, Entries: LIST}.get(type(value))
    return kind in (VALUE, own) or (kind is SCALAR and (own is STRING or is_number(value)))


def _constant_default(parameter: ir.Declaration) -> ir.Const:
    match parameter.default:
        case [ir.Assign(value=ir.Const() as constant)]:
            return constant
    raise Unsupported
