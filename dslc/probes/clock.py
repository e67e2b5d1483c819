"""Gives each moment of a run to a line of the script, under the calls that led there.

Generated code reads the clock when it comes to another line. It also notes how far the tape has grown, which tells
whose every slot is without a look at the stack. A hop knows its slot, and a cached plan serves only tapes with the
same entries, so an instruction's time finds the lines of this flush, whichever flush the plan was made for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from time import perf_counter
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Entry, Hop, graph_of, in_order, matrix_input
from dslc.lops.plan import Lop, Transfer
from dslc.ops import linalg, nn
from dslc.probes.call_tree import Context, Instruction, Outline, Point, Slice
from dslc.probes.live_bytes import LiveBytes
from dslc.runtime.session import Session
from dslc.runtime.statistics import instruction_name
from dslc.values.matrix import Matrix
from dslc.values.value_types import HostMatrix

_HEAVY_OPS = (linalg.matmul, nn.conv2d, nn.conv2d_bias)
_COSTLY_WEIGHT = 6  # exp or log, against an addition
_MULTIPLY_ADDS_PER_CELL = 16  # that a product does in the time of one addition from memory


class _Shares(NamedTuple):
    name: str
    slots: list[tuple[int, float]]  # of the tape, each with its share of the time, the largest first


class Clock:
    def __init__(self, session: Session, keeps_slices: bool) -> None:
        self.contexts: list[Context] = []
        self.slices: list[Slice] = []
        self.memory_readings: list[tuple[float, int]] = []
        self.planning = 0.0
        self.started = self.since = perf_counter()

        self._session, self._entries = session, session.tape.entries
        self._here = self._outside = Point(cast(Context, None), 0)  # before and after the script
        self._calls: list[tuple[Point, float]] = []  # under way: where each was made, and when
        self._shortest = 0.0 if keeps_slices else float("inf")
        self._live = LiveBytes()
        self._owners: list[Point] = []  # of each slot of the tape
        self._shares: WeakKeyDictionary[Lop, _Shares] = WeakKeyDictionary()
        self._flushed: Sequence[Entry] = ()
        self._in_instructions = 0.0
        self._bytes_before = 0  # alive before an instruction, which has freed its operands when it is observed

    def at(self, point: Point) -> None:
        point.hits += 1
        self._move(point)

    def _move(self, point: Point) -> None:
        now, here = perf_counter(), self._here
        here.seconds += (seconds := now - self.since)
        if recorded := len(self._entries) - len(self._owners):
            self._owners += [here] * recorded
        if self._live.total > here.peak:
            here.peak = self._live.total
        if seconds > self._shortest and here is not self._outside:
            self._keep(Slice(self.since, seconds, here))
        self._here, self.since = point, now

    def enter(self, outline: Outline) -> list[Point]:
        here, routine = self._here, outline.routine
        if routine not in here.callees:
            caller = None if here is self._outside else here
            under_way = [each.context for each in (caller.chain() if caller else ()) if each.context.routine is routine]
            if not under_way:
                self.contexts.append(Context(outline, caller))
            here.callees[routine] = under_way[0] if under_way else self.contexts[-1]
        context = here.callees[routine]
        context.calls += not routine.continues_caller
        self._move(context.points[0])
        self._calls.append((here, self.since))
        return context.points

    def leave(self) -> None:
        context, (caller, start) = self._here.context, self._calls.pop()
        self._move(caller)
        if self.since - start > self._shortest:
            self._keep(Slice(start, self.since - start, context))

    def stop(self) -> None:
        while self._calls:
            self.leave()

    def _keep(self, piece: Slice) -> None:
        self.slices.append(piece)
        if not self.memory_readings or self.memory_readings[-1][1] != self._live.total:
            self.memory_readings.append((piece.start + piece.seconds, self._live.total))
        if len(self.slices) > THRESHOLDS.max_trace_slices:
            self._shortest = sorted(each.seconds for each in self.slices)[THRESHOLDS.max_trace_slices // 2]
            self.slices = [each for each in self.slices if each.seconds > self._shortest]
        if len(self.memory_readings) > THRESHOLDS.max_trace_slices:
            pairs = zip(self.memory_readings[::2], self.memory_readings[1::2], strict=False)
            self.memory_readings = [max(pair, key=lambda reading: reading[1]) for pair in pairs]

    def weigh(self, result: Any) -> Any:
        """Counts the memory of a builtin's results, if they exist already."""
        kind = type(result)
        if kind is Matrix:
            if result.storage is not None:
                self._allocate(self._here, self._live.add_storage(result.storage))
        elif kind is HostMatrix:
            self._allocate(self._here, self._live.add(result.cells))
        elif kind is tuple:
            for each in result:
                self.weigh(each)
        return result

    def weigh_written(self, result: Any) -> Any:
        """To weigh a sparse matrix would merge the writes that it puts off."""
        return result if type(result) is Matrix and result.storage and result.storage.is_sparse else self.weigh(result)

    def _allocate(self, point: Point, size: int) -> None:
        if size:
            point.allocated += size
            point.peak = max(point.peak, self._live.total)

    def noting_native_runs(self, take_over: Callable[..., Any]) -> Callable[..., Any]:
        def noting(*arguments: Any) -> Any:
            if taken := take_over(*arguments):
                self._here.is_compiled = True
                for value in taken[1:]:
                    self.weigh_written(value)
            return taken

        return noting

    def time_flush(self, flush: Callable[[], None]) -> None:
        self._move(self._here)
        statistics = self._session.engine.statistics
        waiting = {matrix.slot: matrix for result in self._session.tape.results if (matrix := result()) is not None}
        self._flushed, self._in_instructions, self._bytes_before = tuple(self._entries), 0.0, self._live.total
        planned = statistics.planning
        try:
            flush()
        finally:
            start, self.since = self.since, perf_counter()
            planning = statistics.planning - planned
            self.planning += planning
            rest = self.since - start - planning - self._in_instructions
            if waiting and not (self._in_instructions or planning):  # the work was too small to be planned
                self._count_unplanned(graph_of(self._flushed, waiting), rest)
            else:
                self._here.seconds += rest
            for slot, matrix in waiting.items():
                if matrix.storage is not None:
                    self._allocate(self._owners[slot], self._live.add_storage(matrix.storage))
            if self.since - start > self._shortest:
                self._keep(Slice(start, self.since - start, f"recorded work, needed at {self._here}"))
            self._owners = []

    def _count_unplanned(self, outputs: list[Hop], seconds: float) -> None:
        """It has run op by op, and each intermediate matrix has lived until its last use."""
        hops = in_order(outputs)
        self._spread(seconds, self._shares_of(hops))
        last_users = {operand: hop for hop in hops for operand in hop.inputs}
        alive, sizes, kept = self._bytes_before, {}, set(outputs)
        for hop in hops:
            if hop.inputs:
                point = self._owners[hop.origin]
                size = sizes[hop] = 0 if hop.op.view else hop.shape.cells * self._session.dtype.itemsize
                alive += size
                point.peak = max(point.peak, alive)
                alive -= sum(sizes.pop(each, 0) for each in hop.inputs if last_users[each] is hop and each not in kept)
                point.allocated += 0 if hop in kept else size  # the results are weighed afterwards

    def count_instruction(self, instruction: Lop | Transfer, slots: list[Any], seconds: float) -> None:
        end, owners = perf_counter(), self._owners
        if isinstance(instruction, Transfer):
            shares = _Shares(f"copy to the {instruction.device.upper()}", [(instruction.hop.origin, 1.0)])
            results: Iterable[tuple[int, Hop]] = [(instruction.slot, instruction.hop)]
        else:
            if instruction not in self._shares:
                self._shares[instruction] = _Shares(instruction_name(instruction), self._shares_of(instruction.hops))
            shares, results = self._shares[instruction], zip(instruction.outputs, instruction.results, strict=True)
        peak = self._bytes_before
        for slot, hop in results:
            if slots[slot] is not None:
                peak += (size := self._live.add_storage(slots[slot]))
                owners[self._slot_of(hop)].allocated += size
        self._spread(seconds, shares.slots, peak)
        self._in_instructions += seconds
        self._bytes_before = self._live.total
        if seconds > self._shortest:
            points = [owners[slot] for slot, _ in shares.slots]
            self._keep(Slice(end - seconds, seconds, Instruction(shares.name, instruction.device, points)))

    def _spread(self, seconds: float, shares: Iterable[tuple[int, float]], peak: int = 0) -> None:
        for slot, share in shares:
            point = self._owners[slot]
            point.seconds += seconds * share
            point.peak = max(point.peak, peak)

    def _shares_of(self, hops: Iterable[Hop]) -> list[tuple[int, float]]:
        """Hops that run as one cannot be timed apart, so they share by an estimate of their work."""
        weights: defaultdict[int, float] = defaultdict(float)
        for hop in hops:
            if not (hop.is_number or hop.op is matrix_input):
                weights[self._slot_of(hop)] += _estimated_work(hop)
        total = sum(weights.values())
        return sorted(((slot, weight / total) for slot, weight in weights.items()), key=lambda each: -each[1])

    def _slot_of(self, hop: Hop) -> int:
        """A product or convolution that a rewrite has merged with its user keeps its own line."""
        entry = self._flushed[hop.origin]
        if hop.op in _HEAVY_OPS and entry[0] not in _HEAVY_OPS:
            return next((slot for slot in entry[2:] if self._flushed[slot][0] in _HEAVY_OPS), hop.origin)
        return hop.origin


def _estimated_work(hop: Hop) -> float:
    cells = max(1, *(each.shape.cells for each in (hop, *hop.inputs)))
    if hop.op is linalg.matmul:
        return cells + hop.shape.cells * hop.inputs[0].shape.cols / _MULTIPLY_ADDS_PER_CELL
    return cells * (_COSTLY_WEIGHT if getattr(hop.op, "costly", hop.op in _HEAVY_OPS) else 1)
