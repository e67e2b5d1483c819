"""The steps of a plan that run on the GPU."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any
from weakref import ref

from dslc.backends.cuda.batch import Cut, FlatList, Operands
from dslc.backends.cuda.examples import families_of, passes_examples
from dslc.backends.cuda.graphs import Graphs
from dslc.backends.cuda.recording import Untried, may_be_recordable
from dslc.lops.plan import Lop, Plan
from dslc.ops.op import GPU
from dslc.runtime.residency import Residency
from dslc.values.matrix import Array, Storage

Step = Callable[[list[Any]], None]

_MIN_LOPS = 3


def _is_sound(gpu: Residency, lop: Lop) -> bool:
    """Whether its kernels have given the right results on this card, for examples of their own."""
    families = families_of(lop)
    return not families or bool(gpu.run(lambda *_: all(passes_examples(gpu.device, each) for each in families), (), ()))


def _set_aside(gpu: Residency, lop: Lop, on_host: Callable[[Lop], Step]) -> Step:
    def step(slots: list[Any]) -> None:
        for slot in lop.inputs:
            gpu.download(slots[slot])
        on_host(lop)(slots)

    return step


def single_step(gpu: Residency, lop: Lop, on_host: Callable[[Lop], Step]) -> Step:
    """Makes room on the device if it must, and failing that runs on the host."""
    if not _is_sound(gpu, lop):
        return _set_aside(gpu, lop, on_host)
    run = lop.runners.get(GPU) or lop.runners.setdefault(GPU, gpu.device.prepare(lop))

    def step(slots: list[Any]) -> None:
        operands = [slots[slot] for slot in lop.inputs]
        results = gpu.run(run, operands, [slots[slot] for slot in lop.numbers])
        if results is None:
            gpu.give_up(lop.name, operands)
            on_host(lop)(slots)
        else:
            _finish(slots, lop.outputs, results, lop.frees)

    return step


def _finish(slots: list[Any], outputs: Sequence[int], results: Sequence[Any], frees: Sequence[int]) -> None:
    for slot, cells in zip(outputs, results, strict=True):
        slots[slot] = Storage(None, cells)
    for slot in frees:
        slots[slot] = None


class _History:
    """Of one run of lops, over all the sizes that its plan has had."""

    def __init__(self, lops: Sequence[Lop], slots: list[Any]) -> None:
        self.first_lops = lops
        self.first_arrays = _arrays_at(lops, slots)
        self.cuts = [len(lops)]  # the positions of the lops that cannot be recorded, and the end
        self.graphs: dict[range, Graphs] = {}


def _arrays_at(lops: Sequence[Lop], slots: list[Any]) -> dict[int, ref[Array]]:
    storages = {slot: slots[slot] for lop in lops for slot in lop.inputs}
    return {slot: ref(each.device) for slot, each in storages.items() if each is not None and each.device is not None}


class _Stretch:
    """The lops between two cuts. They run as a graph, or else from a flat list."""

    def __init__(self, gpu: Residency, lops: Sequence[Lop], graphs: Graphs) -> None:
        self._gpu, self._lops, self._graphs = gpu, lops, graphs
        produced = {slot for lop in lops for slot in lop.outputs}
        self._inputs = list({slot: None for lop in lops for slot in lop.inputs if slot not in produced})
        self._numbers = list({slot: None for lop in lops for slot in lop.numbers})
        self._frees = [slot for lop in lops for slot in lop.frees if slot not in produced]
        self._flat_list: FlatList | None = None
        self._has_own_graphs = False

    def run(self, slots: list[Any], has_run_at_this_size: bool) -> bool:
        """Tells whether it did. It does not when memory is short."""
        device, arrays = self._gpu.device, self._gpu.resident_arrays([slots[slot] for slot in self._inputs])
        if arrays is None:
            return False
        operands = Operands(dict(zip(self._inputs, arrays, strict=True)), {slot: slots[slot] for slot in self._numbers})
        if self._graphs.is_outgrown and has_run_at_this_size and not self._has_own_graphs:
            self._graphs, self._has_own_graphs = Graphs(device, self._lops, _arrays_at(self._lops, slots)), True
        with suppress(MemoryError, Untried):
            if (results := self._graphs(self._lops, operands)) is not None:
                _finish(slots, self._graphs.outputs, results, self._frees)
                return True
        if has_run_at_this_size:
            with suppress(MemoryError, Untried):
                self._flat_list = self._flat_list or FlatList(device, self._lops, operands)
                _finish(slots, self._flat_list.outputs, self._flat_list(operands), self._frees)
                return True
        return False


class _BatchStep:
    """Runs its lops one by one the first time, and from then on in stretches that are as long as can be recorded."""

    def __init__(self, gpu: Residency, plan: Plan, start: int, lops: Sequence[Lop], steps: Sequence[Step]) -> None:
        self._gpu, self._histories, self._span = gpu, plan.histories, range(start, start + len(lops))
        self._lops, self._steps = lops, steps
        self._stretches: dict[range, _Stretch] = {}
        self._has_run = False

    def __call__(self, slots: list[Any]) -> None:
        if history := self._histories.get(self._span):
            self._run_in_stretches(history, slots)
        else:
            self._histories[self._span] = _History(self._lops, slots)
            for step in self._steps:
                step(slots)
        self._has_run = True

    def _run_in_stretches(self, history: _History, slots: list[Any]) -> None:
        first, cuts = 0, history.cuts
        while first < len(self._lops):
            span = range(first, max(cuts[bisect_left(cuts, first)], first + 1))
            try:
                is_done = len(span) >= _MIN_LOPS and self._stretch(history, span).run(slots, self._has_run)
            except Cut as cut:
                insort(cuts, first + cut.position)
                del history.graphs[span], self._stretches[span]
                continue
            for at in () if is_done else span:
                self._steps[at](slots)
            first = span.stop

    def _stretch(self, history: _History, span: range) -> _Stretch:
        part = slice(span.start, span.stop)
        if span not in history.graphs:
            history.graphs[span] = Graphs(self._gpu.device, history.first_lops[part], history.first_arrays)
        if span not in self._stretches:
            self._stretches[span] = _Stretch(self._gpu, self._lops[part], history.graphs[span])
        return self._stretches[span]


def in_batches(gpu: Residency, plan: Plan, steps: Sequence[Step]) -> list[Step]:
    """The same steps, with each run of lops that may be recorded as one."""
    lops = {
        at: each
        for at, each in enumerate(plan.instructions)
        if isinstance(each, Lop) and each.device == GPU and may_be_recordable(each) and _is_sound(gpu, each)
    }
    merged: list[Step] = []
    for is_recordable, group in groupby(range(len(steps)), lops.__contains__):
        run = list(group)
        if is_recordable and len(run) >= _MIN_LOPS:
            merged.append(_BatchStep(gpu, plan, run[0], [lops[at] for at in run], [steps[at] for at in run]))
        else:
            merged += [steps[at] for at in run]
    return merged
