"""Picking matrices, such as `table(seq(1, n), ids)`, which are kept as their index vectors.

A product with one is a gather, and a product with its transpose adds up rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import cell, gather, linalg, reorg
from dslc.ops.op import Op
from dslc.runtime.base_session import BaseSession, Operand
from dslc.runtime.gather import scattered
from dslc.runtime.recorder import Recorder
from dslc.values.matrix import MAX_SIDE, TRACED, Array, Matrix, Shape, Storage, share
from dslc.values.sparsity import prefers_sparse

MIN_CHOICES = 32  # with fewer, BLAS multiplies as fast as rows are added up


class Picks(NamedTuple):
    positions: Matrix
    offsets: Array  # the same on the host, counted from 0
    choices: int
    axis: int  # 0 if each row has its 1 at its position, and 1 for the transpose of that

    @property
    def shape(self) -> Shape:
        return Shape(*(len(self.offsets), self.choices)[:: -1 if self.axis else 1])


class _DensePicks(Storage):
    """Its cells are made when they are first asked for."""

    __slots__ = ("_dtype", "picks")

    def __init__(self, picks: Picks, dtype: np.dtype) -> None:
        super().__init__()
        del self.host
        self.picks, self._dtype = picks, dtype

    def __getattr__(self, name: str) -> Array:
        if name != "host":
            raise AttributeError(name)
        _, offsets, choices, axis = self.picks
        require_memory(self.picks.shape.cells * self._dtype.itemsize, f"a {self.picks.shape} table")
        cells = np.zeros((len(offsets), choices), self._dtype)
        cells[np.arange(len(offsets)), offsets] = 1
        self.host = cells.T if axis else cells
        return self.host


def _matrix_of(session: Recorder, picks: Picks) -> Matrix:
    count = len(picks.offsets)
    if prefers_sparse(picks.shape, count):
        from dslc.backends.sparse import csr
        from dslc.backends.sparse.storage import SparseStorage

        cells = csr.from_parts(
            np.ones(count, session.dtype), picks.offsets, np.arange(count + 1), Shape(count, picks.choices)
        )
        storage: Storage = SparseStorage([cells, None], picks.axis)
        storage.picks = picks
    else:
        storage = _DensePicks(picks, session.dtype)
    matrix = Matrix(picks.shape, storage)
    matrix.absent_zeros = True
    return matrix


def is_local_and_dense(operand: Operand) -> bool:
    return type(operand) is Matrix and operand.slot != TRACED and (operand.storage is None or operand.storage.is_dense)


def picking_table(session: Recorder, operands: Sequence[Any], size: Sequence[int | None]) -> Matrix | None:
    """`table(rows, cols, weights, size)`, if one of the two counts up from 1 and no pair is dropped."""
    *pair, weights = operands
    if not session.takes_shortcuts or weights != 1 or not all(map(is_local_and_dense, pair)):
        return None
    count = pair[0].shape.cells
    for axis in (0, 1):
        if size[axis] not in (None, count) or (size[1 - axis] or MIN_CHOICES) < MIN_CHOICES:
            continue
        if not all(session.storage(each).is_dense and each.shape.is_vector and count for each in pair):
            return None
        counting, positions = (session.peek(each).ravel() for each in (pair[axis], pair[1 - axis]))
        if counting[0] == 1 and counting[-1] == count and (counting[1:] - counting[:-1] == 1).all():
            highest = float(positions.max())
            if not (positions.min() >= 1 and highest < MAX_SIDE):
                return None
            choices = int(highest) if (stated := size[1 - axis]) is None else stated
            if choices >= max(MIN_CHOICES, int(highest)):
                return _matrix_of(session, Picks(share(pair[1 - axis]), gather.offsets_of(positions), choices, axis))
    return None


def as_comparison(session: BaseSession, matrix: Matrix) -> Matrix | None:
    """The cells of a picking matrix as recorded work on two vectors, which fuses. None for any other matrix."""
    picks = matrix.storage and matrix.storage.picks
    if not picks or picks.choices > THRESHOLDS.max_float32_position:
        return None
    sides = picks.offsets[:, None], np.arange(picks.choices)[None]
    return session.apply(cell.equal, [session.matrix(side.T if picks.axis else side) for side in sides])


def by_index_vector(session: BaseSession, op: Op, operands: Sequence[Any]) -> Matrix | None:
    """The transpose of a picking matrix, or its product with a dense one. None for anything else."""
    if op is not reorg.transpose and op is not linalg.matmul:
        return None
    found = [each.storage and each.storage.picks for each in operands]
    if op is reorg.transpose:
        return found[0] and _matrix_of(session, found[0]._replace(axis=1 - found[0].axis))
    side = 0 if found[0] else 1
    picks, other = found[side], operands[1 - side]
    if not picks or other.absent_zeros or not is_local_and_dense(other):
        return None
    assert op.shape_rule is not None
    shape = op.shape_rule(*[each.shape for each in operands])
    if picks.axis == side:
        return session.apply(gather.take, (other, picks.positions), (side,))
    if not side:
        return scattered(session, other, picks.positions, shape)
    rows = scattered(session, session.apply(reorg.transpose, (other,)), picks.positions, Shape(shape.cols, shape.rows))
    return session.apply(reorg.transpose, (rows,))
