"""Matrix products. An absent cell adds nothing, whatever it meets."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy.sparse import vstack

from dslc.backends.sparse import csr
from dslc.backends.sparse.csr import Csr
from dslc.backends.sparse.multiplier import Multiplier
from dslc.backends.sparse.selection import take_lines, used_lines
from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import linalg
from dslc.ops.op import SPARSE, kernel_for
from dslc.values.matrix import Array, Shape
from dslc.values.sparsity import prefers_sparse

_MUCH_LARGER = 8  # a result so much larger than its factors is checked for being mostly empty rows


def times_dense(cells: Csr, dense: Array, transposed: bool, multiplier: Multiplier) -> Csr | Array:
    """`cells @ dense`, or with `transposed` the same for the transpose of `cells`, which is not formed."""
    shape = Shape(cells.shape[transposed], dense.shape[1])
    if shape.cells > _MUCH_LARGER * (dense.size + cells.nnz):
        used = used_lines(cells, transposed)
        if prefers_sparse(shape, len(used) * shape.cols):
            csr.require_room(shape, len(used) * shape.cols)
            packed = multiplier.times(take_lines(cells, used, transposed), dense, transposed)
            rows, columns = packed.nonzero()
            return csr.from_ordered(packed[rows, columns], used[rows], columns, shape)
    require_memory(shape.cells * dense.itemsize, f"the dense {shape} result of matmul")
    return multiplier.times(cells, dense, transposed)


@kernel_for(SPARSE, linalg.matmul)
def times_sparse(left: Csr, right: Csr) -> Csr:
    shape = Shape(left.shape[0], right.shape[1])
    terms = csr.from_parts(
        csr.row_lengths(right)[left.indices].astype(np.int64), left.indices, left.indptr, csr.shape_of(left)
    )
    most = csr.starts_from(np.minimum(terms.sum(axis=1), shape.cols))  # cells before each row of the result
    require_memory(16 * shape.cols, f"a row of a {shape} product")
    step = THRESHOLDS.sparse_strip_terms
    if most[-1] <= step:
        return csr.tidied(left @ right)

    least = int(terms.max(axis=1).sum())
    require_memory(12 * least, f"a {shape} product with at least {least} non-zeros")
    edges = np.unique([0, *np.searchsorted(most, range(step, most[-1], step)), shape.rows])
    strips, count = [], 0
    for top, bottom in pairwise(edges):
        strips.append(csr.tidied(left[top:bottom] @ right))
        count += strips[-1].nnz
        require_memory(12 * (count + step), f"a {shape} product with at least {count} non-zeros")
    return vstack(strips, format="csr")
