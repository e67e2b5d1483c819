"""A stack of products as one call of a task."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.products.multiplication import ROWS, Multiplication, Ranges, adding
from dslc.lops.loops import PerLoop, Product


@lru_cache(maxsize=256)
def _planned(dtype: np.dtype, extents: PerLoop, *strides: PerLoop, panel_multiple: int) -> Multiplication:
    (*outer, a, b), (*middle, c, d), (*inner, e, f) = strides
    left, right, result = (
        tuple(step * (extent > 1) for step, extent in zip(each, extents, strict=True))
        for each in ((*outer, a, 0, b), (*middle, 0, d, c), (*inner, e, f, 0))
    )
    is_unfolded = bool(panel_multiple)
    product = Product(extents, (left, right), (result,))
    return Multiplication(product, dtype, in_tiles=is_unfolded, is_unfolded=is_unfolded, panel_multiple=panel_multiple)


def multiply(tasks: Tasks, left: View, right: View, result: View, adds: bool = False) -> None:
    """All have the same stack. Each matrix is contiguous along one side, and those of the result along their rows."""
    *stack, rows, cols, depth = extents = (*result.shape, left.shape[-1])
    plan = _planned(tasks.dtype, extents, left.strides, right.strides, result.strides, panel_multiple=0)
    whole = Ranges(range(rows), range(cols), range(depth), range(math.prod(stack)))
    with tasks.brief_scratch(plan.scratch) as scratch:
        call = plan.call([*map(tasks.word, (left, right, result))], [whole], ROWS, scratch)
        tasks.call(adding(call) if adds else call)


class OnPanels:
    """A stack whose right operands are written straight into panels: item x panel x depth x column."""

    def __init__(self, tasks: Tasks, left: View, result: View, panel_multiple: int) -> None:
        self._tasks, self._left, self._result = tasks, left, result
        extents, strides = (*result.shape, left.shape[-1]), (left.strides, (0, 1, 1), result.strides)
        self._plan = _planned(tasks.dtype, extents, *strides, panel_multiple=panel_multiple)
        self.cells = self._plan.packed_bytes // tasks.dtype.itemsize

    def panels(self, memory: View) -> View:
        plan = self._plan
        shape = len(self._left), -(-plan.cols // plan.width), plan.depth, plan.width
        strides = self.cells // len(self._left), plan.padded_depth * plan.width, plan.width, 1
        return View(memory.operand, shape, strides, memory.offset)

    def multiply(self, panels: View, items: slice) -> None:
        tasks, plan = self._tasks, self._plan
        chunk = Ranges(range(plan.rows), range(plan.cols), range(plan.depth), range(items.start, items.stop))
        words = [*map(tasks.word, (self._left, panels, self._result))]
        with tasks.brief_scratch(plan.scratch) as scratch:
            tasks.call(plan.call(words, [chunk], ROWS, scratch, packed=words[1]))
