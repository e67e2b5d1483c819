"""Rules that take several passes with the same blocks: factors of tall matrices, running sums, and picking rows."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dslc.ops import decompositions, linalg, reduce, reorg, scaled, scans, selection
from dslc.ops.op import PARTITIONED, Op, kernel_for
from dslc.runtime.base_session import BaseSession
from dslc.runtime.partitioned import steps, tasks
from dslc.runtime.partitioned.calls import Call, Unsuited
from dslc.runtime.partitioned.nodes import Node, Whole, partitioned_matrix
from dslc.runtime.partitioned.partitioner import Partitioner
from dslc.runtime.partitioned.rules import along_rows
from dslc.values.matrix import Array, Matrix, Shape, constant_matrix

_SCANS: dict[Op, tuple[Op, Any]] = {
    scans.running_sum: (reduce.total, np.add),
    scans.running_minimum: (reduce.smallest, np.minimum),
    scans.running_maximum: (reduce.largest, np.maximum),
}


def _summaries(partitioner: Partitioner, node: Node, summary: Node) -> tuple[list[range], list[Array]]:
    """The blocks of the node, and a small matrix made from each."""
    partitioner.stored(node)
    plan = partitioner.plan(range(node.shape.rows), [], [summary])
    return plan.bounds, [tasks.dense(cells) for cells in partitioner.unmerged(plan)[1]]


def _second_pass(partitioner: Partitioner, node: Node, bounds: list[range]) -> Matrix:
    partitioner.store_in(node, bounds)
    return partitioned_matrix(node)


def _triangle(session: BaseSession, rows: range, cells: Matrix) -> Matrix:
    return session.matrix(np.linalg.qr(session.peek(cells), mode="r"))


def _basis(session: BaseSession, rows: range, cells: Matrix, mixes: Matrix, offsets: dict[int, int]) -> Matrix:
    own = np.linalg.qr(session.peek(cells))[0]
    return session.matrix(own @ session.peek(mixes)[offsets[rows.start] : offsets[rows.start] + own.shape[1]])


def _thin_qr(call: Call) -> tuple[Matrix, Array]:
    """Each block is factored by itself, and then their triangles together."""
    partitioner, node = call.partitioner, call.by_rows(call.operands[0])
    rows, cols = node.shape
    if rows < 2 * cols:
        raise Unsuited
    summary = Node("qr", Shape(cols, cols), _triangle, [node])
    count = len(partitioner.stored(node).pieces)
    if not partitioner.fits(stack := Node("qr", Shape(min(rows, count * cols), cols))):
        raise partitioner.too_large(f"{call.op.name} joins a {cols}x{cols} factor of each of {count} blocks", stack)
    bounds, triangles = _summaries(partitioner, node, summary)
    mixes, upper = np.linalg.qr(np.concatenate(triangles))
    starts = itertools.accumulate(map(len, triangles), initial=0)
    offsets = {block.start: start for block, start in zip(bounds, starts, strict=False)}  # of its rows in `mixes`
    basis = Node("qr basis", node.shape, _basis, [node, Whole(partitioner.from_cells(mixes))], (offsets,))
    return _second_pass(partitioner, basis, bounds), upper


def _eliminated(top: Array) -> tuple[Array, Array]:
    """The signs S, and the packed LU factors of `top - S`, where `top` is the square at the top of a thin Q.

    They give the Householder form of Q: see Ballard and others, "Reconstructing Householder vectors from TSQR".
    """
    packed, signs = np.array(top, float), np.empty(len(top))
    for at in range(len(packed)):
        signs[at] = 1.0 if packed[at, at] < 0 else -1.0
        packed[at, at] -= signs[at]
        packed[at + 1 :, at] /= packed[at, at]
        packed[at + 1 :, at + 1 :] -= np.outer(packed[at + 1 :, at], packed[at, at + 1 :])
    return signs, packed


def _householder_parts(call: Call) -> tuple[Matrix, Array, Array, Array]:
    basis, upper = _thin_qr(call)
    session, square = call.partitioner.session, Shape(*upper.shape)
    signs, packed = _eliminated(session.peek(session.apply(reorg.window, (basis, 0, 0), (square,))))
    return basis, signs, packed, signs[:, None] * upper + 0.0


@kernel_for(PARTITIONED, decompositions.householder_qr)
def _qr(call: Call) -> Any:
    session = call.partitioner.session
    basis, signs, packed, upper = _householder_parts(call)
    scales = -signs * packed.diagonal()
    below = session.apply(linalg.matmul, (basis, session.matrix(np.linalg.inv(np.triu(packed)) * scales)))
    top = session.matrix((np.tril(packed, -1) + np.eye(len(packed))) * scales)
    zeros = partitioned_matrix(call.by_rows(constant_matrix(basis.shape, 0.0)))
    return (
        session.apply(reorg.insert, (below, top, 0, 0)),
        session.apply(reorg.insert, (zeros, session.matrix(upper), 0, 0)),
    )


@kernel_for(PARTITIONED, decompositions.thin_svd)
def _svd(call: Call) -> Any:
    session = call.partitioner.session
    basis, signs, _, upper = _householder_parts(call)
    left, values, right = decompositions.thin_svd.kernel(np, upper)
    turned = session.apply(linalg.matmul, (basis, session.matrix(signs[:, None] * left)))
    return turned, session.matrix(values), session.matrix(right)


def _continued(session: BaseSession, rows: range, cells: Matrix, starts: Matrix, op: Op, tops: Sequence[int]) -> Matrix:
    result, number = session.peek(session.apply(op, (cells,), (scans.DOWN,))), tops.index(rows.start)
    return session.matrix(_SCANS[op][1](result, session.peek(starts)[number - 1]) if number else result)


@kernel_for(PARTITIONED, *_SCANS)
def _scan(call: Call) -> Matrix:
    if call.params != (scans.DOWN,):
        return along_rows(call)
    partitioner, node = call.partitioner, call.by_rows(call.operands[0])
    reduction, combine = _SCANS[call.op]
    summary = call._replace(op=reduction, params=(reduce.EACH_COLUMN,), shape=Shape(1, node.shape.cols)).node([node])
    bounds, totals = _summaries(partitioner, node, summary)
    starts = Whole(partitioner.from_cells(combine.accumulate(np.concatenate(totals))))
    arguments = (call.op, [rows.start for rows in bounds])
    return _second_pass(partitioner, Node(call.op.name, call.shape, _continued, [node, starts], arguments), bounds)


def _multiplied_on(session: BaseSession, rows: range, cells: Matrix, starts: Matrix, tops: Sequence[int]) -> Matrix:
    """The product so far goes into the first row, as the block's own running products might overflow."""
    factors = session.peek(cells).copy()
    if number := tops.index(rows.start):
        factors[0] *= session.peek(starts)[number - 1]
    return session.matrix(np.cumprod(factors, axis=0, out=factors))


