"""Stopping, timing, && and ||, loop ranges and calls by name."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import NoReturn

from dslc.base.errors import ScriptError, ShapeError, Stopped
from dslc.library.builtin import Effects, Inline, Scope
from dslc.library.dml import Family
from dslc.library.dml.casts import as_matrix
from dslc.library.dml.constructors import step_count
from dslc.runtime.requirements import require_none
from dslc.runtime.session import Session
from dslc.values import scalars
from dslc.values.frames import Frame
from dslc.values.kinds import BOOLEAN, Lazy, Value, describe, stored
from dslc.values.lists import ListValue, list_of
from dslc.values.matrix import Matrix, untraced

builtin = Family(Effects.RECORDS)


@builtin("stop")
def stop(session: Session, message: str = "the script stopped") -> NoReturn:
    """End the run with an error."""
    raise Stopped(message)


@builtin("stopIfAny")
def stop_if_any(session: Session, condition: Matrix, message: str, values: Matrix) -> None:
    """End the run if a cell of `condition` is not 0. The error is `message` and then the largest of `values` there.

    Unlike a branch around `stop`, it does not interrupt a training step to look: the error may come at its end.
    """
    if values.shape != condition.shape:
        raise ShapeError(f"stopIfAny: values must be {condition.shape} like the condition, but it is {values.shape}")
    condition, values = untraced(condition), untraced(values)
    if condition.shape.cells and session.sees_cells(condition):
        require_none(session, condition, values, lambda value: Stopped(message + scalars.text(value)))


@builtin("assert")
def assert_(session: Session, condition: bool) -> None:
    """End the run with an error unless the condition holds."""
    if not condition:
        raise ScriptError("assertion failed")


@builtin("time", effects=Effects.SESSION)
def nanoseconds(session: Session) -> int:
    """A clock in nanoseconds, read once all earlier work has finished, on the GPU too."""
    session.synchronize()
    return time.perf_counter_ns()


def _define_short_circuit(symbol: str) -> None:
    """The front end writes the branch. This gives the truth of one side."""

    @builtin(symbol, inline={(bool,): Inline("{0}", bool)})
    def truth(session: Session, side: Value) -> bool:
        if type(side) is Matrix:
            hint = f"{symbol[0]} works cell by cell, and as.scalar(...) takes the value out of a single cell"
            raise ScriptError(f"each side of {symbol} must be a scalar, but this is {describe(side)}", hint)
        return BOOLEAN.convert(side, f"each side of {symbol}")


_define_short_circuit("&&")
_define_short_circuit("||")


@builtin("from:to")
def inclusive_range(session: Session, from_: int, to: int) -> range:
    return range(from_, to + 1) if from_ <= to else range(from_, to - 1, -1)


@builtin("seq in a loop", any_labels=True, sized_by_doubles=True)
def stepped_range(session: Session, from_: float, to: float, incr: float | None = None) -> Iterable[float]:
    step = (-1.0 if from_ > to else 1.0) if incr is None else incr
    count = step_count(from_, to, step)
    if not step.is_integer():
        within = min if step > 0 else max
        return (within(from_ + turn * step, to) for turn in range(count))
    return range(scalars.cut(from_), scalars.cut(to) + (1 if step > 0 else -1), int(step))


def _call_by_name(scope: Scope, name: str, arguments: Sequence[Lazy], named: dict[str, Lazy]) -> list[Value]:
    if len(arguments) == 1 and not named and type(spread := arguments[0]) is ListValue:
        arguments, named = spread.as_arguments()
    return [stored(result) for result in scope.call(name, arguments, named)]


@builtin("eval", effects=Effects.SESSION, passes_on_from=1)
def evaluate(scope: Scope, function: str, /, *arguments: Lazy, **named: Lazy) -> Value:
    """Call the function of this name and give its first result, a scalar as a 1x1 matrix.

    A single list is spread over the parameters. A module's function is "prefix::f" or "dir/file.dml::f".
    """
    results = _call_by_name(scope, function, arguments, named)
    first = results[0] if results else 0.0
    return first if type(first) in (Matrix, Frame, ListValue, str) else as_matrix(scope.session, first)


@builtin("evalList", effects=Effects.SESSION, passes_on_from=1)
def evaluate_to_list(scope: Scope, function: str, /, *arguments: Lazy, **named: Lazy) -> ListValue:
    """As eval, but gives all results as a list."""
    results = _call_by_name(scope, function, arguments, named)
    if len(results) == 1 and type(results[0]) is ListValue:
        return results[0]
    return list_of(results, scope.result_names(function))
