"""Runs a plan. Slots hold a Storage or a number."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import groupby
from typing import Any

from dslc.backends.cpu.host import Host
from dslc.backends.cpu.native.batch import Batch
from dslc.backends.cpu.threads import blas_threads
from dslc.base.errors import ScriptError
from dslc.lops.plan import Lop, Plan, Runner, Transfer
from dslc.ops.op import CPU, GPU
from dslc.runtime.gpu_steps import Step, in_batches, single_step
from dslc.runtime.origins import failure_of
from dslc.runtime.residency import Residency
from dslc.runtime.statistics import Observer
from dslc.values.matrix import Storage

_FEW = 3  # one in so many


def _host_step(run: Runner, wiring: Lop | Batch) -> Step:
    inputs, numbers, outputs, frees = wiring.inputs, wiring.numbers, wiring.outputs, wiring.frees

    def step(slots: list[Any]) -> None:
        results = run([slots[slot].host for slot in inputs], [slots[slot] for slot in numbers])
        for slot, cells in zip(outputs, results, strict=True):
            slots[slot] = Storage(cells)
        for slot in frees:
            slots[slot] = None

    return step


def _stage_by_stage(group: Lop, steps: Sequence[Step]) -> Step:
    inner = [slot for stage in group.stages for slot in stage.lop.outputs if slot not in group.outputs]

    def step(slots: list[Any]) -> None:
        for each in steps:
            each(slots)
        for slot in (*inner, *group.frees):
            slots[slot] = None

    return step


class Executable:
    def __init__(self, plan: Plan, host: Host, gpu: Residency | None, observer: Observer | None) -> None:
        self._plan, self._host, self._gpu, self._observer = plan, host, gpu, observer
        self._initial: list[Any] = [plan.literals.get(slot) for slot in range(len(plan.slots))]
        self._runners = [host.runner_of(each) for each in plan.instructions if type(each) is Lop and each.device == CPU]
        self._cold = [runner for runner in self._runners if runner.is_cold]
        self._compilable = len(self._cold)
        self._steps: list[Step] | None = None
        self._lops: dict[Step, Sequence[Lop]] = {}

    def run(self, inputs: dict[int, Any]) -> list[Storage]:
        """Takes over `inputs`, so that each can be freed at its last use."""
        plan, slots = self._plan, self._initial.copy()
        self._host.heat.flushes += 1
        if self._cold:
            self._warm_up()
        if self._steps is None:
            self._steps = self._arrange()
            # Idle BLAS threads spin, which would starve the pool's.
            self._uses_blas = any(runner.uses_blas for runner in self._runners)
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
                raise failure_of((hop for lop in self._lops.get(step, ()) for hop in lop.results), error) from None

        results = []
        for slot, _, owned in plan.outputs:
            results.append(storage := slots[slot])
            storage.owned, storage.from_plan = owned, True
        if self._gpu:
            self._gpu.end_plan(results)
        return results

    def _warm_up(self) -> None:
        """The whole plan is counted before it runs, so that a kernel which it uses often is compiled at once.

        In work that comes again, the last few cold lops are compiled too, as each would cut a batch in two.
        """
        for runner in self._cold:
            runner.count()
        for runner in self._cold:
            runner.compile_if_hot()
        is_familiar = self._steps is not None or 2 * sum(runner.is_familiar() for runner in self._cold) > len(
            self._cold
        )
        if is_familiar and _FEW * sum(runner.is_cold for runner in self._cold) <= self._compilable:
            for runner in self._cold:
                runner.compile_if_hot(anyway=True)
        if len(cold := [runner for runner in self._cold if runner.is_cold]) < len(self._cold):
            self._cold, self._steps = cold, None

    def _arrange(self) -> list[Step]:
        gpu, instructions = self._gpu, self._plan.instructions
        self._lops = {}
        if gpu or self._observer:
            steps = list(map(self._step, instructions))
            return in_batches(gpu, self._plan, steps) if gpu and not self._observer else steps
        for is_compiled, group in groupby(instructions, lambda lop: self._host.runner_of(lop).native is not None):  # type: ignore[arg-type]
            run: list[Any] = list(group)
            if is_compiled:
                self._lops.update((_host_step(batch, batch), lops) for lops, batch in self._host.batches(run))
            else:
                self._lops.update((_host_step(self._host.runner_of(lop), lop), [lop]) for lop in run)
        return list(self._lops)

    def _step(self, instruction: Lop | Transfer) -> Step:
        gpu = self._gpu
        if isinstance(instruction, Transfer):
            assert gpu is not None
            move = gpu.prefetch if instruction.device == GPU else gpu.download
            return self._observed(lambda slots: move(slots[instruction.slot]), instruction)
        on_gpu = gpu and instruction.device == GPU and single_step(gpu, instruction, self._fallback)
        step = self._observed(on_gpu or self._on_host(instruction), instruction)
        self._lops[step] = [instruction]
        return step

    def _on_host(self, lop: Lop) -> Step:
        if (runner := self._host.runner_of(lop)).native is None:
            return _host_step(runner, lop)
        ((_, batch),) = self._host.batches([lop])
        return _host_step(batch, batch)

    def _fallback(self, lop: Lop) -> Step:
        if lop.stages:
            return _stage_by_stage(lop, [self._fallback(stage.lop) for stage in lop.stages])
        runner = self._host.runner_of(lop)
        runner.count()
        runner.compile_if_hot()
        return self._on_host(lop)

    def _observed(self, step: Step, instruction: Lop | Transfer) -> Step:
        if (observer := self._observer) is None:
            return step

        def timed(slots: list[Any]) -> None:
            start = time.perf_counter()
            step(slots)
            if self._gpu and instruction.device == GPU:
                self._gpu.device.synchronize()
            observer(instruction, slots, time.perf_counter() - start)

        return timed
