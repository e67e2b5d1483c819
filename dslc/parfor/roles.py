"""How each variable that a parfor changes gets to the workers and back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import Any, NamedTuple

from dslc import ir
from dslc.base.source import Source, Span
from dslc.base.thresholds import THRESHOLDS
from dslc.ir.units import Binding
from dslc.library.builtin import Builtin
from dslc.values.frames import Frame
from dslc.values.lists import ENTRY, ListValue
from dslc.values.matrix import Matrix

READS, WRITES, ADDS, ASSIGNS = "reads", "writes", "adds", "assigns"


class MustRunInOrder(Exception):
    """Its message completes "this parfor runs in order, as ..."."""


class Role(Enum):
    PRIVATE = auto()  # assigned as a whole. A stretch starts without it, so one that needs an earlier value fails
    OWN_ROWS = auto()  # each turn touches only the row or entry of its number, so a stretch takes and returns a block
    OWN_COLUMNS = auto()
    SUMMED = auto()  # only added to, too often or too widely to log. A stretch starts from zeros and returns its sum
    LOGGED = auto()  # a stretch lists its writes and sums, to be repeated in order, and its reads, to be checked


OWN = (Role.OWN_ROWS, Role.OWN_COLUMNS)


class Access(NamedTuple):
    name: str
    verb: str
    statement: ir.Statement
    bounds: tuple[ir.Atom, ...] = ()  # top, bottom, left and right; none for the whole variable
    operand: ir.Atom | None = None  # what is written or added
    in_inner_loop: bool = False


def accesses_in(loop: ir.For, bindings: Mapping[ir.Call, Binding]) -> dict[str, list[Access]]:
    """For each variable that the loop changes."""
    changed = {name for name in ir.assigned_in([loop]) if not ir.is_temporary(name)}
    inner_loops = [each for each in ir.walk(loop.body) if isinstance(each, ir.For | ir.While)]
    nested = {statement for each in inner_loops for statement in ir.walk([each])}
    statements = list(ir.walk(loop.body))
    assignments = [each for each in statements if isinstance(each, ir.Assign)]
    addends, own_reads = _sums_in(assignments)
    for value in (each.value for each in assignments):
        if isinstance(value, ir.Exists) and value.name in changed:
            raise MustRunInOrder(f"a turn asks whether {value.name} exists, which another may assign")

    may_grow = {each.targets[0] for before, each in pairwise(assignments) if _calls(before, ENTRY)}
    for each in assignments:
        if _is_measure(each.value, bindings) and (lists := may_grow & changed & ir.names_read(each.value)):
            raise MustRunInOrder(f"a turn asks for the length of {min(lists)}, to which another may add")

    found: dict[str, list[Access]] = defaultdict(list)
    for statement in statements:
        for access in () if statement in own_reads else _accesses(statement, addends, bindings):
            if access.name in changed:
                found[access.name].append(access._replace(in_inner_loop=statement in nested))
    return found


def _calls(statement: ir.Assign, name: str) -> bool:
    return isinstance(statement.value, ir.Call) and statement.value.name == name


def _is_measure(value: ir.Expression, bindings: Mapping[ir.Call, Binding]) -> bool:
    return (
        isinstance(value, ir.Call) and isinstance(callee := bindings[value].callee, Builtin) and bool(callee.measures)
    )


def _sums_in(assignments: list[ir.Assign]) -> tuple[dict[ir.Assign, ir.Atom], set[ir.Assign]]:
    """What each `+=` adds, and the statements in which an indexed one reads its own target, which is no use of it."""
    addends, own_reads = {}, set()
    latest_reads: dict[Span, ir.Assign] = {}
    for before, each in pairwise([None, *assignments]):
        assert each is not None
        if each.accumulates:
            total = before.value if before and each.updates else each.value
            assert isinstance(total, ir.Call)
            addends[each] = total.arguments[1]
            own_reads.update([latest_reads[each.value.span]] if each.updates else [])
        elif _calls(each, "[]"):
            latest_reads[each.value.span] = each
    return addends, own_reads


def _accesses(
    statement: ir.Statement, addends: Mapping[ir.Assign, ir.Atom], bindings: Mapping[ir.Call, Binding]
) -> Iterator[Access]:
    if isinstance(statement, ir.For):
        yield Access(statement.variable, ASSIGNS, statement)
    elif isinstance(statement, ir.If | ir.While):
        yield from (Access(each.name, READS, statement) for each in ir.variables_in(statement.condition))
    if not isinstance(statement, ir.Assign):
        return
    value, read = statement.value, ir.variables_in(statement.value)
    if isinstance(value, ir.Call):
        bounds = value.arguments[-4:] if value.name in ir.INDEXING else ()
        if statement.accumulates:
            yield Access(read.pop(0).name, ADDS, statement, bounds, addends[statement])
        elif statement.updates:
            yield Access(read.pop(0).name, WRITES, statement, bounds, value.arguments[1])
        elif bounds and isinstance(value.arguments[0], ir.Var):
            yield Access(read.pop(0).name, READS, statement, bounds)
        elif _is_measure(value, bindings):
            read = []
    yield from (Access(each.name, READS, statement) for each in read)
    if not (statement.updates or statement.accumulates):
        yield from (Access(name, ASSIGNS, statement) for name in statement.targets)


def roles_in(
    loop: ir.For, accesses: Mapping[str, list[Access]], variables: Mapping[str, Any], turns: Sequence[Any]
) -> dict[str, Role]:
    counts_lines = isinstance(turns, range) and abs(turns.step) == 1
    counts_lines &= all(each.verb == READS for each in accesses.get(loop.variable, ()))
    roles = {name: _role(each, variables.get(name), loop.variable, counts_lines) for name, each in accesses.items()}
    return {**roles, loop.variable: Role.PRIVATE}


def _role(accesses: list[Access], value: Any, counter: str, counts_lines: bool) -> Role:
    verbs = {each.verb for each in accesses}
    if ASSIGNS in verbs or value is None:
        return Role.PRIVATE
    if counts_lines and type(value) in (Matrix, Frame, ListValue):
        if all(_is_line(each.bounds[:2], counter) for each in accesses):
            return Role.OWN_ROWS
        if type(value) is not ListValue and all(_is_line(each.bounds[2:], counter) for each in accesses):
            return Role.OWN_COLUMNS
    if verbs == {ADDS} and type(value) is Matrix:
        is_large = value.shape.cells > THRESHOLDS.small_cells
        if any(each.in_inner_loop or (is_large and not each.bounds) for each in accesses):
            return Role.SUMMED
    return Role.LOGGED


def require_own_reads(accesses: Sequence[Access], source: Source) -> None:
    """Reads are checked only afterwards, and a turn that has read stale cells might never end.

    So unless the script vouches for them, they must be spelt like a write, as in `X[k, ] = 2 * X[k, ]`.
    """

    def spelling(access: Access) -> str | None:
        if not (access.bounds and isinstance(access.statement, ir.Assign)):
            return None
        return "".join(source.text[slice(*access.statement.value.span)].split())

    written = {spelling(each) for each in accesses if each.verb != READS and each.bounds}
    for each in accesses:
        if each.verb == READS and spelling(each) not in written:
            raise MustRunInOrder(f"a turn may read a part of {each.name} that another one changes")


def _is_line(ends: Sequence[ir.Atom], counter: str) -> bool:
    match ends:
        case [ir.Var(first), ir.Const(None)]:
            return first == counter
        case [ir.Var(first), ir.Var(last)]:
            return first == last == counter
    return False
