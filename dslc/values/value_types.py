"""The types that a cell may have, and matrices whose cells a float cannot hold."""

from __future__ import annotations

import math
import struct
from enum import Enum

from dslc.values.matrix import Array, Shape

_UNDO_CELLS = 64  # as many take the memory that remembering one write does
_UNDO_SHARE = 4  # what is remembered may take so many times the memory of the matrix


class ValueType(Enum):
    """In the order of promotion: two operands give the later type."""

    BOOL = "bool", "bool", "bool", 0, 1
    SI8 = "si8", "int8_t", "int8", -(2**7), 2**7 - 1
    UI8 = "ui8", "uint8_t", "uint8", 0, 2**8 - 1
    SI32 = "si32", "int32_t", "int32", -(2**31), 2**31 - 1
    UI32 = "ui32", "uint32_t", "uint32", 0, 2**32 - 1
    SIZE = "size", "uint64_t", "uint64", 0, 2**64 - 1
    SI64 = "si64", "int64_t", "int64", -(2**63), 2**63 - 1
    UI64 = "ui64", "uint64_t", "uint64", 0, 2**64 - 1
    F32 = "f32", "float", "float32", 0, 0
    F64 = "f64", "double", "float64", 0, 0
    STR = "str", "std::string", "object", 0, 0

    def __init__(self, word: str, c_name: str, dtype: str, lowest: int, highest: int) -> None:
        self.word = word  # as scripts write it
        self.c_name = c_name
        self.dtype = dtype
        self.lowest = lowest
        self.highest = highest
        self.is_whole = highest > 0
        self.is_float = dtype.startswith("float")

    def __str__(self) -> str:
        return self.word

    def wrapped(self, number: int) -> int:
        """What is left of an integer in this many bits."""
        return (number - self.lowest) % (self.highest - self.lowest + 1) + self.lowest


BOOL, SI8, UI8, SI32, UI32, SIZE, SI64, UI64, F32, F64, STR = ValueType
BY_WORD = {each.word: each for each in ValueType}
_BY_DTYPE = {each.dtype: each for each in ValueType}
_RANKS = {each: rank for rank, each in enumerate(ValueType)}


def promoted(*types: ValueType) -> ValueType:
    return max(types, key=_RANKS.__getitem__)


def value_type_of(cells: Array) -> ValueType:
    """Of a NumPy array, such as a frame's column."""
    return _BY_DTYPE[cells.dtype.name]


def to_single(number: float) -> float:
    """The nearest number that 32 bits can hold."""
    try:
        return struct.unpack("f", struct.pack("f", number))[0]
    except OverflowError:
        return math.copysign(math.inf, number)


class Wide(int):
    """An unsigned scalar of 2^63 or more. Its type keeps it out of compiled code, where integers are signed."""


def whole(number: int, value_type: ValueType) -> int:
    """The scalar that an integer becomes in this type."""
    number = value_type.wrapped(number)
    return Wide(number) if number > SI64.highest else number


class HostMatrix:
    """An immutable matrix in a NumPy array of its own value type. Its ops run at once, on the CPU.

    A write takes time only for its block: the new matrix takes over the array, and the old one remembers what was
    overwritten, in case it is still used. Once those memories far outweigh the cells, a write copies instead.
    """

    __slots__ = ("_cells", "_undo", "_undo_room", "shape")

    def __init__(self, cells: Array) -> None:
        self._cells = cells
        self._undo_room = 0  # in cells. There is none while anyone else may see the array
        self._undo: tuple[HostMatrix, tuple[slice, slice], Array] | None = None
        self.shape = Shape(*cells.shape)

    @property
    def cells(self) -> Array:
        """The caller may keep them, and must not change them."""
        cells, self._undo_room = self._restored(), 0
        return cells

    @property
    def value_type(self) -> ValueType:
        return value_type_of(self._cells)

    def _restored(self) -> Array:
        if self._undo is not None:
            newest, overwritten = self, []
            while newest._undo is not None:
                overwritten.append(newest._undo[1:])
                newest = newest._undo[0]
            self._cells, self._undo = newest._cells.copy(), None
            for area, cells in reversed(overwritten):
                self._cells[area] = cells
        return self._cells

    def block(self, rows: slice, cols: slice) -> HostMatrix:
        return HostMatrix(self._restored()[rows, cols].copy())

    def with_block(self, rows: slice, cols: slice, block: Array) -> HostMatrix:
        cells = self._restored()
        overwritten = cells[rows, cols]
        room = self._undo_room - overwritten.size - _UNDO_CELLS
        if room >= 0:
            result = HostMatrix(cells)
            result._undo_room, self._undo_room = room, 0
            self._undo = result, (rows, cols), overwritten.copy()
        else:
            result = HostMatrix(cells.copy())
            result._undo_room = _UNDO_SHARE * cells.size
        result._cells[rows, cols] = block
        return result
