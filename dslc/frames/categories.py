"""The distinct values of a column, so that work on text is done once for each value and not for each cell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.values import columns
from dslc.values.matrix import Array

_SAMPLED_CELLS = 8192
_BATCH_CELLS = 1 << 16  # whose temporaries stay in cache


class Categories(NamedTuple):
    values: Array  # a column of the distinct values, in order of first appearance and with none missing
    index: Array  # for each cell, its position in `values`, or -1 if it is missing

    def spread(self, results: Iterable[Any], absent: Any, dtype: Any = float) -> Array:
        """A result for each cell, from one for each distinct value and one for the missing cells."""
        return np.fromiter((*results, absent), dtype)[self.index]

    def counts(self) -> Array:
        return np.bincount(self.index + 1, minlength=len(self.values) + 1)[1:]


def categories(column: Array) -> Categories:
    require_memory(len(column) * (16 if column.dtype == object else 48), f"the distinct values of {len(column)} cells")
    if len(column) < THRESHOLDS.arrow_hashed_cells or (column.dtype == object and not _shares_objects(column)):
        return _compared(column)
    index, count = _by_bits(column)
    samples = np.empty(count, np.intp)
    for first in range(0, len(column), _BATCH_CELLS):
        samples[index[first : first + _BATCH_CELLS]] = np.arange(first, min(first + _BATCH_CELLS, len(column)))
    if column.dtype != object and not (column[samples] == 0).any() and not columns.missing(column[samples]).any():
        return Categories(column[samples], index)  # only zeros and NaN have several patterns of bits
    found = _compared(column[samples])
    return Categories(found.values, index if len(found.values) == count else found.index.take(index))


def is_mostly_distinct(column: Array) -> bool:
    """Judged by a sample of a long column of text. Finding its few repeats would then cost more than it saves."""
    if len(column) < THRESHOLDS.arrow_hashed_cells or column.dtype != object:
        return False
    sample = column[:: -(-len(column) // _SAMPLED_CELLS)].tolist()
    return len(set(sample)) >= 0.95 * len(sample)


def _shares_objects(column: Array) -> bool:
    sample = columns.bits(column[:: -(-len(column) // _SAMPLED_CELLS)].copy())
    return len(set(sample.tolist())) < 0.995 * len(sample)


def _by_bits(column: Array) -> tuple[Array, int]:
    """A number for each cell, in order of first appearance, and how many there are. Equal cells may get several.

    The bits of a text are its address, which equal texts mostly share when they come from a file.
    """
    import pyarrow as pa

    bits = pa.py_buffer(columns.bits(column))
    encoded = pa.Array.from_buffers(
        pa.from_numpy_dtype(f"u{column.itemsize}"), len(column), [None, bits]
    ).dictionary_encode()
    return np.frombuffer(encoded.indices.buffers()[1], np.int32, len(column)).astype(np.intp), len(encoded.dictionary)


def _compared(column: Array) -> Categories:
    if column.dtype == object:
        positions = defaultdict(count().__next__, {None: -1, "": -1})
        index = np.fromiter(map(positions.__getitem__, column.tolist()), int, len(column))
        return Categories(columns.objects(islice(positions, 2, None)), index)
    present = ~columns.missing(column)
    values, first, sorted_index = np.unique(column[present], return_index=True, return_inverse=True)
    by_appearance = np.argsort(first)
    index = np.full(len(column), -1)
    index[present] = np.argsort(by_appearance)[sorted_index]
    return Categories(values[by_appearance], index)


def per_text(column: Array, type_: str, function: Callable[[str], Any], absent: Any, dtype: Any = float) -> Array:
    """`function` of each cell's text, and `absent` for the missing cells."""
    found = categories(column)
    return found.spread(map(function, columns.texts(found.values, type_)), absent, dtype)
