"""The steps of a plan that run on the GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from dslc.backends.cuda.batch import MAX_LOPS, Batch, is_replayable
from dslc.backends.cuda.examples import families_of, passes_examples
from dslc.lops.plan import Lop, Transfer
from dslc.ops.op import GPU
from dslc.runtime.residency import Residency
from dslc.values.matrix import Storage

Step = Callable[[list[Any]], None]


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


class _BatchStep:
    """Runs its lops one by one the first time and whenever memory is short, and otherwise as a batch."""

    def __init__(self, gpu: Residency, lops: Sequence[Lop], steps: Sequence[Step]) -> None:
        self._gpu, self._lops, self._steps = gpu, lops, steps
        produced = {slot for lop in lops for slot in lop.outputs}
        self._inputs = list({slot: None for lop in lops for slot in lop.inputs if slot not in produced})
        self._numbers = list({slot: None for lop in lops for slot in lop.numbers})
        self._frees = [slot for lop in lops for slot in lop.frees if slot not in produced]
        self._batch: Batch | None = None
        self._has_run = False

    def __call__(self, slots: list[Any]) -> None:
        if not (self._has_run and self._run_as_batch(slots)):
            self._has_run = True
            for step in self._steps:
                step(slots)

    def _run_as_batch(self, slots: list[Any]) -> bool:
        arrays = self._gpu.resident_arrays([slots[slot] for slot in self._inputs])
        if arrays is None:
            return False
        try:
            if self._batch is None:
                self._batch = Batch(
                    self._gpu.device, self._lops, dict(zip(self._inputs, arrays, strict=True)), self._numbers
                )
            results = self._batch(arrays, [slots[slot] for slot in self._numbers])
        except MemoryError:
            return False
        _finish(slots, self._batch.outputs, results, self._frees)
        return True


def in_batches(gpu: Residency, instructions: Sequence[Lop | Transfer], steps: Sequence[Step]) -> list[Step]:
    """The same steps, with each run of replayable lops as one."""
    lops = {
        at: each
        for at, each in enumerate(instructions)
        if isinstance(each, Lop) and each.device == GPU and is_replayable(each) and _is_sound(gpu, each)
    }
    merged: list[Step] = []
    for (replayable, _), group in groupby(range(len(steps)), lambda at: (at in lops, at // MAX_LOPS)):
        run = list(group)
        if replayable and len(run) > 2:
            merged.append(_BatchStep(gpu, [lops[at] for at in run], [steps[at] for at in run]))
        else:
            merged += [steps[at] for at in run]
    return merged
