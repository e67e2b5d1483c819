"""Infers which variables are certainly set at each statement, and the types of those whose type is certain."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping
from itertools import count
from typing import TypeAlias

from dslc import ir
from dslc.ir.units import Binding, Routine
from dslc.library.builtin import Builtin, Inline

Types: TypeAlias = dict[str, type | None]  # None: set, but to any type
Results: TypeAlias = tuple[type | None, ...]

# A change of type travels one assignment further in each pass over a loop, so a long chain would take quadratic time.
_MAX_PASSES = 16


def _join(left: Types, right: Types) -> Types:
    return {name: kind if right[name] is kind else None for name, kind in left.items() if name in right}


def _part(types: Types, names: Iterable[str]) -> Types:
    return {name: types[name] for name in names if name in types}


def _replace(types: Types, names: Iterable[str], part: Types) -> None:
    for name in names:
        types.pop(name, None)
    types.update(part)


class Inference:
    def __init__(
        self, routine: Routine, bindings: Mapping[ir.Call, Binding], results: Mapping[Routine, Results] | None = None
    ) -> None:
        """`results` has what is known of the functions whose declarations leave that open."""
        self._bindings = bindings
        self._known_results = results or {}
        self.operands: dict[ir.Statement, tuple[type | None, ...]] = {}
        self.results: dict[ir.Assign, tuple[type | None, ...]] = {}
        self.inlined: dict[ir.Assign, Inline] = {}
        self.set_before: dict[ir.Statement, set[str]] = {}  # among the variables that a branch or a loop mentions
        self._mentioned: dict[ir.Statement, set[str]] = {}
        self._varying: dict[ir.Statement, set[str]] = {}  # remembered, or nested loops would take exponential time

        self.at_exit: Types = {}
        for parameter in routine.function.parameters:
            if parameter.default:
                self._block(parameter.default, dict(self.at_exit))
            self.at_exit[parameter.name] = routine.parameter_kinds[parameter.name].certain
        self._block(routine.function.body, self.at_exit)

    def _block(self, block: ir.Block, types: Types) -> None:
        """Turns the types before the block into those after it."""
        for statement in block:
            match statement:
                case ir.Assign():
                    self.results[statement] = results = self._assigned(statement, types)
                    types.update(zip(statement.targets, results, strict=False))
                case ir.If():
                    self._branch(statement, types)
                case ir.Pinned():
                    self._block(statement.body, types)
                case _:
                    if statement not in self._mentioned:
                        self._mentioned[statement] = ir.mentioned_in([statement])
                    self.set_before[statement] = set(_part(types, self._mentioned[statement]))
                    self._loop(statement, types)

    def _branch(self, branch: ir.If, types: Types) -> None:
        self.operands[branch] = (_type_of(branch.condition, types),)
        names = ir.assigned_in([branch])
        values = [each.value for each in (*branch.then, *branch.otherwise) if isinstance(each, ir.Assign)]
        read = [variable.name for value in values for variable in ir.variables_in(value)]
        before = _part(types, names)
        self.set_before[branch] = {*before, *_part(types, read)}
        self._block(branch.then, types)
        after_then = _part(types, names)
        _replace(types, names, before)
        self._block(branch.otherwise, types)
        _replace(types, names, _join(after_then, types))

    def _loop(self, loop: ir.For | ir.While, types: Types) -> None:
        counts_in_ints = isinstance(loop, ir.For) and types.get(loop.turns.name) is range
        names, varying = ir.assigned_in([loop]), self._varying.setdefault(loop, set())
        at_head = {name: None if name in varying else kind for name, kind in _part(types, names).items()}
        for passes in count(1):
            _replace(types, names, at_head)
            if isinstance(loop, ir.For):
                types[loop.variable] = int if counts_in_ints else None
                after = at_head
            else:
                self._block(loop.prelude, types)
                self.operands[loop] = (_type_of(loop.condition, types),)
                after = _part(types, names)
            self._block(loop.body, types)
            joined = _join(at_head, types)
            if joined == at_head:
                break
            if passes == _MAX_PASSES:
                joined = dict.fromkeys(joined)
            varying.update(name for name, kind in joined.items() if kind is None)
            at_head = joined
        _replace(types, names, after)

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
        if isinstance(callee, Routine):
            return self._known_results.get(callee) or tuple(kind.certain for kind in callee.result_kinds)
        return (str,) if callee.joins_text and str in operands else callee.signature.results


class Inferences:
    """Those of a program's routines. A result that is declared as an int may keep a fraction, so its type is inferred.

    Each result is first taken to be as declared. Where the body does not bear that out, the callers are inferred again.
    """

    def __init__(self, bindings: Mapping[ir.Call, Binding]) -> None:
        self._bindings = bindings
        self._results: dict[Routine, Results] = {}
        self._done: dict[Routine, Inference] = {}

    def of(self, root: Routine) -> Inference:
        if root not in self._done:
            callers = self._callers_below(root)
            results = ChainMap({each: each.signature.results for each in callers}, self._results)
            done, waiting = {}, dict.fromkeys(callers)
            while waiting:
                routine, _ = waiting.popitem()
                done[routine] = Inference(routine, self._bindings, results)
                if (found := _borne_out(routine, results[routine], done[routine].at_exit)) != results[routine]:
                    results[routine] = found
                    waiting |= callers[routine]
            self._results |= results.maps[0]
            self._done |= done
        return self._done[root]

    def _callers_below(self, root: Routine) -> dict[Routine, dict[Routine, None]]:
        """The root, and the routines whose results it depends on and that are still open, each with its callers."""
        callers: dict[Routine, dict[Routine, None]] = {root: {}}
        routines = [root]
        for routine in routines:
            for statement in ir.walk(routine.function.whole):
                if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Call):
                    callee = self._bindings[statement.value].callee
                    is_open = isinstance(callee, Routine) and any(kind.lossless for kind in callee.result_kinds)
                    if isinstance(callee, Routine) and is_open and callee not in self._done:
                        routines += [callee] * (callee not in callers)
                        callers.setdefault(callee, {})[routine] = None
        return callers


def _borne_out(routine: Routine, assumed: Results, at_exit: Types) -> Results:
    results = zip(routine.function.results, routine.result_kinds, assumed, strict=True)
    return tuple(
        type_ if not kind.lossless or at_exit.get(result.name) in (type_, bool) else None
        for result, kind, type_ in results
    )


def _type_of(atom: ir.Atom, types: Types) -> type | None:
    return type(atom.value) if isinstance(atom, ir.Const) else types.get(atom.name)
