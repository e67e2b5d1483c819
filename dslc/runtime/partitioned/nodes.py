"""A partitioned matrix is a node: stored blocks of rows, or a step that makes any range of rows from other nodes."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple
from weakref import WeakSet

from dslc.runtime.partitioned.tasks import Cells, Piece
from dslc.values.matrix import Array, Matrix, Shape, Storage
from dslc.values.sparsity import prefers_sparse


class Blocks:
    """The stored rows of a matrix, from the top."""

    def __init__(self, pieces: Iterable[Piece], depth: int = 0, files: frozenset[object] = frozenset()) -> None:
        self.pieces = [piece for piece in pieces if piece.stop > piece.start]
        self.edges = [0, *itertools.accumulate(piece.stop - piece.start for piece in self.pieces)]
        self.depth = depth  # how many passes it would take to make lost blocks again
        self.files = files  # keeps the files that those passes read

    def covering(self, rows: range) -> list[Piece]:
        first, last = bisect.bisect_right(self.edges, rows.start) - 1, bisect.bisect_left(self.edges, rows.stop)
        return [
            piece._replace(
                start=piece.start + max(rows.start - top, 0), stop=min(piece.stop, piece.start + rows.stop - top)
            )
            for piece, top in zip(self.pieces[first:last], self.edges[first:last], strict=True)
        ]

    def sliced(self, rows: range) -> Blocks:
        return Blocks(self.covering(rows) if rows else [], self.depth, self.files)

    @staticmethod
    def joined(parts: Sequence[Blocks]) -> Blocks:
        pieces = (piece for part in parts for piece in part.pieces)
        return Blocks(pieces, max(part.depth for part in parts), frozenset().union(*(part.files for part in parts)))


class Whole(NamedTuple):
    """An operand that every block gets in full."""

    node: Node


class Node:
    def __init__(
        self,
        name: str,
        shape: Shape,
        function: Callable[..., Matrix] | None = None,
        operands: Sequence[Node | Whole | float] = (),
        arguments: tuple[Any, ...] = (),
        *,
        density: float = 1.0,
        costly: bool = True,
        blocks: Blocks | None = None,
    ) -> None:
        self.name = name
        self.shape = shape
        self.function, self.operands, self.arguments = function, tuple(operands), arguments
        self.density = density  # an estimate of the share of cells that are not zero
        self.costly = costly  # worth storing rather than computing twice
        self.blocks = blocks
        self.holders: WeakSet[Storage] = WeakSet()  # empty once the script can no longer see it
        self.unstored: int = 0 if blocks else 1 + sum(each.unstored for each in self.inputs)  # steps, at most

    @property
    def inputs(self) -> list[Node]:
        """The operands that a block takes its own rows of."""
        return [operand for operand in self.operands if isinstance(operand, Node)]

    def size(self, cell_bytes: int) -> int:
        return estimated_bytes(self.shape, self.density, cell_bytes)

    def store(self, blocks: Blocks) -> None:
        self.blocks, self.function, self.operands, self.arguments, self.unstored = blocks, None, (), (), 0


def estimated_bytes(shape: Shape, density: float, cell_bytes: int) -> int:
    if prefers_sparse(shape, density * shape.cells):
        return int(density * shape.cells * (cell_bytes + 4)) + 4 * shape.rows
    return shape.cells * cell_bytes


class PartitionedStorage(Storage):
    """The rows of a node, or their transpose."""

    __slots__ = ("node", "transposed")
    is_partitioned = True

    def __init__(self, node: Node, transposed: bool) -> None:
        super().__init__()
        self.node, self.transposed = node, transposed
        node.holders.add(self)

    @property
    def density(self) -> float:
        return self.node.density


def flipped(shape: Shape) -> Shape:
    return Shape(shape.cols, shape.rows)


def partitioned_matrix(node: Node, transposed: bool = False) -> Matrix:
    return Matrix(flipped(node.shape) if transposed else node.shape, PartitionedStorage(node, transposed))


class Aggregate(NamedTuple):
    """A small result to which every block contributes."""

    partial: Node  # its step gives a block's contribution
    merge: Callable[[Cells, Cells], Cells]
    rows: int  # of the operands


class AwaitedStorage(Storage):
    """A dense aggregate that is put off, so that others can share its pass. It then becomes an ordinary storage."""

    __slots__ = ("aggregate", "finish", "is_partitioned")

    def __init__(self, aggregate: Aggregate, finish: Callable[[Array], Array]) -> None:
        super().__init__()
        self.aggregate: Aggregate | None = aggregate
        self.finish = finish
        self.is_partitioned = True

    def arrive(self, cells: Array) -> None:
        self.host, self.aggregate, self.is_partitioned = cells, None, False
