"""Cell ops between images and a column with one value for each of their channels."""

from __future__ import annotations

from collections.abc import Callable

from dslc.base.errors import ShapeError
from dslc.ops import cell, reduce
from dslc.ops.axes import move_axes
from dslc.ops.op import Apply, Op, composite
from dslc.ops.terms import Term
from dslc.values.matrix import Array, Shape


def per_channel(images: Shape, bias: Shape) -> Shape:
    if bias.cols != 1 or bias.rows == 0 or images.cols % bias.rows:
        raise ShapeError(
            f"the bias must be one column with one row per channel, but it is {bias} and the images are {images}",
            "transpose it with t(...)" if bias.rows == 1 and bias.cols > 1 else None,
        )
    return images


def _by_channel(name: str, plain: cell.CellOp, slopes: Callable[[Term, Term, Term], tuple[Term, Term]]) -> Op:
    def expansion(apply: Apply, images: Array, bias: Array) -> Array:
        row = apply(move_axes, [bias], (reduce.each_channel(bias.shape[0], images.shape[1]).spread,))
        return apply(plain, [images, row], ())

    expansion.__name__ = name
    defined = composite(per_channel)(expansion)

    @defined.gradient
    def _(g: Term, y: Term, images: Term, bias: Term) -> list[Term]:
        of_images, of_repeats = slopes(g, images, bias)
        return [of_images, reduce.total(of_repeats, params=[reduce.each_channel(bias.shape.rows, images.shape.cols)])]

    return defined


def _product_slopes(g: Term, images: Term, bias: Term) -> tuple[Term, Term]:
    return chain_bias_multiply(g, bias), g * images


bias_add = _by_channel("bias_add", cell.add, lambda g, images, bias: (g, g))
bias_multiply = _by_channel("bias_multiply", cell.multiply, _product_slopes)
chain_bias_multiply: Op = _by_channel("chain_bias_multiply", cell.chain_multiply, _product_slopes)
