"""The expressions in which an op's gradient is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

from dslc.values.matrix import ONE_CELL, Shape

# The op behind each operator of a term. The file that defines the op enters it.
OPERATORS: dict[str, Callable[..., Term]] = {}


class _Shaping(Protocol):
    """All that a term asks of its op."""

    shape_rule: Callable[..., Shape] | None


def _operator(symbol: str, flipped: bool = False) -> Any:
    return lambda *operands: OPERATORS[symbol](*(operands[::-1] if flipped else operands))


class Term:
    """An op on other terms and numbers, which has not been run. Calling an op makes one, and so does arithmetic.

    In `*` and `/` a factor of 0 gives 0, even beside Inf or NaN. So a gradient of 0 passes on 0 through any slope, as
    in the arm of `ifelse` that is not taken, and so does a slope of 0 under any gradient, as in the norm of zeros.
    """

    def __init__(self, op: _Shaping, operands: Sequence[Term | float], params: Sequence[Any]) -> None:
        self.op = op
        self.operands = operands
        self.params = tuple(params)

    @cached_property
    def shape(self) -> Shape:
        assert self.op.shape_rule is not None, f"the shape of {self.op} depends on data"
        shapes = [each.shape if isinstance(each, Term) else ONE_CELL for each in self.operands]
        return self.op.shape_rule(*shapes, *self.params)

    @property
    def t(self) -> Term:
        return OPERATORS["t"](self)

    __add__, __radd__ = _operator("+"), _operator("+", flipped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", flipped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", flipped=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", flipped=True)
    __gt__, __ge__ = _operator(">"), _operator(">=")
    __lt__, __le__ = _operator("<"), _operator("<=")
    __neg__, __matmul__ = _operator("unary -"), _operator("@")


class Given(Term):
    """A value that is supplied when the gradient is computed: an operand, a result, or a result's gradient."""

    def __init__(self, position: int, shape: Shape) -> None:
        self.position = position
        self.shape = shape
        self.operands = ()


class Part(Term):
    """One of the results of an op that gives several."""

    def __init__(self, whole: Term, position: int) -> None:
        self.position = position
        self.operands = (whole,)
