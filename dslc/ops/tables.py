"""Contingency tables."""

from __future__ import annotations

from typing import Any

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.ops import cell, reorg
from dslc.ops.onnx_graph import Graph, Tensor
from dslc.ops.op import Apply, composite, op
from dslc.ops.reduce import ALL, total
from dslc.ops.reorg import zeros
from dslc.ops.scatter import gather_cells
from dslc.ops.sorting import order_of_integers
from dslc.ops.terms import Term
from dslc.ops.workspace import workspace
from dslc.values import scalars
from dslc.values.matrix import MAX_SIDE, ONE_CELL, Array, Shape
from dslc.values.sparsity import prefers_sparse


def whole_numbers(values: Array) -> Array:
    """`scalars.cut` for an array of values that are not negative. The results stay doubles."""
    return np.floor(np.asarray(values, np.float64) + 2.0**-53)


def check_positions(positions: Array, what: str) -> None:
    """Refuse whole numbers that cannot count rows or columns from 1."""
    for extreme in (positions.min(), positions.max()) if positions.size else ():
        if not 1 <= extreme <= MAX_SIDE:
            hint = "add 1 to labels that start at 0" if extreme == 0 else None
            raise ScriptError(f"{what} must count from 1, but it holds {scalars.double_text(float(extreme))}", hint)


def offsets_from_one(positions: Array, what: str) -> tuple[Array, int]:
    """The positions cut and counted from 0, and the highest of them."""
    if positions.size and not (positions.min() >= 1 and positions.max() <= MAX_SIDE):
        check_positions(positions := whole_numbers(positions), what)
    offsets = positions.astype(np.int64)
    offsets -= 1
    return offsets, int(offsets.max(initial=-1)) + 1


@composite(lambda positions, shape, axis: shape)
def one_hot(apply: Apply, positions: Array, shape: Shape, axis: int) -> Array:
    """A 1 at each of a column of whole positions: in its row, or with `axis` in its column."""
    choices = apply(reorg.sequence, [1.0, 1.0], (Shape(shape[1 - axis], 1),))
    down, across = (choices, positions) if axis else (positions, choices)
    return apply(cell.equal, [down, apply(reorg.transpose, [across], ())], ())


_BATCH = 1 << 17  # triples


def _has_nan(cells: Array | float) -> bool:
    return bool(np.size(cells) and np.isnan(np.min(cells)))


@op(lists_cells=True)
@workspace(6)
def contingency(
    xp: Array, rows: Array | float, cols: Array | float, weights: Array | float, height: int | None, width: int | None
) -> Array:
    """Adds each weight to the cell at its row and column, counted from 1. The result is sparse if that pays.

    A size of None follows the largest position. Triples with a NaN, and those beyond a given size, are dropped.
    """
    down, across, amounts = (np.reshape(each, -1) for each in (rows, cols, weights))
    count = np.broadcast(down, across, amounts).size
    if count > _BATCH and (counts := _in_batches(count, down, across, amounts, height, width)) is not None:
        return counts
    if any(map(_has_nan, (down, across, amounts))):
        known = ~(np.isnan(down) | np.isnan(across) | np.isnan(amounts))
        down, across, amounts = (np.broadcast_to(each, count)[known] for each in (down, across, amounts))
        count = len(down)
    down, bottom = offsets_from_one(down[:count], "table: the first argument")
    across, right = offsets_from_one(across[:count], "table: the second argument")
    shape = Shape(bottom if height is None else height, right if width is None else width)
    if bottom > shape.rows or right > shape.cols:
        inside = np.broadcast_to((down < shape.rows) & (across < shape.cols), count)
        down, across, amounts = (np.broadcast_to(each, count)[inside] for each in (down, across, amounts))
        count = len(down)

    sparse = prefers_sparse(shape, count)
    require_memory(8 * (shape.rows if sparse else shape.cells), f"a {shape} table")
    if shape.cells > np.iinfo(np.intp).max:  # too many to number
        from scipy.sparse import csr_array

        down, across, amounts = (np.broadcast_to(each, count) for each in (down, across, amounts))
        sums = csr_array((amounts, (down, across)), shape, float)
        sums.eliminate_zeros()
        return sums
    places = down if len(down) == count else np.full(count, down[0])
    places *= shape.cols
    places += across
    del down, across
    weights = None if len(amounts) == 1 and amounts[0] == 1 else np.broadcast_to(amounts, count)
    return _sparse_sums(places, weights, shape) if sparse else np.bincount(places, weights, shape.cells).reshape(shape)


