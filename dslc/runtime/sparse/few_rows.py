"""A large matrix that is zero but for a few dense rows, such as the gradient of an embedding table.

The rows are an ordinary matrix, which may be recorded or on the device. Scaling them, and adding them to a dense
matrix, costs only those rows. For anything else this is a sparse matrix, whose cells are made when they are asked for.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.storage import SparseStorage
from dslc.ops import cell, gather, reduce, reorg
from dslc.ops.cell import CellOp
from dslc.ops.op import Op
from dslc.runtime.base_session import BaseSession, Operand
from dslc.runtime.requirements import is_out_of_sight
from dslc.values.matrix import ONE_CELL, Matrix, Shape, Storage, constant_matrix

_SCALINGS = {cell.multiply, cell.chain_multiply, cell.divide, cell.chain_divide, cell.negate}


class FewRows(SparseStorage):
    __slots__ = ("_is_formed", "is_distinct", "positions", "rows", "session", "shape")

    def __init__(self, session: BaseSession, rows: Matrix, positions: Matrix, shape: Shape, is_distinct: bool = False):
        Storage.__init__(self)
        del self.sparse
        self.is_sparse, self.picks, self._is_formed = True, None, False
        self.session, self.rows, self.positions, self.shape = session, rows, positions, shape
        self.is_distinct = is_distinct  # at most one row of a position is not zero; otherwise they add up

    def __getattr__(self, name: str) -> Any:
        if self._is_formed or name not in (*SparseStorage.__slots__, "sparse"):
            return super().__getattr__(name)
        self.sum_repeats()
        offsets, rows = gather.offsets_of(self.session.peek(self.positions)), self.session.peek(self.rows)
        down, across = rows.nonzero()
        SparseStorage.__init__(
            self, [csr.from_coordinates(rows[down, across], offsets[down], across, self.shape), None]
        )
        self._is_formed = True
        return getattr(self, name)

    def sum_repeats(self) -> None:
        session = self.session
        if not self.is_distinct and is_out_of_sight(session, self.positions):
            last = session.apply(gather.last_occurrences, (self.positions,))
            self.rows = session.apply(gather.add_rows, (constant_matrix(self.rows.shape, 0.0), self.rows, last))
        elif not self.is_distinct:
            offsets, places = np.unique(gather.offsets_of(session.peek(self.positions)), return_inverse=True)
            if len(offsets) < len(places):
                zeros = constant_matrix(Shape(len(offsets), self.shape.cols), 0.0)
                self.rows = session.apply(gather.add_rows, (zeros, self.rows, session.matrix(gather.column_of(places))))
                self.positions = session.matrix(gather.column_of(offsets))
        self.is_distinct = True


def _few_rows(session: BaseSession, operand: Operand) -> FewRows | None:
    storage = operand.storage if type(operand) is Matrix else None
    return storage if type(storage) is FewRows and storage.session is session else None


def on_the_rows(session: BaseSession, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Matrix | None:
    """The result of an op, if it has such an operand and needs only its rows."""
    found = [_few_rows(session, operand) for operand in operands]
    if (few := next(filter(None, found), None)) is None:
        return None
    if op is reduce.total and params[0] in (reduce.ALL, reduce.EACH_COLUMN):
        return session.apply(op, (few.rows,), params)
    if not isinstance(op, CellOp):
        return None
    others = [operand for operand, each in zip(operands, found, strict=True) if each is not few]
    if all(type(other) is not Matrix or other.shape == ONE_CELL for other in others):
        return _with_numbers(session, op, operands, few)
    (other, *_) = others
    if op not in (cell.add, cell.subtract) or type(other) is not Matrix or other.shape != few.shape:
        return None
    left, right = found
    if right and op is cell.subtract:
        right = FewRows(session, session.apply(cell.negate, (right.rows,)), right.positions, few.shape)
    if left and right:
        positions = [
            session.apply(reorg.reshape, [each], (Shape(each.shape.cells, 1),))
            for each in (left.positions, right.positions)
        ]
        rows, joined = (session.apply(reorg.join_rows, parts) for parts in ([left.rows, right.rows], positions))
        return Matrix(few.shape, FewRows(session, rows, joined, few.shape))
    if other.storage is not None and not other.storage.is_dense:
        return None
    base = session.apply(cell.negate, (other,)) if left and op is cell.subtract else other
    added = right or few
    return session.apply(gather.add_rows, (base, added.rows, added.positions))


def _with_numbers(session: BaseSession, op: CellOp, operands: Sequence[Operand], few: FewRows) -> Matrix | None:
    is_few = [_few_rows(session, operand) is few for operand in operands]
    numbers: list[Any] = [
        0.0 if mine else session.peek(operand).item() if type(operand) is Matrix else operand
        for operand, mine in zip(operands, is_few, strict=True)
    ]
    if op.formula(np, *map(session.dtype.type, numbers)) != 0:
        return None
    if (
        op not in _SCALINGS
        or sum(is_few) > 1
        or not np.isfinite(numbers).all()
        or not (is_few[0] or op is cell.multiply)
    ):
        few.sum_repeats()
    rows = session.apply(op, [few.rows if mine else number for number, mine in zip(numbers, is_few, strict=True)])
    return Matrix(few.shape, FewRows(session, rows, few.positions, few.shape, few.is_distinct))
