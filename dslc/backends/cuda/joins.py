"""Copies and joins as launches of our own. Unlike CuPy's, these can be recorded."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from dslc.backends.cuda.device import Device
from dslc.backends.cuda.source import THREADS, blocks_for
from dslc.ops import reorg
from dslc.values.matrix import Array

AXES = {reorg.join_rows: 0, reorg.join_columns: 1, reorg.append_columns: 1}
MAX_PARTS = 16  # each takes a launch


def copy_cells(device: Device, source: Array, target: Array) -> None:
    cells = source.size
    device.function("copy_block")((blocks_for(cells),), (THREADS,), (source, target, cells, cells, 0, 1, 0))


def join(device: Device, parts: Sequence[Array], axis: int, order: str) -> Array:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    result, inner = device.empty(shape, order), int(order == "C")
    address = result.data.ptr
    for part in parts:
        rows, cols = part.shape
        strides = (cols, 1) if part.flags.c_contiguous else (1, rows)
        if part.size:
            sizes = (part.size, part.shape[inner], strides[1 - inner], strides[inner], shape[inner])
            device.function("copy_block")((blocks_for(part.size),), (THREADS,), (part, address, *sizes))
        address += part.shape[axis] * (1 if axis == inner else shape[inner]) * result.itemsize
    return result


def joins_are_sound(device: Device) -> bool:
    def samples(by_kernel: bool) -> list[Array]:
        cells = np.arange(6, dtype=device.dtype).reshape(2, 3)
        parts = [device.upload(cells), device.upload(np.asfortranarray(-cells))]
        cases = product((0, 1), "CF")
        return [join(device, parts, *case) if by_kernel else device.xp.concatenate(parts, case[0]) for case in cases]

    return device.trials.passes("the replaying of joins", None, lambda: samples(True), lambda: samples(False))
