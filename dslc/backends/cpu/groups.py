"""Sums and means by group, in one pass of machine code over all columns."""

from __future__ import annotations

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.jit import kernel, optimised
from dslc.backends.llvm.vectors import Vectors
from dslc.base.memory import require_memory
from dslc.ops.groups import Grouping, Statistic, by_group
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import MAX_SIDE, Array

_SECONDS_PER_CELL = 4e-9  # that NumPy takes
_WRITTEN_OUT = 4  # columns, up to which a row has no loop


@kernel_for(CPU, by_group)
def sums_by_group(
    host: Resources,
    cells: Array,
    labels: Array,
    weights: Array | float,
    statistic: Statistic,
    count: int | None,
    _: int,
) -> Array:
    rows, cols = cells.shape
    if statistic not in (Grouping.total, Grouping.mean) or np.size(weights) != 1 or weights != 1 or not cells.size:
        return NotImplemented
    if not (cells.flags.c_contiguous or cols <= _WRITTEN_OUT):
        return NotImplemented
    if not host.heat.family_is_hot("groups", rows * (cols + 1) * _SECONDS_PER_CELL):
        return NotImplemented
    if not (labels.min() >= 1 and (highest := float(labels.max())) < (MAX_SIDE if count is None else count) + 1):
        return NotImplemented
    count = int(highest) if count is None else count
    require_memory(8 * count * (2 * cols + 1), f"the statistics of {count} groups")
    sums = np.zeros((count + 1, cols + 1))
    kernel(_render, host.dtype, cols * (cols <= _WRITTEN_OUT))(cells, labels, sums, rows, cols, *cells.strides)
    totals, sizes = sums[1:, 1:], sums[1:, :1]
    return totals / np.maximum(sizes, 1) if statistic is Grouping.mean else totals


@optimised
def _render(cell: str, known_cols: int) -> str:
    """A group's row of the sums starts with its size. All are doubles."""
    f = Function(cell)
    one = Vectors(f, 1, "double")
    (cells, labels, sums), (rows, cols, row_bytes, column_bytes) = f.arguments(3, "ptr"), f.arguments(4)

    def number_at(address: str) -> str:
        return one.cast(f.load(cell, address), cell, "double")

    def add(amount: str, col: str | int) -> None:
        place = f.at(own, col, kind="double")
        one.store(one.emit("+", [one.load(place), amount]), place)

    with f.loop(rows) as row:
        group, source = f.convert(number_at(f.at(labels, row)), float, int), f.past(cells, row, row_bytes)
        own = f.at(sums, group, f.integer("+", cols, 1), "double")
        add(one.constant(1.0), 0)
        for known in range(known_cols):
            add(number_at(f.past(source, known, column_bytes)), known + 1)
        if not known_cols:
            with f.loop(cols) as col:
                add(number_at(f.past(source, col, column_bytes)), f.integer("+", col, 1))
    return f.text()
