"""Cell-wise ops. Each is one formula, which NumPy runs and the fusion back ends trace into compiled code."""

from __future__ import annotations

import math

from dslc.base.errors import ShapeError
from dslc.ops import division, error_function
from dslc.ops.op import Gradient, Kernel, Op, stepwise
from dslc.ops.terms import OPERATORS, Term
from dslc.values.matrix import Array, Shape


def broadcast(first: Shape, *rest: Shape) -> Shape:
    rows, cols = first
    for other in rest:
        if (other.rows != rows and 1 not in (other.rows, rows)) or (other.cols != cols and 1 not in (other.cols, cols)):
            raise sizes_differ(Shape(rows, cols), other)
        rows, cols = (other.rows if rows == 1 else rows), (other.cols if cols == 1 else cols)
    return Shape(rows, cols)


def sizes_differ(left: Shape, right: Shape) -> ShapeError:
    fits_transposed = right.cols in (1, left.rows) and right.rows in (1, left.cols)
    hint = "transpose one of them with t(...)" if fits_transposed else None
    return ShapeError(f"the sizes do not match: {left} and {right}", hint)


class CellOp(Op):
    """A formula may use arithmetic, comparisons, `&`, `|` and those functions of `xp` that `lops.formulas` lists.

    `test.any()` lets NumPy skip work that no cell needs. In compiled code it is always true.
    Its slopes are a gradient rule that need not mind repeated operands: `grad` sums over the repeats.
    """

    def __init__(self, name: str, formula: Kernel, slopes: Gradient | None = None, *, costly: bool = False) -> None:
        super().__init__(name, broadcast, formula, portable=True)
        self.formula = formula
        self.costly = costly  # worth storing rather than computing twice
        self.gradient_rule = slopes


def _round_half_up(xp: Array, a: Array) -> Array:
    below = xp.floor(a)
    return xp.where(a - below >= 0.5, below + 1.0, below)


def _chain_multiply(xp: Array, a: Array, b: Array) -> Array:
    product = a * b
    is_lost = product != product
    return xp.where(is_lost & ((a == 0.0) | (b == 0.0)), 0.0, product) if is_lost.any() else product


def _chain_divide(xp: Array, a: Array, b: Array) -> Array:
    quotient = a / b
    is_lost = quotient != quotient
    return xp.where(is_lost & ((a == 0.0) | (xp.abs(b) == float("inf"))), 0.0, quotient) if is_lost.any() else quotient


def _product_slopes(g: Term, y: Term, a: Term, b: Term) -> list[Term]:
    return [g * b, g * a]


def _quotient_slopes(g: Term, y: Term, a: Term, b: Term) -> list[Term]:
    of_dividend = g / b
    return [of_dividend, -(of_dividend * y)]


def _either(test: Term, g: Term) -> list[Term]:
    return [select(test, g, 0.0), select(test, 0.0, g)]


def _power_slopes(g: Term, y: Term, a: Term, b: Term) -> list[Term]:
    return [g * (b * power(a, b - 1.0)), g * select(a, y * log(a), 0.0)]


def _replace_slopes(g: Term, y: Term, a: Term, old: Term, new: Term) -> list[Term | None]:
    replaced, kept = _either(logical_or(equal(a, old), logical_and(is_nan(a), is_nan(old))), g)
    return [kept, None, replaced]


add = CellOp("add", lambda xp, a, b: a + b, lambda g, y, a, b: [g, g])
subtract = CellOp("subtract", lambda xp, a, b: a - b, lambda g, y, a, b: [g, -g])
multiply = CellOp("multiply", lambda xp, a, b: a * b, _product_slopes)
divide = CellOp("divide", lambda xp, a, b: a / b, _quotient_slopes)
# The * and / of the chain rule, in which a factor of 0 gives 0 even beside Inf or NaN.
chain_multiply = CellOp("chain_multiply", _chain_multiply, _product_slopes)
chain_divide = CellOp("chain_divide", _chain_divide, _quotient_slopes)
int_divide = CellOp("int_divide", division.int_divide, stepwise)
modulus = CellOp("modulus", division.modulus, lambda g, y, a, b: [g, -g * int_divide(a, b)])
power = CellOp("power", lambda xp, a, b: xp.power(a, b), _power_slopes, costly=True)
minimum = CellOp("minimum", lambda xp, a, b: xp.minimum(a, b), lambda g, y, a, b: _either(a <= b, g))
maximum = CellOp("maximum", lambda xp, a, b: xp.maximum(a, b), lambda g, y, a, b: _either(a >= b, g))