def _in_batches(count: int, down: Array, across: Array, amounts: Array, height: int | None, width: int | None) -> Any:
    """A small table of many triples, with temporaries that stay in cache. None for any other."""
    bottom, right = down.max(), across.max()
    if not (1 <= bottom <= _BATCH and 1 <= right <= _BATCH) or _has_nan(amounts):
        return None
    shape = Shape(int(bottom) if height is None else height, int(right) if width is None else width)
    if shape.cells > _BATCH // 8 or prefers_sparse(shape, 1):
        return None
    sides = (down[:, None], across[:, None], amounts[:, None])
    batches = ([each[at : at + _BATCH] if len(each) > 1 else each for each in sides] for at in range(0, count, _BATCH))
    return sum(contingency.kernel(np, *batch, *shape) for batch in batches)


def _sparse_sums(places: Array, weights: Array | None, shape: Shape) -> Array:
    """The places count the cells row by row, and are used up."""
    from scipy.sparse import csr_array

    if not len(places):
        return csr_array(shape)
    if weights is None:
        places.sort()
    elif (places[1:] < places[:-1]).any():
        order = order_of_integers(places.view(np.uint64))
        places, weights = places[order], weights[order]
    is_first = np.append(True, places[1:] != places[:-1])
    repeats = np.flatnonzero(~is_first)
    sums = np.ones(len(places) - len(repeats)) if weights is None else weights[is_first].astype(float, copy=False)
    if len(repeats):
        np.add.at(sums, repeats - np.arange(1, len(repeats) + 1), 1.0 if weights is None else weights[repeats])
        places = places[is_first]
    index = np.int32 if max(*shape, len(sums)) < 2**31 else np.int64
    rows = places // shape.cols
    starts = np.zeros(shape.rows + 1, index)
    np.cumsum(np.bincount(rows, minlength=shape.rows), out=starts[1:])
    rows *= shape.cols
    places -= rows
    counts = csr_array((sums, places.astype(index), starts), shape=shape)
    counts.has_canonical_format = True
    if weights is not None:
        counts.eliminate_zeros()
    return counts


@contingency.gradient
def _(g: Term, y: Term, rows: Term, cols: Term, weights: Term, *size: int | None) -> list[Term | None]:
    picked = gather_cells(g, *(each + zeros(ONE_CELL) if each.shape == ONE_CELL else each for each in (rows, cols)))
    if weights.shape == picked.shape:
        return [None, None, picked]
    return [None, None, total(picked, params=[ALL]) if weights.shape.cells == 1 else zeros(weights.shape) + picked]


@contingency.export
def _(onnx: Graph, rows: Tensor | float, cols: Tensor | float, weights: Tensor | float, height: int, width: int) -> str:
    """Only for a given size. What is dropped goes to a spare cell, and a position below 1 beyond that, which fails."""
    given = (rows, cols, weights)
    shape, spare = next(each.shape for each in given if isinstance(each, Tensor)), height * width
    down, across, amounts = (onnx.reshape(onnx("Expand", each, list(shape)), [shape.cells]) for each in given)
    is_inside = onnx("And", onnx("Less", down, height + 1), onnx("Less", across, width + 1))
    is_kept = onnx("And", is_inside, onnx("Equal", amounts, amounts))
    is_wrong = onnx("Or", onnx("Less", down, 1), onnx("Less", across, 1))
    places = onnx("Sub", onnx("Add", onnx("Mul", onnx.integers(down), [width]), onnx.integers(across)), [width + 1])
    places = onnx("Where", is_wrong, [spare + 1], onnx("Where", is_kept, places, [spare]))
    sums = onnx("ScatterElements", onnx("Expand", 0, [spare + 1]), places, amounts, reduction="add")
    return onnx.reshape(onnx.slice(sums, 0, 0, spare), [height, width])
