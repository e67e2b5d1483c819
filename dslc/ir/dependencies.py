"""Finds parfor loops whose turns depend on each other.

Indices are followed as polynomials in the loops' counters. A loop is refused only with a witness: two turns that
touch one cell, or a variable that passes from one turn to the next or out of the loop. Where an index comes from the
data there is no witness, and the loop is accepted; so passing this check does not prove that turns are independent.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple, TypeAlias

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Source, Span
from dslc.base.thresholds import THRESHOLDS
from dslc.ir.liveness import liveness_of
from dslc.ir.polynomial import Polynomial

_ARITHMETIC: dict[str, Callable[..., Polynomial]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "unary -": operator.neg,
}
_SIZES = ("nrow", "ncol", "length")
_PURE = (*_ARITHMETIC, *_SIZES, "/", "%%", "%/%", "^", "as.integer", "round", "floor", "ceil")
_UNWATCHED = ("from:to", "seq in a loop", "matrix", "rand", "write")
_SCALAR_KINDS = ("int", "double", "boolean", "string", "scalar")
_MAX_TERMS, _MAX_DEGREE, _MAX_COEFFICIENT = 12, 4, 2**63
_ASSUMED_TURNS = 4  # of a loop whose length is not known
_TURNS_TRIED, _INNER_TURNS_TRIED, _INNER_CHOICES_TRIED = 12, 2, 4
_ONE = Polynomial(1)
_ENTRY_HINT = "an entry of a list counts as one cell, so take it out before the loop and put it back after, or use for"
_HINT = "use for, or add check=0 if you know that the turns are independent"

_Range: TypeAlias = tuple[Polynomial, Polynomial] | None  # None is the whole axis
_Region: TypeAlias = tuple[_Range, _Range]


class _Counter(NamedTuple):
    """Counts a loop's turns from 0."""

    symbol: int
    turns: int
    variable: Polynomial


class _Access(NamedTuple):
    name: str
    verb: str  # "reads", "writes", "adds to" or, for the whole variable, "assigns"
    region: _Region
    span: Span


def dependency_errors(function: ir.Function, source: Source) -> list[ScriptError]:
    return _Search(function, source).errors


