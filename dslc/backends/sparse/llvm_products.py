"""LLVM IR for the three loops in which a CSR array meets rows of dense numbers.

Each function takes the row starts, the column indices and the values of the array; a dense matrix with a row for
each of its rows, and one with a row for each of its columns; the row length of both; and a range of rows. It works
on `width` adjacent dense columns, which it holds as one vector.
"""

from __future__ import annotations

import ctypes
from string import Template
from typing import NamedTuple

PROTOTYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5, *[ctypes.c_int64] * 3)


class Loop(NamedTuple):
    """What happens to `%own`, the dense row of the current row, and `%other`, that of the current cell's column."""

    for_each_cell: str  # defines %carried, the next value of %own
    after_each_row: str = ""


_SPREAD_VALUE = """
  %value = load $real, ptr %value.at
  %first = insertelement $vector poison, $real %value, i64 0
  %spread = shufflevector $vector %first, $vector poison, <$width x i32> zeroinitializer"""

# by_row += cells @ by_column
GATHER = Loop(
    _SPREAD_VALUE
    + """
  %term = fmul contract $vector %spread, %other
  %carried = fadd contract $vector %own, %term""",
    "store $vector %own, ptr %own.at, align 4",
)
# by_column += cells.T @ by_row
SCATTER = Loop(
    _SPREAD_VALUE
    + """
  %term = fmul contract $vector %spread, %own
  %total = fadd contract $vector %other, %term
  store $vector %total, ptr %other.at, align 4
  %carried = bitcast $vector %own to $vector"""
)
# values += (by_row @ by_column.T) at the stored cells
SAMPLE = Loop("""
  %value = load $real, ptr %value.at
  %terms = fmul contract $vector %own, %other
  %total = call reassoc contract $real @llvm.vector.reduce.fadd.$suffix($real %value, $vector %terms)
  store $real %total, ptr %value.at
  %carried = bitcast $vector %own to $vector""")

_FUNCTION = """
declare $real @llvm.vector.reduce.fadd.$suffix($real, $vector)

define void @kernel(ptr %starts, ptr %columns, ptr %values, ptr %by_row, ptr %by_column,
                    i64 %stride, i64 %top, i64 %bottom) {{
entry:
  br label %rows
rows:
  %row = phi i64 [%top, %entry], [%next_row, %row.done]
  %more_rows = icmp slt i64 %row, %bottom
  br i1 %more_rows, label %row.start, label %exit
row.start:
  %next_row = add i64 %row, 1
  %start.at = getelementptr $index, ptr %starts, i64 %row
  %stop.at = getelementptr $index, ptr %starts, i64 %next_row
  %start.raw = load $index, ptr %start.at
  %stop.raw = load $index, ptr %stop.at
  %start = $widen $index %start.raw to i64
  %stop = $widen $index %stop.raw to i64
  %own.offset = mul i64 %row, %stride
  %own.at = getelementptr $real, ptr %by_row, i64 %own.offset
  %own.first = load $vector, ptr %own.at, align 4
  br label %cells
cells:
  %cell = phi i64 [%start, %row.start], [%next_cell, %cell.body]
  %own = phi $vector [%own.first, %row.start], [%carried, %cell.body]
  %more_cells = icmp slt i64 %cell, %stop
  br i1 %more_cells, label %cell.body, label %row.done
cell.body:
  %column.at = getelementptr $index, ptr %columns, i64 %cell
  %column.raw = load $index, ptr %column.at
  %column = $widen $index %column.raw to i64
  %other.offset = mul i64 %column, %stride
  %other.at = getelementptr $real, ptr %by_column, i64 %other.offset
  %other = load $vector, ptr %other.at, align 4
  %value.at = getelementptr $real, ptr %values, i64 %cell
  {loop.for_each_cell}
  %next_cell = add i64 %cell, 1
  br label %cells
row.done:
  {loop.after_each_row}
  br label %rows
exit:
  ret void
}}
"""


def render(loop: Loop, width: int, real_bits: int, index_bits: int) -> str:
    real = "double" if real_bits == 64 else "float"
    return Template(_FUNCTION.format(loop=loop)).substitute(
        real=real,
        vector=f"<{width} x {real}>",
        width=width,
        suffix=f"v{width}f{real_bits}",
        index=f"i{index_bits}",
        widen="bitcast" if index_bits == 64 else "zext",
    )
