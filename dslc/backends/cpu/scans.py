"""Running sums, products and extremes on all threads. NumPy alone walks down one column at a time."""

from __future__ import annotations

from functools import partial

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.ops import scans
from dslc.ops.op import CPU, IN_PLACE, kernel_for
from dslc.ops.reduce import summing_type
from dslc.values.matrix import Array

_CELLS_PER_TASK = 100_000
_WIDE = 200  # columns, from which a call for each row pays
_SCANS = {
    scans.running_sum: np.add,
    scans.running_product: np.multiply,
    scans.running_minimum: np.minimum,
    scans.running_maximum: np.maximum,
}


def _scan(combine: np.ufunc, in_place: bool, host: Resources, cells: Array, axis: int) -> Array:
    if not cells.flags.c_contiguous:
        return _scan(combine, in_place, host, cells.T, 1 - axis).T
    result = cells if in_place else host.empty(cells.shape)
    dtype = (combine is np.add and summing_type(cells, axis)) or cells.dtype

    def across(rows: slice) -> None:
        combine.accumulate(cells[rows], 1, dtype, result[rows])

    def down(columns: slice) -> None:
        source, target = cells[:, columns], result[:, columns]
        if source.shape[1] < _WIDE:
            combine.accumulate(source, 0, dtype, target)
            return
        target[0] = so_far = source[0].astype(dtype)
        for row in range(1, len(source)):
            if dtype == cells.dtype:
                so_far = combine(so_far, source[row], out=target[row])
            else:
                target[row] = combine(so_far, source[row], out=so_far)

    tasks = min(cells.size // _CELLS_PER_TASK, host.threads.count)
    if axis == scans.ACROSS:
        host.threads.map(across, pieces(len(cells), 4 * tasks))
    else:  # short rows would only pass the GIL back and forth
        host.threads.map(down, pieces(cells.shape[1], min(tasks, cells.shape[1] // (50 * _WIDE))))
    return result


for _op, _combine in _SCANS.items():
    kernel_for(CPU, _op)(partial(_scan, _combine, False))
    kernel_for(IN_PLACE[CPU], _op)(partial(_scan, _combine, True))
