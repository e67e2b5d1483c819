"""Walks a loop with the kinds and shapes of its variables, inlining calls, and writes its native code.

Whatever cannot be done natively, a failed check included, becomes an exit just before its statement. The interpreter
carries on from there, so errors have a single source.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TypeAlias

from dslc import ir
from dslc.backends.cpu.whole_loops.code import Code
from dslc.base.errors import ScriptError
from dslc.compile.support import NO_VALUE
from dslc.hot_loops import kernels  # noqa: F401  (it registers them)
from dslc.hot_loops.boundary import CURRENT_TURN_WORD, Boundary, Entry
from dslc.hot_loops.calls import Calls
from dslc.hot_loops.joins import Join, Layouts, widen
from dslc.hot_loops.matrices import Matrices
from dslc.hot_loops.numbers import Numbers
from dslc.hot_loops.site import LoopSite, statement_work
from dslc.hot_loops.state import Frame, LaterTurns, Rest, State, Test, Variables, turns_variable
from dslc.hot_loops.strips import Strip
from dslc.hot_loops.symbols import (
    Entries,
    Growing,
    Mixed,
    NeedsConstants,
    Number,
    Symbol,
    Turns,
    Unsupported,
    View,
    demand_constants,
    is_matrix,
    is_number,
    turn_number,
)
from dslc.ir.liveness import Liveness
from dslc.ir.units import Binding, Routine
from dslc.library.builtin import Builtin
from dslc.values.kinds import LIST, MATRIX, SCALAR, STRING, VALUE, Kind

_MAX_STATEMENTS = 1500  # in the code; more would take too long to compile
_FEW_TURNS = 8  # for which a strip would cost more than it saves
_MAX_UNROLLED_LINES = 600
_MAX_VISITS = 30_000  # which counts the attempts that were thrown away too

Action: TypeAlias = Callable[[], bool]  # writes some code, and tells whether its end can be reached


class _TooLarge(Exception):
    """The loop as a whole is not worth compiling."""


class _NewLayout(Exception):
    """A turn leaves a variable with a layout that its start did not allow for."""


def specialise(site: LoopSite, entry: Entry) -> Specialiser | None:
    """The loop's code, or None if its turns cannot run natively."""
    fixed: frozenset[int] = frozenset()
    while True:
        try:
            return Specialiser(site, entry, fixed)
        except NeedsConstants as need:
            fixed |= need.inputs
        except (Unsupported, _TooLarge, RecursionError):  # the last in a script that is itself near the limit
            return None


