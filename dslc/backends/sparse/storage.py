"""The storage of a sparse matrix, which puts off transposing it and merging small writes into it."""

from __future__ import annotations

from typing import Any

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.draft import Draft
from dslc.base.thresholds import THRESHOLDS
from dslc.values.matrix import Array, Shape, Storage


class SparseStorage(Storage):
    """Reading `sparse` gives the canonical array, after doing whatever was put off.

    A matrix and its transpose share one pair of arrays, of which one may be missing, so a loop that asks for `t(X)`
    in every turn converts X once at most. Blocks are read and written through a draft of either array.
    """

    __slots__ = ("_by_column", "_draft", "_pair", "_side", "_wasted_scans", "picks")

    def __init__(self, pair: list[Csr | None], side: int = 0) -> None:
        super().__init__()
        del self.sparse
        self.is_sparse, self.picks = True, None
        self._pair, self._side = pair, side  # this matrix's place in the pair
        self._open_draft(by_column=pair[side] is None)

    def __getattr__(self, name: str) -> Any:
        if name != "sparse":
            raise AttributeError(name)
        self._merge()
        return self._array(transposed=False)

    def at_hand(self, prefer_transpose: bool = False) -> tuple[Csr, bool]:
        """The array, or that of the transpose, without converting either; and whether it is the transpose."""
        self._merge()
        is_transpose = prefer_transpose != (self._pair[self._side ^ prefer_transpose] is None)
        return self._array(is_transpose), is_transpose

    def for_product(self, transposed: bool, width: int) -> tuple[Csr, bool]:
        """As `at_hand`. Threads can share a long result only by its rows, so a wide product pays for converting."""
        cells, is_transpose = self.at_hand(prefer_transpose=transposed)
        is_long = cells.nnz < 32 * cells.shape[is_transpose != transposed]
        if width >= THRESHOLDS.transposing_width and is_long and cells.nnz > max(cells.shape):
            self._array(transposed)
        return self.at_hand(prefer_transpose=transposed)

    def view(self, transposed: bool = False) -> SparseStorage:
        """Another storage with the same cells, or their transpose, which later writes to this one do not reach."""
        self._merge()
        return SparseStorage(self._pair, self._side ^ transposed)

    def cell(self, row: int, column: int) -> float:
        return self._draft.cell(*self._turned(row, column))

    def write_cell(self, row: int, column: int, value: float) -> None:
        self._draft.write_cell(*self._turned(row, column), value)

    def read(self, top: int, left: int, shape: Shape) -> Csr | Array:
        self._turn_to_suit(shape)
        area = *self._turned(top, left), Shape(*self._turned(*shape))
        block = self._draft.read(*area)
        if block is None:
            self._merge()
            block = self._draft.read(*area)
        return csr.flipped(block) if self._by_column else block

    def write(self, block: Csr | Array, top: int, left: int) -> bool:
        """Gives False, and writes nothing, if rebuilding the whole array is quicker."""
        self._turn_to_suit(csr.shape_of(block))
        return self._draft.write(csr.flipped(block) if self._by_column else block, *self._turned(top, left))

    @property
    def is_due_for_merging(self) -> bool:
        return self._draft.is_due_for_merging

    def _array(self, transposed: bool) -> Csr:
        side = self._side ^ transposed
        if self._pair[side] is None:
            self._pair[side] = csr.transposed(self._pair[1 - side])
        return self._pair[side]

    def _open_draft(self, by_column: bool) -> None:
        self._by_column, self._draft, self._wasted_scans = by_column, Draft(self._array(by_column)), 0.0

    def _merge(self) -> None:
        if self._draft.edits:
            self._pair, self._side = [self._draft.merged(), None], int(self._by_column)
            self._open_draft(self._by_column)

    def _turned(self, down: int, across: int) -> tuple[int, int]:
        return (across, down) if self._by_column else (down, across)

    def _turn_to_suit(self, block: Shape) -> None:
        """A block costs a scan of its rows in the draft. Once the other array would have paid, turn to that."""
        (height, width), (rows, cols) = self._turned(*block), self._draft.base.shape
        waste = height / rows - width / cols
        if waste <= 0:
            return
        self._wasted_scans += waste
        is_at_hand = not self._draft.edits and self._pair[self._side ^ (not self._by_column)] is not None
        if is_at_hand or self._wasted_scans > THRESHOLDS.scans_per_transpose + cols / self._draft.size:
            self._merge()
            self._open_draft(not self._by_column)
