"""Sorts on all threads."""

from __future__ import annotations

from functools import partial

import numpy as np

from dslc.backends.cpu.gather import taken
from dslc.backends.cpu.resources import Resources
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import selection
from dslc.ops.op import CPU, kernel_for
from dslc.ops.sorting import stable_order
from dslc.values.matrix import Array


def sort(host: Resources, numbers: Array) -> None:
    """Splits them at their median until each thread has a part, and none is so long as to keep Ctrl-C waiting."""
    parts, least = [numbers], THRESHOLDS.min_sorted_part
    while len(parts[0]) >= (2 * least if len(parts) < host.threads.count else 256 * least):
        host.threads.map(lambda part: part.partition(len(part) // 2), parts)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    host.threads.map(np.ndarray.sort, parts)


@kernel_for(CPU, selection.sorting_order)
def sorting_order(host: Resources, cells: Array, keys: tuple[int, ...], descending: bool) -> Array:
    order = stable_order(cells, keys, descending, partial(sort, host))
    return np.add(order[:, None], 1, out=host.empty((len(cells), 1)))


@kernel_for(CPU, selection.sort_rows)
def sort_rows(host: Resources, cells: Array, keys: tuple[int, ...], descending: bool) -> Array:
    if cells.shape[1] > 1:
        return taken(host, cells, stable_order(cells, keys, descending, partial(sort, host)), 0)
    np.copyto(ascending := host.empty(cells.shape), cells)
    sort(host, ascending.ravel())
    return ascending[::-1].copy() if descending else ascending
