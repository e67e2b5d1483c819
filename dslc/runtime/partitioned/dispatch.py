"""Where the session turns when an operand is partitioned, or when recorded work would outgrow the memory."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dslc.base.errors import ScriptError
from dslc.hops.node import Hop, Work, graph_of, in_order, matrix_input
from dslc.lops.plan import Lop
from dslc.lops.planner import make_plan
from dslc.ops import reorg
from dslc.ops.op import PARTITIONED, Op
from dslc.runtime.base_session import Operand
from dslc.runtime.origins import failure_of
from dslc.runtime.partitioned import indexing, tall  # noqa: F401  (they register rules)
from dslc.runtime.partitioned.calls import Call, Unsuited, is_partitioned, is_transposed
from dslc.runtime.partitioned.nodes import AwaitedStorage, PartitionedStorage, estimated_bytes
from dslc.runtime.partitioned.partitioner import Partitioner
from dslc.runtime.partitioned.rules import random_matrix, rule_for
from dslc.runtime.replay import replay
from dslc.values.matrix import ONE_CELL, Matrix, Shape, Storage, constant_matrix

_MAX_VERDICTS = 100


def apply_partitioned(partitioner: Partitioner, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Any:
    """Takes ops with and without a shape rule. With no rule that suits, the operands are collected, smallest first."""
    session = partitioner.session
    shapes = [each.shape if type(each) is Matrix else ONE_CELL for each in operands]
    shape = op.shape_rule(*shapes, *params) if op.shape_rule else ONE_CELL
    matrices = _computed(partitioner, operands)
    if remote := [matrix for matrix in matrices if is_partitioned(matrix)]:
        if not shape.cells:
            return constant_matrix(shape, 0.0)
        if (result := _by_rule(partitioner, op, operands, params, shape)) is not None:
            return result
        if op.expansion and PARTITIONED not in op.kernels:
            return op.expansion(session.apply, *operands, *params)
        partitioner.collect(min(remote, key=_size), op.name)
    return session.apply(op, operands, params) if op.shape_rule else session.evaluate(op, operands, params)


def _size(matrix: Matrix) -> int:
    assert isinstance(matrix.storage, PartitionedStorage)
    return matrix.storage.node.size(8)


def _computed(partitioner: Partitioner, operands: Sequence[Operand]) -> list[Matrix]:
    """The matrices among the operands, none of which is then recorded or awaited."""
    matrices = [operand for operand in operands if type(operand) is Matrix]
    for matrix in matrices:
        if type(storage := partitioner.session.storage(matrix)) is AwaitedStorage and storage.is_partitioned:
            partitioner.settle()
    return matrices


def _by_rule(
    partitioner: Partitioner, op: Op, operands: Sequence[Operand], params: tuple[Any, ...], shape: Shape
) -> Any:
    if (rule := rule_for(op)) is None:
        return None
    with suppress(Unsuited):
        described = ", ".join(map(_described, operands)) if partitioner.session.config.explain else ""
        result = rule(Call(partitioner, op, operands, params, shape))
        if partitioner.session.config.explain:
            results = ", ".join(map(_described, result if isinstance(result, tuple) else [result]))
            partitioner.explain(f"{op.name}({described}) gives {results}")
        return result
    return None


def _described(operand: Operand) -> str:
    if type(operand) is not Matrix:
        return "number"
    if not is_partitioned(operand):
        return str(operand.shape)
    return f"{operand.shape} by {'columns' if is_transposed(operand) else 'rows'}"


def partitioned_rand(
    partitioner: Partitioner, seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: Any
) -> Matrix:
    partitioner.require_room(f"a {shape} matrix", estimated_bytes(shape, sparsity, partitioner.cell_bytes))
    partitioner.explain(f"rand gives {shape} by rows")
    return random_matrix(partitioner, seed, low, high, sparsity, shape, pdf)


def take_over(
    partitioner: Partitioner, work: Work, inputs: dict[int, Any], places: dict[int, str]
) -> list[Storage] | None:
    """The results of recorded work, or None if it can run here.

    The plan decides, since a matrix that it fuses away or never forms needs no memory.
    """
    if partitioner.place is not None:
        return None  # what is left of work that is being taken over
    if work not in partitioner.verdicts:
        if len(partitioner.verdicts) >= _MAX_VERDICTS:
            partitioner.verdicts.clear()
        partitioner.verdicts[work] = _stores_too_much(partitioner, work)
    if not partitioner.verdicts[work]:
        return None
    try:
        return [partitioner.session.storage(each) for each in _replayed(partitioner, work, inputs, places)]
    finally:
        partitioner.place = None


def _stores_too_much(partitioner: Partitioner, work: Work) -> bool:
    if not any(partitioner.takes(hop.shape) for hop in in_order(graph_of(work.entries, work.wanted))):
        return False
    plan = make_plan(work, partitioner.session.config, use_gpu=False)
    lops = [each for each in plan.instructions if isinstance(each, Lop)]
    return any(partitioner.takes(hop.shape) for lop in lops for hop in lop.results if not hop.op.view)


def _replayed(partitioner: Partitioner, work: Work, inputs: dict[int, Any], places: dict[int, str]) -> list[Matrix]:
    outputs = graph_of(work.entries, work.wanted)

    def compute(hop: Hop, operands: list[Any], _: bool) -> Matrix:
        partitioner.place = places.get(hop.origin, "")
        return _value(partitioner, hop, operands, hop in outputs)

    return replay(outputs, in_order(outputs), inputs, compute)


def _value(partitioner: Partitioner, hop: Hop, operands: list[Any], is_wanted: bool) -> Matrix:
    if hop.op is matrix_input:
        operands[0].owned = False
        return Matrix(hop.shape, operands[0])
    if hop.op is reorg.fill:
        constant = constant_matrix(hop.shape, operands[0])
        is_vast = partitioner.session.outgrows(hop.shape.cells * partitioner.cell_bytes)
        return partitioner.matrix(partitioner.sent(constant)) if is_vast else constant
    if partitioner.takes(hop.shape):
        if is_wanted:
            try:
                size = hop.shape.cells * partitioner.cell_bytes
                partitioner.require_room(f"the {hop.shape} result of {hop.op.name}", size)
            except ScriptError as error:
                raise failure_of([hop], error) from None
        matrices = _computed(partitioner, operands)
        if not any(isinstance(matrix.storage, PartitionedStorage) for matrix in matrices):
            result = _by_rule(partitioner, hop.op, operands, hop.params, hop.shape)
            if result is not None:
                return result
    return partitioner.session.apply(hop.op, operands, hop.params)
