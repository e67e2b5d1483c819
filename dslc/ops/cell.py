"""Cell-wise ops. Each is one formula, which NumPy runs and the fusion back ends trace into compiled code."""

from __future__ import annotations

from dslc.base.errors import ShapeError
from dslc.ops.op import Kernel, Op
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


def per_channel(images: Shape, bias: Shape) -> Shape:
    if bias.cols != 1 or bias.rows == 0 or images.cols % bias.rows:
        raise ShapeError(
            f"the bias must be one column with one row per channel, but it is {bias} and the images are {images}",
            "transpose it with t(...)" if bias.rows == 1 and bias.cols > 1 else None,
        )
    return images


class CellOp(Op):
    """A formula may use arithmetic, comparisons, `&`, `|` and those functions of `xp` that `lops.formulas` lists."""

    per_channel = False

    def __init__(self, name: str, formula: Kernel, *, costly: bool = False) -> None:
        super().__init__(name, broadcast, formula, portable=True)
        self.formula = formula
        self.costly = costly  # worth storing rather than computing twice


class ChannelOp(CellOp):
    """A cell op whose second operand is a column with one value for each channel of the images in the first."""

    per_channel = True

    def __init__(self, name: str, plain: CellOp) -> None:
        def kernel(xp: Array, images: Array, bias: Array) -> Array:
            return plain.formula(xp, images, xp.repeat(bias.ravel(), images.shape[1] // bias.shape[0]))

        super().__init__(name, plain.formula)
        self.shape_rule = per_channel
        self.kernel = kernel
        self.plain = plain


def _round_half_up(xp: Array, a: Array) -> Array:
    below = xp.floor(a)
    return xp.where(a - below >= 0.5, below + 1.0, below)


add = CellOp("add", lambda xp, a, b: a + b)
subtract = CellOp("subtract", lambda xp, a, b: a - b)
multiply = CellOp("multiply", lambda xp, a, b: a * b)
divide = CellOp("divide", lambda xp, a, b: a / b)
int_divide = CellOp("int_divide", lambda xp, a, b: xp.trunc(a / b))
modulus = CellOp("modulus", lambda xp, a, b: a - xp.trunc(a / b) * b)
power = CellOp("power", lambda xp, a, b: xp.power(a, b), costly=True)
minimum = CellOp("minimum", lambda xp, a, b: xp.minimum(a, b))
maximum = CellOp("maximum", lambda xp, a, b: xp.maximum(a, b))

equal = CellOp("equal", lambda xp, a, b: a == b)
not_equal = CellOp("not_equal", lambda xp, a, b: a != b)
less = CellOp("less", lambda xp, a, b: a < b)
less_equal = CellOp("less_equal", lambda xp, a, b: a <= b)
greater = CellOp("greater", lambda xp, a, b: a > b)
greater_equal = CellOp("greater_equal", lambda xp, a, b: a >= b)
logical_and = CellOp("and", lambda xp, a, b: (a != 0.0) & (b != 0.0))
logical_or = CellOp("or", lambda xp, a, b: (a != 0.0) | (b != 0.0))
logical_xor = CellOp("xor", lambda xp, a, b: (a != 0.0) ^ (b != 0.0))
logical_not = CellOp("not", lambda xp, a: a == 0.0)
is_nan = CellOp("is_nan", lambda xp, a: a != a)
is_infinite = CellOp("is_infinite", lambda xp, a: xp.abs(a) == float("inf"))
select = CellOp("select", lambda xp, test, a, b: xp.where(test != 0.0, a, b))
replace = CellOp("replace", lambda xp, a, old, new: xp.where((a == old) | ((a != a) & (old != old)), new, a))

negate = CellOp("negate", lambda xp, a: -a)
square = CellOp("square", lambda xp, a: a * a)
relu = CellOp("relu", lambda xp, a: xp.maximum(a, 0.0))
absolute = CellOp("abs", lambda xp, a: xp.abs(a))
sign = CellOp("sign", lambda xp, a: xp.where(a > 0.0, 1.0, xp.where(a < 0.0, -1.0, a)))
floor = CellOp("floor", lambda xp, a: xp.floor(a))
ceil = CellOp("ceil", lambda xp, a: xp.ceil(a))
round_half_up = CellOp("round", _round_half_up)
sqrt = CellOp("sqrt", lambda xp, a: xp.sqrt(a))
exp = CellOp("exp", lambda xp, a: xp.exp(a), costly=True)
log = CellOp("log", lambda xp, a: xp.log(a), costly=True)
sin = CellOp("sin", lambda xp, a: xp.sin(a), costly=True)
cos = CellOp("cos", lambda xp, a: xp.cos(a), costly=True)
tan = CellOp("tan", lambda xp, a: xp.tan(a), costly=True)
asin = CellOp("asin", lambda xp, a: xp.arcsin(a), costly=True)
acos = CellOp("acos", lambda xp, a: xp.arccos(a), costly=True)
atan = CellOp("atan", lambda xp, a: xp.arctan(a), costly=True)
sinh = CellOp("sinh", lambda xp, a: xp.sinh(a), costly=True)
cosh = CellOp("cosh", lambda xp, a: xp.cosh(a), costly=True)
tanh = CellOp("tanh", lambda xp, a: xp.tanh(a), costly=True)

bias_add = ChannelOp("bias_add", add)
bias_multiply = ChannelOp("bias_multiply", multiply)
