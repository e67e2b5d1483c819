"""Translates one routine to a Python function.

No text of the script reaches the Python source: variables are numbered, and strings and names are passed as values.
Each line of the source remembers the statement that it stems from, which is how errors find their place.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

from dslc import ir
from dslc.base.source import Span
from dslc.compile.linker import Linker, LoopCompiler, LoopParalleliser, Taken
from dslc.compile.pauses import place_of_loop, statement_starts
from dslc.compile.support import Unset
from dslc.ir.liveness import Liveness
from dslc.ir.units import Callee, Routine
from dslc.library.builtin import Builtin, Effects, Parameter
from dslc.values.kinds import SCALAR_TYPES, STORED, VALUE, Kind

_HOLD_NO_MEMORY = (*SCALAR_TYPES, range, tuple)
_MAX_PACED = 2  # parfor loops around each other. Python allows 20 nested blocks, and a script may use 18


class Site(NamedTuple):
    span: Span
    expression: ir.Expression | None = None


class Emitter:
    def __init__(self, routine: Routine, linker: Linker) -> None:
        self.lines: list[str] = []
        self.sites: list[Site] = []
        self.locals: dict[str, str] = {}

        function = routine.function
        self._routine = routine
        self._linker = linker
        self._types = linker.inference(routine)
        self._liveness = linker.liveness(routine)
        self._written = routine.written
        self._enclosing: LoopCompiler | None = None
        self._paced: dict[ir.Statement, LoopParalleliser] = {}
        self._read_as_cells: set[ir.Statement] = set()
        self._site = Site(function.span)
        self._depth = self._open_loops = 0
        self._renamed: dict[str, str] = {}
        self._function(function)

    def _line(self, text: str) -> None:
        self.lines.append(" " * self._depth + text)
        self.sites.append(self._site)

    @contextmanager
    def _suite(self, header: str) -> Iterator[None]:
        self._line(header + ":")
        self._depth += 1
        start = len(self.lines)
        yield
        if len(self.lines) == start:
            self._line("pass")
        self._depth -= 1

    def _local(self, name: str) -> str:
        return self._renamed.get(name) or self.locals.setdefault(name, f"v{len(self.locals)}")

    def _literal(self, value: Any) -> str:
        plain = value is None or type(value) in (int, bool) or (type(value) is float and math.isfinite(value))
        return f"({value!r})" if plain else self._linker.constant(value)

    def _atom(self, atom: ir.Atom) -> str:
        return self._literal(atom.value) if isinstance(atom, ir.Const) else self._local(atom.name)

    def _release(self, names: Iterable[str]) -> None:
        if names := sorted(names):
            self._line(" = ".join(map(self._local, names)) + " = None")

    def _converted(self, value: str, known: type | None, kind: Kind | None, role: str) -> str:
        if kind is None or (known is not None and (known is kind.exact or kind in (VALUE, STORED))):
            return value
        convert = f"{self._linker.constant(kind.convert)}({value}, {self._linker.constant(role)})"
        if kind in (VALUE, STORED):
            return f"({convert} if type({value}) is Pending else {value})"
        if kind.exact is None:
            return convert
        return f"({value} if type({value}) is {self._linker.constant(kind.exact)} else {convert})"

    def _function(self, function: ir.Function) -> None:
        names = [parameter.name for parameter in function.parameters]
        with self._suite(f"def {self._linker.entry(self._routine)}({', '.join(map(self._local, names))})"):
            for parameter in function.parameters:
                local = self._local(parameter.name)
                if parameter.default:
                    with self._suite(f"if {local} is None"):
                        self._default(parameter, parameter.default)
                if parameter.name in self._written and not self._routine.continues_caller:
                    self._line(f"share({local})")
            self._release(set(names) - self._liveness.live_on_entry)
            self._block(function.body)
            for result, kind in zip(function.results, self._routine.result_kinds, strict=True):
                self._result(function, result, kind)
            self._line("return " + ", ".join(self._local(result.name) for result in function.results))

    def _default(self, parameter: ir.Declaration, block: ir.Block) -> None:
        outer, self._liveness = self._liveness, Liveness(block, set(self.locals) | {parameter.name})
        self._block(block)
        self._liveness = outer
        local, role = self._local(parameter.name), f"the default of {parameter.name}"
        self._line(f"{local} = {self._converted(local, None, self._routine.parameter_kinds[parameter.name], role)}")

    def _result(self, function: ir.Function, result: ir.Declaration, kind: Kind) -> None:
        self._site = Site(result.span)
        local, role = self._local(result.name), f"{function.name}: result {result.name}"
        value = self._converted(local, self._types.at_exit.get(result.name), kind, role)
        value = f"share({value})" if result.name in self._written and not self._routine.continues_caller else value
        if result.name not in self._types.at_exit:
            unset = self._linker.constant(Unset(function.name, result.name))
            value = f"{value} if {local!r} in locals() else {unset}"
        if value != local:
            self._line(f"{local} = {value}")

    def _block(self, block: ir.Block) -> None:
        self._release(self._liveness.dead_on_entry.get(id(block), ()))
        self._read_as_cells.update(one for one, following in pairwise(block) if self._takes_cell(following, one))
        may_stop_before = statement_starts(block) if self._linker.pauses else ()
        for statement in block:
            if statement in may_stop_before:
                self._stop_if_asked(statement)
            match statement:
                case ir.Assign():
                    self._assign(statement)
                case ir.If():
                    self._branch(statement)
                case ir.Pinned():
                    outer = f"pin{len(self.lines)}"
                    self._line(f"{outer} = pin({self._linker.constant(statement.device)})")
                    self._block(statement.body)
                    self._line(f"pin({outer})")
                case _:
                    with self._pacing(statement):
                        self._loop(statement)

    def _stop_if_asked(self, statement: ir.Statement) -> None:
        pauses, constant = self._linker.pauses, self._linker.constant
        assert pauses is not None
        match statement:
            case ir.Pinned():
                return
            case ir.Assign():
                self._site = Site(statement.value.span)
            case _:
                self._site = Site(statement.span if isinstance(statement, ir.For) else statement.condition.span)
        is_top_level = self._routine is self._routine.unit.main and not self._open_loops
        self._line(f"if {constant(pauses.ctrl_c)}.presses > {0 if is_top_level else 1}: {constant(pauses)}.stop()")

    def _takes_cell(self, reader: ir.Statement, source: ir.Statement) -> bool:
        """Whether the reader is the only one of what the source gives, and needs no more than the number in it."""
        match reader, source:
            case ir.Assign(value=ir.Call(arguments=(ir.Var(name),)) as call), ir.Assign(targets=(target,)):
                callee = self._linker.bindings[call].callee
                is_only = name == target and ir.is_temporary(name) and name in self._last_uses(reader)
                return is_only and isinstance(callee, Builtin) and callee.takes_cell
        return False

    def _test(self, statement: ir.If | ir.While) -> str:
        self._site = Site(statement.condition.span, statement.condition)
        value = self._atom(statement.condition)
        is_number = self._types.operands[statement][0] in (bool, int, float)
        return value if is_number else f"({value} is True or {value} is not False and truth({value}))"

    def _branch(self, branch: ir.If) -> None:
        keyword = "elif" if self._select(branch) else "if"
        with self._suite(f"{keyword} {self._test(branch)}"):
            self._block(branch.then)
        with self._suite("else"):
            self._block(branch.otherwise)

    def _select(self, branch: ir.If) -> bool:
        """Where a branch only computes doubles, add a way through it that does not wait for a pending condition."""
        arms = (branch.then, branch.otherwise)
        statements = [each for arm in arms for each in arm if isinstance(each, ir.Assign) and self._is_total(each)]
        if self._types.operands[branch][0] is not None or not 0 < len(statements) == sum(map(len, arms)):
            return False
        merged = sorted(self._liveness.live_after(branch, ir.assigned_in([branch])))
        needed = set().union(*(Liveness(arm, set(merged)).live_on_entry for arm in arms))
        if not needed <= self._types.set_before[branch]:
            return False

        self._site = Site(branch.condition.span, branch.condition)
        condition = self._atom(branch.condition)
        inputs = ", ".join(map(self._local, sorted(needed)))
        with self._suite(f"if type({condition}) is Pending and all_doubles({inputs})"):
            outcomes, scratch = [], {"%condition"}
            self._line(f"{self._local('%condition')} = {condition}")
            for number, arm in enumerate(arms):
                for statement in arm:
                    assert isinstance(statement, ir.Assign)
                    value, name = self._expression(statement), f"%{number} {statement.targets[0]}"
                    self._line(f"{self._local(name)} = {value}")
                    self._renamed[statement.targets[0]] = self._local(name)
                    scratch.add(name)
                outcomes.append([self._local(name) for name in merged])
                self._renamed = {}
            for name, yes, no in zip(merged, *outcomes, strict=True):
                self._line(f"{self._local(name)} = select(session, {self._local('%condition')}, {yes}, {no})")
            used = scratch | needed | {each.name for each in ir.variables_in(branch.condition)}
            self._release(used - self._liveness.live_after(branch, used))
        return True

    def _is_total(self, statement: ir.Assign) -> bool:
        value = statement.value
        if not isinstance(value, ir.Call):
            return isinstance(value, ir.Const | ir.Var) and self._types.results[statement] != (str,)
        callee = self._linker.bindings[value].callee
        operands = set(self._types.operands[statement])
        on_doubles = operands <= {None, float, int} and operands != {int}
        return isinstance(callee, Builtin) and callee.total and on_doubles and len(statement.targets) == 1

    def _loop(self, loop: ir.For | ir.While) -> None:
        token, turns, cursor = (f"{name}{self._depth}" for name in ("loop", "turns", "cursor"))
        if isinstance(loop, ir.For):
            self._site = Site(loop.turns.span)
            self._line(f"{token} = enter_loop(turn_count({self._atom(loop.turns)}))")
            self._line(f"{cursor} = iter({turns} := {self._atom(loop.turns)})")
            header = f"for {self._local(loop.variable)} in {cursor}"
        else:
            self._line(f"{token} = enter_loop(None)")
            header = "while True"
        site, outer = self._site, self._enclosing
        pauses, constant = self._linker.pauses, self._linker.constant
        if pauses:
            self._line(f"{constant(pauses)}.enter({constant(loop)})")
        self._open_loops += 1
        with self._with_progress(loop, turns, cursor), self._suite(header):
            if pauses:
                self._site = Site(place_of_loop(self._routine, loop).span)
                stop = f"{constant(pauses)}.at_iteration({constant(self._routine)}, {constant(loop)})"
                self._line(f"if {constant(pauses.ctrl_c)}.presses: {stop}")
            if not self._linker.session.config.eager:
                self._enclosing = self._linker.plugins.compiler(self._linker, self._routine, loop, self._local, outer)
                self._offer_to_workers(self._enclosing, cursor)
                self._hand_over(self._enclosing, f", {turns}, {cursor}" if isinstance(loop, ir.For) else "")
            if isinstance(loop, ir.While):
                self._block(loop.prelude)
                self._line(f"if not {self._test(loop)}: break")
                site = self._site
            self._turn(loop)
            self._site = site
            self._line(f"if recorded: end_turn({token})")
            if isinstance(loop, ir.For) and loop.until:
                self._line(f"if {self._atom(loop.until)}: break")
        self._enclosing, self._open_loops = outer, self._open_loops - 1
        self._release(self._liveness.dead_after[loop])

    def _turn(self, loop: ir.For | ir.While) -> None:
        self._block(loop.body)

    @contextmanager
    def _with_progress(self, loop: ir.For | ir.While, turns: str, cursor: str) -> Iterator[None]:
        progress, key = self._linker.session.progress, f"bar{self._depth}"
        if progress:
            word = loop.variable if isinstance(loop, ir.For) else "while"
            label = self._linker.constant((word, place_of_loop(self._routine, loop)))
            counted = f", {turns}, {cursor}" if isinstance(loop, ir.For) else ""
            self._line(f"{key} = {self._linker.constant(progress.enter)}({label}{counted})")
        yield
        if progress:
            self._line(f"{self._linker.constant(progress.leave)}({key})")

    @contextmanager
    def _pacing(self, loop: ir.For | ir.While) -> Iterator[None]:
        """Around a parfor that may go to workers."""
        session, paralleliser = self._linker.session, self._linker.plugins.paralleliser
        pace = f"pace{len(self._paced)}"
        stays_here = session.config.eager or session.has_gpu or len(self._paced) == _MAX_PACED
        if stays_here or paralleliser is None or not (isinstance(loop, ir.For) and loop.independent):
            yield
            return
        self._paced[loop] = parallel = paralleliser(self._linker, self._routine, loop, self._local)
        self._site, turns = Site(loop.turns.span), self._atom(loop.turns)
        with self._suite(f"with {self._linker.constant(parallel.enter)}({turns}) as ({pace}, {turns})"):
            yield
        del self._paced[loop]

    def _offer_to_workers(self, hot: LoopCompiler, cursor: str) -> None:
        if parallel := self._paced.get(hot.loop):
            pace, parallel.countdown = f"pace{len(self._paced) - 1}", hot.countdown
            offer = f"{pace} and {pace}.is_due({cursor}) and (taken := {pace}.take_over(locals(), {cursor}))"
            self._take_back(offer, list(map(self._local, parallel.outputs)))

    def _hand_over(self, hot: LoopCompiler, turns: str) -> None:
        """Count the turn, and from time to time offer the rest of the loop to native code."""
        count, outputs = hot.countdown, [self._local(name) for _, name in hot.outputs]
        offer = f"{self._linker.constant(self._native_entry(hot))}(locals(){turns})"
        self._line(f"global {count}")
        is_due = f"({count} := {count} - 1) < 0 and not session.traces and {self._linker.constant(hot.is_due)}()"
        self._take_back(f"{is_due} and (taken := {offer})", outputs)

    def _native_entry(self, hot: LoopCompiler) -> Callable[..., Taken]:
        """What generated code calls to have a loop taken over. A probe puts its own work around it."""
        return hot.take_over

    def _take_back(self, offer: str, outputs: list[str]) -> None:
        with self._suite(f"if {offer}"):
            self._line(f"{', '.join(['taken', *outputs])}, = taken")
            for local in outputs:
                self._line(f"if {local} is NO_VALUE: del {local}")
            self._line("if taken: break")

    def _assign(self, statement: ir.Assign) -> None:
        self._site = Site((value := statement.value).span, value)
        callee = self._linker.bindings[value].callee if isinstance(value, ir.Call) else None
        if isinstance(callee, Builtin) and callee.effects is Effects.WORLD:
            self._line("session.verify()")
        if not (isinstance(callee, Builtin) and callee.joins_text and self._adds_to_text(statement, callee)):
            self._store(statement, callee)
            self._share_and_release(statement)

    def _store(self, statement: ir.Assign, callee: Callee | None) -> None:
        code, targets = self._expression(statement), statement.targets
        count = len(callee.signature.results) if callee else 1
        if count > 1 and targets:
            code = code if count == len(targets) else f"{code}[:{len(targets)}]"
            self._line(f"{', '.join(map(self._local, targets))}, = {code}")
        else:
            self._line(f"{self._local(targets[0])} = {code}" if targets else code)

        if isinstance(callee, Routine):
            self._refuse_unset(targets, callee)

    def _adds_to_text(self, statement: ir.Assign, join: Builtin) -> bool:
        """Python's `+=` grows a string in place if nothing else holds it, so a string that dies is moved along."""
        assert isinstance(statement.value, ir.Call)
        (left, right), types = statement.value.arguments, self._types.operands[statement]
        if not (statement.targets and isinstance(left, ir.Var) and left.name in self._last_uses(statement)):
            return False
        if types[0] not in (str, None) or not (str in types or statement.targets == (left.name,)):
            return False
        text, target, tail = self._atom(left), self._local(statement.targets[0]), self._atom(right)
        plain: dict[type | None, str] = {str: tail, int: f"str({tail})"}
        joined = f"{self._linker.constant(join.function)}(session, '', {tail})"
        as_text = plain.get(types[1], f"({tail} if type({tail}) is str else {joined})")
        with self._suite(f"if type({text}) is str"):
            is_short = types[1] in (int, float, bool) or isinstance(right, ir.Const)  # so it cannot exhaust the memory
            self._line(f"{text} += {as_text if is_short else f'checked_tail(len({text}), {as_text})'}")
            if target != text:
                self._line(f"{target}, {text} = {text}, None")
        with self._suite("else"):
            self._line(f"{target} = {self._expression(statement)}")
        self._share_and_release(statement)
        return True

    def _growth_axis(self, statement: ir.Assign) -> int | None:
        if self._enclosing is None or not isinstance(statement.value, ir.Call):
            return None
        return self._linker.bindings[statement.value].growth_axis(statement)

    def _refuse_unset(self, targets: Iterable[str], callee: Routine) -> None:
        certain = self._linker.inference(callee).at_exit
        for target, result in zip(targets, callee.function.results, strict=False):
            if result.name not in certain:
                self._line(f"if type({self._local(target)}) is Unset: {self._local(target)}.refuse()")

    def _share_and_release(self, statement: ir.Assign) -> None:
        value, targets, dead = statement.value, statement.targets, self._liveness.dead_after[statement]
        types = dict(zip(targets, self._types.results[statement], strict=False))
        if not statement.updates and self._growth_axis(statement) is None:
            # A variable that is written to may be changed in place only while it alone holds its matrix.
            passes_written = any(variable.name in self._written for variable in ir.variables_in(value))
            for target in targets:
                if (passes_written or target in self._written) and types[target] not in _HOLD_NO_MEMORY:
                    self._line(f"share({self._local(target)})")
        if isinstance(value, ir.Call):
            operands = zip(value.arguments, self._types.operands[statement], strict=True)
            types = {**{atom.name: kind for atom, kind in operands if isinstance(atom, ir.Var)}, **types}
        self._release(name for name in dead if types.get(name) not in _HOLD_NO_MEMORY)

    def _expression(self, statement: ir.Assign) -> str:
        match value := statement.value:
            case ir.Call():
                if inline := self._types.inlined.get(statement):
                    return inline.template.format(*map(self._atom, value.arguments))
                return self._call(statement, value)
            case ir.Argument(name):
                if name in self._linker.arguments:
                    return self._literal(self._linker.arguments[name])
                return f"refuse_argument({self._linker.constant(name)})"
            case ir.Given(name):
                return repr(name in self._linker.arguments)
            case ir.Exists(name):
                return f"is_set({self._local(name)!r}, locals())"
        return self._atom(value)

    def _last_uses(self, statement: ir.Assign) -> set[str]:
        """The variables that the statement reads just once, and whose values nothing reads after it."""
        reads = Counter(variable.name for variable in ir.variables_in(statement.value))
        return {name for name in (*self._liveness.dead_after[statement], *statement.targets) if reads[name] == 1}

    def _call(self, statement: ir.Assign, call: ir.Call) -> str:
        binding, types = self._linker.bindings[call], self._types.operands[statement]
        callee = binding.callee
        handed_over = self._last_uses(statement) if isinstance(callee, Routine) else ()

        def passed(parameter: Parameter, position: int | None) -> str:
            if position is None:
                return self._literal(parameter.default)
            atom = call.arguments[position]
            code = self._converted(self._atom(atom), types[position], parameter.kind, f"{call.name}: {parameter.name}")
            is_scalar = parameter.kind is not None and parameter.kind.exact in (int, float, bool)
            if isinstance(atom, ir.Var) and atom.name in handed_over and not is_scalar:
                # Otherwise this frame would keep the value alive for the whole call.
                return f"({code}, {self._atom(atom)} := None)[0]"
            return code

        arguments, named = [], []
        for parameter, position, label in binding.slots():
            if label:
                named.append(f"{self._literal(label)}: {passed(parameter, position)}")
            else:
                arguments.append(passed(parameter, position))
        if named:
            arguments.append("**{" + ", ".join(named) + "}")
        if isinstance(callee, Routine):
            return f"{self._linker.entry(callee)}({', '.join(arguments)})"
        first = self._linker.scope(self._routine.unit) if callee.wants_scope else "session"
        function = self._linker.constant((statement in self._read_as_cells and callee.giving_cell) or callee.function)
        if (axis := self._growth_axis(statement)) is not None:
            return f"grow({', '.join([function, str(axis), first, *arguments])})"
        return f"{function}({', '.join([first, *arguments])})"
