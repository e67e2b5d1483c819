"""How each op runs on partitioned operands. A rule raises Unsuited if the operands have to be collected."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dslc.ops import cell, linalg, nn, poisson, random, reduce, reorg, scans, selection, tables
from dslc.ops.cell import CellOp
from dslc.ops.op import Op
from dslc.runtime import unformed
from dslc.runtime.partitioned import steps
from dslc.runtime.partitioned.nodes import (
    Aggregate,
    Blocks,
    Node,
    PartitionedStorage,
    Whole,
    estimated_bytes,
    partitioned_matrix,
)
from dslc.runtime.partitioned.partitioner import Partitioner
from dslc.runtime.partitioned.tasks import home_of
from dslc.runtime.session import Operand
from dslc.values.matrix import Matrix, Shape
from dslc.values.sparsity import prefers_sparse

COUNTING = "row numbers"  # the name of the node of seq(1, n)
_MAX_CRUMBS = 256  # pieces that indexed writes and rbind may leave, beyond one for each megabyte


class Unsuited(Exception):
    """The operands are not partitioned in a way that the rule can use."""


class Call(NamedTuple):
    partitioner: Partitioner
    op: Op
    operands: Sequence[Any]
    params: tuple[Any, ...]
    shape: Shape

    def by_rows(self, operand: Matrix, transposed: bool = False) -> Node:
        """The operand, or its transpose, of which each block takes its own rows."""
        storage = operand.storage
        if not isinstance(storage, PartitionedStorage):
            return self.partitioner.sent(operand, transposed)
        if storage.transposed != transposed:
            raise Unsuited
        return storage.node

    def whole(self, operand: Matrix, transposed: bool = False) -> Whole:
        if is_partitioned(operand):
            raise Unsuited
        return Whole(self.partitioner.sent(operand, transposed))

    def node(self, operands: Sequence[Node | Whole | float], **traits: Any) -> Node:
        """The op itself, on a block."""
        return Node(self.op.name, self.shape, steps.same_op, operands, (self.op, self.params), **traits)

    def each_block(self, operands: Sequence[Node | Whole | float], **traits: Any) -> Matrix:
        return self.partitioner.matrix(self.node(operands, **traits))

    def summed(self, partial: Node) -> Matrix:
        aggregate = Aggregate(partial, operator.add, partial.inputs[0].shape.rows)
        if prefers_sparse(self.shape, 0) and any(each.density < 1 for each in partial.inputs):
            return self.partitioner.at_once(aggregate)
        if not self.partitioner.fits(partial):
            raise self.partitioner.too_large(f"the {self.shape} result of {self.op.name} is made in one piece", partial)
        return self.partitioner.awaited(aggregate, self.shape)


Rule = Callable[[Call], Matrix]
RULES: dict[Op, Rule] = {}


def rule_of(*ops: Op) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def rule_for(op: Op) -> Rule | None:
    if home_of(op) is None:
        return None
    return _cell_op if isinstance(op, CellOp) or op.shape_rule is cell.broadcast else RULES.get(op)


def is_partitioned(operand: Operand) -> bool:
    return type(operand) is Matrix and isinstance(operand.storage, PartitionedStorage)


def is_transposed(operand: Operand) -> bool:
    return type(operand) is Matrix and isinstance(operand.storage, PartitionedStorage) and operand.storage.transposed


def _flipped(shape: Shape) -> Shape:
    return Shape(shape.cols, shape.rows)


def _turned(call: Call, matrix: Matrix) -> Matrix:
    return call.partitioner.session.apply(reorg.transpose, (matrix,))


@rule_of(reorg.transpose)
def _transpose(call: Call) -> Matrix:
    storage = call.operands[0].storage
    if not isinstance(storage, PartitionedStorage):
        raise Unsuited
    return partitioned_matrix(storage.node, not storage.transposed)


def _cell_op(call: Call) -> Matrix:
    if getattr(call.op, "per_channel", False):
        return call.each_block([call.by_rows(call.operands[0]), call.whole(call.operands[1])], costly=False)
    flip = any(map(is_transposed, call.operands))
    shape = _flipped(call.shape) if flip else call.shape
    operands: list[Node | Whole | float] = []
    for operand in call.operands:
        if type(operand) is not Matrix:
            operands.append(operand)
        elif operand.shape[flip] == shape.rows:
            operands.append(call.by_rows(operand, flip))
        else:
            operands.append(call.whole(operand, flip))
    is_costly, density = getattr(call.op, "costly", True), _density(call.op, operands, shape)
    result = call._replace(shape=shape).each_block(operands, costly=is_costly, density=density)
    return _turned(call, result) if flip else result


def _density(op: Op, operands: Sequence[Node | Whole | float], shape: Shape) -> float:
    """The result is taken to be sparse if it is 0 where its sparse operands are, given ones in the dense ones."""
    sparse = [each for each in operands if isinstance(each, Node) and each.shape == shape and each.density < 1]
    if not sparse:
        return 1.0
    probes = [np.float64(each not in sparse if isinstance(each, Node | Whole) else each) for each in operands]
    with np.errstate(all="ignore"):
        return 1.0 if op.kernel(np, *probes) != 0 else min(1.0, sum(each.density for each in sparse))


@rule_of(reduce.total, reduce.product, reduce.smallest, reduce.largest, reduce.mean, reduce.variance)
def _reduction(call: Call) -> Matrix:
    (operand,), (scope,), flip = call.operands, call.params, is_transposed(call.operands[0])
    if flip and scope.channels:
        raise Unsuited
    node = call.by_rows(operand, flip)
    if flip:
        scope = {reduce.EACH_ROW: reduce.EACH_COLUMN, reduce.EACH_COLUMN: reduce.EACH_ROW}.get(scope, scope)
    inner = call._replace(params=(scope,), shape=scope.result(node.shape))
    if scope == reduce.EACH_ROW:
        return _turned(call, inner.each_block([node])) if flip else inner.each_block([node])

    shape, divisor, row = call.shape, 1.0, slice(None)
    if call.op is reduce.variance:
        partial_node, merge = Node("variance", inner.shape, steps.moments, [node], (scope,)), steps.merge_moments
        divisor, row = reduce.degrees_of_freedom(node.shape, scope), slice(2, 3)
    elif isinstance(call.op, reduce.Reduction):
        partial_node, merge = inner.node([node]), partial(steps.fold, call.op.combine.name)
    else:
        partial_node, merge = inner._replace(op=reduce.total).node([node]), partial(steps.fold, "add")
        divisor = float(scope.count(node.shape))
    aggregate = Aggregate(partial_node, merge, node.shape.rows)
    return call.partitioner.awaited(aggregate, shape, lambda cells: cells[row].reshape(shape) / divisor)


@rule_of(linalg.matmul)
def _product(call: Call) -> Matrix:
    left, right = call.operands
    if is_transposed(right):  # small %*% t(X)
        operands = [call.by_rows(right, transposed=True), call.whole(left, transposed=True)]
        return _turned(call, call._replace(shape=_flipped(call.shape)).each_block(operands))
    if is_transposed(left) or (is_partitioned(right) and not is_partitioned(left)):
        operands = [call.by_rows(left, transposed=True), call.by_rows(right)]
        return call.summed(Node("cross product", call.shape, steps.cross_product, operands, (call.op,)))
    side = call.whole(right)
    tall = call.by_rows(left)
    return call.each_block([tall, side], density=min(1.0, tall.density * side.node.density * tall.shape.cols))


def _by_batch(*tall: bool) -> Rule:
    """For an op that treats each row by itself. Tells for each operand whether it has those rows."""

    def rule(call: Call) -> Matrix:
        pairs = zip(call.operands, tall, strict=True)
        return call.each_block([call.by_rows(each) if has_rows else call.whole(each) for each, has_rows in pairs])

    return rule


rule_of(selection.column_of_largest, selection.column_of_smallest, nn.max_pool, nn.avg_pool)(_by_batch(True))
rule_of(nn.conv2d)(_by_batch(True, False))
rule_of(nn.conv2d_backward_data)(_by_batch(False, True))
rule_of(nn.max_pool_backward)(_by_batch(True, True, True))


@rule_of(nn.avg_pool_backward)
def _avg_pool_backward(call: Call) -> Matrix:
    gradients = call.by_rows(call.operands[0])
    return call.partitioner.matrix(
        Node(call.op.name, call.shape, steps.avg_pool_backward, [gradients], call.params[1:])
    )


@rule_of(nn.conv2d_backward_filter)
def _filter_gradient(call: Call) -> Matrix:
    return call.summed(call.node([call.by_rows(each) for each in call.operands]))


@rule_of(selection.distinct_count)
def along_rows(call: Call) -> Matrix:
    if call.params not in ((scans.ACROSS,), (reduce.EACH_ROW,)):
        raise Unsuited
    return _by_batch(True)(call)


@rule_of(random.rand)
def _rand(call: Call) -> Matrix:
    return random_matrix(call.partitioner, *call.operands, *call.params)


@rule_of(poisson.seeded_poisson)
def _poisson(call: Call) -> Matrix:
    seed, mean, sparsity = call.operands
    return random_matrix(call.partitioner, seed, 0.0, 1.0, sparsity, call.shape, poisson.source(mean))


def random_matrix(
    partitioner: Partitioner, seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: Any
) -> Matrix:
    return partitioner.matrix(
        Node("rand", shape, steps.rand, (), (seed, low, high, sparsity, shape, pdf), density=sparsity)
    )


@rule_of(reorg.sequence)
def _sequence(call: Call) -> Matrix:
    name = COUNTING if list(call.operands) == [1, 1] else call.op.name
    return call.partitioner.matrix(Node(name, call.shape, steps.sequence, (), tuple(call.operands), costly=False))


@rule_of(unformed.densify)
def _densify(call: Call) -> Matrix:
    sparse = call.partitioner.from_cells(call.operands[0])
    return call.partitioner.matrix(Node(call.op.name, call.shape, steps.densify, [sparse], costly=False))


@rule_of(reorg.reshape)
def _reshape(call: Call) -> Matrix:
    (operand,) = call.operands
    if not is_partitioned(operand):
        raise Unsuited
    if call.shape == operand.shape:
        return partitioned_matrix(operand.storage.node, operand.storage.transposed)
    if operand.shape.is_vector and call.shape.is_vector:
        return _transpose(call)
    raise Unsuited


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


@rule_of(reorg.window)
def _window(call: Call) -> Matrix:
    operand, top, left = call.operands
    flip, shape = is_transposed(operand), call.shape
    if flip:
        top, left, shape = left, top, _flipped(shape)
    node, rows, partitioner = call.by_rows(operand, flip), range(top, top + shape.rows), call.partitioner
    size = estimated_bytes(shape, node.density, partitioner.cell_bytes)
    if len(rows) < node.shape.rows and not partitioner.session.outgrows(size):
        return partitioner.fetched(_columns(node, left, shape.cols), rows, flip)
    return partitioned_matrix(_columns(_rows(call, node, rows), left, shape.cols), flip)


@rule_of(reorg.insert)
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
    around = [range(top), range(bottom, node.shape.rows)]
    above, below = ([_rows(call, node, rows)] if rows else [] for rows in around)
    result = call.partitioner.matrix(_stacked(call, [*above, written, *below]))
    return _turned(call, result) if flip else result


@rule_of(reorg.join_rows, reorg.join_columns)
def _join(call: Call) -> Matrix:
    flip = any(map(is_transposed, call.operands))
    parts = [call.by_rows(operand, flip) for operand in call.operands if operand.shape.cells]
    if (call.op is reorg.join_rows) != flip:
        result = call.partitioner.matrix(_stacked(call, parts))
    else:
        inner = call._replace(op=reorg.join_columns, shape=_flipped(call.shape) if flip else call.shape)
        density = sum(part.density * part.shape.cols for part in parts) / inner.shape.cols
        result = inner.each_block(parts, costly=False, density=density)
    return _turned(call, result) if flip else result


@rule_of(tables.contingency)
def _table(call: Call) -> Matrix:
    flip, partitioner = any(map(is_transposed, call.operands)), call.partitioner
    if not flip and (width := _width_of_indicators(call)):
        shape = Shape(call.operands[0].shape.rows, width)
        operands = [call.by_rows(each) if type(each) is Matrix else each for each in call.operands[1:]]
        return partitioner.matrix(Node("table", shape, steps.one_per_row, operands, (width,), density=1 / width))
    operands = [call.by_rows(each, flip) if type(each) is Matrix else each for each in call.operands]
    size = Shape(*(side or 1000 for side in call.params))  # a guess, which only decides where the tables are added up
    counts = Node("table", size, steps.table, operands, (call.params,))
    aggregate = Aggregate(counts, steps.add_tables, counts.inputs[0].shape.rows)
    return partitioner.at_once(aggregate)


def _counts_rows(call: Call, column: Matrix) -> bool:
    if is_partitioned(column):
        return call.by_rows(column).name == COUNTING
    numbers = call.partitioner.session.peek(column).ravel()
    return bool(numbers[0] == 1 and (np.diff(numbers) == 1).all())


def _width_of_indicators(call: Call) -> int | None:
    """The columns of `table(seq(1, n), positions)`, which stays partitioned. None for any other table."""
    (down, across, weights), (height, width), session = call.operands, call.params, call.partitioner.session
    if type(down) is not Matrix or type(across) is not Matrix or down.shape.cols != 1:
        return None
    if height not in (None, down.shape.rows) or not _counts_rows(call, down):
        return None
    names = (selection.column_of_largest.name, selection.column_of_smallest.name)
    if height and width and is_partitioned(across) and call.by_rows(across).name in names:
        return width
    low, high = (session.apply(op, (across,), (reduce.ALL,)) for op in (reduce.smallest, reduce.largest))
    total = session.apply(reduce.total, (weights,), (reduce.ALL,)) if type(weights) is Matrix else None
    first, last = (tables.whole_numbers(session.peek(each)).item() for each in (low, high))
    if first != first or np.isnan(weights if total is None else session.peek(total).item()):
        return None  # triples with a NaN are dropped, which may shrink the table
    tables.check_positions(np.array([first, last]), "table: the second argument")
    return int(last) if width is None else width
