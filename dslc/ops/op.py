"""What an op is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from dslc.ops.terms import Term
from dslc.values.matrix import Shape

ShapeRule: TypeAlias = Callable[..., Shape]
Kernel: TypeAlias = Callable[..., Any]
Gradient: TypeAlias = Callable[..., Sequence[Term | None]]


class Op:
    """One operation on matrices, whatever the language and the device.

    Its operands are matrices, then any run-time numbers; its parameters are hashable and part of a plan's key.
    The shape rule is called as `rule(*operand_shapes, *parameters)`, where a number counts as 1x1, and the reference
    kernel as `kernel(xp, *operands, *parameters)`, where `xp` is NumPy or CuPy. A kernel never changes its operands.

    An op with a shape rule must not fail once the rule has passed, as it may be recorded and run later. An op with
    none runs at once: it may raise, choose its shape from the data, and give a tuple of results.

    Its gradient is called as `rule(g, y, *operands, *parameters)` on terms, where `y` is the result and `g` the
    gradient that reaches it; both are tuples if the results are. It gives a term for each operand. None, or leaving
    out the last ones, says that small changes of that operand change nothing.
    """

    def __init__(
        self, name: str, shape_rule: ShapeRule | None, kernel: Kernel, *, portable: bool = False, view: bool = False
    ) -> None:
        self.name = name
        self.shape_rule = shape_rule
        self.kernel = kernel
        self.portable = portable  # the reference kernel runs on CuPy too
        self.view = view  # the result may share memory with the first operand
        self.lists_cells = False  # its result is built from a list of cells, so that the others may be absent
        self.tuned: dict[str, Kernel] = {}  # by device; these take their back end in place of `xp`
        self.gradient_rule: Gradient | None = None

    def tune(self, device: str) -> Callable[[Kernel], Kernel]:
        """Register a faster kernel for "cpu" or "gpu"."""
        return lambda kernel: self.tuned.setdefault(device, kernel)

    def gradient(self, rule: Gradient) -> Gradient:
        self.gradient_rule = rule
        return rule

    def __call__(self, *operands: Term | float, params: Sequence[Any] = ()) -> Term:
        return Term(self, operands, params)

    def __repr__(self) -> str:
        return self.name


def op(shape_rule: ShapeRule | None = None, *, portable: bool = False, view: bool = False) -> Callable[[Kernel], Op]:
    """Define an op by its reference kernel."""
    return lambda kernel: Op(kernel.__name__, shape_rule, kernel, portable=portable, view=view)


def same_shape(first: Shape, *rest: object) -> Shape:
    return first


def stepwise(*arguments: object) -> Sequence[None]:
    """The gradient of an op whose result changes only in steps, such as a comparison or a position."""
    return ()
