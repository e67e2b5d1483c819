"""What a rule is: how one op runs on partitioned operands."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dslc.ops import reorg
from dslc.ops.op import Op
from dslc.runtime.base_session import Operand
from dslc.runtime.partitioned import steps
from dslc.runtime.partitioned.nodes import Aggregate, Node, PartitionedStorage, Whole
from dslc.runtime.partitioned.partitioner import Partitioner
from dslc.values.matrix import Matrix, Shape
from dslc.values.sparsity import prefers_sparse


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

    def turned(self, matrix: Matrix) -> Matrix:
        return self.partitioner.session.apply(reorg.transpose, (matrix,))

    def summed(self, partial: Node) -> Matrix:
        """The sum of what the node's step gives for each block."""
        aggregate = Aggregate(partial, operator.add, partial.inputs[0].shape.rows)
        if prefers_sparse(self.shape, 0) and any(each.density < 1 for each in partial.inputs):
            return self.partitioner.at_once(aggregate)
        if not self.partitioner.fits(partial):
            raise self.partitioner.too_large(f"the {self.shape} result of {self.op.name} is made in one piece", partial)
        return self.partitioner.awaited(aggregate, self.shape)


Rule = Callable[[Call], Matrix]


def is_partitioned(operand: Operand) -> bool:
    return type(operand) is Matrix and isinstance(operand.storage, PartitionedStorage)


def is_transposed(operand: Operand) -> bool:
    return type(operand) is Matrix and isinstance(operand.storage, PartitionedStorage) and operand.storage.transposed
