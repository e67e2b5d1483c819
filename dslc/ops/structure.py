"""Ops that depend on where a cell is: diagonals, triangles, and the order of the rows."""

from __future__ import annotations

from dslc.base.errors import ShapeError
from dslc.base.lazy import np
from dslc.ops.onnx_graph import Graph, Tensor
from dslc.ops.op import op, same_shape
from dslc.ops.terms import Term
from dslc.ops.workspace import workspace
from dslc.values.matrix import Array, Shape
from dslc.values.sparsity import prefers_sparse


def require_square(shape: Shape) -> Shape:
    if shape.rows != shape.cols:
        raise ShapeError(f"the matrix must be square, but it is {shape}")
    return shape


@op(lambda cells: Shape(require_square(cells).rows, 1), portable=True)
def diagonal(xp: Array, cells: Array) -> Array:
    return cells.diagonal().copy().reshape(cells.shape[0], 1)


diagonal.export(lambda onnx, cells: onnx.reshape(onnx("Einsum", cells, equation="ii->i"), [cells.shape.rows, 1]))


@op(lists_cells=True)
@workspace(5)
def diagonal_matrix(xp: Array, column: Array) -> Array:
    """The square matrix with this column on its diagonal, sparse if it is large."""
    side = len(column)
    if not prefers_sparse(Shape(side, side), side):
        return np.diag(column.ravel())
    from scipy.sparse import csr_array

    starts = np.arange(side + 1, dtype=np.int32 if side < 2**31 else np.int64)
    cells = csr_array((column.flatten(), starts[:-1].copy(), starts), shape=(side, side))
    cells.eliminate_zeros()
    cells.has_canonical_format = True
    return cells


diagonal.gradient(lambda g, y, cells: [diagonal_matrix(g)])
diagonal_matrix.gradient(lambda g, y, column: [diagonal(g)])


@op(same_shape, portable=True)
def triangle(xp: Array, cells: Array, lower: bool, with_diagonal: bool) -> Array:
    """Zeros everywhere but in one triangle."""
    gap = 0 if with_diagonal else 1
    return xp.tril(cells, -gap) if lower else xp.triu(cells, gap)


triangle.gradient(lambda g, y, cells, *sides: [triangle(g, params=sides)])


@triangle.export
def _(onnx: Graph, cells: Tensor, lower: bool, with_diagonal: bool) -> str:
    offset = 0 if with_diagonal else -1 if lower else 1
    return onnx("Trilu", cells, onnx.integer(offset), upper=int(not lower))


def symmetric_from_lower(cells: Term) -> Term:
    return triangle(cells, params=[True, True]) + triangle(cells, params=[True, False]).t


@op(same_shape, portable=True)
def reverse_rows(xp: Array, cells: Array) -> Array:
    return cells[::-1].copy()


reverse_rows.gradient(lambda g, y, cells: [reverse_rows(g)])
reverse_rows.export(lambda onnx, cells: onnx("Slice", cells, [-1], [-(2**62)], [0], [-1]))


@op(same_shape, portable=True)
def roll_rows(xp: Array, cells: Array, shift: int) -> Array:
    """Moves every row down, wrapping round. `shift` is a run-time number from 0 up to the number of rows."""
    cut = cells.shape[0] - int(shift)
    return xp.concatenate((cells[cut:], cells[:cut]), axis=0)


roll_rows.gradient(lambda g, y, cells, shift: [reverse_rows(roll_rows(reverse_rows(g), shift))])


@roll_rows.export
def _(onnx: Graph, cells: Tensor, shift: int) -> str:
    cut = cells.shape.rows - shift
    return onnx("Concat", onnx.slice(cells, 0, cut, cells.shape.rows), onnx.slice(cells, 0, 0, cut), axis=0)