@kernel_for(PARTITIONED, scans.running_product)
def _running_product(call: Call) -> Matrix:
    if call.params != (scans.DOWN,):
        return along_rows(call)
    partitioner, node = call.partitioner, call.by_rows(call.operands[0])
    summary = Node("prod", Shape(2, node.shape.cols), steps.scaled_product, [node], (reduce.EACH_COLUMN,))
    bounds, totals = _summaries(partitioner, node, summary)
    starts = np.stack([scaled.unscaled(np, *parts) for parts in itertools.accumulate(totals, steps.merge_scaled)])
    operands: list[Node | Whole] = [node, Whole(partitioner.from_cells(starts))]
    result = Node(call.op.name, call.shape, _multiplied_on, operands, ([rows.start for rows in bounds],))
    return _second_pass(partitioner, result, bounds)


def _picked(session: BaseSession, rows: range, *operands_then_op: Any) -> Matrix:
    *operands, op, axis = operands_then_op
    return session.evaluate(op, operands, (axis,))


def _height(session: BaseSession, rows: range, cells: Matrix) -> Matrix:
    return session.matrix(np.array([divmod(cells.shape.rows, 1 << 16)]))  # in halves, which float32 holds exactly


@kernel_for(PARTITIONED, selection.keep_marked, selection.drop_empty)
def _pick(call: Call) -> Matrix:
    (axis,) = call.params
    return _pick_columns(call) if axis == 1 else _pick_rows(call)


def _pick_columns(call: Call) -> Matrix:
    if call.op is selection.drop_empty:
        raise Unsuited
    partitioner, node, marks = call.partitioner, call.by_rows(call.operands[0]), call.whole(call.operands[1])
    shape = Shape(node.shape.rows, int(np.count_nonzero(partitioner.session.peek(call.operands[1]))))
    picked = Node(call.op.name, shape, _picked, [node, marks], (call.op, 1), density=node.density, costly=False)
    return partitioner.matrix(picked) if shape.cols else constant_matrix(shape, 0.0)


def _pick_rows(call: Call) -> Matrix:
    """It runs at once, as only the blocks can tell how many rows they keep."""
    partitioner, node = call.partitioner, call.by_rows(call.operands[0])
    operands = [node, *(call.by_rows(marks, transposed=marks.shape.cols > 1) for marks in call.operands[1:])]
    picked = Node(call.op.name, node.shape, _picked, operands, (call.op, 0))
    plan = partitioner.plan(range(node.shape.rows), [picked], [Node("row counts", Shape(1, 2), _height, [picked])])
    futures, counts = partitioner.unmerged(plan)
    heights = [int(high) << 16 | int(low) for ((high, low),) in counts]
    shape = Shape(sum(heights), node.shape.cols)
    if not shape.rows:
        return constant_matrix(shape, 0.0)
    return partitioned_matrix(Node(call.op.name, shape, density=node.density, blocks=plan.blocks(futures, 0, heights)))
