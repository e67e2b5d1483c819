"""Reads and writes blocks of a matrix at a cost that depends on the block alone. Callers check the bounds."""

from __future__ import annotations

from dslc.ops import reorg
from dslc.runtime.session import Session
from dslc.values.matrix import ONE_CELL, Matrix, Shape, Storage, constant_matrix

_VIEW_FRACTION = 4  # a smaller block is copied, so that it does not keep the whole matrix alive


def read_block(session: Session, matrix: Matrix, top: int, left: int, shape: Shape) -> Matrix:
    storage = matrix.storage
    if storage is not None and storage.constant is not None:
        return constant_matrix(shape, storage.constant)
    if storage is None or storage.host is None or (storage.device is not None and shape.cells >= session.small_cells):
        return session.apply(reorg.window, (matrix, top, left), (shape,))
    block = storage.host[top : top + shape.rows, left : left + shape.cols]
    if block.size * _VIEW_FRACTION < storage.host.size or matrix.exclusive or not block.flags.forc:
        block = block.copy(order="K")
    else:
        storage.owned = False
    return Matrix(shape, Storage(block))


def write_block(session: Session, matrix: Matrix, block: Matrix | float, top: int, left: int) -> Matrix:
    """`matrix` with the block, or with one cell, replaced. An exclusive matrix is changed in place."""
    if _writable_on_host(session, matrix) and (not isinstance(block, Matrix) or _is_on_host(block)):
        storage = session.storage(matrix)
        if not (matrix.exclusive and storage.owned):
            storage = Storage(session.peek(matrix).copy(order="K"), owned=True)
            matrix = Matrix(matrix.shape, storage)
        if isinstance(block, Matrix):
            reorg.overwrite(storage.host, session.peek(block), top, left)
        else:
            storage.host[top, left] = block
    else:
        cells = block if isinstance(block, Matrix) else constant_matrix(ONE_CELL, block)
        matrix = session.apply(reorg.insert, (matrix, cells, top, left))
    matrix.exclusive = True
    return matrix


def _is_on_host(matrix: Matrix) -> bool:
    return matrix.storage is not None and (matrix.storage.host is not None or matrix.storage.constant is not None)


def _writable_on_host(session: Session, matrix: Matrix) -> bool:
    """Recorded work that reads the matrix must see its old cells, and a copy on the device must stay true."""
    return matrix.slot < 0 and _is_on_host(matrix) and session.storage(matrix).device is None
