"""Finishes a turn that compiled code has left, by making script functions of what remains of it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from dslc import ir
from dslc.compile.support import Unset
from dslc.hot_loops.site import LoopSite
from dslc.hot_loops.state import Frame, LaterTurns, Rest, Step, Test, turns_variable
from dslc.ir.units import Binding, Remainder

_GOES_ON = "%goes on"


def _cloned(block: ir.Block) -> ir.Block:
    """The analyses take each statement to stand in one place."""
    return [ir.with_blocks(statement, _cloned) for statement in block]


def _stop(reason: ir.Atom) -> ir.Block:
    return [ir.Assign((_GOES_ON,), ir.Const(False, reason.span))]


def _passed(depth: int, name: str) -> str:
    """The name under which a caller holds a variable of an inlined call."""
    return f"%{depth} {name}"


class Remainders:
    def __init__(self, site: LoopSite) -> None:
        self._site = site
        self._functions: dict[Hashable, str] = {}
        self._results = [_GOES_ON, *(name for _, name in site.outputs)]

    def run(self, key: int, frames: Sequence[Frame], values: Sequence[dict[str, Any]]) -> tuple[dict[str, Any], bool]:
        """Gives the loop's variables at the end of the turn, and whether it may go on."""
        linker, names = self._site.linker, tuple(map(tuple, values))
        if (key, names) not in self._functions:
            self._functions[key, names] = linker.entry(self._routine(frames, names, 0))
        function = linker.namespace[self._functions[key, names]]
        results = function(*[value for variables in values for value in variables.values()])
        pairs = zip(self._results, results if len(self._results) > 1 else [results], strict=True)
        variables = {name: value for name, value in pairs if type(value) is not Unset}
        return variables, variables[_GOES_ON]

    def _routine(self, frames: Sequence[Frame], names: Sequence[Sequence[str]], depth: int) -> Remainder:
        """It takes the variables of its own frame, then those of the calls that are under way in it."""
        frame = frames[depth]
        function, steps = frame.routine.function, frame.steps[::-1]
        deeper = [_passed(inner, name) for inner in range(depth + 1, len(frames)) for name in names[inner]]
        body: ir.Block = []
        if depth + 1 < len(frames):
            body.append(self._call(frames[depth + 1], self._routine(frames, names, depth + 1), deeper))
            assert isinstance(steps[0], Rest)
            steps[0] = steps[0]._replace(start=steps[0].start + 1)
        for step in steps:
            body += _cloned(self._statements(step, is_outermost=not depth))

        def declared(names: Iterable[str]) -> tuple[ir.Declaration, ...]:
            return tuple(ir.Declaration(name, "unknown", function.span) for name in names)

        if not depth:
            body.insert(0, ir.Assign((_GOES_ON,), ir.Const(True, function.span)))
        results = function.results if depth else declared(self._results)
        remaining = replace(function, parameters=declared([*names[depth], *deeper]), results=results, body=body)
        return Remainder(remaining, frame.routine.unit, {*frame.routine.written, *deeper}, continues_caller=not depth)

    def _call(self, inlined: Frame, callee: Remainder, names: Sequence[str]) -> ir.Assign:
        assert inlined.call is not None and isinstance(inlined.call.value, ir.Call)
        written = inlined.call.value
        arguments = tuple(ir.Var(name, written.span) for name in names)
        call = ir.Call(written.name, arguments, (None,) * len(names), written.span)
        self._site.linker.bindings[call] = Binding(callee, tuple(range(len(names))), (), {})
        return ir.Assign(inlined.call.targets, call)

    def _statements(self, step: Step, is_outermost: bool) -> ir.Block:
        """Inner loops run to their end. Of the compiled loop itself, only the present turn is finished."""
        if isinstance(step, Rest):
            return step.block[step.start :]
        is_compiled_loop = is_outermost and step.loop is self._site.loop
        match step:
            case Test(loop) if is_compiled_loop:
                return [ir.If(loop.condition, loop.body, _stop(loop.condition))]
            case Test(loop):
                return [ir.If(loop.condition, [*loop.body, loop], [])]
            case LaterTurns(ir.For() as each) if not is_compiled_loop:
                later: ir.Block = [replace(each, turns=each.turns._replace(name=turns_variable(each)))]
                return [ir.If(each.until, [], later)] if each.until else later
            case LaterTurns(ir.For(until=ir.Var() as broke)):
                return [ir.If(broke, _stop(broke), [])]
        return [] if is_compiled_loop else [step.loop]
