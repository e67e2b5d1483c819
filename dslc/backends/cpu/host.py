"""The CPU back end: turns a lop into a function of host arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dslc.backends.cpu import gather, growth, products, sampling  # noqa: F401  (they register kernels)
from dslc.backends.cpu.fused import FusedLoop
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.row_tiles import RowTiles
from dslc.backends.cpu.windows import convolution, depthwise, pooling  # noqa: F401  (likewise)
from dslc.base.interrupts import interruptibly
from dslc.base.memory import require_memory
from dslc.lops.plan import Lop, Runner
from dslc.ops import reorg
from dslc.ops.op import CPU, IN_PLACE
from dslc.values.matrix import Array


class Host(Resources):
    def prepare(self, lop: Lop) -> Runner:
        if lop.stages:
            return RowTiles(self, lop)
        if lop.loop is not None:
            return FusedLoop(self, lop, lop.loop)
        hop, order = lop.results[0], lop.orders[0]
        path = IN_PLACE[CPU] if lop.overwrites else CPU
        tuned = hop.op.kernels.get(path) if all(each.shape.cells for each in (hop, *hop.inputs)) else None
        if hop.op in (reorg.transpose, reorg.window_in_place):  # which keep their operand's strides
            return lambda arrays, numbers: [hop.op.kernel(np, *arrays, *numbers, *hop.params)]
        # Only a cell op on empty matrices gets here with a number before a matrix.
        which_are_numbers = [operand.is_number for operand in hop.inputs]
        cells = 0 if hop.op.view else max(each.shape.cells for each in (hop, *hop.inputs))

        def run(arrays: Sequence[Array], numbers: Sequence[Any]) -> Sequence[Array]:
            if tuned:
                return [np.asarray(tuned(self, *arrays, *numbers, *hop.params), order=order)]  # type: ignore[call-overload]
            if not hop.op.view:
                require_memory(hop.shape.cells * self.dtype.itemsize, f"the {hop.shape} result of {hop.op.name}")
            sources = iter(arrays), iter(numbers)
            operands = [next(sources[is_number]) for is_number in which_are_numbers]
            result = interruptibly(cells, hop.op.kernel, np, *operands, *hop.params)
            return [np.asarray(result, self.dtype, order)]  # type: ignore[call-overload]

        return run
