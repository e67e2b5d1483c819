"""Keeps large recorded products, and the cell ops over them, unformed while sparse ops run.

A sparse op runs at once, so it needs its recorded operands. An ordinary flush would also form every product that a
variable holds, though a sparse mask may be about to need only a few of its cells.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any
from weakref import ref

from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Hop, graph_of, in_order, literal, matrix_input
from dslc.ops import linalg, reorg
from dslc.ops.cell import CellOp
from dslc.ops.op import Op, op
from dslc.runtime.base_session import BaseSession, Operand
from dslc.values.matrix import Array, Matrix, Shape, constant_matrix


@op(reorg.given_shape)
def densify(xp: Array, cells: Any, shape: Shape) -> Array:
    """How a dense copy is recorded. The sparse array travels in the place of a run-time number."""
    return cells.toarray()


def unformed_ops(session: BaseSession, matrix: Matrix) -> set[Op]:
    """The ops of the matrix that `compute_around_products` would leave recorded; none if it would compute it."""
    if matrix.storage is not None or not _is_large(matrix.shape):
        return set()
    held = _held(session)
    unformed = _unformed(list(held.values()), [])
    return {hop.op for hop in in_order([held[matrix]]) if hop in unformed}


def compute_around_products(session: BaseSession, needed: Sequence[Matrix]) -> None:
    """Compute the needed matrices and all other recorded work, but for unformed work, which is recorded anew."""
    tape, held = session.tape, _held(session)
    unformed = _unformed(list(held.values()), [held[matrix] for matrix in needed if matrix.storage is None])
    if not unformed:
        session.flush()
        return
    operands = dict.fromkeys(operand for hop in unformed for operand in hop.inputs if operand not in unformed)
    if all(hop in unformed for hop in held.values()) and all(map(_is_leaf, operands)):
        return

    handles: dict[Hop, Operand] = {hop: matrix for matrix, hop in held.items() if hop not in unformed}
    for hop in operands:
        if hop not in handles:
            handles[hop] = _handle(session, hop)
    tape.results[:] = [ref(each) for each in handles.values() if type(each) is Matrix and each.storage is None]
    session.flush()

    for hop in operands:
        if type(operand := handles[hop]) is Matrix:
            session.storage(operand).owned = False  # a variable may hold these cells under another handle
    for hop in unformed:
        handles[hop] = session.apply(hop.op, [handles[operand] for operand in hop.inputs], hop.params)
    for matrix, hop in held.items():
        if hop in unformed and type(successor := handles[hop]) is Matrix:
            matrix.storage, matrix.slot = successor.storage, successor.slot
            if successor.storage is None:
                tape.results.append(ref(matrix))


def recipe_of(session: BaseSession, matrix: Matrix) -> tuple[Hop, dict[Hop, Any]]:
    """The hop of an unformed matrix, and the array or number of each of its leaves."""
    compute_around_products(session, [])
    (root,) = graph_of(session.tape.entries, [matrix.slot])
    leaves = {}
    for hop in in_order([root]):
        if hop.op is matrix_input:
            leaves[hop] = session.peek(Matrix(hop.shape, session.tape.inputs[hop.origin]))
        elif hop.is_number:
            leaves[hop] = _number(session, hop)
        elif hop.op in (reorg.fill, densify):
            leaves[hop] = leaves[hop.inputs[0]]
    return root, leaves


def _held(session: BaseSession) -> dict[Matrix, Hop]:
    """The recorded matrices that the script can still see."""
    matrices = [matrix for result in session.tape.results if (matrix := result()) is not None]
    return dict(zip(matrices, graph_of(session.tape.entries, [matrix.slot for matrix in matrices]), strict=True))


def _unformed(held: Sequence[Hop], needed: Iterable[Hop]) -> dict[Hop, None]:
    """The work that can be sampled cell by cell, and that nothing else needs in full; each hop after its operands."""
    hops = in_order(held)
    candidates = _sampleable(hops)
    in_full = [*needed, *(hop for hop in held if hop not in candidates)]
    for hop in candidates:
        in_full += [operand for operand in hop.inputs if hop.op is linalg.matmul or operand not in candidates]
    formed = set(in_order(in_full))
    return _sampleable([hop for hop in hops if hop not in formed])


def _sampleable(hops: Iterable[Hop]) -> dict[Hop, None]:
    found: dict[Hop, None] = {}
    for hop in hops:
        is_cell_op = isinstance(hop.op, CellOp)
        continues = (is_cell_op or hop.op is reorg.transpose) and any(operand in found for operand in hop.inputs)
        is_outer = is_cell_op and all(each.shape != hop.shape or each.op is reorg.fill for each in hop.inputs)
        if _is_large(hop.shape) and (continues or is_outer or hop.op in (linalg.matmul, densify)):
            found[hop] = None
    return found


def _is_large(shape: Shape) -> bool:
    return shape.cells >= THRESHOLDS.min_sparse_cells and not shape.is_vector


def _is_leaf(hop: Hop) -> bool:
    return hop.op is matrix_input or hop.is_number or (hop.op is reorg.fill and hop.inputs[0].is_number)


def _number(session: BaseSession, hop: Hop) -> Any:
    return hop.params[0] if hop.op is literal else session.tape.inputs[hop.origin]


def _handle(session: BaseSession, hop: Hop) -> Operand:
    if hop.is_number:
        return _number(session, hop)
    if hop.op is matrix_input:
        storage = session.tape.inputs[hop.origin]
        storage.owned = False  # so that the flush does not overwrite it
        return Matrix(hop.shape, storage)
    if _is_leaf(hop):
        return constant_matrix(hop.shape, _number(session, hop.inputs[0]))
    return Matrix(hop.shape, None, hop.origin)
