"""A sparse matrix times a row, as in `G * t(c)`. It is formed only if something other than a fold of its rows asks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.cells import apply_cells
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.llvm_products import Loop
from dslc.backends.sparse.storage import SparseStorage
from dslc.ops import absence, reduce
from dslc.ops.op import Op
from dslc.runtime.base_session import BaseSession
from dslc.runtime.sparse.operands import counts_as_sparse, sparse_storage
from dslc.values.matrix import Array, Matrix

_FOLDS: dict[Op, Loop] = {reduce.total: Loop.GATHER, reduce.largest: Loop.LARGEST, reduce.smallest: Loop.SMALLEST}


class _ScaledStorage(SparseStorage):
    __slots__ = ("factors",)

    def __init__(self, cells: Csr, row: Array) -> None:
        super(SparseStorage, self).__init__()
        del self.sparse
        self.is_sparse, self.picks = True, None
        self.factors: tuple[Csr, Array] | None = cells, row

    def __getattr__(self, name: str) -> Any:
        if self.factors is None or name not in ("sparse", *SparseStorage.__slots__):
            return super().__getattr__(name)
        formed = apply_cells(absence.scale_present, self.factors, csr.shape_of(self.factors[0]))
        self.factors, self._pair, self._side = None, [formed, None], 0
        self._open_draft(by_column=False)
        return getattr(self, name)


def unformed_or_folded(session: BaseSession, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Matrix | None:
    """For the product itself and for such a fold of it. None for anything else."""
    first, storage = operands[0], getattr(operands[0], "storage", None)
    if op is absence.scale_present and session.takes_shortcuts and counts_as_sparse(first):
        row = operands[1]
        if type(row) is Matrix and row.shape == (1, first.shape.cols) != first.shape and not counts_as_sparse(row):
            return Matrix(first.shape, _ScaledStorage(sparse_storage(session, first).sparse, session.array(row)))
    if op in _FOLDS and params == (reduce.EACH_ROW,) and type(storage) is _ScaledStorage and storage.factors:
        cells, row = storage.factors
        folded = session.multiplier.folded_rows(_FOLDS[op], cells, np.ascontiguousarray(row.T))
        return None if folded is None else session.matrix(folded)
    return None
