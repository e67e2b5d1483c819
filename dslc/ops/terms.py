"""The expressions in which an op's gradient is written."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dslc.values.matrix import ONE_CELL, Shape

if TYPE_CHECKING:
    from dslc.ops.op import Op


def _operator(name: str, flipped: bool = False) -> Any:
    def build(*operands: Term | float) -> Term:
        from dslc.ops import cell, linalg

        return getattr(linalg if name == "matmul" else cell, name)(*(operands[::-1] if flipped else operands))

    return build


class Term:
    """An op on other terms and numbers, which has not been run. Calling an op makes one, and so does arithmetic.

    In `*` and `/` a factor of 0 gives 0, even beside Inf or NaN. So a gradient of 0 passes on 0 through any slope, as
    in the arm of `ifelse` that is not taken, and so does a slope of 0 under any gradient, as in the norm of zeros.
    """

    def __init__(self, op: Op, operands: Sequence[Term | float], params: Sequence[Any]) -> None:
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
        from dslc.ops.reorg import transpose

        return transpose(self)

    __add__, __radd__ = _operator("add"), _operator("add", flipped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", flipped=True)
    __mul__, __rmul__ = _operator("chain_multiply"), _operator("chain_multiply", flipped=True)
    __truediv__, __rtruediv__ = _operator("chain_divide"), _operator("chain_divide", flipped=True)
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __neg__, __matmul__ = _operator("negate"), _operator("matmul")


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
