"""Reads, writes and adds to chosen rows or columns. The positions are a vector that counts from 1, and is in range."""

from __future__ import annotations

import numpy as np

from dslc.base.thresholds import THRESHOLDS
from dslc.ops import gather
from dslc.runtime.base_session import BaseSession
from dslc.runtime.blocks import exclusively_held, is_on_host, is_writable_on_host
from dslc.runtime.requirements import is_out_of_sight
from dslc.values.matrix import TRACED, Array, Matrix, Shape, constant_matrix, share

_FEW_ROWS = 8  # one in this many, up to which a matrix keeps only the rows that were added to


def _is_dense_on_host(matrix: Matrix) -> bool:
    return is_on_host(matrix) and matrix.storage is not None and not matrix.storage.is_sparse


def _has_repeats(offsets: Array) -> bool:
    ordered = np.sort(offsets)
    return bool((ordered[1:] == ordered[:-1]).any())


def write_lines(session: BaseSession, matrix: Matrix, lines: Matrix, positions: Matrix, axis: int) -> Matrix:
    """Of a position that comes several times, the last counts. An exclusive matrix is changed in place."""
    if is_out_of_sight(session, positions) and TRACED not in (matrix.slot, lines.slot):
        last = session.apply_plainly(gather.last_occurrences, (positions,), ())
        lines = session.apply(gather.take, (lines, last), (axis,))
    elif session.sees_cells(positions):
        offsets = gather.offsets_of(session.peek(positions))
        if not (offsets[1:] > offsets[:-1]).all() and _has_repeats(offsets):
            from_end = np.unique(offsets[::-1], return_index=True)[1]
            kept = session.matrix(gather.column_of(len(offsets) - 1 - from_end))
            lines = session.apply(gather.take, (lines, kept), (axis,))
            positions = session.matrix(gather.column_of(offsets[::-1][from_end]))
    if is_writable_on_host(session, matrix) and all(map(_is_dense_on_host, (matrix, lines, positions))):
        result = exclusively_held(session, matrix)
        gather.put_in_place(np, session.storage(result).host, session.peek(lines), session.peek(positions), axis)
        return result
    result = session.apply(gather.put, (matrix, lines, positions), (axis,))
    result.exclusive = True
    return result


def scattered(session: BaseSession, rows: Matrix, positions: Matrix, shape: Shape) -> Matrix:
    """A matrix of zeros, with each row added at its position."""
    is_few = positions.shape.cells * _FEW_ROWS <= shape.rows and shape.cells >= THRESHOLDS.min_sparse_cells
    is_plain = rows.slot != TRACED and (rows.storage is None or rows.storage.is_dense)
    if is_few and is_plain and session.takes_shortcuts:
        from dslc.runtime.sparse.few_rows import FewRows

        return Matrix(shape, FewRows(session, share(rows), share(positions), shape))
    return session.apply(gather.add_rows, (constant_matrix(shape, 0.0), rows, positions))
