"""Walks a script without data, through the real builtins and shape rules. `dslc check` and `dslc explain` use it.

What would need data is unknown. Both arms of an unknown branch are walked, and a loop only until its turns repeat.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import repeat

import numpy as np

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.process_state import deeper_recursion
from dslc.base.source import Place, Span
from dslc.compile import support
from dslc.dry_run.absent import NeedsData, is_in_flight
from dslc.dry_run.calls import Passed, call_builtin, converted, passed
from dslc.dry_run.session import DrySession
from dslc.dry_run.unknown import either, gradient_like
from dslc.dry_run.unrolling import Effort, Unrolling, Variables
from dslc.ir.checker import Checker
from dslc.ir.liveness import Liveness, liveness_of
from dslc.ir.units import OWN, Binding, Routine, bind, resolve_at_run_time
from dslc.library.builtin import Builtin
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Pending, share
from dslc.values.scalars import Scalar
from dslc.values.unknown import Unknown, kind_of, unknown_of

_MAX_CALL_DEPTH = 30
_PYTHON_FRAMES = 15_000  # enough for that many calls, each from the most deeply nested block


class _Stopped(Exception):
    """The path that is being walked ends the run."""


@dataclass
class _Frame:
    routine: Routine
    liveness: Liveness
    variables: Variables
    span: Span
    called_as: str

    @property
    def place(self) -> Place:
        return Place(self.routine.unit.source, self.span)


class Walker:
    def __init__(self, session: DrySession, checker: Checker, arguments: Mapping[str, Scalar]) -> None:
        """A command-line argument that is not among `arguments` takes its default, or else is unknown."""
        self.faults: list[ScriptError] = []  # what would fail, if a run came to it
        self.stop: ScriptError | None = None  # the call of stop that every run comes to
        self.on_guess: Callable[[Place, str, tuple[Lazy, ...]], None] = lambda *_: None
        self.on_call: Callable[[Place, ir.Call, list[Lazy]], None] = lambda *_: None
        self._session = session
        self._checker = checker
        self._arguments = arguments
        self._frames: list[_Frame] = []
        self._faulty: set[Place] = set()
        self._liveness = cache(liveness_of)
        self._effort = Effort()
        self._eval_is_safe = True
        self._last_stop: ScriptError | None = None
        session.current_place = lambda: str(self._frames[-1].place)

    def walk(self, routine: Routine, arguments: list[Lazy] | None = None) -> tuple[Lazy, ...]:
        """Walk a script, or a function, whose arguments are unknown unless given. It must have passed the checker."""
        self._effort = Effort()
        arguments = arguments or [unknown_of(kind.exact) for kind in routine.parameter_kinds.values()]
        try:
            with deeper_recursion(_PYTHON_FRAMES), np.errstate(all="ignore"):
                return self._enter(routine, routine.function.name, arguments)
        except _Stopped:
            self.stop = self._last_stop
        except ScriptError as error:
            error.place = Place(routine.unit.source, routine.function.span)
            self.faults.append(error)
        return ()

    def _enter(self, routine: Routine, name: str, arguments: list[Lazy]) -> tuple[Lazy, ...]:
        function = routine.function
        frame = _Frame(routine, self._liveness(function), {}, function.span, name)
        frame.variables.update(zip([each.name for each in function.parameters], arguments, strict=True))
        arguments.clear()
        self._frames.append(frame)
        try:
            for parameter in function.parameters:
                if parameter.default and frame.variables[parameter.name] is None:
                    frame.liveness = Liveness(parameter.default, frame.variables)
                    self._block(parameter.default, frame)
                    kind, role = routine.parameter_kinds[parameter.name], f"the default of {parameter.name}"
                    frame.variables[parameter.name] = converted(frame.variables[parameter.name], kind, role)
            frame.liveness = self._liveness(function)
            _release(frame, frame.variables.keys() - frame.liveness.live_on_entry)
            self._block(function.body, frame)
            return tuple(
                converted(frame.variables.get(each.name, Unknown()), kind, f"{name}: result {each.name}")
                for each, kind in zip(function.results, routine.result_kinds, strict=True)
            )
        finally:
            self._frames.pop()

    def _block(self, block: ir.Block, frame: _Frame) -> None:
        _release(frame, frame.liveness.dead_on_entry.get(id(block), ()))
        for statement in block:
            self._effort.statements += 1
            match statement:
                case ir.Assign():
                    self._assign(statement, frame)
                case ir.If():
                    self._branch(statement, frame)
                case ir.Pinned():
                    outer = self._session.pin(statement.device)
                    try:
                        self._block(statement.body, frame)
                    finally:
                        self._session.pin(outer)
                case _:
                    self._loop(statement, frame)

    def _located(self, error: ScriptError, labels: Iterable[tuple[Span, str]] = ()) -> ScriptError:
        located = ScriptError(error.message, error.hint, self._frames[-1].place)
        located.labels = list(labels)
        calls = zip(self._frames[:0:-1], self._frames[-2::-1], strict=True)
        located.stack = [f"in {callee.called_as}, called at {caller.place}" for callee, caller in calls]
        return located

    def _report(self, error: ScriptError, labels: Iterable[tuple[Span, str]] = ()) -> None:
        if self._frames[-1].place not in self._faulty:
            self._faulty.add(self._frames[-1].place)
            self.faults.append(self._located(error, labels))

    def _assign(self, statement: ir.Assign, frame: _Frame) -> None:
        value, dead = statement.value, frame.liveness.dead_after[statement]
        frame.span = value.span
        match value:
            case ir.Call():
                results = self._call_statement(value, frame, dead.union(statement.targets))
            case ir.Argument(name):
                results = (self._arguments.get(name, Unknown()),)
            case ir.Given(name):
                results = (name in self._arguments,)
            case ir.Exists():
                results = (Unknown(float),)
            case _:
                results = (_read(value, frame),)
        frame.variables.update(zip(statement.targets, map(share, results), strict=False))
        _release(frame, dead)

    def _call_statement(self, call: ir.Call, frame: _Frame, dying: set[str]) -> tuple[Lazy, ...]:
        binding, values = self._checker.bindings[call], [_read(atom, frame) for atom in call.arguments]
        shapes = [
            (atom.span, each.shape)
            for atom, each in zip(call.arguments, values, strict=True)
            if isinstance(each, Matrix | Frame)
        ]
        if isinstance(binding.callee, Builtin) and binding.callee.walks_list and type(values[0]) is ListValue:
            self._effort.list_steps += 1
            self._effort.note(values[1] if call.name in ("[]", "[[]]") and type(values[1]) is int else None)
        self.on_call(frame.place, call, values)
        self._effort.note(tuple(shapes))
        _release(frame, dying)
        try:
            return self._call(binding, call.name, values)
        except ScriptError as error:
            self._report(error, [(span, f"is {shape}") for span, shape in shapes])
        return tuple(map(unknown_of, binding.callee.signature.results))

    def _call(self, binding: Binding, name: str, values: list[Lazy]) -> tuple[Lazy, ...]:
        """Empties `values`, which would keep them alive during the call."""
        callee, arguments = binding.callee, passed(binding, name, values)
        values.clear()
        if isinstance(callee, Builtin):
            return self._call_builtin(callee, name, arguments)
        values += [each.value for each in arguments]
        del arguments
        is_blind = all(isinstance(each, Unknown) or each is None for each in values)
        recurses = any(frame.routine is callee for frame in self._frames)
        if len(self._frames) > _MAX_CALL_DEPTH or self._effort.is_spent or (recurses and is_blind):
            return tuple(map(unknown_of, callee.signature.results))
        return self._enter(callee, name, values)

    def _call_builtin(self, builtin: Builtin, name: str, arguments: list[Passed]) -> tuple[Lazy, ...]:
        first = arguments[0].value if arguments else None
        if builtin.ends_run:
            self._last_stop = self._located(ScriptError(first if type(first) is str else "the script stops here"))
            raise _Stopped
        if builtin.name == "eval" and type(first) is str and self._eval_is_safe:
            return (self._eval(first, arguments[1:]),)
        if builtin.differentiates and type(first) is str and self._eval_is_safe:
            return self._differentiate(builtin, first, arguments[builtin.passes_on_from :])
        if builtin.name == "writeOnnx" and type(first) is str and self._eval_is_safe:
            passed_on = arguments[builtin.passes_on_from :]
            self._call_by_name(first, [each.value for each in passed_on], [each.label for each in passed_on])
        results = call_builtin(self._session, builtin, arguments)
        if results.guessed:
            self._effort.guessed_ops += any(kind_of(each) is Matrix for each in results.values)
            self.on_guess(self._frames[-1].place, name, results.values)
        return results.values

    def _eval(self, name: str, arguments: list[Passed]) -> Lazy:
        values, labels = [each.value for each in arguments], [each.label for each in arguments]
        if labels == [None] and type(spread := values[0]) is ListValue:
            unnamed, named = spread.as_arguments()
            values, labels = [*unnamed, *named.values()], [*[None] * len(unnamed), *named]
        elif labels == [None] and kind_of(values[0]) in (None, ListValue):
            return Unknown()
        results = self._call_by_name(name, values, labels) or (Unknown(),)
        return results[0] if kind_of(results[0]) is not float else Unknown(Matrix, 1, 1)

    def _differentiate(self, builtin: Builtin, name: str, arguments: list[Passed]) -> tuple[Lazy, ...]:
        """Only the forward pass is walked. The gradient has the sizes of the weights."""
        values, labels = [each.value for each in arguments], [each.label for each in arguments]
        gradient = gradient_like(float(values[0]) if type(values[0]) is int else values[0])
        first, *others = self._call_by_name(name, values, labels) or (Unknown(),)
        self.on_guess(self._frames[-1].place, f"the backward pass of {builtin.name}", (gradient,))
        return first, gradient, *others, *[Unknown()] * (len(builtin.signature.results) - 2 - len(others))

    def _call_by_name(self, name: str, values: list[Lazy], labels: list[str | None]) -> tuple[Lazy, ...]:
        script, caller = self._frames[0].routine.unit, self._frames[-1].routine.unit
        callee = resolve_at_run_time(name, caller, script, self._checker.loader, self._checker.checked)
        if isinstance(callee, Routine) and (errors := self._checker.check(callee)):
            self.faults += errors
            self._eval_is_safe = False
            return ()
        return self._call(bind(callee, name, labels), name.removeprefix(OWN), values)

    def _truth(self, condition: ir.Atom, frame: _Frame) -> bool | None:
        frame.span, value = condition.span, _read(condition, frame)
        try:
            with suppress(NeedsData):
                return None if isinstance(value, Unknown) else support.truth(value)
        except ScriptError as error:
            self._report(error)
        return None

    def _branch(self, branch: ir.If, frame: _Frame) -> None:
        condition = _read(branch.condition, frame)
        selects = type(condition) is Pending and all(map(self._is_total, (*branch.then, *branch.otherwise)))
        taken = None if selects else self._truth(branch.condition, frame)
        if taken is not None:
            self._block(branch.then if taken else branch.otherwise, frame)
            return

        outcomes = self._outcomes(branch, frame)
        if not outcomes:
            raise _Stopped
        yes, no = outcomes[0], outcomes[-1]
        frame.variables.update(no | yes)
        for name in ir.assigned_in([branch]) & yes.keys() & no.keys():
            frame.variables[name] = either(no[name], yes[name])
            if selects and support.all_doubles(yes[name], no[name]):
                with suppress(NeedsData):
                    frame.variables[name] = support.select(self._session, condition, yes[name], no[name])

    def _outcomes(self, branch: ir.If, frame: _Frame) -> list[Variables]:
        """What each arm that does not stop leaves in the variables of the branch, which are taken out of the frame."""
        everything, outcomes = frame.variables, []
        before = {name: everything.pop(name) for name in ir.mentioned_in([branch]) if name in everything}
        try:
            for arm in (branch.then, branch.otherwise):
                frame.variables = dict(before)
                with suppress(_Stopped):
                    self._block(arm, frame)
                    outcomes.append(frame.variables)
        finally:
            frame.variables = everything
        return outcomes

    def _is_total(self, statement: ir.Statement) -> bool:
        if not isinstance(statement, ir.Assign):
            return False
        if not isinstance(statement.value, ir.Call):
            return True
        return isinstance(callee := self._checker.bindings[statement.value].callee, Builtin) and callee.total

    def _loop(self, loop: ir.For | ir.While, frame: _Frame) -> None:
        turns = _read(loop.turns, frame) if isinstance(loop, ir.For) else Unknown()
        count = None if isinstance(turns, Unknown) else support.turn_count(turns)
        token = self._session.enter_loop(count)
        unrolling = Unrolling(loop, count, self._effort, self._session)
        for certain in self._turns(loop, turns, frame):
            if not unrolling.takes_turn(frame.variables, certain):
                break
            self._block(loop.body, frame)
            self._session.end_turn(token)
            broke = _read(loop.until, frame) if isinstance(loop, ir.For) and loop.until else False
            if broke is True:
                break
            unrolling.may_have_ended |= broke is not False
        unrolling.finish(frame.variables)
        _release(frame, frame.liveness.dead_after[loop])

    def _turns(self, loop: ir.For | ir.While, turns: Lazy, frame: _Frame) -> Iterator[bool]:
        """Sets up each turn that may follow, and tells whether it is certain to."""
        if isinstance(loop, ir.For):
            for value in repeat(Unknown(float)) if isinstance(turns, Unknown) else turns:
                frame.variables[loop.variable] = value
                yield not isinstance(turns, Unknown)
            return
        while True:
            self._block(loop.prelude, frame)
            if (goes_on := self._truth(loop.condition, frame)) is False:
                return
            yield goes_on is True


def _read(atom: ir.Atom, frame: _Frame) -> Lazy:
    value = atom.value if isinstance(atom, ir.Const) else frame.variables.get(atom.name, Unknown())
    has_arrived = type(value) is Pending and not is_in_flight(value.cell)
    return Unknown(float) if has_arrived else value


def _release(frame: _Frame, names: Iterable[str]) -> None:
    for name in names:
        frame.variables.pop(name, None)
