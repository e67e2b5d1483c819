"""What generated code calls, beside builtins and script functions."""

from __future__ import annotations

from operator import length_hint
from typing import Any, NamedTuple, NoReturn

from dslc.base.errors import ScriptError
from dslc.ir.checker import missing_argument
from dslc.ops import cell
from dslc.runtime.growth import grow
from dslc.runtime.session import Session
from dslc.values import kinds, scalars, strings
from dslc.values.kinds import Lazy
from dslc.values.matrix import Matrix, Pending, share

NO_VALUE = object()  # how a hot loop speaks of a variable that has not been assigned


class Unset(NamedTuple):
    """Stands for a result that the path taken through a function did not assign."""

    function: str
    result: str

    def refuse(self) -> NoReturn:
        raise ScriptError(f"{self.function} did not assign its result {self.result} on this call")


def truth(value: Lazy) -> bool:
    if type(value) is Matrix:
        hint = "use as.scalar(...) for one cell, or sum(...) > 0 for any cell"
        raise ScriptError(f"a condition must be a scalar, but this is {kinds.describe(value)}", hint)
    return kinds.BOOLEAN.convert(value, "a condition")


def all_doubles(*values: Lazy) -> bool:
    return all(map(kinds.is_double, values))


def is_set(local: str, variables: dict[str, Any]) -> bool:
    found = local in variables
    variables.clear()  # Python holds on to what locals() gave, which would keep every matrix alive
    return found


def select(session: Session, condition: Pending, yes: Lazy, no: Lazy) -> Lazy:
    """The outcome of a branch, without waiting for its condition if the kind of that outcome is the same either way."""
    if condition.cell.storage is not None or not all_doubles(yes, no):
        return yes if truth(condition) else no
    operands: list[Any] = [value.cell if type(value) is Pending else value for value in (condition, yes, no)]
    return session.scalar(session.apply(cell.select, operands))


def refuse_argument(name: str) -> NoReturn:
    raise missing_argument(name)


def turn_count(turns: Any) -> int | None:
    try:
        return length_hint(turns) or None
    except OverflowError:
        return None


def namespace_for(session: Session) -> dict[str, Any]:
    helpers: list[Any] = [all_doubles, is_set, refuse_argument, select, share, truth, turn_count, Pending, Unset]
    helpers += [
        grow,
        strings.checked_tail,
        scalars.overflow,
        scalars.divide,
        session.enter_loop,
        session.end_turn,
        session.pin,
    ]
    values = {"session": session, "recorded": session.tape.entries, "NO_VALUE": NO_VALUE}
    return {**values, **{helper.__name__: helper for helper in helpers}}
