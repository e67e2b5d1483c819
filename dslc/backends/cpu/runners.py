"""What runs a lop on the host: at first NumPy, and for some lops machine code once they are hot."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from dslc.backends.cpu.heat import WORK_PER_LOP
from dslc.backends.cpu.native.jobs import Native
from dslc.backends.cpu.resources import Resources
from dslc.base.interrupts import interruptibly
from dslc.base.memory import require_memory
from dslc.lops.plan import Lop
from dslc.ops.op import COMPILED, CPU, IN_PLACE, Op
from dslc.values.matrix import Array

_Build = TypeVar("_Build", bound=Callable[..., Native | None])


class OpRunner:
    """Calls the op's own kernel for the host, or else its reference kernel."""

    def __init__(self, host: Resources, lop: Lop) -> None:
        self.host, self.lop = host, lop
        self.native: Native | None = None
        self.is_cold = False  # it may yet be compiled
        hop = lop.results[0]
        path = IN_PLACE[CPU] if lop.overwrites else CPU
        self._tuned = hop.op.kernels.get(path) if all(each.shape.cells for each in (hop, *hop.inputs)) else None
        self.uses_blas = self._tuned is not None and hop.op.multiply_adds is not None

    def count(self) -> None:
        """Takes note of one run that is to come."""

    def is_familiar(self) -> bool:
        """Whether an earlier flush had its kernel."""
        return False

    def compile_if_hot(self, anyway: bool = False) -> None:
        """Ends `is_cold` if that pays."""

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
        host, hop, order = self.host, self.lop.results[0], self.lop.orders[0]
        if self._tuned:
            return [np.asarray(self._tuned(host, *arrays, *numbers, *hop.params), order=order)]  # type: ignore[call-overload]
        cells = 0 if hop.op.view else max([each.shape.cells for each in (hop, *hop.inputs)])
        if cells:
            require_memory(hop.shape.cells * host.dtype.itemsize, f"the {hop.shape} result of {hop.op.name}")
        # Only a cell op on empty matrices gets here with a number before a matrix.
        sources = iter(arrays), iter(numbers)
        operands = [next(sources[each.is_number]) for each in hop.inputs]
        result = interruptibly(cells, hop.op.kernel, np, *operands, *hop.params)
        return [np.asarray(result, host.dtype, order)]  # type: ignore[call-overload]


class ViewRunner(OpRunner):
    """A transpose or a reshape needs no code to be part of a batch."""

    def __init__(self, host: Resources, lop: Lop) -> None:
        super().__init__(host, lop)
        self.native = Native([], aliases={0: 0})


class CompilingRunner(OpRunner):
    """Lops with the same `kernel` share their machine code, and so their heat. `work` is that of one run in NumPy."""

    def __init__(self, host: Resources, lop: Lop, kernel: Hashable, work: int, kernel_count: int = 1) -> None:
        super().__init__(host, lop)
        self.is_cold, self.work = True, work
        self._tally, self._kernel_count = host.heat.tally_of(kernel), kernel_count
        self.first_result = len(lop.inputs) + len(lop.numbers)  # among the operands
        self.first_temporary = self.first_result + len(lop.outputs)

    def count(self) -> None:
        self.host.heat.count(self._tally, self.work)

    def is_familiar(self) -> bool:
        return self._tally.first_flush < self.host.heat.flushes

    def is_hot(self) -> bool:
        return self.host.heat.is_hot(self._tally, self._kernel_count)

    def compile_if_hot(self, anyway: bool = False) -> None:
        if self.is_cold and (anyway or self.is_hot()):
            self.native = self.compile()
            self.is_cold, self.uses_blas = False, self.uses_blas and self.native is None

    def compile(self) -> Native | None:
        raise NotImplementedError


@dataclass(frozen=True)
class _Compiler:
    build: Callable[..., Native | None]
    family: str
    work: Callable[..., int]
    kernel_count: int

    def __call__(self, host: Resources, *arguments: Hashable) -> Native | None:
        return host.built(self.build, *arguments)


def compiled_for(op: Op, family: str, work: Callable[..., int], kernel_count: int = 1) -> Callable[[_Build], _Build]:
    """Enters the builder of an op's jobs in its table. The ops of a family share their heat.

    `work(bytes of a cell, *shapes, *parameters)` is what the op takes until then, in nanoseconds.
    """

    def register(build: _Build) -> _Build:
        op.kernels[COMPILED] = _Compiler(build, family, work, kernel_count)
        return build

    return register


class CompiledOpRunner(CompilingRunner):
    def __init__(self, host: Resources, lop: Lop) -> None:
        (hop,) = lop.results
        self._compiler, self._arguments = cast(_Compiler, hop.op.kernels[COMPILED]), (*lop.shapes, *hop.params)
        work = self._compiler.work(host.dtype.itemsize, *self._arguments) + WORK_PER_LOP
        super().__init__(host, lop, self._compiler.family, work, self._compiler.kernel_count)

    def compile(self) -> Native | None:
        return self._compiler(self.host, *self._arguments)
