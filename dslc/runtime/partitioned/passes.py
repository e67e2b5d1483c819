"""A pass sends one task for each block of rows. The task does all the steps that the pass's results need."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from dslc.backends.cluster.connection import Cluster, Future, Sealed
from dslc.base.errors import plural
from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import after_their_inputs
from dslc.ops.random import BLOCK_SIDE
from dslc.runtime.partitioned import tasks
from dslc.runtime.partitioned.nodes import Aggregate, Blocks, Node, Whole
from dslc.runtime.partitioned.tasks import Argument, Bundle, Cells, Piece, Recipe, Step

_BLOCKS_IN_MEMORY = 32  # a task holds several blocks' worth at once, and so does every other worker's
_FEW_BLOCKS = 8
_NARROW = 4  # a result this many times smaller than what it is made from is stored
_MAX_RECOMPUTED = 12  # cheap steps
_FAN_IN = 8
_MERGED_ON_DRIVER = 8 << 20  # bytes of all partial results together


def block_bytes(memory: int | None, total: float = math.inf) -> int:
    share = memory / _BLOCKS_IN_MEMORY if memory else math.inf
    return int(min(THRESHOLDS.max_block_bytes, max(THRESHOLDS.min_block_bytes, min(share, total / _FEW_BLOCKS))))


def is_future(source: Any) -> bool:
    return hasattr(source, "key")


def _unstored(results: Sequence[Node]) -> list[Node]:
    """The nodes whose steps have to run, each after its operands."""
    wanted = [node for node in results if node.blocks is None]
    return after_their_inputs(wanted, lambda node: [each for each in node.inputs if each.blocks is None])


def worth_storing(results: Sequence[Node]) -> list[Node]:
    """Of what a pass computes on the way, that which the script can still see and which is dear to compute again."""
    kept: list[Node] = []
    effort: dict[Node, float] = {}  # the cheap steps that would make it again
    widest: dict[Node, float] = {}  # the bytes of the largest stored matrix that those would read
    for node in _unstored(results):
        effort[node] = (math.inf if node.costly else 1) + sum(effort.get(each, 0) for each in node.inputs)
        widest[node] = max((widest.get(each, each.size(8)) for each in node.inputs), default=0)
        if node.holders and (effort[node] > _MAX_RECOMPUTED or _NARROW * node.size(8) <= widest[node]):
            kept.append(node)
            del effort[node], widest[node]
    return kept


class Pass:
    def __init__(self, precision: str, memory: int | None, rows: range, tall: Sequence[Node], small: Sequence[Node]):
        """`tall` results have a block's rows. Those in `small` have any size."""
        self.tall, self._small = tall, small
        self._steps = _unstored([*tall, *small])
        operands = [*(each for node in self._steps for each in node.operands), *tall]
        self._inputs: list[Node | Whole] = [
            each
            for each in dict.fromkeys(operands)
            if isinstance(each, Whole) or (isinstance(each, Node) and each.blocks is not None)
        ]
        nodes = [each.node if isinstance(each, Whole) else each for each in self._inputs]
        self._stored = [node.blocks for node in nodes if node.blocks]
        self._recipe = tasks.packed(self._recipe_for(precision, tuple(node.shape.cols for node in nodes)))

        by_row = [each for each in self._inputs if isinstance(each, Node)]
        with_rows = [*by_row, *(node for node in self._steps if node not in small)]
        row_bytes = max(node.size(np.dtype(precision).itemsize) / node.shape.rows for node in with_rows)
        self._rows, self._row_bytes = rows, max(row_bytes, 1)
        self._block_bytes = block_bytes(memory, row_bytes * len(rows))
        # The largest stored operand keeps its blocks, so that it stays where it is.
        self._leader = max(by_row, key=lambda node: (not _is_constant(node), node.size(8)), default=None)
        self.bounds = list(self.bounds_at(self._leader.blocks.edges if self._leader and self._leader.blocks else ()))

    def _recipe_for(self, precision: str, widths: tuple[int, ...]) -> Recipe:
        numbers: dict[Any, int] = {value: at for at, value in enumerate([*self._inputs, *self._steps])}
        steps = []
        for node in self._steps:
            assert node.function is not None
            operands = [numbers[each] if isinstance(each, Node | Whole) else float(each) for each in node.operands]
            steps.append(Step(node.function, tuple(operands), node.arguments))
        return Recipe(precision, widths, tuple(steps), tuple(numbers[node] for node in (*self.tall, *self._small)))

    def bounds_at(self, wanted: Iterable[int]) -> Iterator[range]:
        """Blocks with these edges, except that crumbs are joined and what is too large is cut."""
        rows, row_bytes, target = self._rows, self._row_bytes, self._block_bytes
        edges = [rows.start]
        for edge in wanted:
            if (
                edge < rows.stop
                and (edge - edges[-1]) * row_bytes * THRESHOLDS.crumbs_per_block >= THRESHOLDS.min_block_bytes
            ):
                edges.append(edge)
        height = max(1, int(target / row_bytes))
        if height > BLOCK_SIDE:  # random cells are drawn in squares of this side
            height -= height % BLOCK_SIDE
        for top, bottom in itertools.pairwise([*edges, rows.stop]):
            step = bottom - top if (bottom - top) * row_bytes <= 1.5 * target else height
            yield from (range(start, min(start + step, bottom)) for start in range(top, bottom, step))

    def start(self, cluster: Cluster) -> list[Future]:
        """Each task goes to the worker that has its block of the largest operand."""
        calls = []
        anchors: dict[int, Future] = {}  # those blocks, by the number of their task
        for number, rows in enumerate(self.bounds):
            futures: dict[Future, Argument] = {}
            inputs = []
            for each, blocks in zip(self._inputs, self._stored, strict=True):
                pieces = blocks.pieces if isinstance(each, Whole) else blocks.covering(rows)
                if each is self._leader and is_future(pieces[0].source):
                    anchors[number] = pieces[0].source
                inputs.append([_passed(piece, futures) for piece in pieces])
            calls.append((Sealed((self._recipe, rows, inputs)), list(futures)))

        holders = dict(zip(anchors, cluster.holders(list(anchors.values())), strict=True)) if anchors else {}
        by_worker = defaultdict(list)
        for number in range(len(calls)):
            by_worker[holders.get(number)].append(number)
        started: dict[int, Future] = {}
        for worker, numbers in by_worker.items():
            batch = cluster.map(tasks.run_block, [calls[number] for number in numbers], worker)
            started.update(zip(numbers, batch, strict=True))
        return [started[number] for number in range(len(calls))]

    def blocks(self, sources: Sequence[Any], member: int, heights: Sequence[int] | None = None) -> Blocks:
        """One of the tall results, given what the tasks have become."""
        sized = zip(sources, heights or map(len, self.bounds), strict=True)
        depth = 1 + max((each.depth for each in self._stored), default=0)
        files = frozenset().union(*(each.files for each in self._stored))
        return Blocks([Piece(source, member, 0, height) for source, height in sized], depth, files)

    def partials(self, cluster: Cluster, futures: Sequence[Future]) -> list[Future]:
        """The small results alone, so that the tall ones do not travel with them."""
        if not self.tall:
            return list(futures)
        return cluster.map(tasks.last_members, [(future, len(self._small)) for future in futures])

    def merged(self, cluster: Cluster, futures: Sequence[Future], aggregates: Sequence[Aggregate]) -> Sequence[Cells]:
        """In an order that depends on the sizes alone, so that neither the workers nor their deaths affect rounding."""
        merges, parts = Sealed([each.merge for each in aggregates]), self.partials(cluster, futures)
        size = sum(8 * each.partial.shape.cells for each in aggregates)
        while len(parts) > 1 and len(parts) * size > _MERGED_ON_DRIVER:
            fan_in = _FAN_IN if size < _MERGED_ON_DRIVER else 2
            groups = [(merges, parts[at : at + fan_in]) for at in range(0, len(parts), fan_in)]
            parts = cluster.map(tasks.merge_bundles, groups)
        bundles: list[Bundle] = cluster.gather(parts)
        return tasks.merge_bundles(merges, bundles).cells

    def describe(self, fetches: bool) -> str:
        text = f"pass over {plural(len(self.bounds), 'block')} of up to {plural(max(map(len, self.bounds)), 'row')}"
        results = [f"{node.name} {len(self._rows)}x{node.shape.cols}" for node in self.tall]
        lists = {
            "runs": [node.name for node in self._steps],
            "fetches" if fetches else "stores": results,
            "merges": [node.name for node in self._small],
        }
        return text + "".join(f"; {verb} {', '.join(names)}" for verb, names in lists.items() if names)


def _is_constant(node: Node) -> bool:
    return node.blocks is not None and all(type(piece.source) is float for piece in node.blocks.pieces)


def _passed(piece: Piece, futures: dict[Future, Argument]) -> Piece:
    if not is_future(piece.source):
        return piece
    return piece._replace(source=futures.setdefault(piece.source, Argument(len(futures))))
