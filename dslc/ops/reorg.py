"""Ops that make or move cells without computing on them. Offsets are run-time numbers, counted from 0."""

from __future__ import annotations

from itertools import accumulate

from dslc.base.errors import ShapeError
from dslc.ops.onnx_graph import Graph, Tensor
from dslc.ops.op import LIKE_FIRST, Op, op, same_shape
from dslc.ops.strides import Strides
from dslc.ops.terms import OPERATORS, Term
from dslc.values.matrix import Array, Shape


def given_shape(*operands_then_shape: Shape) -> Shape:
    return operands_then_shape[-1]


@op(given_shape, portable=True)
def fill(xp: Array, value: float, shape: Shape) -> Array:
    return xp.full(shape, value)


fill.export(lambda onnx, value, shape: onnx("Expand", value, list(shape)))


def zeros(shape: Shape) -> Term:
    return fill(0.0, params=[shape])


def ones(shape: Shape) -> Term:
    return fill(1.0, params=[shape])


@op(given_shape, portable=True)
def sequence(xp: Array, first: float, step: float, shape: Shape) -> Array:
    return (first + step * xp.arange(shape.rows, dtype="float64")).reshape(shape)


@sequence.export
def _(onnx: Graph, first: float, step: float, shape: Shape) -> str:
    offsets = onnx("Range", *(onnx.integer(each) for each in (0, shape.rows, 1)))
    return onnx.reshape(onnx("Add", onnx("Mul", onnx.floats(offsets), step), first), shape)


@op(lambda cells: Shape(cells.cols, cells.rows), portable=True, view=True, moves=Strides.transposed)
def transpose(xp: Array, cells: Array) -> Array:
    return cells.T


OPERATORS["t"] = transpose
transpose.gradient(lambda g, y, cells: [g.t])
transpose.export(lambda onnx, cells: onnx("Transpose", cells, perm=[1, 0]))


def _same_cell_count(old: Shape, new: Shape) -> Shape:
    if old.cells != new.cells:
        raise ShapeError(f"cannot reshape {old} ({old.cells} cells) into {new} ({new.cells} cells)")
    return new


@op(_same_cell_count, portable=True, view=True, moves=Strides.reshaped, orders=("C", "C"))
def reshape(xp: Array, cells: Array, shape: Shape) -> Array:
    """Reads and fills by row."""
    return cells.reshape(shape)


reshape.gradient(lambda g, y, cells, shape: [reshape(g, params=[cells.shape])])
reshape.export(lambda onnx, cells, shape: onnx.reshape(cells, shape))


@op(given_shape, portable=True, moves=Strides.block)
def window(xp: Array, cells: Array, top: int, left: int, shape: Shape) -> Array:
    """The block of this shape whose first cell is at (top, left). The caller checks the bounds."""
    return cells[top : top + shape.rows, left : left + shape.cols].copy(order="K")


@op(same_shape, portable=True, orders=("", LIKE_FIRST))
def insert(xp: Array, cells: Array, block: Array, top: int, left: int) -> Array:
    """`cells` with `block` written at (top, left). The caller checks the bounds."""
    return overwrite(cells.copy(order="K"), block, top, left)


window.gradient(lambda g, y, cells, top, left, shape: [insert(zeros(cells.shape), g, top, left)])


@window.export
def _(onnx: Graph, cells: Tensor, top: int, left: int, shape: Shape) -> str:
    block = cells.name
    for axis, start in enumerate((top, left)):
        if shape[axis] != cells.shape[axis]:
            block = onnx.slice(block, axis, start, start + shape[axis])
    return block


@insert.export
def _(onnx: Graph, cells: Tensor, block: Tensor, top: int, left: int) -> str:
    def between(whole: str, part: str, axis: int, start: int) -> str:
        stop, end = start + block.shape[axis], cells.shape[axis]
        before = [onnx.slice(whole, axis, 0, start)] if start != 0 else []
        after = [onnx.slice(whole, axis, stop, end)] if stop != end else []
        return onnx("Concat", *before, part, *after, axis=axis) if before or after else part

    is_as_wide, is_as_high = block.shape.cols == cells.shape.cols, block.shape.rows == cells.shape.rows
    band = cells.name if is_as_wide or is_as_high else onnx.slice(cells, 0, top, top + block.shape.rows)
    return between(cells.name, between(band, block.name, 1, left), 0, top)


@insert.gradient
def _(g: Term, y: Term, cells: Term, block: Term, top: Term, left: Term) -> list[Term]:
    return [insert(g, zeros(block.shape), top, left), window(g, top, left, params=[block.shape])]


def overwrite(cells: Array, block: Array, top: int, left: int) -> Array:
    cells[top : top + block.shape[0], left : left + block.shape[1]] = block
    return cells


def _side_by_side(*parts: Shape) -> Shape:
    for part in parts:
        if part.rows != parts[0].rows:
            raise ShapeError(f"the parts must have the same number of rows, but they are {parts[0]} and {part}")
    return Shape(parts[0].rows, sum(part.cols for part in parts))


def _stacked(*parts: Shape) -> Shape:
    for part in parts:
        if part.cols != parts[0].cols:
            raise ShapeError(f"the parts must have the same number of columns, but they are {parts[0]} and {part}")
    return Shape(sum(part.rows for part in parts), parts[0].cols)


@op(_side_by_side, portable=True)
def join_columns(xp: Array, *parts: Array) -> Array:
    return xp.concatenate(parts, axis=1)


join_columns.export(lambda onnx, *parts: onnx("Concat", *parts, axis=1))


@join_columns.gradient
def _(g: Term, y: Term, *parts: Term) -> list[Term]:
    lefts = accumulate((part.shape.cols for part in parts), initial=0)
    return [window(g, 0, left, params=[part.shape]) for part, left in zip(parts, lefts, strict=False)]


# As `join_columns`, for a matrix that keeps growing. Only by columns can it do so in place.
append_columns = Op("append_columns", _side_by_side, join_columns.kernel, portable=True, orders=("", "F"))


@op(_stacked, portable=True)
def join_rows(xp: Array, *parts: Array) -> Array:
    return xp.concatenate(parts, axis=0)


join_rows.export(lambda onnx, *parts: onnx("Concat", *parts, axis=0))


@join_rows.gradient
def _(g: Term, y: Term, *parts: Term) -> list[Term]:
    tops = accumulate((part.shape.rows for part in parts), initial=0)
    return [window(g, top, 0, params=[part.shape]) for part, top in zip(parts, tops, strict=False)]
