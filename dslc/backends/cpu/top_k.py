"""The largest few cells of each row, by machine code that looks closer only at vectors with a cell among them."""

from __future__ import annotations

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.jit import kernel, optimised
from dslc.backends.llvm.vectors import Vectors
from dslc.base.interrupts import interruptibly
from dslc.ops import top_k
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import Array

_MAX_K = 128  # a cell is put in its place by moving the smaller ones
_LANES = 32
_SECONDS_PER_CELL = 4e-9  # that NumPy takes
_CELLS_PER_TASK = 200_000


@kernel_for(CPU, top_k.top_columns)
def top_columns(host: Resources, cells: Array, k: int) -> Array:
    if k > _MAX_K or not host.heat.family_is_hot("top k", cells.size * _SECONDS_PER_CELL):
        return interruptibly(cells.size, top_k.top_columns.kernel, np, cells, k)
    cells, run = np.ascontiguousarray(cells), kernel(_render, host.dtype)
    values, columns = (host.empty((len(cells), k)) for _ in range(2))
    host.threads.map(
        lambda rows: run(cells[rows], values[rows], columns[rows], rows.stop - rows.start, cells.shape[1], k),
        pieces(len(cells), cells.size // _CELLS_PER_TASK),
    )
    return columns


@optimised
def _render(cell: str) -> str:
    """Takes the cells, and room for the values and the columns; then the number of rows, their length, and k."""
    f = Function(cell)
    one, many = Vectors(f, 1), Vectors(f, _LANES)
    (cells, all_values, all_columns), (rows, width, k) = f.arguments(3, "ptr"), f.arguments(3)
    place, last = f.slot(int), f.integer("-", k, 1)

    def beats(value: str, other: str) -> str:
        is_number = one.emit("==", [other, other])
        return f.all_of(is_number, f.negation(one.emit("<=", [value, other])))

    def insert(column: str, start: str) -> None:
        """Into the sorted values, from the place `start` upward."""
        value = f.load(cell, f.at(line, column))
        f.put(place, start)
        with f.repeat() as go_on_if:
            go_on_if(f.integer(">", here := f.get(place), 0))
            go_on_if(beats(value, f.load(cell, f.at(values, above := f.integer("-", here, 1)))))
            for each in (values, columns):
                f.store(cell, f.load(cell, f.at(each, above)), f.at(each, here))
            f.put(place, above)
        f.store(cell, value, f.at(values, f.get(place)))
        number = f.convert(f.integer("+", column, 1), int, float)
        f.store(cell, one.cast(number, "double", cell), f.at(columns, f.get(place)))

    def offer(start: str, stop: str) -> None:
        with (
            f.loop(stop, start=start) as column,
            f.when(beats(f.load(cell, f.at(line, column)), f.load(cell, f.at(values, last)))),
        ):
            insert(column, last)

    with f.loop(rows) as row:
        line, values, columns = f.at(cells, row, width), f.at(all_values, row, k), f.at(all_columns, row, k)
        with f.loop(k) as column:
            insert(column, column)
        with f.loop(width, start=k, step=_LANES) as first:
            some, least = many.load(f.at(line, first)), many.load(f.at(values, last), 0)
            with f.when(many.any_lane(f.let(f"fcmp ugt {many.type} {some}, {least}"))):
                offer(first, f.integer("+", first, _LANES))
        offer(first, width)
    return f.text()