equal = CellOp("equal", lambda xp, a, b: a == b, stepwise)
not_equal = CellOp("not_equal", lambda xp, a, b: a != b, stepwise)
less = CellOp("less", lambda xp, a, b: a < b, stepwise)
less_equal = CellOp("less_equal", lambda xp, a, b: a <= b, stepwise)
greater = CellOp("greater", lambda xp, a, b: a > b, stepwise)
greater_equal = CellOp("greater_equal", lambda xp, a, b: a >= b, stepwise)
logical_and = CellOp("and", lambda xp, a, b: (a != 0.0) & (b != 0.0), stepwise)
logical_or = CellOp("or", lambda xp, a, b: (a != 0.0) | (b != 0.0), stepwise)
logical_xor = CellOp("xor", lambda xp, a, b: (a != 0.0) ^ (b != 0.0), stepwise)
logical_not = CellOp("not", lambda xp, a: a == 0.0, stepwise)
is_nan = CellOp("is_nan", lambda xp, a: a != a, stepwise)
is_infinite = CellOp("is_infinite", lambda xp, a: xp.abs(a) == float("inf"), stepwise)
select = CellOp("select", lambda xp, c, a, b: xp.where(c != 0.0, a, b), lambda g, y, c, a, b: [None, *_either(c, g)])
replace = CellOp(
    "replace", lambda xp, a, old, new: xp.where((a == old) | ((a != a) & (old != old)), new, a), _replace_slopes
)
# The first operand, but with 0 for NaN and Inf wherever the second is 0.
finite_unless = CellOp(
    "finite_unless", lambda xp, a, c: xp.where((c == 0.0) & (a - a != 0.0), 0.0, a), lambda g, y, a, c: [g]
)

negate = CellOp("negate", lambda xp, a: -a, lambda g, y, a: [-g])
square = CellOp("square", lambda xp, a: a * a, lambda g, y, a: [2.0 * g * a])
relu = CellOp("relu", lambda xp, a: xp.maximum(a, 0.0), lambda g, y, a: [select(y > 0.0, g, 0.0)])
absolute = CellOp("abs", lambda xp, a: xp.abs(a), lambda g, y, a: [g * sign(a)])
sign: CellOp = CellOp("sign", lambda xp, a: xp.where(a > 0.0, 1.0, xp.where(a < 0.0, -1.0, a)), stepwise)
floor = CellOp("floor", lambda xp, a: xp.floor(a), stepwise)
ceil = CellOp("ceil", lambda xp, a: xp.ceil(a), stepwise)
round_half_up = CellOp("round", _round_half_up, stepwise)
sqrt = CellOp("sqrt", lambda xp, a: xp.sqrt(a), lambda g, y, a: [g / (2.0 * y)])
exp = CellOp("exp", lambda xp, a: xp.exp(a), lambda g, y, a: [g * y], costly=True)
log = CellOp("log", lambda xp, a: xp.log(a), lambda g, y, a: [g / a], costly=True)
sin = CellOp("sin", lambda xp, a: xp.sin(a), lambda g, y, a: [g * cos(a)], costly=True)
cos: CellOp = CellOp("cos", lambda xp, a: xp.cos(a), lambda g, y, a: [-g * sin(a)], costly=True)
tan = CellOp("tan", lambda xp, a: xp.tan(a), lambda g, y, a: [g * (1.0 + square(y))], costly=True)
asin = CellOp("asin", lambda xp, a: xp.arcsin(a), lambda g, y, a: [g / sqrt(1.0 - square(a))], costly=True)
acos = CellOp("acos", lambda xp, a: xp.arccos(a), lambda g, y, a: [-g / sqrt(1.0 - square(a))], costly=True)
atan = CellOp("atan", lambda xp, a: xp.arctan(a), lambda g, y, a: [g / (1.0 + square(a))], costly=True)
sinh = CellOp("sinh", lambda xp, a: xp.sinh(a), lambda g, y, a: [g * cosh(a)], costly=True)
cosh: CellOp = CellOp("cosh", lambda xp, a: xp.cosh(a), lambda g, y, a: [g * sinh(a)], costly=True)
tanh = CellOp("tanh", lambda xp, a: xp.tanh(a), lambda g, y, a: [g * (1.0 - square(y))], costly=True)
erf = CellOp("erf", error_function.erf, lambda g, y, a: [g * (2 / math.sqrt(math.pi) * exp(-square(a)))], costly=True)
normal_cdf = CellOp(
    "normal_cdf",
    error_function.normal_cdf,
    lambda g, y, a: [g * (exp(-0.5 * square(a)) / math.sqrt(2 * math.pi))],
    costly=True,
)

# ONNX has these whole, which runs faster than their formulas would.
relu.export(lambda onnx, a: onnx("Relu", a))
erf.export(lambda onnx, a: onnx("Erf", a))
normal_cdf.export(lambda onnx, a: onnx("Mul", onnx("Add", onnx("Erf", onnx("Div", a, math.sqrt(2))), 1), 0.5))

OPERATORS.update({"+": add, "-": subtract, "*": chain_multiply, "/": chain_divide, "unary -": negate})
OPERATORS.update({">": greater, ">=": greater_equal, "<": less, "<=": less_equal})
