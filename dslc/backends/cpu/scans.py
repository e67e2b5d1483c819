"""Running sums, products and extremes in machine code, on all threads. NumPy alone walks down one column at a time."""

from __future__ import annotations

from functools import partial

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.jit import kernel
from dslc.backends.llvm.vectors import Vectors
from dslc.base.interrupts import interruptibly
from dslc.ops import cell, scans
from dslc.ops.cell import CellOp
from dslc.ops.op import CPU, IN_PLACE, Op, kernel_for
from dslc.ops.reduce import summing_type
from dslc.values.matrix import Array

_SECONDS_PER_CELL = 4e-9  # that NumPy takes
_CELLS_PER_TASK = 400_000
_LANES = 8
_STRIP = 2048  # columns whose running values stay in first-level cache
_SCANS = {
    scans.running_sum: cell.add,
    scans.running_product: cell.multiply,
    scans.running_minimum: cell.minimum,
    scans.running_maximum: cell.maximum,
}


def _scan(op: Op, in_place: bool, host: Resources, cells: Array, axis: int) -> Array:
    if not host.heat.family_is_hot("scans", cells.size * _SECONDS_PER_CELL):
        return interruptibly(cells.size, op.kernel, np, cells, axis)
    if not cells.flags.c_contiguous or (cells.shape[1] == 1 < len(cells)):
        return _scan(op, in_place, host, cells.T, 1 - axis).T
    result, (rows, cols) = cells if in_place else host.empty(cells.shape), cells.shape
    in_doubles = op is scans.running_sum and bool(summing_type(cells, axis))
    run = kernel(_render_across if axis == scans.ACROSS else _render_down, host.dtype, _SCANS[op], in_doubles)
    tasks = cells.size // _CELLS_PER_TASK
    if axis == scans.ACROSS:
        parts = [(part, slice(0, cols)) for part in pieces(rows, tasks)]
    else:
        count = max(-(-cols // _STRIP), min(tasks, host.threads.count, cols // 64))
        parts = [(slice(0, rows), part) for part in pieces(cols, count, _LANES)]
    host.threads.map(lambda part: run(cells[part], result[part], *cells[part].shape, cols), parts)
    return result


def _render_across(cell: str, combine: CellOp, in_doubles: bool) -> str:
    """Takes the cells and the result, then their rows and columns, and the distance between rows."""
    f, kind = Function(cell), "double" if in_doubles else cell
    one = Vectors(f, 1, kind)
    (cells, result), (rows, cols, stride) = f.arguments(2, "ptr"), f.arguments(3)
    with f.loop(rows) as row:
        source, target = f.at(cells, row, stride), f.at(result, row, stride)
        f.store(cell, first := f.load(cell, source), target)
        so_far = one.carried([one.cast(first, cell, kind)])
        with f.loop(cols, so_far, 1) as column:
            so_far[0] = one.apply(combine, [so_far[0], one.cast(f.load(cell, f.at(source, column)), cell, kind)])
            f.store(cell, one.cast(so_far[0], kind, cell), f.at(target, column))
    return f.text()


def _render_down(cell: str, combine: CellOp, in_doubles: bool) -> str:
    """Takes the same, for about one strip of columns."""
    f, kind = Function(cell), "double" if in_doubles else cell
    (cells, result), (rows, cols, stride) = f.arguments(2, "ptr"), f.arguments(3)
    running = f.zeroed_bytes(8 * (_STRIP + 2 * _LANES))

    def step(row: str | int, is_first: bool) -> None:
        source, target, column = f.at(cells, row, stride), f.at(result, row, stride), "0"
        for lanes in (_LANES, 1):
            given, kept = Vectors(f, lanes), Vectors(f, lanes, kind)
            with f.loop(cols, start=column, step=lanes) as column:
                place, value = (
                    f.at(running, column, kind=kind),
                    given.cast(given.load(f.at(source, column)), cell, kind),
                )
                kept.store(value := value if is_first else kept.apply(combine, [kept.load(place), value]), place)
                given.store(given.cast(value, kind, cell), f.at(target, column))

    step(0, is_first=True)
    with f.loop(rows, start=1) as row:
        step(row, is_first=False)
    return f.text()


for _op in _SCANS:
    kernel_for(CPU, _op)(partial(_scan, _op, False))
    kernel_for(IN_PLACE[CPU], _op)(partial(_scan, _op, True))
