"""The storage of a sparse matrix, which puts off transposing it and merging small writes into it."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from dslc.backends.sparse import csr, reorg
from dslc.backends.sparse.csr import Csr
from dslc.values.matrix import Array, Shape, Storage

_EDIT_COST = 16  # handling one edit in Python costs as much as rebuilding this many cells or rows of an array
_MIN_EDITS = 4096  # that may wait, however small the array
_SCANS_BEFORE_TRANSPOSING = 4


class SparseStorage(Storage):
    """Reading `sparse` gives the canonical array, after doing whatever was put off.

    A matrix and its transpose share one pair of arrays, of which one may be missing, so a loop that asks for `t(X)`
    in every turn converts X once at most.
    """

    __slots__ = ("_edit_count", "_edits", "_pair", "_side", "_wasted_scans")

    def __init__(self, pair: list[Csr | None], side: int = 0) -> None:
        super().__init__()
        del self.sparse
        self.is_sparse = True
        self._start(pair, side)

    def _start(self, pair: list[Csr | None], side: int) -> None:
        self._pair, self._side = pair, side
        self._edits: dict[int, dict[int, float]] = {}  # by row and column; 0 removes a cell
        self._edit_count = 0
        self._wasted_scans = 0.0

    def __getattr__(self, name: str) -> Any:
        if name != "sparse":
            raise AttributeError(name)
        self._merge()
        return self._array(self._side)

    def _array(self, side: int) -> Csr:
        if self._pair[side] is None:
            self._pair[side] = csr.transposed(self._pair[1 - side])
        return self._pair[side]

    def at_hand(self, prefer_transpose: bool = False) -> tuple[Csr, bool]:
        """The array, or that of the transpose, without converting either; and whether it is the transpose."""
        self._merge()
        is_transpose = prefer_transpose != (self._pair[self._side ^ prefer_transpose] is None)
        return self._pair[self._side ^ is_transpose], is_transpose

    def view(self, transposed: bool = False) -> SparseStorage:
        """Another storage with the same cells, or their transpose, which later writes to this one do not reach."""
        self._merge()
        return SparseStorage(self._pair, self._side ^ transposed)

    def read(self, top: int, left: int, shape: Shape) -> Csr | Array:
        if self._edits and not self._is_small_job(min(shape.rows, len(self._edits))):
            self._merge()
        if not self._edits and self._reads_by_column(shape):
            return csr.flipped(reorg.window(self._array(1 - self._side), left, top, Shape(shape.cols, shape.rows)))
        block = reorg.window(self._array(self._side), top, left, shape)
        if self._edits and csr.is_sparse(block):
            return reorg.window(self.sparse, top, left, shape)
        for row, column, value in self._edits_in(top, left, shape):
            block[row - top, column - left] = value
        return block

    def _reads_by_column(self, shape: Shape) -> bool:
        """A few columns of many rows cost a scan of the whole array. Once that recurs, the transpose pays."""
        cells, is_transpose = self.at_hand()
        rows, cols = cells.shape[::-1] if is_transpose else cells.shape
        by_column = shape.rows * cols > shape.cols * rows
        if self._pair[self._side ^ by_column] is not None:
            return by_column
        self._wasted_scans += abs(shape.rows / rows - shape.cols / cols)
        converts = self._wasted_scans > _SCANS_BEFORE_TRANSPOSING and rows + cols < _EDIT_COST * _size(cells)
        return by_column if converts else is_transpose

    def cell(self, row: int, column: int) -> float:
        if column in self._edits.get(row, ()):
            return self._edits[row][column]
        cells = self._array(self._side)
        start, stop = cells.indptr[row : row + 2].tolist()
        position = start + cells.indices[start:stop].searchsorted(column)
        return cells.data[position] if position < stop and cells.indices[position] == column else 0.0

    def write_cell(self, row: int, column: int, value: float) -> None:
        self._edits.setdefault(row, {})[column] = value
        self._edit_count += 1

    def write(self, block: Csr | Array, top: int, left: int) -> bool:
        """Note the cells that change, unless there are so many that rebuilding the array is quicker."""
        shape = csr.shape_of(block)
        if not self._is_small_job(csr.non_zeros(block) + min(shape.rows, len(self._edits))):
            return False
        _, rows, columns = reorg.entries_in(self._array(self._side), top, left, shape)
        if not self._is_small_job(len(rows)):
            return False
        for row, column, _ in self._edits_in(top, left, shape):
            self._edits[row][column] = 0.0
        self._note(np.zeros(len(rows)), rows + top, columns.astype(np.int64) + left)
        if csr.is_sparse(block):
            values, rows, columns = reorg.entries_in(block, 0, 0, shape)
        else:
            rows, columns = block.nonzero()
            values = block[rows, columns]
        self._note(values, rows + top, columns.astype(np.int64) + left)
        return True

    def _note(self, values: Array, rows: Array, columns: Array) -> None:
        for row, column, value in zip(rows.tolist(), columns.tolist(), values.tolist(), strict=True):
            self.write_cell(row, column, value)

    @property
    def is_due_for_merging(self) -> bool:
        """Edits wait until they are a fixed share of the array, so that merging them costs O(1) each."""
        return self._edit_count > _MIN_EDITS and not self._is_small_job(self._edit_count)

    def _is_small_job(self, edits: int) -> bool:
        return edits * _EDIT_COST <= max(_size(self._array(self._side)), _MIN_EDITS)

    def _edits_in(self, top: int, left: int, shape: Shape) -> list[tuple[int, int, float]]:
        return [
            (row, column, self._edits[row][column])
            for row in _keys_in(self._edits, range(top, top + shape.rows))
            for column in _keys_in(self._edits[row], range(left, left + shape.cols))
        ]

    def _merge(self) -> None:
        if not self._edits:
            return
        cells, lines = self._array(self._side), self._edits.values()
        rows = np.repeat(list(self._edits), list(map(len, lines)))
        columns = np.fromiter(chain.from_iterable(lines), np.int64)
        values = np.fromiter(chain.from_iterable(map(dict.values, lines)), cells.dtype)
        edited = csr.from_coordinates(np.arange(1, len(rows) + 1), rows, columns, csr.shape_of(cells))
        kept = csr.with_values(cells, np.where(csr.values_at(edited, cells), 0.0, cells.data))
        self._start([kept + csr.with_values(edited, values[edited.data - 1]), None], 0)


def _size(cells: Csr) -> int:
    return len(cells.data) + len(cells.indptr)


def _keys_in(table: dict[int, Any], wanted: range) -> list[int]:
    fewer, more = (wanted, table) if len(wanted) < len(table) else (table, wanted)
    return [key for key in fewer if key in more]
