"""Launches a batch as one CUDA graph.

Temporaries lie in the arena, at fixed addresses. All that may change from one launch to the next lies in a table in
device memory: scalars, seeds, sizes, and the addresses of inputs and results. So each result is a new array, which the
script may keep. cuBLAS cannot read the table, so a product whose sizes change is left to a kernel of ours.
"""

from __future__ import annotations

import gc
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from dslc.backends.cuda.batch import GROWTH, Batch, Operands, Piece, pointers_to
from dslc.backends.cuda.blas import is_thin
from dslc.backends.cuda.cublas import Product
from dslc.backends.cuda.device import Device
from dslc.backends.cuda.recording import GRID_WORDS, Call
from dslc.backends.cuda.relays import relay_of
from dslc.backends.cuda.source import THREADS
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.plan import Lop
from dslc.ops.op import GPU
from dslc.values.matrix import Array

PATH = "launching a step as one graph"
_MAX_GRID = (2**31 - 1, 2**16 - 1)
_CELLS_PER_BLOCK = THREADS // 32  # of thin_product
_COPIED_BYTES_PER_CALL = 2 << 20  # which take about as long as the launch that a graph saves
_LAUNCHES_THAT_PAY = 16  # for a capture
_FREE_CAPTURES = 3  # in a row that did not pay; each further one doubles the pause before the next
_COMPARED_CELLS = 1 << 16  # of each result


class _Node(NamedTuple):
    call: Call
    place: slice  # among the batch's words
    grid: tuple[int, ...] = ()
    is_relayed: bool = False
    grows: bool = False


