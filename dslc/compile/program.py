"""A running script: compiles each function on its first call, and gives errors their place and call stack."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from types import FrameType
from typing import Any, NamedTuple

from dslc import ir
from dslc.base import memory
from dslc.base.errors import ScriptError, Stopped
from dslc.base.process_state import deeper_recursion, ignoring_warnings
from dslc.base.source import Place
from dslc.compile.emitter import Emitter, Site
from dslc.compile.linker import LoopPlugins
from dslc.compile.memo_emitter import MemoEmitter
from dslc.compile.pauses import OpenCall, Pauses
from dslc.compile.support import NO_VALUE, Unset, namespace_for
from dslc.ir.checker import Checker
from dslc.ir.inference import Inference, Inferences
from dslc.ir.liveness import Liveness, liveness_of
from dslc.ir.units import Callee, Loader, Routine, Unit, bind, resolve_at_run_time, skip_warnings
from dslc.library.builtin import Effects, Signature
from dslc.runtime.origins import LateError, Origin
from dslc.runtime.session import Session
from dslc.values.arguments import as_typed
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy
from dslc.values.matrix import Matrix
from dslc.values.scalars import Scalar

MAX_CALL_DEPTH = 10_000
_COMPILER_BYTES = 150  # what Python takes for each character that it compiles


class _Compiled(NamedTuple):
    routine: Routine
    sites: list[Site]
    locals: dict[str, str]


class _Activation(NamedTuple):
    """A call of a script function that is under way."""

    compiled: _Compiled
    site: Site
    frame: FrameType

    @property
    def place(self) -> Place:
        return Place(self.compiled.routine.unit.source, self.site.span)

    def variables(self) -> Iterable[tuple[ir.Var, Any]]:
        """The variables that the current statement reads, each with its value, or with Unset."""
        values = self.frame.f_locals
        for variable in ir.variables_in(self.site.expression) if self.site.expression else ():
            yield variable, values.get(self.compiled.locals[variable.name], Unset)

    def all_variables(self) -> dict[str, Any]:
        """With None for those that have no value."""
        values = self.frame.f_locals
        variables = {name: values.get(local) for name, local in self.compiled.locals.items()}
        if type(values) is dict:  # before Python 3.13 it is a copy, which the frame holds on to with all its matrices
            values.clear()
        return variables


class Program:
    def __init__(self, session: Session, loader: Loader, arguments: Mapping[str, Scalar], plugins: LoopPlugins) -> None:
        self.session = session
        self.loader = loader
        self.arguments = arguments
        self.plugins = plugins
        self.pauses: Pauses | None = None  # set before anything is compiled
        self._checker = Checker(loader, arguments)
        self.bindings = self._checker.bindings
        self.namespace = namespace_for(session)
        self.emitter: type[Emitter] = _emitter_for(session)
        self._names: dict[Any, str] = {}
        self._inferences = Inferences(self.bindings)
        self._livenesses: dict[Routine, Liveness] = {}
        self._compiled: dict[str, _Compiled] = {}
        self.script: Unit | None = None
        session.current_place, session.current_origin = self._current_place, self._current_origin

    def run(self, unit: Unit) -> None:
        with self.running(unit):
            self._checked_entry(unit.main)()

    @contextmanager
    def running(self, unit: Unit) -> Iterator[None]:
        """What any call into the script's code needs around it."""
        self.script = unit
        try:
            # NumPy warns of overflow and NaN, which in a script are ordinary results.
            with deeper_recursion(MAX_CALL_DEPTH), ignoring_warnings(RuntimeWarning), memory.watched():
                yield
                self.session.verify()
        except (ScriptError, NameError, RecursionError, MemoryError) as error:
            raise self._located(error) from None
        except Exception as error:
            if not type(error).__module__.startswith("cupy"):
                raise
            gist = str(error).strip().partition("\n")[0]
            failure = ScriptError(
                f"the GPU failed: {gist}", "dslc doctor checks it; without --gpu the CPU does the work"
            )
            raise self._located(failure.with_traceback(error.__traceback__)) from None

    def _checked_entry(self, routine: Routine) -> Any:
        self.check(routine)
        return self.namespace[self.entry(routine)]

    def check(self, routine: Routine) -> None:
        """Raise the first error in the routine or in what it calls, and do so again when asked again."""
        checked = self._checker.checked
        passed = len(checked)
        for error in self._checker.check(routine):
            while len(checked) > passed:
                checked.popitem()
            self._checker.warnings.clear()
            raise error
        warnings, self._checker.warnings = self._checker.warnings, []
        for warning in () if self.session.in_parallel_turn else warnings:  # or each worker would repeat them
            self._warn(warning)

    def _warn(self, warning: ScriptError) -> None:
        from dslc.base.diagnostics import render

        self.session.note_once(render(warning, "warning"))

    def constant(self, value: Any) -> str:
        key = (type(value), repr(value) if type(value) is float else value)
        if key not in self._names:
            self._names[key] = f"k{len(self._names)}"
            self.namespace[self._names[key]] = value
        return self._names[key]

    def scope(self, unit: Unit) -> str:
        return self.constant(self.scope_of(unit))

    def scope_of(self, unit: Unit) -> _Scope:
        return _Scope(self, unit, self.session)

    def inference(self, routine: Routine) -> Inference:
        return self._inferences.of(routine)

    def liveness(self, routine: Routine) -> Liveness:
        if routine not in self._livenesses:
            self._livenesses[routine] = liveness_of(routine.function)
        return self._livenesses[routine]

    def entry(self, routine: Routine) -> str:
        if routine not in self._names:
            name = self._names[routine] = f"f{len(self._names)}"

            def compile_then_call(*arguments: Lazy) -> Any:
                emitter = self.emitter(routine, self)
                filename = f"<script {name}>"
                self._compiled[filename] = _Compiled(routine, emitter.sites, emitter.locals)
                text = "\n".join(emitter.lines)
                memory.require_memory(len(text) * _COMPILER_BYTES, f"compiling {routine.unit.source.name}")
                exec(compile(text, filename, "exec"), self.namespace)
                return self.namespace[name](*arguments)

            self.namespace[name] = compile_then_call
        return self._names[routine]

    def callee(self, unit: Unit, name: str) -> Callee:
        return resolve_at_run_time(name, unit, self.script or unit, self.loader, self._checker.checked)

    def call(self, unit: Unit, name: str, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> tuple[Lazy, ...]:
        """Call a function whose name is known only at run time."""
        callee, values = self.callee(unit, name), [*arguments, *named.values()]
        labels = [*[None] * len(arguments), *named]
        callee = callee.for_arguments(values, labels) if isinstance(callee, Routine) else callee
        binding, ordered, labelled = bind(callee, name, labels), [], {}
        for warning in skip_warnings(binding, name):
            self._warn(warning)
        for parameter, position, label in binding.slots():
            value = parameter.default if position is None else values[position]
            if position is not None and parameter.kind:
                value = parameter.kind.convert(value, f"{name}: {parameter.name}")
            if label:
                labelled[label] = value
            else:
                ordered.append(value)
        if isinstance(callee, Routine):
            result = self._checked_entry(callee)(*ordered)
        else:
            first = self.scope_of(unit) if callee.wants_scope else self.session
            self.session.effects += callee.effects > Effects.RECORDS
            result = callee.function(first, *ordered, **labelled)
        results = (result,) if len(callee.signature.results) == 1 else tuple(result or ())
        for each in results:
            if type(each) is Unset:
                each.refuse()
        return results

    def _activations(self, frames: Iterable[tuple[FrameType, int]]) -> Iterable[_Activation]:
        for frame, line in frames:
            if frame.f_globals is self.namespace:
                compiled = self._compiled[frame.f_code.co_filename]
                yield _Activation(compiled, compiled.sites[line - 1], frame)

    def _current_place(self) -> str:
        return next((str(each.place) for each in self._activations(traceback.walk_stack(sys._getframe()))), "")

    def _calls(self, innermost_first: Iterable[tuple[FrameType, int]]) -> list[_Activation]:
        calls = list(self._activations(innermost_first))
        calls[1:] = [caller for callee, caller in pairwise(calls) if not callee.compiled.routine.continues_caller]
        return calls

    def open_calls(self, unseen: Sequence[OpenCall] = (), ended_by: Exception | None = None) -> list[OpenCall]:
        """Those under way, or those that an error has ended, the innermost first. `unseen` is as for `Pauses.stop`."""
        frames = list(
            traceback.walk_tb(ended_by.__traceback__) if ended_by else traceback.walk_stack(sys._getframe().f_back)
        )
        parts = [
            (OpenCall(each.compiled.routine, each.place, each.all_variables()), each.compiled.routine.continues_caller)
            for each in self._activations(frames if ended_by else reversed(frames))
        ]
        calls: list[OpenCall] = []
        for call, continues in [*parts, *((call, not depth) for depth, call in enumerate(unseen))]:
            calls.append(
                call._replace(variables=calls.pop().variables | call.variables) if continues and calls else call
            )
        return [call._replace(variables=dict(filter(_is_shown, call.variables.items()))) for call in reversed(calls)]

    def loop_variables(self) -> list[Lazy]:
        values = []
        for call in self._activations(traceback.walk_stack(sys._getframe())):
            routine = call.compiled.routine
            loops: ir.Block = [each for each in ir.walk(routine.function.body) if isinstance(each, ir.For | ir.While)]
            names = ir.assigned_in(loops)
            values += [value for name, value in call.all_variables().items() if name in names]
        return values

    def running_call(self) -> tuple[str, Signature] | None:
        current = next(iter(self._activations(traceback.walk_stack(sys._getframe()))), None)
        call = current and current.site.expression
        return (call.name, self.bindings[call].callee.signature) if isinstance(call, ir.Call) else None

    def _current_origin(self) -> Origin | None:
        calls = self._calls(traceback.walk_stack(sys._getframe()))
        return Origin(calls[0].place, _stack_of(calls)) if calls else None

    def _located(self, cause: Exception) -> Exception:
        calls = self._calls(list(traceback.walk_tb(cause.__traceback__))[::-1])
        if not calls or (isinstance(cause, LateError) and cause.place):
            return cause
        innermost = calls[0]
        if isinstance(cause, ScriptError):
            error = cause
        elif isinstance(cause, RecursionError):
            error = ScriptError(f"the recursion is too deep: the limit is about {MAX_CALL_DEPTH} calls")
        elif isinstance(cause, MemoryError):
            error = memory.out_of_memory(cause)
        else:
            unset = [variable for variable, value in innermost.variables() if value is Unset]
            if not unset:
                return cause
            place = Place(innermost.place.source, unset[0].span)
            error = ScriptError(f"{unset[0].name} has no value here", "no statement that assigns it has run", place)

        if isinstance(error, Stopped):
            # A builtin that refuses its arguments speaks of the user's call, not of its own source.
            while len(calls) > 1 and calls[0].compiled.routine.unit.is_builtin:
                del calls[0]
            innermost = calls[0]
        if error.place is None:
            error.place = innermost.place
            sized = [(each.span, value) for each, value in innermost.variables() if isinstance(value, Matrix | Frame)]
            error.labels = [(span, f"is {value.shape}") for span, value in sized]
        error.stack += _stack_of(calls)
        return error


def _is_shown(variable: tuple[str, Any]) -> bool:
    name, value = variable
    return not (ir.is_temporary(name) or value is None or value is NO_VALUE or type(value) is Unset)


def _emitter_for(session: Session) -> type[Emitter]:
    if hasattr(session, "emitter"):  # a probe brings its own
        return session.emitter
    return Emitter if session.config.eager or session.config.explain else MemoEmitter


def _stack_of(calls: Sequence[_Activation]) -> list[str]:
    # Finding a line takes time, and a deep recursion has thousands of calls from the same few.
    places = {(id(call.compiled), call.site.span): call for call in calls[1:]}
    lines = {key: str(call.place) for key, call in places.items()}
    stack = []
    for callee, caller in pairwise(calls):
        written = caller.site.expression
        name = callee.compiled.routine.function.name
        name = written.name if isinstance(written, ir.Call) and written.name.endswith(f"::{name}") else name
        stack.append(f"in {name}, called at {lines[id(caller.compiled), caller.site.span]}")
    return stack


class _Scope(NamedTuple):
    program: Program
    unit: Unit
    session: Session

    def call(self, name: str, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> tuple[Lazy, ...]:
        return self.program.call(self.unit, name, arguments, named)

    def export(self, name: str, file: str, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> None:
        from dslc.export.model import export

        export(self.program, self.session, self.unit, name, file, arguments, named)

    def result_names(self, name: str) -> list[str] | None:
        callee = self.program.callee(self.unit, name)
        return [each.name for each in callee.function.results] if isinstance(callee, Routine) else None

    def signature(self, name: str) -> Signature:
        return self.program.callee(self.unit, name).signature

    def full_name(self, name: str) -> str:
        callee, script = self.program.callee(self.unit, name), self.program.script or self.unit
        if not isinstance(callee, Routine) or name in script.routines:
            return name
        return f"{callee.unit.source.name}::{callee.function.name}"

    def argument_text(self, name: str) -> str | None:
        return as_typed(self.program.arguments, name)

    def running(self) -> tuple[str, Signature] | None:
        return self.program.running_call()

    def loop_variables(self) -> list[Lazy]:
        return self.program.loop_variables()
