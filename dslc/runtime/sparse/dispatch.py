"""Chooses how an op with a sparse operand runs: by a sparse kernel, under a mask, or on dense copies."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from dslc.backends.sparse import csr, kernels, masked, products  # noqa: F401  (it registers kernels)
from dslc.backends.sparse.bounds import finite_range
from dslc.backends.sparse.cells import ABSORBING, ADDITIVE, apply_cells
from dslc.base.interrupts import interruptibly
from dslc.base.memory import require_memory
from dslc.ops import cell, linalg, reorg
from dslc.ops.absence import has_absent
from dslc.ops.cell import CellOp
from dslc.ops.op import SPARSE, Op
from dslc.runtime.base_session import BaseSession, Operand
from dslc.runtime.picks import as_comparison
from dslc.runtime.sparse import unformed
from dslc.runtime.sparse.few_rows import on_the_rows
from dslc.runtime.sparse.on_gpu import recorded_product
from dslc.runtime.sparse.operands import counts_as_sparse, kernel_arguments, sparse_storage, wrapped
from dslc.runtime.sparse.report import EXPANDED, FALLBACK, KERNEL, MASKED, ON_GPU, RECORDED, ROWS, report
from dslc.runtime.sparse.scaled import unformed_or_folded
from dslc.values.matrix import HUGE_CELLS, ONE_CELL, Matrix, Shape
from dslc.values.sparsity import prefers_sparse


def apply_sparse(session: BaseSession, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Any:
    if op.shape_rule is None:
        return _evaluate(session, op, operands, params)
    start = time.perf_counter()
    shape = op.shape_rule(*[each.shape if type(each) is Matrix else ONE_CELL for each in operands], *params)
    route, result = _route(session, op, operands, params, shape)
    if result is NotImplemented:
        _require_dense_room(session, op, operands, shape)
        route, result = FALLBACK, session.apply(op, _dense_copies(session, operands), params)
    report(session, op, operands, route, time.perf_counter() - start)
    return result if type(result) is Matrix else wrapped(session, result)


def _evaluate(session: BaseSession, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Any:
    start = time.perf_counter()
    result = _by_kernel(session, op, operands, params)
    if result is NotImplemented:
        _require_dense_room(session, op, operands, ONE_CELL)
        route, result = FALLBACK, session.evaluate(op, _dense_copies(session, operands), params)
    else:
        route, result = KERNEL, wrapped(session, result)
    report(session, op, operands, route, time.perf_counter() - start)
    return result


def _route(
    session: BaseSession, op: Op, operands: Sequence[Operand], params: tuple[Any, ...], shape: Shape
) -> tuple[str, Any]:
    """How the op is run, and its result: a matrix, an array, or NotImplemented for the dense fallback."""
    if result := on_the_rows(session, op, operands, params):
        return ROWS, result
    if result := unformed_or_folded(session, op, operands, params):
        return KERNEL, result
    if op is reorg.transpose:
        storage = sparse_storage(session, operands[0])
        if prefers_sparse(shape, storage.at_hand()[0].nnz):
            return KERNEL, Matrix(shape, storage.view(transposed=True))
    if op is linalg.matmul and _storage_would_show(session, operands):
        return FALLBACK, _product_by_absence(session, operands)
    if op is linalg.matmul and not all(map(counts_as_sparse, operands)):
        if result := recorded_product(session, operands[0], operands[1], shape):
            return ON_GPU, result
        return KERNEL, _product_with_dense(session, *operands)
    if isinstance(op, CellOp):
        return _cell_op(session, op, operands, shape)
    if op.expansion and SPARSE not in op.kernels:
        return EXPANDED, op.expansion(session.apply_plainly, *operands, *params)
    return KERNEL, _by_kernel(session, op, operands, params)


def _by_kernel(session: BaseSession, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Any:
    if SPARSE not in op.kernels:
        return NotImplemented
    arguments = kernel_arguments(session, operands)
    return interruptibly(sum(map(np.size, arguments)), op.kernels[SPARSE], *arguments, *params)


def _is_finite(session: BaseSession, operand: Operand) -> bool:
    if counts_as_sparse(operand):
        return bool(np.isfinite(sparse_storage(session, operand).at_hand()[0].data).all())
    return bool(np.isfinite(kernel_arguments(session, [operand])[0]).all())


def _storage_would_show(session: BaseSession, operands: Sequence[Operand]) -> bool:
    """Whether a product that skips just the cells that are not stored would differ from one that skips the absent."""
    pairs = (operands, operands[::-1])
    return any(counts_as_sparse(one) != has_absent(one) and not _is_finite(session, other) for one, other in pairs)


def _product_by_absence(session: BaseSession, operands: Sequence[Operand]) -> Any:
    """Each factor is first stored as its zeros ask for."""
    factors = [
        csr.canonical(cells, session.dtype)
        if has_absent(each)
        else csr.to_dense(cells)
        if csr.is_sparse(cells)
        else cells
        for each, cells in zip(operands, kernel_arguments(session, operands), strict=True)
    ]
    if all(map(csr.is_sparse, factors)):
        return products.times_sparse(*factors)
    shape = Shape(factors[0].shape[0], factors[1].shape[1])
    require_memory(shape.cells * session.dtype.itemsize, f"the dense {shape} result of matmul")
    return factors[0] @ factors[1]


def _require_dense_room(session: BaseSession, op: Op, operands: Sequence[Operand], result: Shape) -> None:
    shapes = [each.shape for each in set(operands) if type(each) is Matrix and counts_as_sparse(each)]
    largest = max(shapes, key=lambda shape: shape.cells)
    size = sum(shape.cells for shape in (result, *shapes)) * session.dtype.itemsize
    require_memory(size, f"{op.name}, which needs this sparse {largest} matrix to be dense")


def _dense_copies(session: BaseSession, operands: Sequence[Operand]) -> list[Operand]:
    """Large copies are only recorded, so that a mask which follows, as in `X * log(X)`, can do without them."""
    copies = {
        each: as_comparison(session, each)
        or session.apply(unformed.densify, (sparse_storage(session, each).sparse,), (each.shape,))
        for each in dict.fromkeys(operands)
        if type(each) is Matrix and counts_as_sparse(each)
    }
    for original, copy in copies.items():
        copy.absent_zeros = original.absent_zeros
    return [copies.get(each, each) if type(each) is Matrix else each for each in operands]


def _product_with_dense(session: BaseSession, left: Any, right: Any) -> Any:
    if counts_as_sparse(left):
        cells, is_transpose = sparse_storage(session, left).for_product(False, right.shape.cols)
        return products.times_dense(cells, kernel_arguments(session, [right])[0], is_transpose, session.multiplier)
    cells, is_transpose = sparse_storage(session, right).for_product(True, left.shape.rows)
    (dense,) = kernel_arguments(session, [left])
    return csr.flipped(products.times_dense(cells, dense.T, not is_transpose, session.multiplier))


def _cell_op(session: BaseSession, op: CellOp, operands: Sequence[Operand], shape: Shape) -> tuple[str, Any]:
    operands = [_for_cell_op(session, operand, shape) for operand in operands]
    dense = [each for each in operands if type(each) is Matrix and not counts_as_sparse(each)]
    if not any(map(counts_as_sparse, operands)):
        return FALLBACK, NotImplemented
    waiting = {each for matrix in dense for each in unformed.unformed_ops(session, matrix)}
    at = next(position for position, each in enumerate(operands) if counts_as_sparse(each))
    if linalg.matmul not in waiting and _are_labels_for(operands[at], dense):
        return RECORDED, session.apply(op, _dense_copies(session, operands))
    absorbs = at in ABSORBING.get(op, ())
    if waiting and (absorbs or op is cell.multiply or (op is cell.divide and at == 0)):
        mask, other = operands[at], operands[1 - at]
        assert type(other) is Matrix
        recipe = unformed.recipe_of(session, other)
        if absorbs or _leaves_zeros(op, finite_range(*recipe)):
            return MASKED, masked.apply_masked(op, sparse_storage(session, mask).sparse, *recipe, session.multiplier)
    if linalg.matmul in waiting:  # as in `W %*% H - X`, which a mask may yet follow
        return RECORDED, session.apply(op, _dense_copies(session, operands))
    if op in ADDITIVE and any(matrix.shape == shape for matrix in dense):
        return FALLBACK, NotImplemented
    return KERNEL, apply_cells(op, kernel_arguments(session, operands), shape)


def _are_labels_for(sparse: Any, dense: Sequence[Matrix]) -> bool:
    """One-hot labels fuse with the recorded scores that they meet, which then need not be stored."""
    meets_scores = any(each.shape == sparse.shape and each.storage is None for each in dense)
    return bool(sparse.storage.picks) and meets_scores and sparse.shape.cells < HUGE_CELLS


def _leaves_zeros(op: CellOp, bounds: tuple[float, float] | None) -> bool:
    """Whether 0 stays 0 if it is multiplied or divided by any number within the bounds."""
    return bounds is not None and (op is cell.multiply or not bounds[0] <= 0 <= bounds[1])


def _for_cell_op(session: BaseSession, operand: Operand, shape: Shape) -> Operand:
    """A constant matrix as its number, and a sparse vector that is repeated as a dense one."""
    if type(operand) is not Matrix or operand.storage is None or (counts_as_sparse(operand) and operand.shape == shape):
        return operand
    if operand.storage.constant is not None:
        return operand.storage.constant
    return session.matrix(session.peek(operand)) if operand.storage.is_sparse else operand
