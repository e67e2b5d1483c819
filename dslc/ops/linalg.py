"""Linear algebra."""

from __future__ import annotations

from dslc.base.errors import ShapeError, plural
from dslc.ops.op import op
from dslc.ops.terms import OPERATORS
from dslc.values.matrix import Array, Shape


def _product_shape(left: Shape, right: Shape) -> Shape:
    if left.cols != right.rows:
        side = "right" if left.cols == right.cols else "left" if left.rows == right.rows else None
        columns = "1 column meets" if left.cols == 1 else f"{left.cols} columns meet"
        raise ShapeError(
            f"cannot multiply {left} by {right}: {columns} {plural(right.rows, 'row')}",
            f"transpose the {side} operand with t(...)" if side else None,
        )
    return Shape(left.rows, right.cols)


@op(_product_shape, portable=True, orders=("", "C"), multiply_adds=lambda left, right: left.cells * right.cols)
def matmul(xp: Array, left: Array, right: Array) -> Array:
    return left @ right


OPERATORS["@"] = matmul
matmul.gradient(lambda g, y, left, right: [g @ right.t, left.t @ g])
matmul.export(lambda onnx, left, right: onnx("MatMul", left, right))


@op(lambda wanted, left, right: _product_shape(left, right), orders=("", "C"))
def product_if(xp: Array, wanted: Array, left: Array, right: Array) -> Array:
    """If the one cell of `wanted` is 0, a kernel may leave anything in the result."""
    return left @ right if wanted.item() else xp.zeros((len(left), right.shape[1]), left.dtype)
