"""Reads and writes blocks of a matrix at a cost that depends on the block alone. Callers check the bounds."""

from __future__ import annotations

from dslc.base.lazy import np
from dslc.base.memory import free_bytes, require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import reorg
from dslc.runtime.base_session import BaseSession
from dslc.values.matrix import ONE_CELL, TRACED, Array, Matrix, Shape, Storage, constant_matrix, is_on_cluster

_VIEW_FRACTION = 4  # a smaller block is copied, so that it does not keep the whole matrix alive


def read_block(session: BaseSession, matrix: Matrix, top: int, left: int, shape: Shape) -> Matrix:
    block = _read(session, matrix, top, left, shape)
    block.absent_zeros = matrix.absent_zeros and shape != ONE_CELL
    return block


def _read(session: BaseSession, matrix: Matrix, top: int, left: int, shape: Shape) -> Matrix:
    storage = matrix.storage
    if storage is not None and storage.constant is not None:
        return constant_matrix(shape, storage.constant)
    if storage is not None and storage.is_sparse:
        from dslc.runtime.sparse.blocks import read_sparse_block

        return read_sparse_block(session, matrix, top, left, shape)
    is_away = (
        storage is None or storage.host is None or (storage.device is not None and shape.cells >= session.small_cells)
    )
    if storage is None or is_away or session.watched:
        return session.apply(reorg.window, (matrix, top, left), (shape,))
    block = storage.host[top : top + shape.rows, left : left + shape.cols]
    is_shareable = block.flags.forc and not matrix.exclusive
    if not is_shareable and shape.cells >= session.small_cells:  # whatever uses it can read it where it lies
        return session.apply(reorg.window, (matrix, top, left), (shape,))
    if block.size * _VIEW_FRACTION < storage.host.size or not is_shareable:
        block = block.copy(order="K")
    else:
        storage.owned = False
    return Matrix(shape, Storage(block))


def write_block(session: BaseSession, matrix: Matrix, block: Matrix | float, top: int, left: int) -> Matrix:
    """`matrix` with the block, or with one cell, replaced. An exclusive matrix is changed in place."""
    result = _written(session, matrix, block, top, left)
    result.exclusive, result.absent_zeros = True, matrix.absent_zeros
    return result


def _written(session: BaseSession, matrix: Matrix, block: Matrix | float, top: int, left: int) -> Matrix:
    if session.traces:
        for each in (matrix, block):
            if type(each) is Matrix and each.slot == TRACED:
                return each.traced.trace.write(matrix, block, top, left)
    if matrix.storage is not None and matrix.storage.host is None:
        if _is_for_cluster(session, matrix, block):
            return _inserted(session, matrix, block, top, left)
        if _stays_sparse(session, matrix, block):
            from dslc.runtime.sparse.blocks import write_sparse_block

            return write_sparse_block(session, matrix, block, top, left)
    if (
        not session.watched
        and is_writable_on_host(session, matrix)
        and (type(block) is not Matrix or is_on_host(block))
    ):
        matrix = exclusively_held(session, matrix)
        cells = session.storage(matrix).host
        if isinstance(block, Matrix):
            reorg.overwrite(cells, session.peek(block), top, left)
        else:
            cells[top, left] = block
        return matrix
    if matrix.storage is not None and matrix.storage.is_sparse:  # zeros that are about to fill up
        matrix = Matrix(matrix.shape, Storage(_copy(session, matrix), owned=True))
    return _inserted(session, matrix, block, top, left)


def _inserted(session: BaseSession, matrix: Matrix, block: Matrix | float, top: int, left: int) -> Matrix:
    cells = block if isinstance(block, Matrix) else constant_matrix(ONE_CELL, block)
    return session.apply(reorg.insert, (matrix, cells, top, left))


def exclusively_held(session: BaseSession, matrix: Matrix) -> Matrix:
    """The matrix if its cells on the host may be changed in place, or else a copy whose cells may."""
    storage = session.storage(matrix)
    if matrix.exclusive and storage.owned and storage.device is None:
        return matrix
    copy = Matrix(matrix.shape, Storage(_copy(session, matrix), owned=True))
    copy.exclusive, copy.absent_zeros = True, matrix.absent_zeros
    return copy


def _is_for_cluster(session: BaseSession, matrix: Matrix, block: Matrix | float) -> bool:
    """Whether either is partitioned, or the write would fill a constant matrix that is too large to store."""
    if is_on_cluster(matrix) or is_on_cluster(block):
        return True
    if session.storage(matrix).constant is None or not session.outgrows(matrix.shape.cells * session.dtype.itemsize):
        return False
    return not _stays_sparse(session, matrix, block)


def _stays_sparse(session: BaseSession, matrix: Matrix, block: Matrix | float) -> bool:
    """The first block that is written into a large matrix of zeros is taken as a sample of those to come."""
    storage, cells = session.storage(matrix), matrix.shape.cells
    if storage.constant != 0:
        return storage.is_sparse
    if cells < THRESHOLDS.sparse_zeros_cells or matrix.shape.is_vector:
        return False
    if not isinstance(block, Matrix) or block.shape == ONE_CELL or cells >= THRESHOLDS.always_sparse_zeros_cells:
        return True
    if block.storage is not None and (block.storage.is_sparse or block.storage.constant == 0):
        return True
    if storage.is_sparse and cells * session.dtype.itemsize > free_bytes():
        return True
    host = None if block.storage is None else block.storage.host
    return host is not None and 100 * np.count_nonzero(host) < host.size


def _copy(session: BaseSession, matrix: Matrix) -> Array:
    require_memory(matrix.shape.cells * session.dtype.itemsize, f"a dense {matrix.shape} matrix")
    constant = session.storage(matrix).constant
    if constant is None:
        return session.peek(matrix).copy(order="K")
    return np.full(matrix.shape, constant, session.dtype) if constant else np.zeros(matrix.shape, session.dtype)


def is_on_host(matrix: Matrix) -> bool:
    storage = matrix.storage
    return storage is not None and (storage.host is not None or storage.constant is not None or storage.is_sparse)


def is_writable_on_host(session: BaseSession, matrix: Matrix) -> bool:
    """Recorded work that reads the matrix must see its old cells, and a copy on the device must stay true."""
    return matrix.slot < 0 and is_on_host(matrix) and session.storage(matrix).device is None
