"""The named arrays of NumPy, HDF5 and safetensors, which have any number of axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from dslc.base.errors import ScriptError, did_you_mean, plural
from dslc.base.memory import require_memory
from dslc.values.matrix import MAX_SIDE, Shape


def matrix_shape(sizes: Sequence[int]) -> Shape:
    """A vector is a column, and each index of the first axis of a larger array is a row, as images are in DML."""
    # NumPy refuses vast sizes even beside a 0, where they need no memory.
    if min(sizes, default=0) < 0 or (0 in sizes and math.prod(int(size) or 1 for size in sizes) > MAX_SIDE):
        raise ScriptError(f"it is damaged: it claims the sizes {list(sizes)}")
    return Shape(int(sizes[0]) if sizes else 1, math.prod(map(int, sizes[1:])))


def require_numbers(dtype: Any, sizes: Sequence[int]) -> Shape:
    """The shape of the matrix that an array of another library becomes, if it can become one."""
    if dtype.kind not in "biuf":
        raise ScriptError(f"it holds values of type {dtype}, but a matrix holds real numbers")
    shape = matrix_shape(sizes)
    require_memory(shape.cells * 8, f"a dense {shape} matrix")
    return shape


def picked_name(names: Sequence[str], wanted: str | None, noun: str) -> str:
    """The array that the call names, or else the only one. `noun` is the format's word for an array."""
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is not None and wanted in names:
        return wanted
    problem = f"it has {plural(len(names), noun)}" if wanted is None else f'it has no {noun} "{wanted}"'
    listing = f"pick one with dataset=: {', '.join(names[:20])}" if names else None
    raise ScriptError(problem, did_you_mean(wanted or "", names) or listing)
