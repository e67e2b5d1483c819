"""LLVM IR for the loops in which a CSR array meets rows of dense numbers.

Each function takes the row starts, the column indices and the values of the array; a dense matrix with a row for
each of its rows, and one with a row for each of its columns; the row length of both; and a range of rows. It works
on `width` adjacent dense columns, which it holds as one vector.
"""

from __future__ import annotations

import math
from enum import Enum, auto

from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import CELL_BYTES, Vectors
from dslc.ops.cell import maximum, minimum

_AHEAD = 12  # stored cells, whose dense rows are fetched before their turn


class Loop(Enum):
    GATHER = auto()  # by_row = cells @ by_column
    LARGEST = auto()  # as GATHER, with the largest of the terms in place of their sum
    SMALLEST = auto()
    SCATTER = auto()  # by_column += cells.T @ by_row
    SAMPLE = auto()  # values += (by_row @ by_column.T) at the stored cells


_STARTS = {Loop.GATHER: 0.0, Loop.LARGEST: -math.inf, Loop.SMALLEST: math.inf}  # of the loops that fold each row


def render(cell: str, loop: Loop, width: int, index_bits: int) -> str:
    f, index_type = Function(cell), f"i{index_bits}"
    vectors = Vectors(f, width)
    starts, columns, values, by_row, by_column = f.arguments(5, "ptr")
    stride, top, bottom = f.arguments(3)

    def index(table: str, position: str) -> str:
        return f.convert(f.load(index_type, f.at(table, position, kind=index_type)), index_type, int)

    last = f.integer("-", index(starts, bottom), 1)
    with f.loop(bottom, start=top) as row:
        start, stop, own_at = index(starts, row), index(starts, f.integer("+", row, 1)), f.at(by_row, row, stride)
        own = vectors.carried([vectors.constant(_STARTS[loop]) if loop in _STARTS else vectors.load(own_at)])
        with f.loop(stop, own if loop in _STARTS else None, start) as stored:
            other_at, value_at = f.at(by_column, index(columns, stored), stride), f.at(values, stored)
            other = vectors.load(other_at)
            if width >= 8:  # narrower rows mostly stay in cache
                coming = f.at(by_column, index(columns, f.least(f.integer("+", stored, _AHEAD), last)), stride)
                for line in range(0, width, 64 // CELL_BYTES[cell]):
                    f.prefetch(f.at(coming, line), cache=1)
            if loop is Loop.GATHER:
                own[0] = vectors.emit("fmuladd", [vectors.load(value_at, 0), other, own[0]])
            elif loop in _STARTS:
                term = vectors.emit("*", [vectors.load(value_at, 0), other])
                own[0] = vectors.apply(maximum if loop is Loop.LARGEST else minimum, [term, own[0]])
            elif loop is Loop.SCATTER:
                vectors.store(vectors.emit("fmuladd", [vectors.load(value_at, 0), own[0], other]), other_at)
            else:
                f.store(cell, vectors.add_dot(f.load(cell, value_at), own[0], other), value_at)
        if loop in _STARTS:
            vectors.store(own[0], own_at)
    return f.text()
