"""Records the product of a sparse and a dense matrix for the GPU, where the sparse one then stays."""

from __future__ import annotations

import weakref
from typing import Any

from dslc.backends.sparse.csr import Csr
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import compressed, reorg
from dslc.ops.op import CPU
from dslc.runtime.base_session import BaseSession
from dslc.runtime.sparse.operands import counts_as_sparse, sparse_storage
from dslc.values.matrix import Matrix, Shape


def recorded_product(session: BaseSession, left: Any, right: Any, shape: Shape) -> Matrix | None:
    """None if it is for the host."""
    if not session.has_gpu or session.pinned == CPU or not shape.cells:
        return None
    is_left = counts_as_sparse(left)
    sparse, dense = (left, right) if is_left else (right, left)
    is_away = dense.storage is None or dense.storage.device is not None
    if not (session.offloads or is_away or max(shape.cells, dense.shape.cells) >= session.config.gpu_threshold):
        return None
    if session.dtype == "float32" and left.shape.cols > THRESHOLDS.max_float32_position:
        return None
    storage = sparse_storage(session, sparse)
    cells = (storage if is_left else storage.view(transposed=True)).sparse
    if not cells.nnz:
        return None

    def upright(matrix: Matrix) -> Matrix:
        return matrix if is_left else session.apply_plainly(reorg.transpose, (matrix,), ())

    operands = *_parts_of(session, cells), upright(dense)
    return upright(session.apply_plainly(compressed.sparse_times_dense, operands, ()))


def _parts_of(session: BaseSession, cells: Csr) -> list[Matrix]:
    """The same handles for as long as the array lives, so that they are uploaded once."""
    known, key = session.sparse_parts, id(cells)
    if key not in known:
        parts = [session.matrix(each) for each in compressed.parts_of(cells.indptr, cells.indices, cells.data)]
        known[key] = weakref.ref(cells, lambda _: known.pop(key)), parts
    return known[key][1]
