"""Plans recorded work, caches the plans, and owns the back ends that run them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import dslc.backends.cuda  # noqa: F401  (placement depends on the kernels that it registers)
from dslc.backends.cpu.host import Host
from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Work, graph_of, in_order
from dslc.lops.placement import decide
from dslc.lops.plan import Plan
from dslc.lops.planner import make_plan
from dslc.lops.printer import describe_plan
from dslc.ops.op import GPU, Op
from dslc.runtime.executor import Executable
from dslc.runtime.replay import run_unplanned
from dslc.runtime.resizing import Resizer
from dslc.runtime.statistics import Observer, Statistics
from dslc.values.matrix import Matrix, Shape, Storage

if TYPE_CHECKING:
    from dslc.runtime.residency import Residency


def _has_large_input(work: Work, inputs: dict[int, Any]) -> bool:
    """A quick sign that the work is worth planning, without building its graph."""
    stored = (slot for slot, value in inputs.items() if type(value) is Storage)
    return any(work.entries[slot][1].cells >= THRESHOLDS.unplanned_cells for slot in stored)


class Engine:
    def __init__(self, config: Config, note: Callable[[str], None]) -> None:
        self.config = config
        self.statistics = Statistics()
        self.observer: Observer | None = self.statistics.count_instruction if config.stats else None
        self.gpu: Residency | None = None
        self.resizer: Resizer | None = Resizer()
        self._note = note
        self._plans: dict[Work, Executable] = {}
        self._cached_entries = 0
        self._sighted: set[int] = set()

    @cached_property
    def host(self) -> Host:
        return Host(self.config)

    def restart_statistics(self, of_instructions: bool) -> None:
        self.statistics.restart()
        self.config = self.config._replace(stats=of_instructions)
        self.observer = self.statistics.count_instruction if of_instructions else None

    def compile_at_first_use(self) -> None:
        """Drops the plans so far, whose kernels may be cold."""
        self.config = self.config._replace(warm=True)
        self._plans, self._cached_entries = {}, 0
        self.resizer = self.resizer and Resizer()
        vars(self).pop("host", None)

    def open_gpu(self) -> bool:
        from dslc.backends.cuda.probe import GpuUnavailable, open_device
        from dslc.runtime.residency import Residency

        try:
            self.gpu = Residency(open_device(self.config, self._note), self.statistics, self._note)
        except GpuUnavailable as problem:
            if self.config.force_gpu:
                raise ScriptError(f"--force-gpu needs a GPU, but {problem.cause}", problem.fix) from None
            self._note(f"dslc: warning: running on the CPU, because {problem.cause}\n  hint: {problem.fix}")
        return self.gpu is not None

    def start_rounding(self) -> bool:
        """Tells whether the GPU has bfloat16."""
        from dslc.backends.cuda.bfloat16 import start_rounding

        assert self.gpu is not None
        return start_rounding(self.gpu.device)

    def run(self, work: Work, inputs: dict[int, Any], places: dict[int, str]) -> list[Storage]:
        self.statistics.flushes += 1
        executable = self._plans.get(work)
        if executable is None:
            if (
                not self.config.warm
                and self._is_first_sighting(work)
                and not (self.gpu or self.config.explain or self.config.stats or _has_large_input(work, inputs))
            ):
                outputs = graph_of(work.entries, work.wanted)
                hops = in_order(outputs)
                if all(hop.shape.cells < THRESHOLDS.unplanned_cells for hop in hops):
                    return run_unplanned(work, outputs, hops, inputs, self.host)
            executable = self._plan(work, places)
        if self.gpu is None:
            return executable.run(inputs)
        with self.gpu.device.memory.budgeted():
            return executable.run(inputs)

    def _is_first_sighting(self, work: Work) -> bool:
        if len(self._sighted) > THRESHOLDS.max_sighted_tapes:
            self._sighted.clear()
        known = len(self._sighted)
        self._sighted.add(hash(work))
        return len(self._sighted) > known

    def _plan(self, work: Work, places: dict[int, str]) -> Executable:
        start = time.perf_counter()
        plan_of = partial(self._new_plan, places)
        plan = self.resizer.plan_for(work, plan_of) if self.resizer else plan_of(work)
        executable = Executable(plan, self.host, self.gpu, self.observer)
        self.statistics.planning += time.perf_counter() - start

        self._cached_entries += len(work.entries)
        while self._cached_entries > THRESHOLDS.max_cached_entries and self._plans:
            oldest = next(iter(self._plans))
            self._cached_entries -= len(oldest.entries)
            del self._plans[oldest]
        self._plans[work] = executable
        return executable

    def _new_plan(self, places: dict[int, str], work: Work) -> Plan:
        plan = make_plan(work, self.config, self.gpu is not None)
        self.statistics.plans += 1
        if self.config.explain:
            self._note(describe_plan(plan, places))
        return plan

    def prefers_gpu(self, op: Op, matrices: Sequence[Matrix], pin: str | None) -> bool:
        resident = any(matrix.storage and matrix.storage.device is not None for matrix in matrices)
        return (
            bool(matrices) and decide(op, [each.shape for each in matrices], resident, pin, self.config).device == GPU
        )

    def evaluate_on_gpu(self, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Any:
        """Run an op that has no shape rule. Gives None if it does not fit on the device."""
        gpu = self.gpu
        assert gpu is not None
        storages = [each.storage for each in operands if isinstance(each, Matrix) and each.storage]
        numbers = [each for each in operands if not isinstance(each, Matrix)]
        result = gpu.run(
            lambda arrays, numbers: gpu.device.evaluate(op, [*arrays, *numbers, *params]), storages, numbers
        )
        if result is None:
            gpu.give_up(op.name, storages)
            return None
        for storage in storages:
            storage.owned = False
        parts = result if isinstance(result, tuple) else [result]
        matrices = tuple(Matrix(Shape(*cells.shape), gpu.adopt(Storage(None, cells))) for cells in parts)
        return matrices if isinstance(result, tuple) else matrices[0]

    def download(self, storage: Storage) -> None:
        assert self.gpu is not None
        self.gpu.download(storage)

    def synchronize(self) -> None:
        assert self.gpu is not None
        self.gpu.device.synchronize()
