"""Moves matrices between the driver and the workers, and decides when passes run and what they store."""

from __future__ import annotations

import shutil
import tempfile
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dslc.backends.cluster.address import LOCAL
from dslc.backends.cluster.connection import Future
from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.base.memory import byte_count, free_bytes
from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Work
from dslc.runtime.base_session import BaseSession
from dslc.runtime.partitioned import tasks
from dslc.runtime.partitioned.nodes import (
    Aggregate,
    AwaitedStorage,
    Blocks,
    Node,
    PartitionedStorage,
    flipped,
    partitioned_matrix,
)
from dslc.runtime.partitioned.passes import Pass, block_bytes, is_future, worth_storing
from dslc.runtime.partitioned.tasks import Bundle, Cells, Piece
from dslc.values.matrix import Array, Matrix, Shape, Storage

_MAX_UNSTORED = 100  # steps behind one node
_MAX_AWAITED = 32
_INLINE_BYTES = 32 << 10  # a smaller operand travels with each task
_DISK_SHARE = 0.9  # of what is free, so that other programs can still write


class _Folder:
    """Files that last while any blocks need them."""

    def __init__(self, parent: Path) -> None:
        self.path = Path(tempfile.mkdtemp(dir=parent))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class Partitioner:
    def __init__(self, session: BaseSession) -> None:
        self.session = session
        self.cell_bytes = session.dtype.itemsize
        self.place: str | None = None  # of recorded work that is being taken over
        self.verdicts: dict[Work, bool] = {}  # whether recorded work outgrows the memory
        self._heights: set[int] = set()  # of the matrices that did not fit
        self._awaited: list[weakref.ref[AwaitedStorage]] = []
        self._sent: weakref.WeakKeyDictionary[Storage, dict[bool, Node]] = weakref.WeakKeyDictionary()

    def explain(self, text: str) -> None:
        if self.session.config.explain:
            self.tell(f"partitioned: {text}  {self.place or self.session.current_place()}".rstrip())

    def tell(self, line: str) -> None:
        self.session.note_once(line)

    def require_room(self, what: str, size: int) -> None:
        """For a matrix that is about to be partitioned."""
        if self.session.config.cluster in (None, LOCAL):
            folder = tempfile.gettempdir()
            if size > (free := shutil.disk_usage(folder).free) * _DISK_SHARE:
                raise ScriptError(
                    f"not enough memory for {what}: it needs {byte_count(size)}, "
                    f"and even the disk of {folder} has only {byte_count(free)} free",
                    "set TMPDIR to a folder on a larger disk, or name a cluster with --cluster",
                )
        optional_module("distributed", "cluster", f"not enough memory for {what}; partitioning it")

    def fits(self, node: Node) -> bool:
        return not self.session.outgrows(node.size(self.cell_bytes))

    def takes(self, shape: Shape) -> bool:
        """Whether a dense result is made on the workers, though its operands are not there.

        One that is as tall as the data is likely to meet it, and a few of those would fill the driver.
        """
        size = shape.cells * self.cell_bytes
        is_companion = shape.rows in self._heights and size > block_bytes(self.session.config.memory)
        return is_companion or self.session.outgrows(size)

    def matrix(self, node: Node) -> Matrix:
        result = partitioned_matrix(node)
        if node.shape.rows not in self._heights and not self.fits(node):
            self._heights.add(node.shape.rows)
            self.verdicts.clear()
        if node.unstored > _MAX_UNSTORED:  # a loop that never asks for a value must not pile up steps without end
            self.stored(node)
        return result

    def sent(self, matrix: Matrix, transposed: bool = False) -> Node:
        """A matrix of the driver's, or its transpose, as a node. It is sent once however often it is asked for."""
        storage = self.session.storage(matrix)
        shape = flipped(matrix.shape) if transposed else matrix.shape
        if storage.constant is not None:
            blocks = Blocks([Piece(float(storage.constant), 0, 0, shape.rows)])
            return Node("constant", shape, density=float(storage.constant != 0), blocks=blocks)
        known = {} if storage.owned else self._sent.get(storage, {})  # owned cells may have been overwritten
        if transposed not in known:
            known[transposed] = self.send(matrix, transposed)
            self._sent[storage] = known
        return known[transposed]

    def send(self, matrix: Matrix, transposed: bool) -> Node:
        cells = tasks.cells_of(self.session, matrix)
        if transposed:
            cells = cells.T if isinstance(cells, np.ndarray) else cells.T.tocsr()
        return self.from_cells(cells)

    def from_cells(self, cells: Cells) -> Node:
        size, shape = tasks.bytes_of(cells), Shape(*map(int, cells.shape))
        if size <= _INLINE_BYTES:
            blocks = Blocks([Piece(Bundle(cells), 0, 0, shape.rows)])
            return Node("sent", shape, density=_non_zeros(cells) / max(shape.cells, 1), blocks=blocks)
        height = max(1, shape.rows * block_bytes(self.session.config.memory) // size)
        return self.from_bands("sent", (cells[top : top + height] for top in range(0, shape.rows, height)))

    def from_bands(self, name: str, bands: Iterable[Cells]) -> Node:
        """Takes one band of rows at a time. Each goes to a file that all workers see, or else to the scheduler."""
        from dslc.backends.cluster.spill import spill

        cluster = self.session.cluster
        folder = cluster.folder and _Folder(cluster.folder)
        pieces, non_zeros, cols = [], 0, 0
        for number, band in enumerate(bands):
            cells = band.astype(self.session.dtype, copy=False)
            is_strided = isinstance(cells, np.ndarray) and not cells.flags.forc
            bundle = Bundle(np.ascontiguousarray(cells) if is_strided else cells)
            try:
                source = spill(bundle, folder.path / str(number)) if folder else cluster.share(bundle)
            except OSError as error:
                hint = "set TMPDIR to a folder on a larger disk"
                raise ScriptError(f"cannot keep blocks in {cluster.folder}: {error.strerror}", hint) from None
            pieces.append(Piece(source, 0, 0, int(band.shape[0])))
            non_zeros, cols = non_zeros + _non_zeros(band), int(band.shape[1])
        blocks = Blocks(pieces, 0, frozenset([folder]))
        shape = Shape(blocks.edges[-1], cols)
        return Node(name, shape, density=non_zeros / max(shape.cells, 1), blocks=blocks)

    def awaited(self, aggregate: Aggregate, shape: Shape, finish: Callable[[Array], Array] = np.asarray) -> Matrix:
        if len(self._awaited) >= _MAX_AWAITED:
            self.settle()
        storage = AwaitedStorage(aggregate, finish)
        self._awaited.append(weakref.ref(storage))
        return Matrix(shape, storage)

    def settle(self) -> None:
        """Compute the aggregates that the script can still see, in one pass for all that cover the same rows."""
        by_rows = defaultdict(list)
        for reference in self._awaited:
            if (storage := reference()) is not None and storage.aggregate is not None:
                by_rows[storage.aggregate.rows].append((storage, storage.aggregate))
        for waiting in by_rows.values():
            results = self.aggregated([aggregate for _, aggregate in waiting])
            for (storage, _), cells in zip(waiting, results, strict=True):
                self.deliver(storage, cells)
        self._awaited.clear()

    def deliver(self, storage: AwaitedStorage, cells: Cells) -> None:
        with np.errstate(all="ignore"):
            storage.arrive(np.array(storage.finish(tasks.dense(cells)), self.session.dtype, order="C"))

    def aggregated(self, aggregates: Sequence[Aggregate]) -> Sequence[Cells]:
        partials = [each.partial for each in aggregates]
        return self.run(self.plan(range(aggregates[0].rows), worth_storing(partials), partials), aggregates)

    def at_once(self, aggregate: Aggregate) -> Matrix:
        """For a result whose size or format is known only when it is there."""
        return self.session.matrix(self.aggregated([aggregate])[0])

    def stored(self, node: Node) -> Blocks:
        if node.blocks is None:
            self.run(self.plan(range(node.shape.rows), list(dict.fromkeys([*worth_storing([node]), node]))))
        assert node.blocks is not None
        return node.blocks

    def store_in(self, node: Node, bounds: list[range] | None = None) -> None:
        """In the given blocks, or else in even ones, whatever blocks it has now."""
        plan = self.plan(range(node.shape.rows), [node])
        plan.bounds = bounds or list(plan.bounds_at(()))
        self.run(plan)

    def plan(self, rows: range, tall: Sequence[Node], small: Sequence[Node] = (), fetches: bool = False) -> Pass:
        plan = Pass(self.session.config.precision, self.session.config.memory, rows, tall, small)
        if self.session.config.explain:
            self.explain(plan.describe(fetches))
        return plan

    def run(self, plan: Pass, aggregates: Sequence[Aggregate] = ()) -> Sequence[Cells]:
        cluster, start = self.session.cluster, time.perf_counter()
        futures = plan.start(cluster)
        results = plan.merged(cluster, futures, aggregates) if aggregates else ()
        if plan.tall:
            if not aggregates:
                cluster.wait(futures)
            self._keep(plan, futures)
        if self.session.config.stats:
            names = dict.fromkeys(node.name for node in (*plan.tall, *(each.partial for each in aggregates)))
            self.session.engine.statistics.count_call("cluster", ", ".join(names), time.perf_counter() - start)
        return results

    def unmerged(self, plan: Pass) -> tuple[list[Future], list[Cells]]:
        """The tasks of a pass with one small result, and that result for each block."""
        cluster = self.session.cluster
        futures = plan.start(cluster)
        return futures, [bundle.cells[0] for bundle in cluster.gather(plan.partials(cluster, futures))]

    def _keep(self, plan: Pass, futures: Sequence[Future]) -> None:
        """The scheduler remembers how every live block was made, so a long lineage is cut by saving the blocks."""
        cluster = self.session.cluster
        kept = [plan.blocks(futures, member) for member in range(len(plan.tall))]
        if kept[0].depth > THRESHOLDS.max_lineage_passes and (cluster.folder or all(map(self.fits, plan.tall))):
            folder = cluster.folder and _Folder(cluster.folder)
            sources: list[Any]
            if folder:
                sources = cluster.gather(cluster.map(tasks.save_bundle, [(each, folder.path) for each in futures]))
            else:
                sources = cluster.share_each(cluster.gather(futures))
            kept = [Blocks(plan.blocks(sources, at).pieces, 0, frozenset([folder])) for at in range(len(kept))]
        for node, blocks in zip(plan.tall, kept, strict=True):
            node.store(blocks)

    def fetch(self, node: Node, rows: range) -> Cells:
        """Brings these rows to the driver. No others are computed."""
        pieces = node.blocks.covering(rows) if node.blocks else []
        if pieces and not any(is_future(piece.source) for piece in pieces):
            # Each is copied at once, as a view keeps its file open.
            return tasks.stacked([tasks.rows_of(piece, node.shape.cols).copy() for piece in pieces])
        plan, cluster = self.plan(rows, [node], fetches=True), self.session.cluster
        return tasks.stacked([bundle.cells[0] for bundle in cluster.gather(plan.start(cluster))])

    def fetched(self, node: Node, rows: range, transposed: bool = False) -> Matrix:
        cells = self.fetch(node, rows)
        return self.session.matrix(cells.T if transposed else cells)

    def collect(self, matrix: Matrix, user: str) -> Storage:
        """Make the matrix the driver's for good. `user` says what needs it there."""
        storage = matrix.storage
        if isinstance(storage, PartitionedStorage):
            if not self.fits(storage.node):
                raise self.too_large(f"{user} needs this partitioned {matrix.shape} matrix in one piece", storage.node)
            self.explain(f"{user} collects a {matrix.shape} matrix")
            matrix.storage = self.fetched(storage.node, range(storage.node.shape.rows), storage.transposed).storage
        elif storage is not None and storage.is_partitioned:
            self.settle()
        return self.session.storage(matrix)

    def too_large(self, need: str, node: Node) -> ScriptError:
        memory, size = self.session.config.memory, byte_count(node.size(self.cell_bytes))
        room = f"half of --memory {byte_count(memory)}" if memory else f"the {byte_count(free_bytes())} that is free"
        return ScriptError(
            f"not enough memory: {need}, and its {size} is more than {room}",
            "work on fewer rows or columns at a time" + (", or raise --memory" if memory else ""),
        )


def _non_zeros(cells: Cells) -> int:
    """Dense cells count in full, as they stay dense."""
    return int(cells.size if isinstance(cells, np.ndarray) else cells.nnz)
