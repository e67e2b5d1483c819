"""Takes matrices apart and puts them together, without ever making a large sparse one dense."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.io.data import Cells
from dslc.values.matrix import Array, Shape
from dslc.values.scalars import double_text

_BAND_CELLS = 1 << 18
_ALWAYS_DENSE_CELLS = 1 << 16
_DENSE_SHARE = 0.4


class Triples(NamedTuple):
    """Cells by position, from 0."""

    rows: Array
    cols: Array
    values: Array


def is_dense(cells: Cells) -> bool:
    return isinstance(cells, np.ndarray)


def count_nonzeros(cells: Cells) -> int:
    return int(np.count_nonzero(cells) if is_dense(cells) else cells.count_nonzero())


def zeros(shape: Shape) -> Array:
    require_memory(shape.cells * 8, f"a dense {shape} matrix")
    return np.zeros(shape)


def is_better_dense(shape: Shape, nonzeros: float) -> bool:
    return shape.cells <= max(_ALWAYS_DENSE_CELLS, nonzeros / _DENSE_SHARE)


def dense_bands(cells: Cells, band_cells: int = _BAND_CELLS) -> Iterator[Array]:
    """The matrix as doubles, a few rows at a time."""
    rows, cols = cells.shape
    height = max(1, band_cells // max(cols, 1))
    for top in range(0, rows, height):
        band = cells[top : top + height]
        yield np.ascontiguousarray(band if is_dense(band) else band.toarray(), float)


def nonzeros(cells: Cells) -> Triples:
    """Row by row, and within a row from the left."""
    if is_dense(cells):
        rows, cols = np.nonzero(cells)
        return Triples(rows, cols, cells[rows, cols].astype(float))
    listed = cells.sorted_indices().tocoo()
    kept = listed.data != 0
    return Triples(
        listed.row[kept].astype(np.int64), listed.col[kept].astype(np.int64), listed.data[kept].astype(float)
    )


def nonzero_bands(cells: Cells) -> Iterator[tuple[range, Triples]]:
    """Runs of rows with a bounded number of non-zeros, and those, with rows counted from the start of the run."""
    rows, cols = cells.shape
    top = 0
    while top < rows:
        if not hasattr(cells, "indptr"):  # dense, or in bands
            height = _BAND_CELLS // max(cols, 1)
        else:
            height = int(np.searchsorted(cells.indptr[top : top + _BAND_CELLS], int(cells.indptr[top]) + _BAND_CELLS))
        bottom = min(rows, top + max(height, 1))
        yield range(top, bottom), nonzeros(cells[top:bottom])
        top = bottom


class Listed(np.ndarray):
    """A dense matrix from a format that may leave out zeros."""


def assemble(shape: Shape, pieces: Sequence[Triples], add_repeats: bool = False) -> Cells:
    """The matrix with these cells, which lie within it. The values of a repeated cell must agree, or are added up."""
    nothing = Triples(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    rows, cols, values = _in_order(Triples(*map(np.concatenate, zip(nothing, *pieces, strict=True))), add_repeats)
    if is_better_dense(shape, len(values)):
        cells = zeros(shape)
        cells[rows, cols] = values
        return cells
    from scipy.sparse import csr_array

    require_memory(shape.rows * 16, f"a sparse {shape} matrix")
    cells = csr_array((values, (rows, cols)), shape=shape)
    cells.eliminate_zeros()
    return cells


def _in_order(listed: Triples, add_repeats: bool) -> Triples:
    rows, cols, values = listed
    if ((rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (cols[1:] > cols[:-1]))).all():
        return listed
    order = np.lexsort((cols, rows))
    rows, cols, values = rows[order], cols[order], values[order]
    repeated = (rows[1:] == rows[:-1]) & (cols[1:] == cols[:-1])
    kept = np.append(True, ~repeated)
    if add_repeats:
        with np.errstate(over="ignore", invalid="ignore"):
            return Triples(rows[kept], cols[kept], np.add.reduceat(values, np.flatnonzero(kept)))
    at = np.flatnonzero(repeated)
    differs = (values[at] != values[at + 1]) & ~(np.isnan(values[at]) & np.isnan(values[at + 1]))
    if differs.any():
        first = at[differs.argmax()]
        both = " and as ".join(map(double_text, values[first : first + 2].tolist()))
        raise ScriptError(f"the cell [{rows[first] + 1}, {cols[first] + 1}] is given twice, as {both}", "keep one")
    return Triples(rows[kept], cols[kept], values[kept])


def require_nonzeros(found: int, stated: int | None) -> None:
    """Formats that leave zeros out show no other sign of lost data."""
    if stated is not None and found < stated:
        raise ScriptError(
            f"nnz is stated as {stated}, but the data has only {found} non-zeros",
            "the data may be cut short or lack a part; if it was changed on purpose, correct nnz in its .mtd",
        )
