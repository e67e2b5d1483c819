"""Gradients of script functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from dslc.base.errors import ScriptError
from dslc.library.builtin import Effects, Scope
from dslc.library.dml import Family
from dslc.library.dml.casts import as_matrix
from dslc.library.dml.trees import is_weight, leaves, map_leaves, require_same_structure
from dslc.runtime.gradients.trace import Statement, Trace
from dslc.runtime.recorder import Recorder
from dslc.values.kinds import Lazy, Stored, describe
from dslc.values.lists import ListValue, list_of
from dslc.values.matrix import ONE_CELL, Matrix, Pending, constant_matrix, share, untraced

if TYPE_CHECKING:
    Results = tuple[Lazy, ...]
    Pullback = Callable[[Sequence[Lazy]], Lazy]

builtin = Family(Effects.SESSION)


def _statement(scope: Scope) -> Statement:
    name, signature = scope.running() or ("a loop", None)
    return Statement(name, signature is not None and set(signature.results) <= {int, bool, str})


def with_pullback(scope: Scope, call: Callable[[Lazy], Results], argument: Lazy) -> tuple[Results, Pullback]:
    """The results of `call(argument)`, and a function, for one use, from the first few results' gradients to its."""
    session = scope.session
    trace: Trace = getattr(session, "trace", Trace)(session, lambda: _statement(scope))  # a probe may bring its own

    def on_cells(function: Callable[[Matrix], Matrix], leaf: Lazy) -> Lazy:
        return function(leaf) if type(leaf) is Matrix else session.scalar(function(as_matrix(session, leaf)))

    def plain(leaf: Lazy) -> Lazy:
        is_traced = trace.number_of(leaf.cell if type(leaf) is Pending else leaf) is not None
        return on_cells(lambda handle: share(trace.value_of(handle)), leaf) if is_traced else leaf

    with trace:
        watched = map_leaves(lambda leaf: on_cells(trace.watch, share(leaf)) if is_weight(leaf) else leaf, argument)
        results = call(watched)

    def as_upstream(given: Lazy) -> Matrix:
        return constant_matrix(ONE_CELL, given) if type(given) is float else as_matrix(session, given)

    def pullback(upstream: Sequence[Lazy]) -> Lazy:
        pairs = zip(leaves(list_of(results)), leaves(list_of(upstream)), strict=False)
        gradient_of = trace.gradients(
            [(as_matrix(session, result), as_upstream(given)) for result, given in pairs if is_weight(result)]
        )
        return map_leaves(lambda leaf: on_cells(gradient_of, leaf) if is_weight(leaf) else 0.0, watched)

    return tuple(map_leaves(plain, result) for result in results), pullback


def _differentiate(
    scope: Scope, name: str, function: str, first: Lazy, arguments: Sequence[Lazy], named: Mapping[str, Lazy]
) -> tuple[Results, Pullback]:
    if not (type(first) in (ListValue, int) or is_weight(first)):
        raise ScriptError(f"{name} needs a matrix, a number or a list to differentiate by, but gets {describe(first)}")
    first = float(first) if type(first) is int else first
    results, pullback = with_pullback(scope, lambda watched: scope.call(function, [watched, *arguments], named), first)
    if not results:
        raise ScriptError(f"{name}: {function} gives no result")
    return results, pullback


@builtin("grad", differentiates=True, passes_on_from=1)
def grad(scope: Scope, function: str, weights: Lazy, /, *arguments: Lazy, **named: Lazy) -> tuple[Lazy, ...]:
    """Call `function(weights, ...)`, whose first result is a scalar. Gives that, its gradient, and the other results.

    `weights` is a matrix, a double, or a nested list of them, whose structure and names the gradient keeps.
    """
    (loss, *others), pullback = _differentiate(scope, "grad", function, weights, arguments, named)
    if not (loss.shape == ONE_CELL if type(loss) is Matrix else type(loss) is int or is_weight(loss)):
        raise ScriptError(
            f"grad: the first result of {function} must be a number, but it is {describe(loss)}",
            "return its sum(...), or use vjp, which takes the gradient from above",
        )
    return loss, pullback([1.0]), *others


@builtin("vjp", differentiates=True, passes_on_from=2)
def vjp(
    scope: Scope, function: str, upstream: Stored, weights: Lazy, /, *arguments: Lazy, **named: Lazy
) -> tuple[Lazy, ...]:
    """As grad, for a first result that is a matrix or a list. `upstream` is its gradient, and has its structure.

    If the first result is no list, `upstream` may be a list with the gradients of the first few results.
    """
    results, pullback = _differentiate(scope, "vjp", function, weights, arguments, named)
    given = upstream.entries if type(upstream) is ListValue and type(results[0]) is not ListValue else [upstream]
    if len(given) > len(results):
        raise ScriptError(f"vjp: there are {len(given)} upstream gradients, but {function} gives {len(results)}")
    for number, (result, gradient) in enumerate(zip(results, given, strict=False), 1):
        require_same_structure(result, gradient, f"result {number} of {function}", "its upstream gradient")
    return results[0], pullback(given), *results[1:]


@builtin("stopGradient", effects=Effects.PURE, sizes=lambda target: target)
def stop_gradient(session: Recorder, target: Lazy) -> Lazy:
    """The same matrix, scalar or list, which grad treats as a constant."""
    return map_leaves(untraced, target)
