"""The control flow of a loop that is being compiled: its blocks, branches and inner loops."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from dslc import ir
from dslc.backends.cpu.whole_loops.code import Code
from dslc.base.errors import ScriptError
from dslc.compile.support import NO_VALUE
from dslc.hot_loops.boundary import CURRENT_TURN_WORD, Boundary, Entry
from dslc.hot_loops.calls import Calls
from dslc.hot_loops.joins import Join, Layouts, widen
from dslc.hot_loops.matrices import Matrices
from dslc.hot_loops.numbers import Numbers
from dslc.hot_loops.site import LoopSite
from dslc.hot_loops.state import Frame, LaterTurns, Rest, State, Test, Variables, turns_variable
from dslc.hot_loops.strips import Strip, counted_in
from dslc.hot_loops.symbols import (
    MODEST,
    Growing,
    Mixed,
    Number,
    Symbol,
    Turns,
    Unsupported,
    is_number,
    kind_of,
    turn_number,
)
from dslc.ir.liveness import Liveness
from dslc.library.builtin import Builtin

_MAX_STATEMENTS = 1500  # in the code; more would take too long to compile
_FEW_TURNS = 8  # for which a strip would cost more than it saves
_MAX_UNROLLED_LINES = 600
_MAX_VISITS = 30_000  # which counts the attempts that were thrown away too

Action: TypeAlias = Callable[[], bool]  # writes some code, and tells whether its end can be reached


class TooLarge(Exception):
    """The loop as a whole is not worth compiling."""


class _NewLayout(Exception):
    """A turn leaves a variable with a layout that its start did not allow for."""


class _Update(NamedTuple):
    """A branch around the write of one cell, which is being written without a jump."""

    truth: str
    frames: list[Frame]  # before the branch, which is where a failed check leaves


class ControlFlow(ABC):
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
        self._update: _Update | None = None
        self._statements = self._visits = self._work = self._lines_for_stops = 0
        self.boundary = Boundary(self.code, entry, fixed, self.matrices.publish)

    @property
    def length(self) -> int:
        """In lines. Those for Ctrl-C do not count, so that they do not change when a loop is compiled."""
        return len(self.code.lines) - self._lines_for_stops

    @property
    def _liveness(self) -> Liveness:
        return self._site.linker.liveness(self._state.frames[-1].routine)

    def _require(self, truth: str) -> None:
        with self.code.unless(truth):
            self.boundary.leave(self._update.frames if self._update else self._state.frames)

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
                raise TooLarge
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
                return self._update_if(truth, statement) or self._inside(lambda: self._fork(truth, *arms))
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

    def _update_if(self, truth: str, branch: ir.If) -> bool:
        """Writes `if (new > X[i, j]) X[i, j] = new` and its like without a jump, or else nothing."""
        variables, steps = self._state.variables, _steps_of_update(branch)
        if not steps or not all(isinstance(self._site.linker.bindings[call].callee, Builtin) for _, call in steps):
            return False
        undo, self._update = self._checkpoint(), _Update(truth, [frame.copy() for frame in self._state.frames])
        try:
            self._state.forget(self._liveness.dead_on_entry.get(id(branch.then), ()))
            for statement, call in steps:
                if any(isinstance(variables.get(each.name), Mixed) for each in ir.variables_in(call)):
                    raise Unsupported
                self._assign(statement)
            if any(name in variables for statement, _ in steps[:-1] for name in statement.targets):
                raise Unsupported  # it is read after the branch
            return True
        except (Unsupported, ScriptError):
            undo()
            return False
        finally:
            self._update = None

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
        head, lines = self._meeting(join), len(code.lines)
        with state.followed_by(Test(loop)):
            if not self._block(loop.prelude):
                raise Unsupported
            truth = self._truth(loop.condition)
        body, end = code.branch(code.literal(truth) if isinstance(truth, bool) else truth)
        at_end = dict(state.variables)
        code.label(body)
        code.pause_if_due()  # not before the test, which LLVM can often decide from the branch that was taken
        self._body(loop, None)
        self._end_turn(join, layouts)
        code.count(self._work - work + 1, lines)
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
            """Gives the next turn, and the effort of this one."""
            work, lines, following = self._work, len(code.lines), self._begin_turn(loop, turns, current)
            self._body(loop, strip)
            if loop.until:
                broke = name(state.variables.pop(loop.until.name), bool)
                following = code.select(broke, int, name(turns.end), following)
            code.put(counter, following)
            self._end_turn(join, layouts)
            return following, code.count(self._work - work + 1, lines)

        def strip_of_turns(step: Symbol) -> bool:
            """Tells whether LLVM might run them in vectors."""
            nonlocal turns
            state.restore(at_end)
            turns = turns._replace(step=step)
            strip = Strip(code, first, name(step), name(turns.end))
            counters = self._counters(loop, strip)
            next_turn, lines = self._meeting(join), len(code.lines)
            for counter_name in counters:
                state.variables[counter_name].limit = 2 * MODEST
            strip.note_ends(current := turn_number(code.get(counter)), [first, strip.last])
            following, effort = turn(current, strip)
            is_plain = not loop.until and code.is_plain_from(lines)
            limits = [strip.stop, name(turns.end)] if loop.until else [strip.stop]
            code.jump_if(code.all_of(*(code.integer("!=", following, each) for each in limits)), next_turn)
            code.pause_if_due()
            code.jump(head)
            strip.finish(effort)
            if strip.failure:
                code.label(strip.failure)
                state.restore(at_end)
                self._begin_turn(loop, turns, first)
                with state.followed_by(LaterTurns(loop)), state.followed_by(Rest(loop.body, 0)):
                    self.boundary.leave(state.frames)
            code.wants_vectors |= is_plain
            return is_plain

        has_few_turns = all(type(each) is int for each in turns) and len(range(*turns)) <= _FEW_TURNS
        undo, step = self._checkpoint(), turns.step
        if has_few_turns:
            lines = len(code.lines)
            turn(first, None)
            code.jump(head, unrolls=(len(code.lines) - lines) * len(range(*turns)) <= _MAX_UNROLLED_LINES)
        elif strip_of_turns(step) and isinstance(step, Number):
            undo()  # vectors need a step that is known, and `a:b` may run either way
            rising, other = code.branch(code.integer("==", step.name, 1))
            code.label(rising)
            strip_of_turns(1)
            code.label(other)
            strip_of_turns(-1 if step.limit == 1 else step)
        code.label(end)
        if has_few_turns:
            code.pause_if_due()
        state.restore(at_end)

    def _counters(self, loop: ir.For, strip: Strip) -> list[str]:
        """The ints that the loop only counts up or down. They start the strip so small that none can overflow in it."""
        variables = self._state.variables
        names = [each for each in counted_in(loop) if kind_of(variables.get(each)) is int]
        with strip.ahead():
            for each in names:
                strip.require(self.code.within(self._numbers.name(variables[each]), -MODEST, MODEST))
        return names

    def _end_turn(self, join: Join, layouts: Layouts) -> None:
        if widen(layouts, self._state.variables):
            raise _NewLayout
        join.move_in(self._state.variables)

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

    @abstractmethod
    def _assign(self, statement: ir.Assign) -> bool: ...


def _steps_of_update(branch: ir.If) -> list[tuple[ir.Assign, ir.Call]]:
    """Its statements, if all that it does is to add or subtract and then write by index."""
    steps = [(each, each.value) for each in branch.then if type(each) is ir.Assign and type(each.value) is ir.Call]
    if branch.otherwise or not steps or len(steps) < len(branch.then) or not steps[-1][0].updates:
        return []
    return steps if [call.name for _, call in steps if call.name not in ("+", "-")] == ["[]="] else []
