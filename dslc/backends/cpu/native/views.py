"""Parts of a lop's operands, which have no address until it runs. They are cut as NumPy's arrays are."""

from __future__ import annotations

import math
from collections.abc import Sequence


class View:
    """Its strides and its offset count cells."""

    __slots__ = ("offset", "operand", "shape", "strides")

    def __init__(self, operand: int, shape: Sequence[int], strides: Sequence[int] = (), offset: int = 0) -> None:
        self.operand, self.shape, self.offset = operand, tuple(shape), offset
        self.strides = tuple(strides or (math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> View:
        indices = key if isinstance(key, tuple) else (key,)
        shape, strides, offset = [], [], self.offset
        for index, extent, stride in zip(indices, self.shape, self.strides, strict=False):
            if isinstance(index, slice):
                chosen = range(extent)[index]
                shape.append(len(chosen))
                strides.append(chosen.step * stride)
                index = chosen.start
            offset += index * stride
        return View(
            self.operand, (*shape, *self.shape[len(indices) :]), (*strides, *self.strides[len(indices) :]), offset
        )

    def transpose(self, *axes: int) -> View:
        return View(
            self.operand, [self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes], self.offset
        )

    def split(self, axis: int, *extents: int) -> View:
        """That axis becomes several."""
        strides = [self.strides[axis] * stride for stride in View(0, extents).strides]
        shape = (*self.shape[:axis], *extents, *self.shape[axis + 1 :])
        return View(self.operand, shape, (*self.strides[:axis], *strides, *self.strides[axis + 1 :]), self.offset)

    def merged(self, first: int) -> View:
        """The axes from that one on, which must be contiguous, become one."""
        shape = (*self.shape[:first], math.prod(self.shape[first:]))
        return View(self.operand, shape, (*self.strides[:first], 1), self.offset)
