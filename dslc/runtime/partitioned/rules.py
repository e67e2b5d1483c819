"""The rules for cell ops, aggregates, products, tables, layers and generated matrices."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from dslc.ops import (
    absence,
    cell,
    depthwise,
    linalg,
    nn,
    poisson,
    random,
    reduce,
    reorg,
    scaled,
    scans,
    selection,
    tables,
    top_k,
)
from dslc.ops.cell import CellOp
from dslc.ops.op import PARTITIONED, Op, kernel_for
from dslc.runtime.partitioned import steps
from dslc.runtime.partitioned.calls import Call, Rule, Unsuited, is_partitioned, is_transposed
from dslc.runtime.partitioned.nodes import Aggregate, Node, PartitionedStorage, Whole, flipped, partitioned_matrix
from dslc.runtime.partitioned.partitioner import Partitioner
from dslc.runtime.partitioned.passes import block_bytes
from dslc.runtime.partitioned.tasks import Cells, cells_of, home_of
from dslc.runtime.sparse import unformed
from dslc.values.matrix import Matrix, Shape

_COUNTING = "row numbers"  # the name of the node of seq(1, n)
_BAND_BLOCKS = 2  # the size of a band of picked rows
_TABLE_SIDE = 1000  # a guess, which only decides where the tables of the blocks are added up


def rule_for(op: Op) -> Rule | None:
    if home_of(op) is None:
        return None
    return _cell_op if isinstance(op, CellOp) or op.shape_rule is cell.broadcast else op.kernels.get(PARTITIONED)


@kernel_for(PARTITIONED, reorg.transpose)
def _transpose(call: Call) -> Matrix:
    storage = call.operands[0].storage
    if not isinstance(storage, PartitionedStorage):
        raise Unsuited
    return partitioned_matrix(storage.node, not storage.transposed)


def _cell_op(call: Call) -> Matrix:
    flip = any(map(is_transposed, call.operands))
    shape = flipped(call.shape) if flip else call.shape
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
    return call.turned(result) if flip else result


def _density(op: Op, operands: Sequence[Node | Whole | float], shape: Shape) -> float:
    """The result is taken to be sparse if it is 0 where its sparse operands are, given ones in the dense ones."""
    sparse = [each for each in operands if isinstance(each, Node) and each.shape == shape and each.density < 1]
    if not sparse:
        return 1.0
    probes = [np.float64(each not in sparse if isinstance(each, Node | Whole) else each) for each in operands]
    with np.errstate(all="ignore"):
        return 1.0 if op.kernel(np, *probes) != 0 else min(1.0, sum(each.density for each in sparse))


@kernel_for(PARTITIONED, reduce.total, reduce.product, reduce.smallest, reduce.largest, reduce.mean, reduce.variance)
def _reduction(call: Call) -> Matrix:
    (operand,), (scope,) = call.operands, call.params
    flip = is_transposed(operand)
    if scope.spread and (flip or scope.spread.after.rows):
        raise Unsuited
    node = call.by_rows(operand, flip)
    if flip:
        scope = {reduce.EACH_ROW: reduce.EACH_COLUMN, reduce.EACH_COLUMN: reduce.EACH_ROW}.get(scope, scope)
    inner = call._replace(params=(scope,), shape=scope.result(node.shape))
    if scope == reduce.EACH_ROW:
        return call.turned(inner.each_block([node])) if flip else inner.each_block([node])

    shape, divisor, row = call.shape, 1.0, slice(None)
    if call.op is reduce.product:
        factors = Node("prod", inner.shape, steps.scaled_product, [node], (scope,))
        aggregate = Aggregate(factors, steps.merge_scaled, node.shape.rows)
        return call.partitioner.awaited(aggregate, shape, lambda parts: scaled.unscaled(np, *parts).reshape(shape))
    if call.op is reduce.variance:
        partial_node, merge = Node("variance", inner.shape, steps.moments, [node], (scope,)), steps.merge_moments
        divisor, row = reduce.degrees_of_freedom(node.shape, scope), slice(2, 3)
    elif isinstance(call.op, reduce.Reduction):
        partial_node, merge = inner.node([node]), partial(steps.fold, call.op.combine.name)
    else:
        partial_node, merge = inner._replace(op=reduce.total).node([node]), partial(steps.fold, "add")
        divisor = float(scope.count(node.shape))
    aggregate = Aggregate(partial_node, merge, node.shape.rows)
    return call.partitioner.awaited(aggregate, shape, lambda cells: cells[row].reshape(shape) / float(divisor))


@kernel_for(PARTITIONED, linalg.matmul)
def _product(call: Call) -> Matrix:
    left, right = call.operands
    return multiplied(call, left, right, (left.absent_zeros, right.absent_zeros))


@kernel_for(PARTITIONED, absence.mend_product)
def _mended_product(call: Call) -> Matrix:
    """The blocks see to absent cells as they multiply, so the plain product is not needed."""
    _, left, right = call.operands
    return multiplied(call._replace(op=linalg.matmul), left, right, call.params[0])


def multiplied(call: Call, left: Any, right: Any, absent: tuple[bool, bool]) -> Matrix:
    operands: list[Node | Whole]
    name, partitioner = call.op.name, call.partitioner
    if is_transposed(right):  # small %*% t(X)
        operands = [call.by_rows(right, transposed=True), call.whole(left, transposed=True)]
        return call.turned(
            partitioner.matrix(Node(name, flipped(call.shape), steps.product, operands, (absent[::-1],)))
        )
    if is_transposed(left) or (is_partitioned(right) and not is_partitioned(left)):
        if left.storage.sparse is not None and partitioner.takes(call.shape):
            return _picked_rows(call, left.storage.sparse, call.by_rows(right), absent)
        operands = [call.by_rows(left, transposed=True), call.by_rows(right)]
        return call.summed(Node("cross product", call.shape, steps.cross_product, operands, (absent,)))
    side = call.whole(right)
    tall = call.by_rows(left)
    density = min(1.0, tall.density * side.node.density * tall.shape.cols)
    return partitioner.matrix(Node(name, call.shape, steps.product, [tall, side], (absent,), density=density))


def _picked_rows(call: Call, picks: Cells, node: Node, absent: tuple[bool, bool]) -> Matrix:
    """A large `P %*% X` with a sparse P, which is how scripts shuffle and sample. Each pass makes a band of it."""
    partitioner, (rows, cols) = call.partitioner, call.shape
    partitioner.stored(node)
    height = max(1, _BAND_BLOCKS * block_bytes(partitioner.session.config.memory) // (cols * partitioner.cell_bytes))

    def bands() -> Iterator[Cells]:
        session = partitioner.session
        for top in range(0, rows, height):
            band = partitioner.from_cells(picks[top : top + height].T.tocsr())
            part = Node("cross product", Shape(band.shape.cols, cols), steps.cross_product, [band, node], (absent,))
            yield cells_of(session, partitioner.at_once(Aggregate(part, operator.add, node.shape.rows)))

    return partitioner.matrix(partitioner.from_bands(call.op.name, bands()))


def _by_batch(*tall: bool) -> Rule:
    """For an op that treats each row by itself. Tells for each operand whether it has those rows."""

    def rule(call: Call) -> Matrix:
        pairs = zip(call.operands, tall, strict=True)
        return call.each_block([call.by_rows(each) if has_rows else call.whole(each) for each, has_rows in pairs])

    return rule


kernel_for(PARTITIONED, selection.column_of_largest, selection.column_of_smallest, nn.max_pool, nn.avg_pool)(
    _by_batch(True)
)
kernel_for(PARTITIONED, top_k.top_columns)(_by_batch(True))
kernel_for(PARTITIONED, top_k.take_in_rows)(_by_batch(True, True))
kernel_for(PARTITIONED, nn.conv2d, depthwise.depthwise)(_by_batch(True, False))
kernel_for(PARTITIONED, nn.conv2d_backward_data, depthwise.depthwise_backward_data)(_by_batch(False, True))
kernel_for(PARTITIONED, nn.max_pool_backward)(_by_batch(True, True, True))


@kernel_for(PARTITIONED, nn.avg_pool_backward)
def _avg_pool_backward(call: Call) -> Matrix:
    gradients = call.by_rows(call.operands[0])
    return call.partitioner.matrix(
        Node(call.op.name, call.shape, steps.avg_pool_backward, [gradients], call.params[1:])
    )


@kernel_for(PARTITIONED, nn.conv2d_backward_filter, depthwise.depthwise_backward_filter)
def _filter_gradient(call: Call) -> Matrix:
    return call.summed(call.node([call.by_rows(each) for each in call.operands]))


@kernel_for(PARTITIONED, selection.distinct_count)
def along_rows(call: Call) -> Matrix:
    if call.params not in ((scans.ACROSS,), (reduce.EACH_ROW,)):
        raise Unsuited
    return _by_batch(True)(call)


@kernel_for(PARTITIONED, random.rand)
def _rand(call: Call) -> Matrix:
    return random_matrix(call.partitioner, *call.operands, *call.params)


@kernel_for(PARTITIONED, poisson.seeded_poisson)
def _poisson(call: Call) -> Matrix:
    seed, mean, sparsity = call.operands
    return random_matrix(call.partitioner, seed, 0.0, 1.0, sparsity, call.shape, poisson.source(mean))


def random_matrix(
    partitioner: Partitioner, seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: Any
) -> Matrix:
    return partitioner.matrix(
        Node("rand", shape, steps.rand, (), (seed, low, high, sparsity, shape, pdf), density=sparsity)
    )


@kernel_for(PARTITIONED, reorg.sequence)
def _sequence(call: Call) -> Matrix:
    name = _COUNTING if list(call.operands) == [1, 1] else call.op.name
    return call.partitioner.matrix(Node(name, call.shape, steps.sequence, (), tuple(call.operands), costly=False))


@kernel_for(PARTITIONED, unformed.densify)
def _densify(call: Call) -> Matrix:
    sparse = call.partitioner.from_cells(call.operands[0])
    return call.partitioner.matrix(Node(call.op.name, call.shape, steps.densify, [sparse], costly=False))


@kernel_for(PARTITIONED, reorg.reshape)
def _reshape(call: Call) -> Matrix:
    (operand,) = call.operands
    if not is_partitioned(operand):
        raise Unsuited
    if call.shape == operand.shape:
        return partitioned_matrix(operand.storage.node, operand.storage.transposed)
    if operand.shape.is_vector and call.shape.is_vector:
        return _transpose(call)
    raise Unsuited


@kernel_for(PARTITIONED, tables.contingency)
def _table(call: Call) -> Matrix:
    flip, partitioner = any(map(is_transposed, call.operands)), call.partitioner
    if not flip and (width := _width_of_indicators(call)):
        shape = Shape(call.operands[0].shape.rows, width)
        operands = [call.by_rows(each) if type(each) is Matrix else each for each in call.operands[1:]]
        return partitioner.matrix(Node("table", shape, steps.one_per_row, operands, (width,), density=1 / width))
    operands = [call.by_rows(each, flip) if type(each) is Matrix else each for each in call.operands]
    size = Shape(*(side or _TABLE_SIDE for side in call.params))
    counts = Node("table", size, steps.table, operands, (call.params,))
    aggregate = Aggregate(counts, steps.add_tables, counts.inputs[0].shape.rows)
    return partitioner.at_once(aggregate)


def _counts_rows(call: Call, column: Matrix) -> bool:
    if is_partitioned(column):
        return call.by_rows(column).name == _COUNTING
    numbers = call.partitioner.session.peek(column).ravel()
    return bool(numbers[0] == 1 and (np.diff(numbers) == 1).all())


def _width_of_indicators(call: Call) -> int | None:
    """The columns of `table(seq(1, n), positions)`, which stays partitioned. None for any other table."""
    (down, across, weights), (height, width) = call.operands, call.params
    if type(down) is not Matrix or type(across) is not Matrix or down.shape.cols != 1:
        return None
    if height not in (None, down.shape.rows) or not _counts_rows(call, down):
        return None
    names = (selection.column_of_largest.name, selection.column_of_smallest.name)
    if height and width and is_partitioned(across) and call.by_rows(across).name in names:
        return width  # these positions need no pass to check them
    session = call.partitioner.session
    low, high = (session.apply(op, (across,), (reduce.ALL,)) for op in (reduce.smallest, reduce.largest))
    total = session.apply(reduce.total, (weights,), (reduce.ALL,)) if type(weights) is Matrix else None
    first, last = (tables.whole_numbers(session.peek(each)).item() for each in (low, high))
    if np.isnan(first) or np.isnan(weights if total is None else session.peek(total).item()):
        return None  # triples with a NaN are dropped, which may shrink the table
    tables.check_positions(np.array([first, last]), "table: the second argument")
    return int(last) if width is None else width
