"""A sparse matrix as three dense ones, so that its products are recorded, placed and kept on a GPU like any others.

They are the start of each row, in two digits as float32 counts only to 2^24, the column of each cell, and its value.
"""

from __future__ import annotations

import numpy as np

from dslc.ops.op import op
from dslc.values.matrix import Array, Shape

DIGIT = 2**24


def parts_of(starts: Array, columns: Array, values: Array) -> list[Array]:
    return [np.stack(np.divmod(starts, DIGIT), axis=1), columns[:, None], values[:, None]]


@op(lambda starts, columns, values, dense: Shape(starts.rows - 1, dense.cols), orders=("CCCC", "C"))
def sparse_times_dense(xp: Array, starts: Array, columns: Array, values: Array, dense: Array) -> Array:
    from scipy.sparse import csr_array

    parts = values.ravel(), columns.ravel().astype(np.int64), starts.astype(np.int64) @ [DIGIT, 1]
    return csr_array(parts, shape=(len(starts) - 1, len(dense))) @ dense
