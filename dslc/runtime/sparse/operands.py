"""Turns matrices into what the sparse kernels take, and their results into matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.storage import SparseStorage
from dslc.runtime.base_session import BaseSession, Operand
from dslc.runtime.sparse import unformed
from dslc.values.matrix import Array, Matrix, Storage
from dslc.values.sparsity import made_sparse, prefers_sparse


def sparse_matrix(session: BaseSession, cells: Any) -> Matrix:
    """A matrix with the cells of a SciPy sparse array, in the format that their count asks for."""
    cells = csr.canonical(cells, session.dtype)
    return made_sparse(wrapped(session, cells), cells.nnz / max(csr.shape_of(cells).cells, 1))


def wrapped(session: BaseSession, cells: Csr | Array) -> Matrix:
    if not csr.is_sparse(cells):
        return session.matrix(cells)
    shape = csr.shape_of(cells)
    if prefers_sparse(shape, cells.nnz):
        return Matrix(shape, SparseStorage([cells, None]))
    return Matrix(shape, Storage(csr.to_dense(cells), owned=True))


def counts_as_sparse(operand: Operand) -> bool:
    """Beside a sparse operand, a large matrix of zeros counts as one too."""
    if type(operand) is not Matrix or (storage := operand.storage) is None:
        return False
    return storage.is_sparse or (storage.constant == 0 and prefers_sparse(operand.shape, 0))


def sparse_storage(session: BaseSession, operand: Operand) -> SparseStorage:
    assert type(operand) is Matrix
    if isinstance(operand.storage, SparseStorage):
        return operand.storage
    return SparseStorage([csr.empty(operand.shape, session.dtype), None])


def kernel_arguments(session: BaseSession, operands: Sequence[Operand]) -> list[Any]:
    """The operands as kernels take them."""
    if recorded := [operand for operand in operands if type(operand) is Matrix and operand.storage is None]:
        unformed.compute_around_products(session, recorded)
    arguments = []
    for operand in operands:
        if counts_as_sparse(operand):
            arguments.append(sparse_storage(session, operand).sparse)
        else:
            arguments.append(session.peek(operand) if type(operand) is Matrix else operand)
    return arguments
