"""Reads and changes chosen rows, at a cost that depends on those rows alone."""

from __future__ import annotations

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.jit import kernel, vector_lanes
from dslc.backends.llvm.vectors import Vectors
from dslc.ops import gather, reorg
from dslc.ops.op import CPU, IN_PLACE, kernel_for
from dslc.values.matrix import Array

_CELLS_PER_TASK = 100_000
_SECONDS_PER_CELL = 6e-9  # that NumPy takes to add it
_LONG_SUMS = 256  # rows for each position, from which float32 would lose too much
_AHEAD = 8  # rows that are fetched before their turn

kernel_for(IN_PLACE[CPU], gather.put)(gather.put_in_place)
kernel_for(IN_PLACE[CPU], reorg.insert)(lambda _, *arguments: reorg.overwrite(*arguments))


@kernel_for(CPU, gather.take)
def take(host: Resources, cells: Array, positions: Array, axis: int) -> Array:
    return taken(host, cells, gather.offsets_of(positions), axis)


def taken(host: Resources, cells: Array, offsets: Array, axis: int) -> Array:
    if not cells.flags.c_contiguous:
        return taken(host, cells.T, offsets, 1 - axis).T
    result = host.empty((len(cells), len(offsets)) if axis else (len(offsets), cells.shape[1]))

    def fill(rows: slice) -> None:
        source, chosen = (cells[rows], offsets) if axis else (cells, offsets[rows])
        source.take(chosen, axis, result[rows], mode="clip")  # which, unlike the default, needs no buffer

    host.threads.map(fill, pieces(len(result), min(result.size // _CELLS_PER_TASK, 4 * host.threads.count)))
    return result


@kernel_for(CPU, gather.add_rows)
def add_rows(host: Resources, cells: Array, rows: Array, positions: Array) -> Array:
    np.copyto(copy := host.empty(cells.shape), cells)
    return add_rows_in_place(host, copy, rows, positions)


@kernel_for(IN_PLACE[CPU], gather.add_rows)
def add_rows_in_place(host: Resources, cells: Array, rows: Array, positions: Array) -> Array:
    if not cells.flags.c_contiguous:
        return add_rows(host, cells, rows, positions)
    is_long = cells.dtype == np.float32 and len(rows) > _LONG_SUMS * len(cells)
    if is_long or not host.heat.family_is_hot("scatter", rows.size * _SECONDS_PER_CELL):
        return gather.add_rows_in_place(np, cells, rows, positions)
    offsets = np.append(gather.offsets_of(positions), [0] * _AHEAD)
    rows = np.ascontiguousarray(rows)
    kernel(_render_adding, host.dtype, vector_lanes(host.dtype))(cells, rows, offsets, *rows.shape)
    return cells


def _render_adding(cell: str, lanes: int) -> str:
    """Takes the cells, the rows and their offsets, then the number of rows and their length."""
    f = Function(cell)
    cells, rows, offsets = f.arguments(3, "ptr")
    count, length = f.arguments(2)
    rest = f.integer("&", length, -lanes)
    with f.loop(count) as row:
        target, coming = (f.at(cells, f.word(offsets, f.integer("+", row, step)), length) for step in (0, _AHEAD))
        source = f.at(rows, row, length)
        for vectors, start in ((Vectors(f, lanes), "0"), (Vectors(f, 1), rest)):
            with f.loop(length, start=start, step=vectors.lanes) as col:
                f.prefetch(f.at(coming, col))
                terms = [vectors.load(f.at(each, col)) for each in (target, source)]
                vectors.store(vectors.emit("+", terms), f.at(target, col))
    return f.text()
