"""Sparse random matrices, with the same cells as dense ones from the same seed."""

from __future__ import annotations

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.ops import random
from dslc.values.matrix import Shape


def sparse_rand(seed: int, low: float, high: float, sparsity: float, shape: Shape, pdf: str) -> Csr:
    csr.require_room(shape, int(sparsity * shape.cells))
    index = csr.index_type(shape, 0)
    parts = []
    for block in random.blocks(shape, seed):
        positions, values = random.draw_block(block, pdf, sparsity)
        assert positions is not None
        rows, columns = np.divmod(positions, block.shape.cols)
        parts.append((values, (rows + block.top).astype(index), (columns + block.left).astype(index)))
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return csr.from_coordinates(values * (high - low) + low, rows, columns, shape)