class _Search:
    def __init__(self, function: ir.Function, source: Source) -> None:
        self.errors: list[ScriptError] = []
        self._source = source
        self._liveness = liveness_of(function)
        self._depths: list[int] = []  # for each symbol, how many of the loops around it change its value
        self._depth = 0
        self._counters: dict[int, _Counter] = {}
        self._accesses: list[_Access] = []
        self._bounds: list[Polynomial] = []  # of the loop that starts next
        self._values = {parameter.name: self._symbol(0) for parameter in function.parameters}
        self._scalars = {parameter.name for parameter in function.parameters if parameter.kind in _SCALAR_KINDS}
        self._block(function.body)

    def _symbol(self, depth: int) -> Polynomial:
        self._depths.append(depth)
        return Polynomial.symbol(len(self._depths) - 1)

    def _value(self, atom: ir.Atom) -> Polynomial:
        if isinstance(atom, ir.Var):
            return self._values.get(atom.name) or self._symbol(self._depth)
        if isinstance(atom.value, int | float) and atom.value % 1 == 0:
            return Polynomial(int(atom.value))
        return self._symbol(0)

    def _forget(self, names: set[str]) -> None:
        self._values.update({name: self._symbol(self._depth) for name in names if name in self._values})

    def _block(self, block: ir.Block) -> None:
        for statement in block:
            match statement:
                case ir.Assign():
                    self._assign(statement)
                case ir.If():
                    self._branch(statement)
                case ir.Pinned():
                    self._block(statement.body)
                case _:
                    self._loop(statement)

    def _overlook(self, span: Span) -> None:
        """SystemDS does not watch what conditions and a few calls read, and its own scripts rely on that."""
        while self._accesses and span.start <= self._accesses[-1].span.start < span.end:
            self._accesses.pop()

    def _branch(self, branch: ir.If) -> None:
        self._overlook(branch.condition.span)
        names = _replaced_in([branch])
        before = {name: self._values[name] for name in names if name in self._values}
        self._block(branch.then)
        set_by_then = {name: self._values.pop(name) for name in names if name in self._values}
        self._values.update(before)
        self._block(branch.otherwise)
        self._values.update(set_by_then)
        self._forget(names)

    def _loop(self, loop: ir.For | ir.While) -> None:
        names, first_access = _replaced_in([loop]), len(self._accesses)
        shared = {name for name in ir.assigned_in(loop.body) if name in self._values and not ir.is_temporary(name)}
        scalars = shared & self._scalars
        self._depth += 1
        self._forget(names)
        if isinstance(loop, ir.While):
            self._block(loop.prelude)
            self._overlook(loop.condition.span)
            self._block(loop.body)
        else:
            counter = self._counter(*self._bounds)
            self._values[loop.variable] = counter.variable
            self._block(loop.body)
            if loop.checked and counter.turns > 1:
                accesses: dict[str, list[_Access]] = {}
                for access in self._accesses[first_access:]:
                    if access.name in shared and access.name != loop.variable:
                        accesses.setdefault(access.name, []).append(access)
                for name, uses in accesses.items():
                    self._check(loop, counter, uses, name in scalars)
        self._depth -= 1
        self._forget(names)
        if isinstance(loop, ir.For) and loop.independent:
            for name in names - shared:
                self._values.pop(name, None)

    def _counter(self, first: Polynomial = _ONE, last: Polynomial = _ONE, step: Polynomial | None = None) -> _Counter:
        distance = last.distance_from(first)
        if step is None:
            descends = distance < 0 if distance is not None else last.value in (0, 1)
            step = -_ONE if descends else _ONE
        turns = max(0, distance // step.value + 1) if distance is not None and step.value else _ASSUMED_TURNS
        symbol = len(self._depths)
        self._counters[symbol] = _Counter(symbol, turns, first + step * self._symbol(self._depth))
        return self._counters[symbol]

    def _assign(self, statement: ir.Assign) -> None:
        value = statement.value
        self._note_accesses(statement)
        if statement.updates:
            return
        result = self._result(value) if len(statement.targets) == 1 else None
        for name in statement.targets:
            self._values[name] = result or self._symbol(self._depth)
            if isinstance(value, ir.Const):
                self._scalars.add(name)
            elif not statement.accumulates:
                self._scalars.discard(name)

    def _result(self, value: ir.Expression) -> Polynomial | None:
        if isinstance(value, ir.Const | ir.Var):
            return self._value(value)
        if not isinstance(value, ir.Call):
            return self._symbol(0)
        operands = [self._value(argument) for argument in value.arguments]
        if value.name in ("from:to", "seq in a loop"):
            self._bounds = [] if any(value.labels) else operands[:3]
        if value.name in _ARITHMETIC and _is_modest(result := _ARITHMETIC[value.name](*operands)):
            return result
        if value.name in _PURE:
            return self._symbol(max((self._depths[each] for term in operands for each in term.symbols), default=0))
        return None

    def _note_accesses(self, statement: ir.Assign) -> None:
        value, whole = statement.value, (None, None)
        read = [] if isinstance(value, ir.Call) and value.name in _SIZES else ir.variables_in(value)
        if isinstance(value, ir.Call) and value.name in ir.INDEXING and isinstance(value.arguments[0], ir.Var):
            top, bottom, left, right = value.arguments[-4:]
            verb = "adds to" if statement.accumulates else "writes" if statement.updates else "reads"
            access = _Access(read.pop(0).name, verb, (self._range(top, bottom), self._range(left, right)), value.span)
            if statement.accumulates:
                # `X[i] += y` has read its own target just before.
                latest_first = ((at, self._accesses[at]) for at in reversed(range(len(self._accesses))))
                own = next(at for at, use in latest_first if use.name == access.name and use.span == value.span)
                del self._accesses[own]
            self._accesses.append(access)
        elif statement.accumulates:
            self._accesses.append(_Access(read.pop(0).name, "adds to", whole, value.span))
        self._accesses += [_Access(variable.name, "reads", whole, variable.span) for variable in read]
        if isinstance(value, ir.Call) and value.name in _UNWATCHED:
            self._overlook(value.span)
        if not statement.updates and not statement.accumulates:
            self._accesses += [_Access(name, "assigns", whole, value.span) for name in statement.targets]

    def _range(self, first: ir.Atom, last: ir.Atom) -> _Range:
        ends = [self._value(end) for end in (first, last) if isinstance(end, ir.Var) or end.value is not None]
        return (ends[0], ends[-1]) if ends else None

    def _check(self, loop: ir.For, counter: _Counter, uses: list[_Access], is_scalar: bool) -> None:
        name = uses[0].name
        assignment = next((use for use in uses if use.verb == "assigns" or (is_scalar and use.verb != "reads")), None)
        if assignment is not None:
            if name in self._liveness.read_before_set(loop):
                fault = f"each turn reads the {name} that the turn before it assigned"
            elif self._liveness.live_after(loop, [name]):
                fault = f"the turns all assign {name}, which is used after the loop"
            else:
                return
            hint = f"give each turn its own cell, as in {name}[{loop.variable}, 1], or use for"
            self.errors.append(ScriptError(f"parfor: {fault}", hint, Place(self._source, assignment.span)))
            return

        distinct = {(use.verb, use.region): use for use in reversed(uses) if self._is_understood(use.region)}
        for write, other in _pairs(list(reversed(distinct.values()))):
            commutes = write.verb == other.verb == "adds to"
            if write.verb != "reads" and not commutes and (turns := self._witness(counter, write, other)):
                self.errors.append(self._conflict(loop, counter, write, other, turns))
                return

    def _is_understood(self, region: _Region) -> bool:
        return all(symbol in self._counters or self._depths[symbol] < self._depth for symbol in _symbols(region))

    def _witness(self, counter: _Counter, write: _Access, other: _Access) -> tuple[int, int] | None:
        """Two different turns, in which the first access and the second touch one cell."""
        for mine, theirs in zip(write.region, other.region, strict=True):
            if mine and mine == theirs == (counter.variable, counter.variable):
                return None
        for one, two in product(self._in_inner_turns(write.region), self._in_inner_turns(other.region)):
            if turns := _meeting(counter, one, two):
                return turns
            if turns := _meeting(counter, two, one):
                return turns[1], turns[0]
        return None

    def _in_inner_turns(self, region: _Region) -> Iterator[_Region]:
        inner = [self._counters[symbol] for symbol in _symbols(region) if self._depths[symbol] > self._depth]
        choices = product(*(range(min(each.turns, _INNER_TURNS_TRIED)) for each in inner))
        for turns in islice(choices, _INNER_CHOICES_TRIED):
            yield _at(region, {each.symbol: turn for each, turn in zip(inner, turns, strict=True)})

    def _conflict(
        self, loop: ir.For, counter: _Counter, write: _Access, other: _Access, turns: tuple[int, int]
    ) -> ScriptError:
        values = [counter.variable.at({counter.symbol: turn}).value for turn in turns]
        names = ["one turn", "another"] if None in values else [f"turn {loop.variable} = {each}" for each in values]
        message = f"parfor: {names[0]} {write.verb} cells of {write.name} that {names[1]} {other.verb}"
        lines = [self._source.line_of(each.span.start) for each in (write, other)]
        message += f" on line {lines[1]}" if lines[0] != lines[1] else ""
        is_in_entry = self._source.text.startswith(("$", "[["), write.span.start + len(write.name))
        error = ScriptError(message, _ENTRY_HINT if is_in_entry else _HINT, Place(self._source, write.span))
        if other.span != write.span:
            error.labels = [(other.span, f"{names[1]} {other.verb} this")]
        return error


def _replaced_in(block: ir.Block) -> set[str]:
    """The variables that are assigned as a whole."""
    names = {each.variable for each in ir.walk(block) if isinstance(each, ir.For)}
    return names.union(*(each.targets for each in ir.walk(block) if isinstance(each, ir.Assign) and not each.updates))


def _pairs(accesses: list[_Access]) -> Iterator[tuple[_Access, _Access]]:
    """All pairs, or where those are too many, the ones that stand closest in the script."""
    reach = max(1, THRESHOLDS.dependency_pairs_tried // max(1, len(accesses)))
    for position, access in enumerate(accesses):
        for other in accesses[max(0, position - reach) : position + reach + 1]:
            yield access, other


def _is_modest(polynomial: Polynomial) -> bool:
    return len(polynomial.terms) <= _MAX_TERMS and all(
        len(symbols) <= _MAX_DEGREE and abs(coefficient) <= _MAX_COEFFICIENT
        for symbols, coefficient in polynomial.terms
    )


def _symbols(region: _Region) -> set[int]:
    return {symbol for ends in region for end in ends or () for symbol in end.symbols}


def _at(region: _Region, values: dict[int, int]) -> _Region:
    rows, cols = (ends and (ends[0].at(values), ends[1].at(values)) for ends in region)
    return rows, cols


@lru_cache(1024)
def _in_turn(region: _Region, symbol: int, turn: int) -> _Region:
    return _at(region, {symbol: turn})


def _meeting(counter: _Counter, one: _Region, two: _Region) -> tuple[int, int] | None:
    """An early turn for `one`, and another turn in which `two` overlaps it."""
    at_first, at_second = (_in_turn(two, counter.symbol, turn) for turn in (0, 1))
    for turn in range(min(counter.turns, _TURNS_TRIED)):
        here, candidates = _in_turn(one, counter.symbol, turn), [turn + 1, turn - 1]
        for mine, first, second in zip(here, at_first, at_second, strict=True):
            if mine and first and second:
                gap, stride = mine[0].distance_from(first[0]), second[0].distance_from(first[0])
                candidates += [gap // stride, gap // stride + 1] if gap is not None and stride else []
        for candidate in candidates:
            is_other_turn = candidate != turn and 0 <= candidate < counter.turns
            if is_other_turn and all(map(_overlap, here, _in_turn(two, counter.symbol, candidate))):
                return turn, candidate
    return None


def _overlap(one: _Range, two: _Range) -> bool:
    """Whether two ranges certainly share a position. A range is never empty."""
    if one is None or two is None or one[0] in two or one[1] in two:
        return True
    margins = one[1].distance_from(two[0]), two[1].distance_from(one[0])
    return all(margin is not None and margin >= 0 for margin in margins)
