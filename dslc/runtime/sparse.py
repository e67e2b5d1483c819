"""Ops with a sparse operand. They run at once, by a sparse kernel or else on dense copies."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from dslc.backends.sparse import csr, masked, products
from dslc.backends.sparse.cells import ABSORBING, ADDITIVE, apply_cells
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.kernels import KERNELS
from dslc.backends.sparse.selection import used_lines
from dslc.backends.sparse.storage import SparseStorage
from dslc.base.memory import require_memory
from dslc.ops import cell, linalg, reorg
from dslc.ops.cell import CellOp
from dslc.ops.op import Op
from dslc.runtime import unformed
from dslc.runtime.session import Operand, Session
from dslc.runtime.sparse_report import FALLBACK, KERNEL, MASKED, RECORDED, report
from dslc.values.matrix import HUGE_CELLS, ONE_CELL, Array, Matrix, Shape, Storage
from dslc.values.sparsity import prefers_sparse


def sparse_matrix(session: Session, cells: Any) -> Matrix:
    """A matrix with the cells of a SciPy sparse array, in the format that their count asks for."""
    return _wrapped(session, csr.canonical(cells, session.dtype))


def _wrapped(session: Session, cells: Csr | Array) -> Matrix:
    if not csr.is_sparse(cells):
        return session.matrix(cells)
    shape = csr.shape_of(cells)
    if prefers_sparse(shape, cells.nnz):
        return Matrix(shape, SparseStorage([cells, None]))
    return Matrix(shape, Storage(csr.to_dense(cells), owned=True))


def apply_sparse(
    session: Session, op: Op, operands: Sequence[Operand], params: tuple[Any, ...], shape: Shape
) -> Matrix:
    start = time.perf_counter()
    route, result = _route(session, op, operands, params, shape)
    if result is NotImplemented:
        _require_dense_room(session, op, operands, shape)
        route, result = FALLBACK, session.apply(op, _dense_copies(session, operands), params)
    report(session, op, operands, route, time.perf_counter() - start)
    return result if type(result) is Matrix else _wrapped(session, result)


def evaluate_sparse(session: Session, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Any:
    start = time.perf_counter()
    result = _by_kernel(session, op, operands, params)
    if result is NotImplemented:
        _require_dense_room(session, op, operands, ONE_CELL)
        route, result = FALLBACK, session.evaluate(op, _dense_copies(session, operands), params)
    else:
        route, result = KERNEL, _wrapped(session, result)
    report(session, op, operands, route, time.perf_counter() - start)
    return result


def read_sparse_block(session: Session, matrix: Matrix, top: int, left: int, shape: Shape) -> Matrix:
    storage = matrix.storage
    assert isinstance(storage, SparseStorage)
    if shape == ONE_CELL:
        return Matrix(shape, Storage(np.array(storage.cell(top, left), session.dtype, ndmin=2)))
    return _wrapped(session, storage.read(top, left, shape))


def write_sparse_block(session: Session, matrix: Matrix, block: Matrix | float, top: int, left: int) -> Matrix:
    """Writes into a matrix that is sparse, or a large one of zeros."""
    storage = _storage(session, matrix)
    if not (matrix.exclusive and storage.owned):
        storage = storage.view()
        storage.owned = True
        matrix = Matrix(matrix.shape, storage)
    if not isinstance(block, Matrix):
        storage.write_cell(top, left, block)
    elif block.shape == ONE_CELL:
        storage.write_cell(top, left, _arguments(session, [block])[0].sum())
    elif not storage.write(_arguments(session, [block])[0], top, left):
        return session.apply(reorg.insert, (matrix, block, top, left))
    if storage.is_due_for_merging:
        cells = storage.at_hand()[0]
        if not prefers_sparse(matrix.shape, cells.nnz):
            return _wrapped(session, storage.sparse)
        if matrix.shape.cells < HUGE_CELLS and _is_filling_up(cells):
            return Matrix(matrix.shape, Storage(session.peek(matrix), owned=True))
    return matrix


def _is_filling_up(cells: Csr) -> bool:
    """Whether the rows or columns that have been written so far are dense, as those of a table are."""
    rows, cols = cells.shape
    used_rows, used_cols = len(used_lines(cells, 0)), len(used_lines(cells, 1))
    return min(used_rows, used_cols) > 1 and 2 * cells.nnz > min(used_rows * cols, used_cols * rows)


def _is_sparse(operand: Operand) -> bool:
    """Beside a sparse operand, a large matrix of zeros counts as one too."""
    if type(operand) is not Matrix or (storage := operand.storage) is None:
        return False
    return storage.is_sparse or (storage.constant == 0 and prefers_sparse(operand.shape, 0))


def _storage(session: Session, operand: Operand) -> SparseStorage:
    assert type(operand) is Matrix
    if isinstance(operand.storage, SparseStorage):
        return operand.storage
    return SparseStorage([csr.empty(operand.shape, session.dtype), None])


def _arguments(session: Session, operands: Sequence[Operand]) -> list[Any]:
    """The operands as kernels take them."""
    if recorded := [operand for operand in operands if type(operand) is Matrix and operand.storage is None]:
        unformed.compute_around_products(session, recorded)
    arguments = []
    for operand in operands:
        if _is_sparse(operand):
            arguments.append(_storage(session, operand).sparse)
        else:
            arguments.append(session.peek(operand) if type(operand) is Matrix else operand)
    return arguments


def _route(
    session: Session, op: Op, operands: Sequence[Operand], params: tuple[Any, ...], shape: Shape
) -> tuple[str, Any]:
    """How the op is run, and its result: a matrix, an array, or NotImplemented for the dense fallback."""
    if op is reorg.transpose and prefers_sparse(shape, (storage := _storage(session, operands[0])).at_hand()[0].nnz):
        return KERNEL, Matrix(shape, storage.view(transposed=True))
    if op is linalg.matmul and not all(map(_is_sparse, operands)):
        return KERNEL, _product_with_dense(session, *operands)
    if isinstance(op, CellOp) and not op.per_channel:
        return _cell_op(session, op, operands, shape)
    return KERNEL, _by_kernel(session, op, operands, params)


def _by_kernel(session: Session, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Any:
    return KERNELS[op](*_arguments(session, operands), *params) if op in KERNELS else NotImplemented


def _require_dense_room(session: Session, op: Op, operands: Sequence[Operand], result: Shape) -> None:
    shapes = [each.shape for each in set(operands) if type(each) is Matrix and _is_sparse(each)]
    largest = max(shapes, key=lambda shape: shape.cells)
    size = sum(shape.cells for shape in (result, *shapes)) * session.dtype.itemsize
    require_memory(size, f"{op.name}, which needs this sparse {largest} matrix to be dense")


def _dense_copies(session: Session, operands: Sequence[Operand]) -> list[Operand]:
    """Large copies are only recorded, so that a mask which follows, as in `X * log(X)`, can do without them."""
    copies = {
        each: session.apply(unformed.densify, (_storage(session, each).sparse,), (each.shape,))
        for each in dict.fromkeys(operands)
        if type(each) is Matrix and _is_sparse(each)
    }
    return [copies.get(each, each) if type(each) is Matrix else each for each in operands]


def _product_with_dense(session: Session, left: Operand, right: Operand) -> Any:
    """Neither `t(X) %*% D` nor `D %*% X` transposes X."""
    if _is_sparse(left):
        cells, is_transpose = _storage(session, left).at_hand()
        return products.times_dense(cells, _arguments(session, [right])[0], is_transpose, session.multiplier)
    cells, is_transpose = _storage(session, right).at_hand(prefer_transpose=True)
    (dense,) = _arguments(session, [left])
    return csr.flipped(products.times_dense(cells, dense.T, not is_transpose, session.multiplier))


def _cell_op(session: Session, op: CellOp, operands: Sequence[Operand], shape: Shape) -> tuple[str, Any]:
    operands = [_for_cell_op(session, operand, shape) for operand in operands]
    dense = [each for each in operands if type(each) is Matrix and not _is_sparse(each)]
    if not any(map(_is_sparse, operands)):
        return FALLBACK, NotImplemented
    waiting = {each for matrix in dense for each in unformed.unformed_ops(session, matrix)}
    divides_by_product = op is cell.divide and _is_sparse(operands[0]) and linalg.matmul in waiting
    if (waiting and op in ABSORBING) or divides_by_product:
        mask, other = operands if _is_sparse(operands[0]) else operands[::-1]
        assert type(other) is Matrix
        recipe = unformed.recipe_of(session, other)
        return MASKED, masked.apply_masked(op, _storage(session, mask).sparse, *recipe, session.multiplier)
    if linalg.matmul in waiting:  # as in `W %*% H - X`, which a mask may yet follow
        return RECORDED, session.apply(op, _dense_copies(session, operands))
    if op in ADDITIVE and any(matrix.shape == shape for matrix in dense):
        return FALLBACK, NotImplemented
    return KERNEL, apply_cells(op, _arguments(session, operands), shape)


def _for_cell_op(session: Session, operand: Operand, shape: Shape) -> Operand:
    """A constant matrix as its number, and a sparse vector that is repeated as a dense one."""
    if type(operand) is not Matrix or operand.storage is None or (_is_sparse(operand) and operand.shape == shape):
        return operand
    if operand.storage.constant is not None:
        return operand.storage.constant
    return session.matrix(session.peek(operand)) if operand.storage.is_sparse else operand
