"""Building blocks for canonical CSR arrays: sorted rows, no duplicates and no stored zeros.

An array never changes once it is built, so arrays with the same pattern share its index buffers.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from dslc.base.memory import require_memory
from dslc.values.matrix import Array, Shape

Csr: TypeAlias = Any  # scipy.sparse.csr_array

_BYTES_PER_ENTRY = 32  # with the coordinates that it is built from


def is_sparse(value: object) -> bool:
    return type(value) is csr_array


def shape_of(cells: Csr | Array) -> Shape:
    return Shape(*map(int, cells.shape))


def non_zeros(cells: Csr | Array) -> int:
    return int(cells.nnz if is_sparse(cells) else np.count_nonzero(cells))


def require_room(shape: Shape, count: int) -> None:
    require_memory(_BYTES_PER_ENTRY * count + 8 * shape.rows, f"a sparse {shape} matrix with {count} non-zeros")


def index_type(shape: Shape, count: int) -> type:
    return np.int32 if max(*shape, count) < 2**31 else np.int64


def from_parts(values: Array, columns: Array, starts: Array, shape: Shape) -> Csr:
    """From buffers that are already canonical."""
    index = index_type(shape, len(values))
    result = csr_array((values, columns.astype(index, copy=False), starts.astype(index, copy=False)), shape=shape)
    result.has_canonical_format = True
    return result


def from_coordinates(values: Array, rows: Array, columns: Array, shape: Shape) -> Csr:
    """From cells in any order."""
    require_room(shape, len(values))
    index = index_type(shape, len(values))
    coordinates = rows.astype(index, copy=False), columns.astype(index, copy=False)
    return tidied(csr_array((values, coordinates), shape=shape))


def from_ordered(values: Array, rows: Array, columns: Array, shape: Shape) -> Csr:
    """From distinct non-zero cells in row order."""
    require_room(shape, len(values))
    return from_parts(values, columns, starts_from(np.bincount(rows, minlength=shape.rows)), shape)


def starts_from(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def empty(shape: Shape, dtype: Any) -> Csr:
    require_room(shape, 0)
    return csr_array(shape, dtype=dtype)


def tidied(cells: Csr) -> Csr:
    """Makes a new array canonical, in place."""
    cells.sum_duplicates()
    if not cells.data.all():
        cells.eliminate_zeros()
    return cells


def canonical(cells: Any, dtype: Any) -> Csr:
    """From any SciPy sparse array or dense array, which is left as it is."""
    if not is_sparse(cells):
        require_room(shape_of(cells), int(np.count_nonzero(cells)) if isinstance(cells, np.ndarray) else cells.nnz)
        cells = csr_array(cells)
    if not cells.has_canonical_format:
        cells = tidied(cells.copy())
    return with_values(cells, cells.data.astype(dtype, copy=False))


def with_values(pattern: Csr, values: Array) -> Csr:
    """The pattern with other values, less those that are zero."""
    if values.all():
        return from_parts(values, pattern.indices, pattern.indptr, shape_of(pattern))
    kept = np.flatnonzero(values)
    return from_parts(values[kept], pattern.indices[kept], np.searchsorted(kept, pattern.indptr), shape_of(pattern))


def to_dense(cells: Csr, what: str = "a matrix") -> Array:
    shape = shape_of(cells)
    require_memory(shape.cells * cells.dtype.itemsize, f"{what} of {shape} dense cells")
    return cells.toarray()


def transposed(cells: Csr) -> Csr:
    require_room(Shape(cells.shape[1], cells.shape[0]), cells.nnz)
    return cells.T.tocsr()


def flipped(cells: Csr | Array) -> Csr | Array:
    return transposed(cells) if is_sparse(cells) else cells.T


def row_lengths(cells: Csr) -> Array:
    return np.diff(cells.indptr)


def row_numbers(cells: Csr) -> Array:
    """The row of each stored value."""
    return np.repeat(np.arange(cells.shape[0], dtype=np.int64), row_lengths(cells))


def same_pattern(first: Csr, second: Csr) -> bool:
    return first.nnz == second.nnz and all(
        one.ctypes.data == other.ctypes.data or np.array_equal(one, other)
        for one, other in ((first.indptr, second.indptr), (first.indices, second.indices))
    )


def _tagged(cells: Csr, tag: int) -> Csr:
    return from_parts(np.full(cells.nnz, tag, np.int8), cells.indices, cells.indptr, shape_of(cells))


def union(patterns: Sequence[Csr]) -> Csr:
    """An array that stores a cell wherever one of these does. Its values mean nothing."""
    return reduce(lambda one, other: one if same_pattern(one, other) else _tagged(one, 1) + _tagged(other, 1), patterns)


def intersection(patterns: Sequence[Csr]) -> Csr:
    """As `union`, but where all of them do."""
    return reduce(lambda one, other: one if same_pattern(one, other) else _tagged(one, 1) * _tagged(other, 1), patterns)


def values_at(cells: Csr, pattern: Csr) -> Array:
    """The value in `cells` of each cell that the pattern stores."""
    if same_pattern(cells, pattern):
        return cells.data
    owners = (_tagged(cells, 1) + _tagged(pattern, 2)).data
    values = np.zeros(pattern.nnz, cells.dtype)
    values[owners[owners != 1] == 3] = cells.data[owners[owners != 2] == 3]
    return values


def dense_at(cells: Array, rows: Array, columns: Array) -> Array:
    """The values at these coordinates, of a dense matrix or of a vector or one cell that is repeated."""
    if cells.size == 1:
        return cells.ravel()
    if cells.shape[1] == 1:
        return cells.ravel().take(rows)
    return cells.ravel().take(columns) if cells.shape[0] == 1 else cells[rows, columns]