class Specialiser:
    def __init__(self, site: LoopSite, entry: Entry, fixed: frozenset[int]) -> None:
        session = site.linker.session
        self.entry, self.fixed = entry, fixed  # the positions of the inputs whose values the code counts on
        self.code = Code()
        self._site = site
        self._state = State(site.routine)
        self._numbers = Numbers(self.code, self._require)
        self.matrices = Matrices(self.code, self._numbers, session.dtype.name, session.small_cells)
        self._calls = Calls(self.code, self._numbers, self.matrices, self._state, entry.may_fix_sizes)
        self._join = partial(Join, self.code, self._numbers, self.matrices, self._state)
        self._layouts: dict[Hashable, Layouts] = {}  # remembered, or nested loops would take exponential time
        self._statements = self._visits = self._work = self._lines_for_stops = 0
        self.boundary = Boundary(self.code, entry, fixed, self.matrices.publish)

        self._state.restore(self.boundary.inputs)
        self._loop(site.loop, self.boundary.turns)
        self.boundary.leave([Frame(site.routine, None, self._state.variables, [])], finished=True)

    @property
    def length(self) -> int:
        """In lines. Those for Ctrl-C do not count, so that they do not change when a loop is compiled."""
        return len(self.code.lines) - self._lines_for_stops

    @property
    def _liveness(self) -> Liveness:
        return self._site.linker.liveness(self._state.frames[-1].routine)

    def _require(self, truth: str) -> None:
        with self.code.unless(truth):
            self.boundary.leave(self._state.frames)

    def _checkpoint(self) -> Callable[[], None]:
        """Gives a way to undo all that is written from here on."""
        lines, variables = len(self.code.lines), dict(self._state.variables)
        counts = self.matrices.arena_cells, self._statements, self._work, self._lines_for_stops

        def undo() -> None:
            del self.code.lines[lines:]
            self.matrices.arena_cells, self._statements, self._work, self._lines_for_stops = counts
            self._state.restore(variables)

        return undo

    def _attempt(self, action: Action) -> bool:
        """If the action cannot be done natively, an exit takes its place."""
        undo = self._checkpoint()
        try:
            return action()
        except (Unsupported, ScriptError):
            undo()
            self.boundary.leave(self._state.frames)
            return False

    def _block(self, block: ir.Block) -> bool:
        self._state.forget(self._liveness.dead_on_entry.get(id(block), ()))
        for position, statement in enumerate(block):
            self._statements += 1
            self._visits += 1
            if self._statements > _MAX_STATEMENTS or self._visits > _MAX_VISITS:
                raise _TooLarge
            with self._state.followed_by(Rest(block, position)):
                if not self._attempt(partial(self._statement, statement)):
                    return False
        return True

    def _inside(self, action: Action) -> bool:
        """Once part of a statement has run, what remains of its block starts after it."""
        steps = self._state.frames[-1].steps
        before = steps[-1]
        assert isinstance(before, Rest)
        steps[-1] = before._replace(start=before.start + 1)
        try:
            return action()
        finally:
            steps[-1] = before

    def _statement(self, statement: ir.Statement) -> bool:
        match statement:
            case ir.Assign():
                return self._assign(statement)
            case ir.If():
                arms = [partial(self._block, arm) for arm in (statement.then, statement.otherwise)]
                truth = self._truth(statement.condition)
                if isinstance(truth, bool):
                    return self._inside(arms[not truth])
                return self._inside(lambda: self._fork(truth, *arms))
            case ir.For():
                turns = self._read(statement.turns)
                self._state.forget([statement.turns.name])
                return self._inside(partial(self._loop, statement, turns))
            case ir.While():
                return self._inside(partial(self._loop, statement, None))
        raise Unsupported

    def _read(self, atom: ir.Atom) -> Symbol:
        value = atom.value if isinstance(atom, ir.Const) else self._state.variables.get(atom.name, NO_VALUE)
        if value is NO_VALUE or isinstance(value, Growing):
            raise Unsupported
        return value

    def _truth(self, condition: ir.Atom) -> bool | str:
        """A boolean if it is known now, or else its name in the code."""
        value = self._read(condition)
        if type(value) in (int, float, bool):
            return bool(value)
        if not isinstance(value, Mixed):
            return self._numbers.name(value, bool)
        truth = "false"
        for tag, option in enumerate(value.options):
            holds = self.code.integer("==", value.tag.name, tag)
            if is_number(option):
                truth = self.code.select(holds, bool, self._numbers.name(option, bool), truth)
            else:
                self._require(self.code.negation(holds))
        return truth

    def _fork(self, truth: str, *arms: Action) -> bool:
        code, before = self.code, dict(self._state.variables)
        paths: dict[str, Variables] = {}  # of the arms whose end is reached, by the label there
        for label, arm in zip(code.branch(truth), arms, strict=True):
            code.label(label)
            self._state.restore(before)
            with self._numbers.within(None):
                is_reached = arm()
            if is_reached:
                code.jump(end := code.fresh_name())
                paths[end] = self._state.variables
        if len(paths) < 2:
            for end, variables in paths.items():
                code.label(end)
                self._state.restore(variables)
            return bool(paths)

        one, other = paths.values()
        values = {name: (one.get(name, NO_VALUE), other.get(name, NO_VALUE)) for name in {**one, **other}}
        layouts: Layouts = {name: {} for name, (left, right) in values.items() if left is not right}
        for variables in paths.values():
            widen(layouts, variables)
        join, joined = self._join(), code.fresh_name()
        join.make_homes(layouts, [other, one])
        for end, variables in paths.items():
            code.label(end)
            join.move_in(variables)
            code.jump(joined)
        code.label(joined)
        self._state.restore({**one, **join.values(values)})
        return True

    def _for_each_kind(self, names: Sequence[str], action: Action) -> bool:
        """Write the action once for each kind or shape that these variables may have."""
        name = next((name for name in names if isinstance(self._state.variables.get(name), Mixed)), None)
        if name is None:
            return action()
        mixed = self._state.variables[name]

        def from_option(tag: int) -> bool:
            def with_option() -> bool:
                self._statements += 1
                self._state.variables[name] = mixed.options[tag]
                return self._attempt(lambda: self._for_each_kind(names, action))

            if tag == len(mixed.options) - 1:
                return with_option()
            return self._fork(self.code.integer("==", mixed.tag.name, tag), with_option, lambda: from_option(tag + 1))

        return from_option(0)

    def _loop(self, loop: ir.For | ir.While, turns: Symbol) -> bool:
        if isinstance(loop, ir.For) and not isinstance(turns, Turns):
            raise Unsupported
        carried = self._liveness.live_between_turns(loop, ir.assigned_in([loop]))
        key = (loop, *(frame.call for frame in self._state.frames))
        layouts = self._layouts.setdefault(key, {name: {} for name in sorted(carried)})
        widen(layouts, self._state.variables)
        undo, work = self._checkpoint(), self._work
        while True:
            join = self._join()
            join.make_homes(layouts, [self._state.variables])
            join.move_in(self._state.variables)
            try:
                with self._numbers.within(None):
                    if isinstance(loop, ir.For):
                        self._for(loop, turns, join, layouts)
                    else:
                        self._while(loop, join, layouts)
                break
            except _NewLayout:
                undo()
        self._work = work
        self._state.forget(self._liveness.dead_after[loop])
        return True

    def _meeting(self, join: Join) -> str:
        """Starts a block that later turns come back to, and gives its label."""
        self.code.jump(label := self.code.fresh_name())
        self.code.label(label)
        self._state.variables.update(join.values())
        return label

    def _while(self, loop: ir.While, join: Join, layouts: Layouts) -> None:
        code, state, work = self.code, self._state, self._work
        head = self._meeting(join)
        with state.followed_by(Test(loop)):
            if not self._block(loop.prelude):
                raise Unsupported
            truth = self._truth(loop.condition)
        body, end = code.branch(code.literal(truth) if isinstance(truth, bool) else truth)
        at_end = dict(state.variables)
        code.label(body)
        self._body(loop, None)
        self._end_turn(join, layouts, self._work - work + 1)
        code.pause_if_due()
        code.jump(head)
        code.label(end)
        state.restore(at_end)

    def _for(self, loop: ir.For, turns: Turns, join: Join, layouts: Layouts) -> None:
        code, state, name = self.code, self._state, self._numbers.name
        code.put(counter := code.slot(int), name(turns.first))
        head = self._meeting(join)
        first, at_end, end = turn_number(code.get(counter)), dict(state.variables), code.fresh_name()
        code.jump_if(code.integer("==", first.name, name(turns.end)), end)

        def turn(current: Number, strip: Strip | None) -> tuple[str, int]:
            """Gives the next turn, and the work of this one."""
            work, following = self._work, self._begin_turn(loop, turns, current)
            self._body(loop, strip)
            if loop.until:
                broke = name(state.variables.pop(loop.until.name), bool)
                following = code.select(broke, int, name(turns.end), following)
            code.put(counter, following)
            self._end_turn(join, layouts, work := self._work - work + 1)
            return following, work

        has_few_turns = all(type(each) is int for each in turns) and len(range(*turns)) <= _FEW_TURNS
        if has_few_turns:
            lines = len(code.lines)
            turn(first, None)
            code.jump(head, unrolls=(len(code.lines) - lines) * len(range(*turns)) <= _MAX_UNROLLED_LINES)
        else:
            strip = Strip(code, first, name(turns.step), name(turns.end))
            next_turn = self._meeting(join)
            strip.note_ends(current := turn_number(code.get(counter)), [first, strip.last])
            following, work = turn(current, strip)
            limits = [strip.stop, name(turns.end)] if loop.until else [strip.stop]
            code.jump_if(code.all_of(*(code.integer("!=", following, each) for each in limits)), next_turn)
            code.pause_if_due()
            code.jump(head)
            strip.finish(work)
            if strip.failure:
                code.label(strip.failure)
                state.restore(at_end)
                self._begin_turn(loop, turns, first)
                with state.followed_by(LaterTurns(loop)), state.followed_by(Rest(loop.body, 0)):
                    self.boundary.leave(state.frames)
        code.label(end)
        if has_few_turns:
            code.pause_if_due()
        state.restore(at_end)

    def _end_turn(self, join: Join, layouts: Layouts, work: int) -> None:
        if widen(layouts, self._state.variables):
            raise _NewLayout
        join.move_in(self._state.variables)
        self.code.count(work)

    def _begin_turn(self, loop: ir.For, turns: Turns, current: Number) -> str:
        """Gives the turn after it."""
        following = Number(int, self.code.integer("+", current.name, self._numbers.name(turns.step)))
        self._state.variables[turns_variable(loop)] = turns._replace(first=following)
        self._state.variables[loop.variable] = current
        if loop is self._site.loop and self._site.linker.session.progress:
            self.code.publish_word(CURRENT_TURN_WORD, current.name)
        return following.name

    def _body(self, loop: ir.For | ir.While, strip: Strip | None) -> None:
        with self._state.followed_by(LaterTurns(loop)), self._numbers.within(strip):
            if self._site.linker.pauses:
                self._stop_if_asked()
            if not self._block(loop.body):
                raise Unsupported

    def _stop_if_asked(self) -> None:
        frames, lines = self._state.frames, len(self.code.lines)
        self.boundary.stop_if_asked(frames, sum(type(step) is LaterTurns for each in frames for step in each.steps))
        self._lines_for_stops += len(self.code.lines) - lines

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
