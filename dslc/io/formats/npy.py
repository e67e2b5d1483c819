"""NumPy's file of one array. Nothing is ever unpickled."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as layout

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.io.arrays import matrix_shape, require_numbers
from dslc.io.cells import dense_bands
from dslc.io.data import Cells, Description
from dslc.io.parts import open_bytes
from dslc.io.settings import Settings

_MAX_HEADER_BYTES = 1 << 16


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (ValueError, SyntaxError, TypeError, OverflowError, IndexError, RecursionError, TokenError) as error:
        raise ScriptError(f"it is not a whole NumPy array ({error})") from None


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], Any]:
    """The sizes and the dtype. Leaves the stream at its start."""
    with _parsing():
        start = BytesIO(stream.read(_MAX_HEADER_BYTES))  # NumPy would make room for whatever length it claims
        parse = layout.read_array_header_1_0 if layout.read_magic(start) == (1, 0) else layout.read_array_header_2_0
        sizes, _, dtype = parse(start)
        matrix_shape(sizes)  # which refuses impossible ones
    if dtype.hasobject:
        raise ScriptError("it holds pickled Python objects, which are never loaded", "save an array of numbers")
    stream.seek(0)
    return sizes, dtype


def read_array(stream: IO[bytes]) -> Any:
    sizes, dtype = read_header(stream)
    require_memory(math.prod(sizes) * dtype.itemsize, f"an array of {dtype} with the sizes {sizes}")
    with _parsing():
        return layout.read_array(stream, allow_pickle=False)


def read_matrix(stream: IO[bytes]) -> Cells:
    sizes, dtype = read_header(stream)
    shape = require_numbers(dtype, sizes)
    stored = read_array(stream)
    if dtype != np.float64:
        require_memory(8 * shape.cells, f"a dense {shape} matrix")
    return np.asarray(stored, float).reshape(shape)


def write_matrix(cells: Cells, stream: IO[bytes]) -> None:
    header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": tuple(map(int, cells.shape))}
    layout.write_array_header_1_0(stream, header)
    for band in dense_bands(cells):
        stream.write(band.tobytes())


def describe(path: Path, settings: Settings) -> Description:
    with open_bytes(path) as stream:
        return Description("matrix", *matrix_shape(read_header(stream)[0]))


def read(path: Path, settings: Settings) -> Cells:
    with open_bytes(path) as stream:
        return read_matrix(stream)


def write(cells: Cells, path: Path, settings: Settings) -> None:
    with open_bytes(path, "wb") as stream:
        write_matrix(cells, stream)
