"""`X = rbind(X, ...)` and its twin in a loop. As with an indexed write, an exclusive matrix is changed in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dslc.ops import reorg
from dslc.runtime.session import Session
from dslc.values.matrix import TRACED, Array, Matrix, Shape, Storage, share


def may_grow_in_place(matrix: Matrix) -> bool:
    storage = matrix.storage
    return matrix.exclusive and matrix.slot < 0 and storage is not None and storage.owned and storage.device is None


def grown_matrix(cells: Array) -> Matrix:
    matrix = Matrix(Shape(*cells.shape), Storage(cells, owned=True))
    matrix.exclusive = True
    return matrix


def grow(join: Callable[..., Any], axis: int, session: Session, *parts: Any) -> Any:
    """`join` is the builtin, which gets all but plain dense matrices that fit."""
    at_hand = not (session.offloads or session.watched)
    for part in parts:
        if type(part) is not Matrix or part.slot == TRACED or part.absent_zeros:
            return share(join(session, *parts))
        storage = part.storage
        if part.shape[1 - axis] != parts[0].shape[1 - axis] or (storage is not None and not storage.is_dense):
            return share(join(session, *parts))
        at_hand = at_hand and storage is not None and storage.device is None
    if session.outgrows(sum([part.shape.cells for part in parts]) * session.dtype.itemsize):
        return share(join(session, *parts))
    if at_hand:
        from dslc.backends.cpu.growth import extended

        first, *others = map(session.peek, parts)
        return grown_matrix(extended(first, others, axis, may_grow_in_place(parts[0])))
    result = session.apply(reorg.append_columns if axis else reorg.join_rows, parts)
    result.exclusive = True
    return result
