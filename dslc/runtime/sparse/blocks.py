"""Reads and writes blocks of a sparse matrix."""

from __future__ import annotations

import numpy as np

from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.selection import used_lines
from dslc.backends.sparse.storage import SparseStorage
from dslc.ops import reorg
from dslc.runtime.base_session import BaseSession
from dslc.runtime.sparse.operands import kernel_arguments, sparse_storage, wrapped
from dslc.values.matrix import HUGE_CELLS, ONE_CELL, Matrix, Shape, Storage
from dslc.values.sparsity import prefers_sparse


def read_sparse_block(session: BaseSession, matrix: Matrix, top: int, left: int, shape: Shape) -> Matrix:
    storage = matrix.storage
    assert isinstance(storage, SparseStorage)
    if shape == ONE_CELL:
        return Matrix(shape, Storage(np.array(storage.cell(top, left), session.dtype, ndmin=2)))
    return wrapped(session, storage.read(top, left, shape))


def write_sparse_block(session: BaseSession, matrix: Matrix, block: Matrix | float, top: int, left: int) -> Matrix:
    """Writes into a matrix that is sparse, or a large one of zeros."""
    storage = sparse_storage(session, matrix)
    if not (matrix.exclusive and storage.owned):
        storage = storage.view()
        storage.owned = True
        matrix = Matrix(matrix.shape, storage)
    if not isinstance(block, Matrix):
        storage.write_cell(top, left, block)
    elif block.shape == ONE_CELL:
        storage.write_cell(top, left, kernel_arguments(session, [block])[0].sum())
    elif not storage.write(kernel_arguments(session, [block])[0], top, left):
        return session.apply(reorg.insert, (matrix, block, top, left))
    if storage.is_due_for_merging:
        cells = storage.at_hand()[0]
        if not prefers_sparse(matrix.shape, cells.nnz):
            return wrapped(session, storage.sparse)
        if matrix.shape.cells < HUGE_CELLS and _is_filling_up(cells):
            return Matrix(matrix.shape, Storage(session.peek(matrix), owned=True))
    return matrix


def _is_filling_up(cells: Csr) -> bool:
    """Whether the rows or columns that have been written so far are dense, as those of a table are."""
    rows, cols = cells.shape
    used_rows, used_cols = len(used_lines(cells, 0)), len(used_lines(cells, 1))
    return min(used_rows, used_cols) > 1 and 2 * cells.nnz > min(used_rows * cols, used_cols * rows)
