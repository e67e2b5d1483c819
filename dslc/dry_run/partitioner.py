"""Partitioned matrices without data or workers, for `dslc explain --memory`. The rules and passes are the real ones."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from dslc.dry_run.absent import NeedsData, absent_matrix
from dslc.runtime.partitioned.nodes import Aggregate, AwaitedStorage, Blocks, Node
from dslc.runtime.partitioned.partitioner import Partitioner
from dslc.runtime.partitioned.passes import Pass, block_bytes
from dslc.runtime.partitioned.tasks import Cells, Piece
from dslc.runtime.session import Session
from dslc.values.matrix import Array, Matrix, Shape


class DryPartitioner(Partitioner):
    def __init__(self, session: Session, listener: Callable[[str], None]) -> None:
        super().__init__(session)
        self._listener = listener
        self._handles: weakref.WeakKeyDictionary[AwaitedStorage, weakref.ref[Matrix]] = weakref.WeakKeyDictionary()

    def tell(self, line: str) -> None:
        self._listener(line)

    def require_room(self, what: str, size: int) -> None:
        """The run may be meant for another machine."""

    def read(self, shape: Shape) -> Matrix:
        self.explain(f"read gives {shape} by rows")
        return self.matrix(self._absent("read", shape))

    def _absent(self, name: str, shape: Shape) -> Node:
        size = max(shape.cells * self.cell_bytes, 1)
        height = max(1, shape.rows * block_bytes(self.session.config.memory, size) // size)
        pieces = [Piece(None, 0, 0, min(height, shape.rows - top)) for top in range(0, shape.rows, height)]
        return Node(name, shape, blocks=Blocks(pieces))

    def send(self, matrix: Matrix, transposed: bool) -> Node:
        return self._absent("sent", Shape(*matrix.shape[::-1]) if transposed else matrix.shape)

    def awaited(self, aggregate: Aggregate, shape: Shape, finish: Callable[[Array], Array] = np.asarray) -> Matrix:
        matrix = super().awaited(aggregate, shape, finish)
        assert isinstance(matrix.storage, AwaitedStorage)
        self._handles[matrix.storage] = weakref.ref(matrix)
        return matrix

    def deliver(self, storage: AwaitedStorage, cells: Cells) -> None:
        if matrix := self._handles[storage]():
            matrix.storage = absent_matrix(matrix.shape).storage

    def run(self, plan: Pass, aggregates: Sequence[Aggregate] = ()) -> Sequence[Cells]:
        for member, node in enumerate(plan.tall):
            node.store(plan.blocks([None] * len(plan.bounds), member))
        return [None] * len(aggregates)

    def fetched(self, node: Node, rows: range, transposed: bool = False) -> Matrix:
        self.plan(rows, [node], fetches=True)
        return absent_matrix(Shape(node.shape.cols, len(rows)) if transposed else Shape(len(rows), node.shape.cols))

    def unmerged(self, plan: Pass) -> NoReturn:
        raise NeedsData
