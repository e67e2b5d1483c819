"""Reads, replaces and adds to the rows or columns that a vector names. It counts from 1, and callers check it."""

from __future__ import annotations

from dslc.base.lazy import np
from dslc.ops.cell import CellOp
from dslc.ops.onnx_graph import Graph, Tensor
from dslc.ops.op import LIKE_FIRST, op, same_shape, stepwise
from dslc.ops.reorg import zeros
from dslc.ops.terms import Term
from dslc.values.matrix import Array, Shape


def offsets_of(positions: Array) -> Array:
    return positions.ravel().astype("int64") - 1


def column_of(offsets: Array) -> Array:
    """Positions from offsets, which count from 0."""
    return offsets.reshape(-1, 1) + 1


# Makes positions safe to use before their check has been looked at.
clamp = CellOp("clamp", lambda xp, a, size: xp.where(a >= 1.0, xp.minimum(a, size), 1.0), stepwise)


@op(lambda positions: Shape(positions.cells, 1))
def last_occurrences(xp: Array, positions: Array) -> Array:
    """For each position, where in the vector it comes last."""
    _, from_end, kinds = np.unique(offsets_of(positions)[::-1], return_index=True, return_inverse=True)
    return column_of(positions.size - 1 - from_end[kinds[::-1]]).astype(positions.dtype)


def _taken(cells: Shape, positions: Shape, axis: int) -> Shape:
    return Shape(cells.rows, positions.cells) if axis else Shape(positions.cells, cells.cols)


@op(_taken, portable=True, orders=("", LIKE_FIRST))
def take(xp: Array, cells: Array, positions: Array, axis: int) -> Array:
    """Rows for axis 0, and columns for axis 1."""
    if not cells.flags.c_contiguous:
        return cells.T.take(offsets_of(positions), axis=1 - axis).T
    return cells.take(offsets_of(positions), axis=axis)


@take.export
def _(onnx: Graph, cells: Tensor, positions: Tensor, axis: int) -> str:
    """ONNX would count a position below 1 from the end. One beyond the end makes the runtime refuse it."""
    flat = onnx.reshape(positions, [positions.shape.cells])
    is_inside, offsets = onnx("GreaterOrEqual", flat, 1), onnx("Sub", onnx.integers(flat), [1])
    return onnx("Gather", cells, onnx("Where", is_inside, offsets, [cells.shape[axis]]), axis=axis)


@op(same_shape, portable=True, orders=("", LIKE_FIRST))
def put(xp: Array, cells: Array, lines: Array, positions: Array, axis: int) -> Array:
    """A position may come twice only with equal lines, and has no gradient then."""
    return put_in_place(xp, cells.copy(order="K"), lines, positions, axis)


def put_in_place(_: object, cells: Array, lines: Array, positions: Array, axis: int) -> Array:
    cells[(slice(None),) * axis + (offsets_of(positions),)] = lines
    return cells


@op(same_shape, orders=("CC", "C"))
def add_rows(xp: Array, cells: Array, rows: Array, positions: Array) -> Array:
    """A position that comes several times gets all of its rows."""
    return add_rows_in_place(xp, cells.copy(order="C"), rows, positions)


def add_rows_in_place(xp: Array, cells: Array, rows: Array, positions: Array) -> Array:
    places = (offsets_of(positions)[:, None] * cells.shape[1] + xp.arange(cells.shape[1])).ravel()
    if rows.size > cells.size:  # long sums, which bincount keeps in doubles
        cells += xp.bincount(places, rows.ravel(), cells.size).reshape(cells.shape)
    else:
        xp.add.at(cells.reshape(-1), places, rows.ravel())
    return cells


def scatter_lines(lines: Term, positions: Term, shape: Shape, axis: int = 0) -> Term:
    """The rows or columns added to a matrix of zeros."""
    if axis:
        return scatter_lines(lines.t, positions, Shape(shape.cols, shape.rows)).t
    return add_rows(zeros(shape), lines, positions)


take.gradient(lambda g, y, cells, positions, axis: [scatter_lines(g, positions, cells.shape, axis)])
add_rows.gradient(lambda g, y, cells, rows, positions: [g, take(g, positions, params=[0])])


@put.gradient
def _(g: Term, y: Term, cells: Term, lines: Term, positions: Term, axis: int) -> list[Term]:
    return [put(g, zeros(lines.shape), positions, params=[axis]), take(g, positions, params=[axis])]
