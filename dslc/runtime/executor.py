"""Runs a plan. Slots hold a Storage or a number."""

from __future__ import annotations

import time
from contextlib import nullcontext
from typing import Any

from dslc.backends.cpu.host import Host
from dslc.backends.cpu.threads import blas_threads
from dslc.base.errors import ScriptError
from dslc.lops.plan import Lop, Plan, Transfer
from dslc.ops.op import CPU, GPU
from dslc.runtime.gpu_steps import Step, in_batches, single_step
from dslc.runtime.origins import failure_of
from dslc.runtime.residency import Residency
from dslc.runtime.statistics import Observer
from dslc.values.matrix import Storage


class Executable:
    def __init__(self, plan: Plan, host: Host, gpu: Residency | None, observer: Observer | None) -> None:
        self._plan, self._host, self._gpu = plan, host, gpu
        self._initial: list[Any] = [plan.literals.get(slot) for slot in range(len(plan.slots))]
        self._steps = [self._step(each) for each in plan.instructions]
        if observer:
            self._steps = [self._timed(*each, observer) for each in zip(self._steps, plan.instructions, strict=True)]
        self._instructions = dict(zip(self._steps, plan.instructions, strict=True))
        if gpu and observer is None:
            self._steps = in_batches(gpu, plan.instructions, self._steps)
        # Idle BLAS threads spin, which would starve the pool's.
        self._uses_blas = any(
            isinstance(each, Lop) and each.device == CPU and any(CPU in hop.op.kernels for hop in each.hops)
            for each in plan.instructions
        )

    def run(self, inputs: dict[int, Any]) -> list[Storage]:
        """Takes over `inputs`, so that each can be freed at its last use."""
        plan, slots = self._plan, self._initial.copy()
        for on_tape, slot in plan.inputs.items():
            slots[slot] = inputs[on_tape]
        inputs.clear()
        for slot in plan.viewed:
            slots[slot].owned = False
        if self._gpu:
            self._gpu.begin_plan(slots)
        with blas_threads(1) if self._uses_blas else nullcontext():
            try:
                for step in self._steps:
                    step(slots)
            except (ScriptError, MemoryError) as error:
                failed = self._instructions.get(step)
                raise failure_of(failed.results if isinstance(failed, Lop) else (), error) from None

        results = []
        for slot, _, owned in plan.outputs:
            results.append(storage := slots[slot])
            storage.owned, storage.from_plan = owned, True
        if self._gpu:
            self._gpu.end_plan(results)
        return results

    def _step(self, instruction: Lop | Transfer) -> Step:
        gpu = self._gpu
        if isinstance(instruction, Transfer):
            assert gpu is not None
            move = gpu.prefetch if instruction.device == GPU else gpu.download
            return lambda slots: move(slots[instruction.slot])
        if gpu and instruction.device == GPU:
            return single_step(gpu, instruction, self._on_host)
        return self._on_host(instruction)

    def _on_host(self, lop: Lop) -> Step:
        run = lop.runners.get(CPU) or lop.runners.setdefault(CPU, self._host.prepare(lop))

        def step(slots: list[Any]) -> None:
            results = run([slots[slot].host for slot in lop.inputs], [slots[slot] for slot in lop.numbers])
            for slot, cells in zip(lop.outputs, results, strict=True):
                slots[slot] = Storage(cells)
            for slot in lop.frees:
                slots[slot] = None

        return step

    def _timed(self, step: Step, instruction: Lop | Transfer, observer: Observer) -> Step:
        def timed(slots: list[Any]) -> None:
            start = time.perf_counter()
            step(slots)
            if self._gpu and instruction.device == GPU:
                self._gpu.device.synchronize()
            observer(instruction, slots, time.perf_counter() - start)

        return timed
