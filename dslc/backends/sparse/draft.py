"""A CSR array with edits that have not been merged into it yet, so that a loop of small writes is not quadratic."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from dslc.backends.sparse import csr, reorg
from dslc.backends.sparse.csr import Csr
from dslc.base.thresholds import THRESHOLDS
from dslc.values.matrix import Array, Shape


class Draft:
    def __init__(self, base: Csr) -> None:
        self.base = base
        self.size = len(base.data) + len(base.indptr)
        self.edits: dict[int, dict[int, float]] = {}  # by row and column; 0 removes a cell
        self._edit_count = 0

    @property
    def is_due_for_merging(self) -> bool:
        """Edits wait until they are a fixed share of the array, so that merging them costs O(1) each."""
        return self._edit_count > THRESHOLDS.min_sparse_edits and not self._is_small_job(self._edit_count)

    def cell(self, row: int, column: int) -> float:
        if column in self.edits.get(row, ()):
            return self.edits[row][column]
        cells = self.base
        start, stop = cells.indptr[row : row + 2].tolist()
        position = start + cells.indices[start:stop].searchsorted(column)
        return cells.data[position] if position < stop and cells.indices[position] == column else 0.0

    def read(self, top: int, left: int, shape: Shape) -> Csr | Array | None:
        """The block, or None if it is quicker to merge first."""
        if not self._is_small_job(min(shape.rows, len(self.edits))):
            return None
        block = reorg.window(self.base, top, left, shape)
        edits = self._edits_in(top, left, shape)
        if csr.is_sparse(block) and edits:
            part = Draft(block)
            for row, column, value in edits:
                part.write_cell(row - top, column - left, value)
            return part.merged()
        for row, column, value in edits:
            block[row - top, column - left] = value
        return block

    def write_cell(self, row: int, column: int, value: float) -> None:
        self.edits.setdefault(row, {})[column] = value
        self._edit_count += 1

    def write(self, block: Csr | Array, top: int, left: int) -> bool:
        """Note the cells that change, unless there are so many that rebuilding the array is quicker."""
        shape = csr.shape_of(block)
        if not self._is_small_job(csr.non_zeros(block) + min(shape.rows, len(self.edits))):
            return False
        _, rows, columns = reorg.entries_in(self.base, top, left, shape)
        if not self._is_small_job(len(rows)):
            return False
        for row, column, _ in self._edits_in(top, left, shape):
            self.edits[row][column] = 0.0
        self._write_cells(np.zeros(len(rows)), rows, columns, top, left)
        if csr.is_sparse(block):
            self._write_cells(*reorg.entries_in(block, 0, 0, shape), top, left)
        else:
            rows, columns = block.nonzero()
            self._write_cells(block[rows, columns], rows, columns, top, left)
        return True

    def merged(self) -> Csr:
        base, lines = self.base, self.edits.values()
        rows = np.repeat(list(self.edits), list(map(len, lines)))
        columns = np.fromiter(chain.from_iterable(lines), np.int64)
        values = np.fromiter(chain.from_iterable(map(dict.values, lines)), base.dtype)
        numbered = csr.from_coordinates(np.arange(1, len(rows) + 1), rows, columns, csr.shape_of(base))
        kept = csr.with_values(base, np.where(csr.values_at(numbered, base), 0.0, base.data))
        return kept + csr.with_values(numbered, values[numbered.data - 1])

    def _write_cells(self, values: Array, rows: Array, columns: Array, top: int, left: int) -> None:
        for row, column, value in zip(rows.tolist(), columns.tolist(), values.tolist(), strict=True):
            self.write_cell(top + row, left + column, value)

    def _is_small_job(self, edits: int) -> bool:
        return edits * THRESHOLDS.sparse_edit_cost <= max(self.size, THRESHOLDS.min_sparse_edits)

    def _edits_in(self, top: int, left: int, shape: Shape) -> list[tuple[int, int, float]]:
        return [
            (row, column, self.edits[row][column])
            for row in _keys_in(self.edits, range(top, top + shape.rows))
            for column in _keys_in(self.edits[row], range(left, left + shape.cols))
        ]


def _keys_in(table: dict[int, Any], wanted: range) -> list[int]:
    fewer, more = (wanted, table) if len(wanted) < len(table) else (table, wanted)
    return [key for key in fewer if key in more]
