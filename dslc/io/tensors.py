"""The tensors of one safetensors file, each read straight into the cells of a matrix.

The format's library checks the file. Its own arrays would be a further copy, and need a package that is slow to load
for bfloat16.
"""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np

from dslc.base.alignment import aligned_bytes
from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.base.thresholds import THRESHOLDS
from dslc.io.arrays import matrix_shape
from dslc.values.matrix import Array, Shape
from dslc.values.tensor_forms import Form

METADATA = "__metadata__"
Origin: TypeAlias = Shape | type

_USUAL_TYPES = {
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": "<u2",
    "BOOL": "?",
}
_BYTE_FLOATS = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
_LFS_POINTER = b"version https://git-lfs"


def whole_type(name: str) -> np.dtype | None:
    """NumPy's type for one of integers or booleans."""
    return np.dtype(_USUAL_TYPES[name]) if name in _USUAL_TYPES and "F" not in name else None


class Tensor(NamedTuple):
    name: str
    type: str
    sizes: list[int]
    stream: BinaryIO
    start: int
    written_from: Origin | None = None  # the matrix's size or the number's type, where the sizes do not tell

    @property
    def shape(self) -> Shape:
        return self.written_from if type(self.written_from) is Shape else matrix_shape(self.sizes)

    @property
    def form(self) -> Form:
        return Form(tuple(self.sizes), self.type, self.shape)

    def value(self, precision: str) -> Array | float | int | bool:
        if isinstance(self.written_from, type):
            number = self.scalar()
            return self.written_from(number) if self.written_from is float or math.isfinite(number) else number
        return self.matrix(precision) if self.sizes or self.written_from else self.scalar()

    def matrix(self, precision: str) -> Array:
        stored, wanted = self._stored_type(), np.dtype(precision)
        cells = aligned_bytes(self.shape.cells * wanted.itemsize).view(wanted)
        self.stream.seek(self.start)
        if stored == wanted:
            return self._filled(cells).reshape(self.shape)
        step = THRESHOLDS.tensor_chunk_cells
        buffer = np.empty(min(step, cells.size), stored)
        with np.errstate(invalid="ignore", over="ignore"):  # signalling NaNs, and doubles beyond float32
            for first in range(0, cells.size, step):
                part = cells[first : first + step]
                (_from_bfloat16 if self.type == "BF16" else np.copyto)(part, self._filled(buffer[: part.size]))
        return cells.reshape(self.shape)

    def scalar(self) -> float | int | bool:
        """Of a tensor with one cell."""
        if whole_type(self.type) is not None:
            self.stream.seek(self.start)
            if (value := self._filled(np.empty(1, self._stored_type())).item()) < 2**63:
                return value
        return self.matrix("float64").item()

    def _stored_type(self) -> np.dtype:
        if self.type in _BYTE_FLOATS:
            ml_dtypes = optional_module("ml_dtypes", "models", "reading 8-bit floats")
            return np.dtype(getattr(ml_dtypes, _BYTE_FLOATS[self.type]))
        if self.type not in _USUAL_TYPES:
            raise ScriptError(f'the tensor "{self.name}" is of type {self.type}, which a matrix cannot hold')
        return np.dtype(_USUAL_TYPES[self.type])

    def _filled(self, cells: Array) -> Array:
        if self.stream.readinto(cells.view(np.uint8)) != cells.nbytes:  # type: ignore[attr-defined]
            raise ScriptError(f'the tensor "{self.name}" is cut short')
        return cells


def _from_bfloat16(cells: Array, bits: Array) -> None:
    """It is the upper half of a float32."""
    if cells.dtype == np.float32:
        np.left_shift(bits, 16, out=cells.view(np.uint32), dtype=np.uint32)
    else:
        cells[:] = np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)


def contents(stream: BinaryIO, path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors of an open file by name, and the notes in its header."""
    import safetensors

    if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
        raise ScriptError("it is a Git LFS pointer, not the weights", "fetch them with: git lfs pull")
    try:
        safetensors.safe_open(path, framework="np")
        stream.seek(0)
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
    except (safetensors.SafetensorError, ValueError) as error:
        raise ScriptError(f"it is not a whole safetensors file ({error})") from None
    notes, start = header.pop(METADATA, None) or {}, stream.tell()
    return {
        name: Tensor(name, each["dtype"], each["shape"], stream, start + each["data_offsets"][0])
        for name, each in header.items()
    }, notes