def _node_of(device: Device, batch: Batch, piece: Piece, call: Call, place: slice) -> _Node:
    words = piece.recording.words[call.first : call.stop].view(np.int64).tolist()
    if call.kernel is not None:
        x, y, z = words[:GRID_WORDS]
        if piece.grows:
            return _Node(call, place, (*map(min, (GROWTH * x, GROWTH * y), _MAX_GRID), z), True, True)
        return _Node(call, place, (x, y, z), piece.reads_numbers or bool(batch.from_outside[place].any()))
    if not piece.grows:
        return _Node(call, place)
    product = Product._make(words)
    blocks = -(-GROWTH * product.count * product.rows * product.cols // _CELLS_PER_BLOCK)
    call = call._replace(kernel=device.function("thin_product"), block=(THREADS, 1, 1), parameters=(0,))
    return _Node(call, place, (min(blocks, 4 * device.full_grid), 1, 1), True)


def _needs_cublas_to_grow(pieces: Sequence[Piece]) -> bool:
    products = (product for piece in pieces for product in piece.recording.products)
    return any(each.takes_bfloat16 or not is_thin(each.rows, each.cols) for each in products)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A finaliser that frees a handle or memory would wait for the device, which spoils a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Graph:
    def __init__(self, device: Device, batch: Batch, operands: Operands) -> None:
        self._device, self.batch = device, batch
        self.frozen = {slot: ref(operands.arrays[slot]) for slot in batch.frozen}
        self.growing_products = [piece for piece in batch.pieces if piece.grows and piece.recording.products]
        self.nodes = [_node_of(device, batch, *each) for each in batch.calls()]
        self.launches = 0
        self.arena: range | None = None  # at the capture
        places = [node.place for node in self.nodes if node.is_relayed]
        self._in_table = np.array([at for place in places for at in range(place.start, place.stop)], np.intp)
        self._table = device.xp.ndarray((len(self._in_table) + 1,), np.uint64)
        self._sent: Array = np.empty(0, np.uint64)

    def features(self) -> Hashable:
        """What it asks of the card. A graph with the same needs no trial of its own."""
        return frozenset((node.call.kernel, node.is_relayed, node.grows) for node in self.nodes)

    def capture(self, operands: Operands, arena: range) -> list[Array]:
        """Runs nothing, so it has no results."""
        cuda, direct = self._device.xp.cuda, self._device.blas.direct
        assert direct is not None
        self.batch.bind(operands, arena.start)
        stream, entry = cuda.Stream(non_blocking=True), self._table.data.ptr
        calls: list[tuple[Callable[..., None], Sequence[Any]]] = []
        kept = []
        for call, place, grid, is_relayed, grows in self.nodes:
            words = self.batch.words[place].view(np.int64)
            if call.kernel is None:
                calls.append((direct.enqueue, (words.tolist(), stream.ptr)))
                continue
            if is_relayed:
                call = call._replace(kernel=relay_of(self._device, call, grows), parameters=(0,))
                words, entry = np.array([entry], np.uint64), entry + words.nbytes
            kept.append((words, pointers := pointers_to(words, call)))
            sizes = (*grid, *call.block, call.shared_bytes)
            calls.append(
                (cuda.driver.launchKernel, (call.kernel.kernel.ptr, *sizes, stream.ptr, pointers.ctypes.data, 0))
            )

        with _without_collecting():
            stream.begin_capture()
            try:
                for function, arguments in calls:
                    function(*arguments)
            except BaseException:
                with suppress(RuntimeError):
                    stream.end_capture()
                raise
            # The stream is kept, as cuBLAS's handle may still name it.
            self._executable, self._stream, self.arena = stream.end_capture(), stream, arena
        return []

    def launch(self, operands: Operands) -> list[Array]:
        runtime, direct = self._device.xp.cuda.runtime, self._device.blas.direct
        assert direct is not None and self.arena is not None
        results, stream = self.batch.bind(operands, self.arena.start), direct.current_stream()
        if not np.array_equal(words := self.batch.words[self._in_table], self._sent):
            # The driver has read pageable memory by the time it returns.
            runtime.memcpyAsync(
                self._table.data.ptr, words.ctypes.data, words.nbytes, runtime.memcpyHostToDevice, stream
            )
            self._sent = words
        self._executable.launch()
        return results


class Graphs:
    """Keeps a graph for one run of lops, and captures another when that has stopped fitting."""

    def __init__(self, device: Device, earlier_lops: Sequence[Lop], earlier_arrays: dict[int, ref[Array]]) -> None:
        """What an earlier run had tells which sizes change, and which inputs stay where they are."""
        self._device, self._earlier_lops, self._earlier_arrays = device, earlier_lops, earlier_arrays
        self._graph: _Graph | None = None
        self._growing: set[int] = set()
        self._staying: set[int] | None = None
        self._pause: float = 0
        self._wasted = 0
        self.outputs: list[int] = []

    @property
    def is_outgrown(self) -> bool:
        """Whether the sizes change in a way that no graph can follow."""
        return self._pause == math.inf and bool(self._growing)

    def __call__(self, lops: Sequence[Lop], operands: Operands) -> list[Array] | None:
        """The results, or None if nothing has been launched. Raises MemoryError before it changes anything."""
        device = self._device
        if device.blas.direct is None or device.arena.is_given_up or PATH in device.trials.failed:
            self._graph = None
            return None
        if self._graph and not self._still_fits(self._graph, lops, operands):
            self._drop()
        if self._pause:
            self._pause -= 1
            return None
        try:
            self._graph = graph = self._graph or self._new_graph(lops, operands)
            if graph is None or not self._is_captured(graph, lops, operands):
                return None
            graph.launches += 1
            return graph.launch(operands)
        except MemoryError:
            self._drop()
            raise

    def _still_fits(self, graph: _Graph, lops: Sequence[Lop], operands: Operands) -> bool:
        moved = {slot for slot, array in graph.frozen.items() if array() is not operands.arrays[slot]}
        if moved and self._staying and graph.launches < _LAUNCHES_THAT_PAY:
            self._staying -= moved
        if moved:
            return False
        if (position := graph.batch.follow(lops, operands)) is not None:
            self._growing.add(position)
            return False
        return not _needs_cublas_to_grow(graph.growing_products)

    def _drop(self) -> None:
        has_paid = self._graph is not None and self._graph.launches >= _LAUNCHES_THAT_PAY
        self._graph, self._wasted = None, 0 if has_paid else self._wasted + 1
        self._pause = 2 ** max(self._wasted - _FREE_CAPTURES, 0) - 1

    def _new_graph(self, lops: Sequence[Lop], operands: Operands) -> _Graph | None:
        if self._staying is None:
            earlier = self._earlier_arrays
            self._staying = {
                slot for slot, each in operands.arrays.items() if slot in earlier and earlier[slot]() is each
            }
        self._growing.update(at for at, lop in enumerate(lops) if lop is not self._earlier_lops[at])
        batch = Batch(self._device, lops, operands, self._growing, self._staying)
        calls = sum(len(piece.recording.calls) for piece in batch.pieces)
        if (
            calls < THRESHOLDS.gpu_graph_launches
            or batch.copied_bytes > calls * _COPIED_BYTES_PER_CALL
            or _needs_cublas_to_grow([piece for piece in batch.pieces if piece.grows])
        ):
            self._pause = math.inf
            return None
        self.outputs = batch.outputs
        return _Graph(self._device, batch, operands)

    def _is_captured(self, graph: _Graph, lops: Sequence[Lop], operands: Operands) -> bool:
        device = self._device
        arena = device.arena.reserve(graph.batch.arena_bytes)
        if arena == graph.arena:
            return True
        if (PATH, features := graph.features()) in device.trials.passed:
            # Only the capture is on trial then, as the driver may refuse any.
            return device.trials.passes(PATH, object(), lambda: graph.capture(operands, arena), list)

        before = {slot: operands.arrays[slot].copy(order="K") for slot in graph.batch.overwritten}

        def sampled(way: Callable[[], list[Array]]) -> list[Array]:
            try:
                return [_sample_of(device, each) for each in way()]
            finally:
                for slot, cells in before.items():
                    operands.arrays[slot][...] = cells

        return device.trials.passes(
            PATH,
            features,
            lambda: sampled(lambda: graph.capture(operands, arena) + graph.launch(operands)),
            lambda: sampled(lambda: _one_by_one(lops, operands, graph.batch.outputs)),
            math.sqrt(device.rounding),
        )


def _one_by_one(lops: Sequence[Lop], operands: Operands, outputs: Sequence[int]) -> list[Array]:
    values = operands.arrays | operands.numbers
    for lop in lops:
        results = lop.runners[GPU]([values[slot] for slot in lop.inputs], [values[slot] for slot in lop.numbers])
        values.update(zip(lop.outputs, results, strict=True))
        for slot in lop.frees:
            del values[slot]
    return [values[slot] for slot in outputs]


def _sample_of(device: Device, cells: Array) -> Array:
    """An odd step meets all the columns of most matrices."""
    return device.xp.ndarray((cells.size,), cells.dtype, cells.data)[:: cells.size // _COMPARED_CELLS | 1].get()
