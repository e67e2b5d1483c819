"""Traces the formulas of cell ops into a few primitives, which is all that a code generator has to know."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from inspect import signature
from typing import Literal, NamedTuple

from dslc.ops.cell import CellOp

# The functions of `xp` that a formula may call, beside `where`, `minimum` and `maximum`, with their names in C.
FUNCTIONS = {
    **{name: name for name in ("floor", "ceil", "trunc", "sqrt", "exp", "log", "sin", "cos", "tan")},
    **{name: name for name in ("sinh", "cosh", "tanh", "fmod")},
    "abs": "fabs",
    "power": "pow",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
CONNECTIVES = ("&", "|", "^")

# A code generator's method: takes a primitive and the names of its operands, and gives the name of the result.
Emit = Callable[[str, Sequence[str]], str]


class Renderer(NamedTuple):
    """The primitives are + - * /, the comparisons and connectives, the C functions, and these four:

    "negate", "single" (round to 32 bits), "select" (a truth value and two numbers), "number" (a truth value as 1 or 0).
    """

    emit: Emit
    constant: Callable[[float], str]

    def apply(self, op: CellOp, operands: Sequence[str]) -> str:
        result = op.formula(_Functions(self), *[_Symbol(self, name) for name in operands])
        return self.emit("number", [result.name]) if result.is_truth else result.name

    def call(self, primitive: str, *operands: _Symbol | float) -> _Symbol:
        names = [each.name if isinstance(each, _Symbol) else self.constant(each) for each in operands]
        return _Symbol(self, self.emit(primitive, names), primitive in COMPARISONS or primitive in CONNECTIVES)


@cache
def primitives_of(op: CellOp) -> tuple[str, ...]:
    used: list[str] = []
    renderer = Renderer(lambda primitive, _: used.append(primitive) or "", lambda _: "")  # type: ignore[func-returns-value]
    renderer.apply(op, [""] * (len(signature(op.formula).parameters) - 1))
    return tuple(used)


def _infix(primitive: str, swapped: bool = False) -> Callable[..., _Symbol]:
    return lambda a, b: a.renderer.call(primitive, b, a) if swapped else a.renderer.call(primitive, a, b)


class _Symbol:
    def __init__(self, renderer: Renderer, name: str, is_truth: bool = False) -> None:
        self.renderer = renderer
        self.name = name
        self.is_truth = is_truth

    __add__, __sub__, __mul__, __truediv__ = map(_infix, "+-*/")
    __radd__, __rsub__, __rmul__, __rtruediv__ = map(_infix, "+-*/", [True] * 4)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_infix, COMPARISONS)  # type: ignore[assignment]
    __and__, __or__, __xor__ = map(_infix, CONNECTIVES)

    def __neg__(self) -> _Symbol:
        return self.renderer.call("negate", self)

    def __pos__(self) -> _Symbol:
        return self

    def any(self) -> bool:
        """The code must serve any cells."""
        return True


class _Functions:
    """Stands in for `xp`."""

    def __init__(self, renderer: Renderer) -> None:
        self._call = renderer.call

    def __getattr__(self, name: str) -> Callable[..., _Symbol]:
        return lambda *operands: self._call(FUNCTIONS[name], *operands)

    def where(self, test: _Symbol, yes: _Symbol | float, no: _Symbol | float) -> _Symbol:
        return self._call("select", test, yes, no)

    def asarray(self, a: _Symbol, dtype: Literal["float32"]) -> _Symbol:
        return self._call("single", a)

    def minimum(self, a: _Symbol, b: _Symbol | float) -> _Symbol:
        return self._pick("<", a, b)

    def maximum(self, a: _Symbol, b: _Symbol | float) -> _Symbol:
        return self._pick(">", a, b)

    def _pick(self, comparison: str, a: _Symbol, b: _Symbol | float) -> _Symbol:
        """NaN in either operand wins, which it does not in C's fmin and fmax."""
        call = self._call
        if not isinstance(b, _Symbol):
            return call("select", call(comparison, b, a), b, a)
        return call("select", call("==", a, a), call("select", call(comparison, a, b), a, b), a)
