"""The rules for slices, indexed writes and joins. Rows that do not change keep their stored blocks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.storage import SparseStorage
from dslc.ops import gather, linalg, reorg
from dslc.ops.op import PARTITIONED, kernel_for
from dslc.runtime.partitioned import steps
from dslc.runtime.partitioned.calls import Call, Unsuited, is_partitioned, is_transposed
from dslc.runtime.partitioned.nodes import Blocks, Node, Whole, estimated_bytes, flipped, partitioned_matrix
from dslc.runtime.partitioned.rules import multiplied
from dslc.values.matrix import Matrix, Shape

_MAX_CRUMBS = 256  # pieces that indexed writes and rbind may leave, beyond two for each megabyte


def _columns(node: Node, left: int, count: int) -> Node:
    if count == node.shape.cols:
        return node
    shape = Shape(node.shape.rows, count)
    return Node("columns", shape, steps.columns, [node], (left, count), density=node.density, costly=False)


def _rows(call: Call, node: Node, rows: range) -> Node:
    """Shares the stored blocks."""
    if len(rows) == node.shape.rows:
        return node
    blocks = call.partitioner.stored(node).sliced(rows)
    return Node("rows", Shape(len(rows), node.shape.cols), density=node.density, blocks=blocks)


def _stacked(call: Call, parts: Sequence[Node]) -> Node:
    parts = [part for part in parts if part.shape.rows]
    if len(parts) == 1:
        return parts[0]
    shape = Shape(sum(part.shape.rows for part in parts), parts[0].shape.cols)
    density = sum(part.density * part.shape.rows for part in parts) / shape.rows
    blocks = Blocks.joined([call.partitioner.stored(part) for part in parts])
    node = Node("join_rows", shape, density=density, blocks=blocks)
    if len(blocks.pieces) > _MAX_CRUMBS + 2 * (node.size(8) >> 20):
        call.partitioner.store_in(node)
    return node


@kernel_for(PARTITIONED, reorg.window)
def _window(call: Call) -> Matrix:
    operand, top, left = call.operands
    flip, shape = is_transposed(operand), call.shape
    if flip:
        top, left, shape = left, top, flipped(shape)
    node, rows, partitioner = call.by_rows(operand, flip), range(top, top + shape.rows), call.partitioner
    size = estimated_bytes(shape, node.density, partitioner.cell_bytes)
    if len(rows) < node.shape.rows and not partitioner.session.outgrows(size):
        return partitioner.fetched(_columns(node, left, shape.cols), rows, flip)
    return partitioned_matrix(_columns(_rows(call, node, rows), left, shape.cols), flip)


@kernel_for(PARTITIONED, reorg.insert)
def _insert(call: Call) -> Matrix:
    """Only the rows that are written to are made anew."""
    target, block, top, left = call.operands
    flip = is_transposed(target) or (is_transposed(block) and not is_partitioned(target))
    if flip:
        top, left = left, top
    node, written = call.by_rows(target, flip), call.by_rows(block, flip)
    bottom = top + written.shape.rows
    if written.shape.cols < node.shape.cols:
        old = _rows(call, node, range(top, bottom))
        density = min(1.0, old.density + written.density * written.shape.cols / old.shape.cols)
        written = Node(
            "insert", old.shape, steps.insert_columns, [old, written], (left,), density=density, costly=False
        )
    above = [_rows(call, node, range(top))] if top else []
    below = [_rows(call, node, range(bottom, node.shape.rows))] if bottom < node.shape.rows else []
    result = call.partitioner.matrix(_stacked(call, [*above, written, *below]))
    return call.turned(result) if flip else result


@kernel_for(PARTITIONED, gather.take)
def _take(call: Call) -> Matrix:
    (cells, positions), session = call.operands, call.partitioner.session
    flip = is_transposed(cells)
    if not is_partitioned(cells) or is_partitioned(positions):
        raise Unsuited
    node, shape = call.by_rows(cells, flip), flipped(call.shape) if flip else call.shape
    if call.params[0] != flip:
        inner = call._replace(params=(1,), shape=shape)
        result = inner.each_block([node, call.whole(positions)], density=node.density, costly=False)
    else:
        offsets = gather.offsets_of(session.peek(positions))
        ones, rows = np.ones(shape.rows, session.dtype), np.arange(shape.rows + 1)
        picks = csr.from_parts(ones, offsets, rows, Shape(shape.rows, node.shape.rows))
        product = call._replace(op=linalg.matmul, params=(), shape=shape)
        result = multiplied(
            product, Matrix(csr.shape_of(picks), SparseStorage([picks, None])), partitioned_matrix(node), (True, False)
        )
    return call.turned(result) if flip else result


@kernel_for(PARTITIONED, gather.put)
def _put(call: Call) -> Matrix:
    cells, lines, positions = call.operands
    flip = is_transposed(cells) or (is_transposed(lines) and not is_partitioned(cells))
    node, where = call.by_rows(cells, flip), call.whole(positions)
    if call.params[0] != flip:
        inner = call._replace(params=(1,), shape=node.shape)
        result = inner.each_block([node, call.by_rows(lines, flip), where], costly=False)
    else:
        operands: list[Node | Whole] = [node, call.whole(lines, flip), where]
        result = call.partitioner.matrix(Node(call.op.name, node.shape, steps.put_rows, operands, density=node.density))
    return call.turned(result) if flip else result


@kernel_for(PARTITIONED, reorg.join_rows, reorg.join_columns, reorg.append_columns)
def _join(call: Call) -> Matrix:
    flip = any(map(is_transposed, call.operands))
    parts = [call.by_rows(operand, flip) for operand in call.operands if operand.shape.cells]
    if (call.op is reorg.join_rows) != flip:
        result = call.partitioner.matrix(_stacked(call, parts))
    else:
        inner = call._replace(op=reorg.join_columns, shape=flipped(call.shape) if flip else call.shape)
        density = sum(part.density * part.shape.cols for part in parts) / inner.shape.cols
        result = inner.each_block(parts, costly=False, density=density)
    return call.turned(result) if flip else result
