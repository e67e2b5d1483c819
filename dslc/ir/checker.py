"""Checks names, arity and results in every reachable function, before anything runs."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from dslc import ir
from dslc.base.errors import ScriptError, did_you_mean, plural
from dslc.base.source import Place, Span
from dslc.ir.liveness import Liveness, liveness_of
from dslc.ir.units import OWN, Binding, Callee, Loader, Routine, bind, resolve, skip_warnings
from dslc.library.builtin import Builtin

# Each search for a similar name goes through all variables, so a script full of mistakes gets only so many.
_MAX_SUGGESTIONS = 20


class _Caller(NamedTuple):
    routine: Routine
    call: ir.Call
    outer: _Caller | None


class Checker:
    def __init__(self, loader: Loader, arguments: Collection[str] | None) -> None:
        """`arguments` names the command-line arguments; None leaves their uses unchecked."""
        self.loader = loader
        self.arguments = arguments
        self.bindings: dict[ir.Call, Binding] = {}
        self.checked: dict[Routine, None] = {}
        self.warnings: list[ScriptError] = []

    def check(self, root: Routine) -> list[ScriptError]:
        """The errors in `root` and in all that it calls, leaving out routines that were checked before."""
        errors: list[ScriptError] = []
        waiting: list[tuple[Routine, _Caller | None]] = [(root, None)]
        for routine, caller in waiting:
            if routine in self.checked:
                continue
            self.checked[routine] = None
            check = _RoutineCheck(self, routine, _MAX_SUGGESTIONS - len(errors), in_script=root is routine.unit.main)
            stack = _stack_from(caller) if check.errors else []
            for error in check.errors:
                error.stack += stack
            errors += check.errors
            waiting += [(callee, _Caller(routine, call, caller)) for callee, call in check.callees.items()]
        return errors


def _stack_from(caller: _Caller | None) -> list[str]:
    stack = []
    while caller:
        stack.append(f"in {caller.call.name}, called at {Place(caller.routine.unit.source, caller.call.span)}")
        caller = caller.outer
    return stack


class _RoutineCheck:
    def __init__(self, checker: Checker, routine: Routine, suggestions: int, in_script: bool) -> None:
        self.checker = checker
        self.in_script = in_script
        self.suggestions = suggestions
        self.unit = routine.unit
        self.errors: list[ScriptError] = []
        self.callees: dict[Routine, ir.Call] = {}
        self.inside_function = routine is not routine.unit.main
        self.has_checked_loop = False

        self.function = function = routine.function
        self.maybe_set = {parameter.name for parameter in function.parameters if not parameter.default}
        for parameter in function.parameters:
            self._block(parameter.default or [])
        self._block(function.body)
        for result in function.results:
            if result.name not in self.maybe_set:
                message = f"{function.name} never assigns its result {result.name}"
                self._report(ScriptError(message, self._similar(result.name)), result.span)
        if self.has_checked_loop:
            from dslc.ir.dependencies import dependency_errors

            self.errors += dependency_errors(function, self.unit.source)

    def _similar(self, name: str, *constants: str) -> str | None:
        if len(self.errors) >= self.suggestions:
            return None
        return did_you_mean(name, [*(each for each in self.maybe_set if not ir.is_temporary(each)), *constants])

    def _report(self, error: ScriptError, span: Span) -> None:
        error.place = error.place or Place(self.unit.source, span)
        self.errors.append(error)

    def _block(self, block: ir.Block) -> None:
        for statement in block:
            match statement:
                case ir.Assign():
                    self._expression(statement.value, statement)
                    self.maybe_set.update(statement.targets)
                case ir.If():
                    self._expression(statement.condition)
                case ir.While() | ir.For():
                    # A turn may read what the turn before it set.
                    self.maybe_set |= ir.assigned_in([statement])
                    if isinstance(statement, ir.While):
                        self._expression(statement.condition)
                    else:
                        self.has_checked_loop |= statement.checked
            for inner in ir.blocks_in(statement):
                self._block(inner)

    def _expression(self, expression: ir.Expression, statement: ir.Assign | None = None) -> None:
        if isinstance(expression, ir.Call) and expression.callee is None:
            self._quote_bare_name(expression)
        for variable in ir.variables_in(expression):
            if variable.name not in self.maybe_set:
                self._report(self._undefined(variable), variable.span)
                self.maybe_set.add(variable.name)
        match expression:
            case ir.Exists(name):
                self.maybe_set.add(name)
            case ir.Argument(name, span, True) if self.checker.arguments is not None:
                if name not in self.checker.arguments:
                    self._report(missing_argument(name), span)
            case ir.Call() if statement:
                try:
                    self._call(expression, statement)
                except ScriptError as error:
                    if expression.name in self.maybe_set and error.message.startswith("unknown function"):
                        error.hint = f"{expression.name} is a variable; index it with square brackets"
                    self._report(error, expression.span)

    def _quote_bare_name(self, call: ir.Call) -> None:
        """In `grad(f, ...)`, an f that is no variable names a function, which is checked as if it were called here."""
        first = call.arguments[0] if call.arguments and call.labels[0] is None else None
        if not isinstance(first, ir.Var) or call.name in self.unit.routines or self._hides_function(first.name):
            return
        name, caller = first.name, None
        with suppress(ScriptError):  # the check of the call itself reports it
            caller = resolve(call.name, self.unit, self.checker.loader)
        if not isinstance(caller, Builtin) or (caller.passes_on_from is None and caller.name != "gradcheck"):
            return
        try:
            if caller.passes_on_from is None:
                name = re.sub(r"(?:^|::)(?:forward|backward)$", "", name)
                for way in ("forward", "backward"):
                    self._reach(f"{name}::{way}" if name else way, call)
            else:
                callee, labels = self._reach(name, call), call.labels[caller.passes_on_from :]
                if caller.differentiates or labels != (None,):  # eval spreads a single list
                    bind(callee, name, labels)
                name = name if self.in_script or "::" in name else OWN + name
        except ScriptError as error:
            error.hint = (self._similar(name) if error.message.startswith("unknown") else None) or error.hint
            self._report(error, first.span)
        call.arguments = (ir.Const(name, first.span), *call.arguments[1:])

    def _hides_function(self, name: str) -> bool:
        """A variable does, unless it only takes results that are no text, as in `[loss, g] = grad(loss, W)`."""
        if name not in self.maybe_set or name not in self.unit.routines:
            return name in self.maybe_set
        if self.inside_function and any(each.name == name for each in self.function.parameters):
            return True
        setters = [each for each in ir.walk(self.function.body) if isinstance(each, ir.Assign) and name in each.targets]
        return not (setters and all(self._gives_no_text(each.value, each.targets.index(name)) for each in setters))

    def _gives_no_text(self, value: ir.Expression, position: int) -> bool:
        if not isinstance(value, ir.Call):
            return False
        if (callee := self.unit.routines.get(value.name)) is None:
            return value.name == "grad" and position == 0
        return any(each.kind in ("double", "matrix") for each in callee.function.results[position : position + 1])

    def _reach(self, name: str, call: ir.Call) -> Callee:
        callee = resolve(name, self.unit, self.checker.loader)
        if isinstance(callee, Routine):
            self.callees.setdefault(callee, call)
        return callee

    @cached_property
    def _liveness(self) -> Liveness:
        return liveness_of(self.function)

    def _is_never_read(self, statement: ir.Assign) -> bool:
        return len(statement.targets) == 1 and statement.targets[0] in self._liveness.dead_after.get(statement, ())

    def _undefined(self, variable: ir.Var) -> ScriptError:
        name = variable.name
        hint = self._similar({"T": "TRUE", "F": "FALSE"}.get(name, name), "TRUE", "FALSE", "NaN", "Inf")
        if name == "NULL":
            hint = 'there is no NULL; L = remove(L, "name") drops an entry, and NaN marks a missing number'
        if hint is None and self.unit.source.text.startswith(("$", "[["), variable.span.end):
            hint = f"make the list first, as in {name} = list()"
        if name in self.unit.routines:
            hint = f'{name} is a function: call it, or pass it in quotes, as "{name}"'
        if self.inside_function and name in self.unit.main.assigned:
            hint = "a function sees only its parameters, so pass it as one"
        return ScriptError(f"undefined variable {name}", hint)

    def _call(self, call: ir.Call, statement: ir.Assign) -> None:
        callee = call.callee or resolve(call.name, self.unit, self.checker.loader)
        if isinstance(callee, Routine):
            self.callees.setdefault(callee, call)
        else:
            assert isinstance(callee, Builtin)
            callee = callee.taking(len(statement.targets))
        self.checker.bindings[call] = binding = bind(callee, call.name, call.labels)
        self.checker.warnings += skip_warnings(binding, call.name, Place(self.unit.source, call.span))
        results = len(callee.signature.results)
        if not results and isinstance(callee, Routine) and self._is_never_read(statement):
            statement.targets = ()  # older DML had no bare calls, so scripts write `ignored = f()`
        targets = statement.targets
        if len(targets) > results:
            wanted = f"{len(targets)} are taken" if results else "its value is used"
            raise ScriptError(
                f"{call.name} gives {plural(results, 'result') if results else 'no result'}, but {wanted}"
            )


def missing_argument(name: str) -> ScriptError:
    how = f"-args, as value number {name}" if name.isdigit() else f"{name}=VALUE"
    return ScriptError(f"the argument ${name} was not given", f"pass it with {how}, or write ifdef(${name}, default)")
