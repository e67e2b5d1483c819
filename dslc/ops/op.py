"""What an op is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from dslc.ops.strides import Strides
from dslc.ops.terms import Term
from dslc.values.matrix import Shape

ShapeRule: TypeAlias = Callable[..., Shape]
Kernel: TypeAlias = Callable[..., Any]
Gradient: TypeAlias = Callable[..., Sequence[Term | None]]
# Takes an op, its operands and its parameters. It may run the op, record it or compile it.
Apply: TypeAlias = Callable[["Op", Sequence[Any], tuple[Any, ...]], Any]
_Kernel = TypeVar("_Kernel", bound=Kernel)

# The keys of an op's table of kernels.
# kernel(back end, *operands, *parameters). On the CPU, that of an op with no shape rule may give NotImplemented.
CPU, GPU = "cpu", "gpu"
IN_PLACE = {CPU: "cpu, in place", GPU: "gpu, in place"}  # likewise, where the first operand dies and may be changed
COMPILED = "compiled"  # kernel(host, *shapes, *parameters) gives its jobs once it is hot; see backends/cpu/runners.py
SPARSE = "sparse"  # kernel(*operands, *parameters); see backends/sparse/kernels.py
PARTITIONED = "partitioned"  # kernel(call); see runtime/partitioned/calls.py
LOOP = "loop"  # writes code for a hot loop; see hot_loops/kernels.py

LIKE_FIRST = "first"  # the memory order of a result that follows its first operand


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

    Its export is called as `rule(onnx, *operands, *parameters)` on a graph and tensors (see onnx_graph.py), and gives
    the name of the result. A cell op and an op with an expansion need none.
    """

    def __init__(
        self,
        name: str,
        shape_rule: ShapeRule | None,
        kernel: Kernel,
        *,
        portable: bool = False,
        view: bool = False,
        moves: Callable[..., Strides | None] | None = None,
        orders: tuple[str, str] | None = None,
        multiply_adds: Callable[..., int] | None = None,
        lists_cells: bool = False,
    ) -> None:
        self.name = name
        self.shape_rule = shape_rule
        self.kernel = kernel
        self.portable = portable  # the reference kernel runs on CuPy too
        self.view = view  # the result may share memory with the first operand
        # It only moves the cells of its one matrix: `moves(strides, *numbers, *parameters)` says where they then lie.
        self.moves = moves
        self.orders = orders  # the memory orders that its kernels need of the first operands, and that of the result
        self.multiply_adds = multiply_adds  # called as the shape rule is, if they far outnumber the cells
        self.lists_cells = lists_cells  # its result is built from a list of cells, so the others may be absent
        self.kernels: dict[str, Kernel] = {}
        # `expansion(apply, *operands, *parameters)` gives the same by other ops, wherever it has no kernel of its own.
        self.expansion: Callable[..., Any] | None = None
        self.gradient_rule: Gradient | None = None
        self.export_rule: Callable[..., str] | None = None

    def expands(self, expansion: _Kernel) -> _Kernel:
        self.expansion = expansion
        return expansion

    def gradient(self, rule: Gradient) -> Gradient:
        self.gradient_rule = rule
        return rule

    def export(self, rule: _Kernel) -> _Kernel:
        self.export_rule = rule
        return rule

    def __call__(self, *operands: Term | float, params: Sequence[Any] = ()) -> Term:
        return Term(self, operands, params)

    def __repr__(self) -> str:
        return self.name


def op(shape_rule: ShapeRule | None = None, **traits: Any) -> Callable[[Kernel], Op]:
    """Define an op by its reference kernel."""
    return lambda kernel: Op(kernel.__name__, shape_rule, kernel, **traits)


def composite(shape_rule: ShapeRule) -> Callable[[Kernel], Op]:
    """Define an op by its expansion into portable ops. It then runs on every path that they do, and has a gradient."""

    def define(expansion: Kernel) -> Op:
        def kernel(xp: Any, *arguments: Any) -> Any:
            return expansion(by_reference(xp), *arguments)

        defined = Op(expansion.__name__, shape_rule, kernel, portable=True)
        defined.expands(expansion)
        return defined

    return define


def by_reference(xp: Any) -> Apply:
    return lambda each, operands, params: each.kernel(xp, *operands, *params)


def kernel_for(path: str, *ops: Op) -> Callable[[_Kernel], _Kernel]:
    """Enter a kernel in the tables of these ops."""

    def register(kernel: _Kernel) -> _Kernel:
        for each in ops:
            each.kernels[path] = kernel
        return kernel

    return register


def same_shape(first: Shape, *rest: object) -> Shape:
    return first


def stepwise(*arguments: object) -> Sequence[None]:
    """The gradient of an op whose result changes only in steps, such as a comparison or a position."""
    return ()
