"""A stack of products with strides, or any range of its rows, as few calls of cuBLAS."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dslc.backends.cuda.blas import Block
from dslc.backends.cuda.device import RUNNERS, Device
from dslc.backends.cuda.products import multiply, multiply_stacks, rounded
from dslc.lops.loops import PerLoop, Product
from dslc.lops.plan import Lop, Runner
from dslc.values.matrix import Array

_SIDES = ((-3, -1), (-1, -2), (-3, -2))  # the loops down and across the left operand, the right one and the result


class StridedProduct:
    """Its rows are counted through the stack and then along `axis`. Ranges of the depth must come in order."""

    def __init__(self, device: Device, lop: Lop, product: Product, axis: int) -> None:
        self._device, self._extents, self._axis = device, product.extents, axis
        self._slots, self._strides = [*lop.inputs, *lop.outputs], product.load_strides + product.store_strides

    def __call__(self, origins: Mapping[int, int], numbers: Mapping[int, Any], first: int, stop: int) -> None:
        """`origins` has the address of row 0 for each slot."""
        device, stack, run = self._device, self._extents[:-3], self._extents[self._axis]
        whole = []
        for matrix in range(first // run, -(-stop // run)):
            place = tuple(map(int, np.unravel_index(matrix, stack)))
            start, end = max(first - matrix * run, 0), min(stop - matrix * run, run)
            if end - start == run:
                whole.append(place)
                continue
            rows, cols, depth = (*self._extents[: self._axis], end - start, *self._extents[self._axis + 1 :])[-3:]
            left, right, out = self._blocks(origins, place, start)
            if start and self._axis == len(stack) + 2:
                left, right = rounded(device, left, rows, depth), rounded(device, right, depth, cols)
                device.blas.gemm(rows, cols, depth, left, right, out, add=True)
            else:
                multiply(device, rows, cols, depth, left, right, out)
        rows, cols, depth = self._extents[-3:]
        for place, along, count in _lines(whole):
            left, right, out = blocks = self._blocks(origins, place, 0)
            if count == 1:
                multiply(device, rows, cols, depth, left, right, out)
            else:
                multiply_stacks(device, rows, cols, depth, blocks, [each[along] for each in self._strides], count)

    def _blocks(self, origins: Mapping[int, int], place: PerLoop, start: int) -> list[Block]:
        blocks = []
        for slot, strides, (down, across) in zip(self._slots, self._strides, _SIDES, strict=True):
            offset = sum(map(operator.mul, place, strides)) + start * strides[self._axis]
            address, width = origins[slot] + offset * self._device.dtype.itemsize, self._extents[across]
            if strides[across] == 1 or width == 1:
                blocks.append(Block(address, max(strides[down], width)))
            else:
                blocks.append(Block(address, strides[across], transposed=True))
        return blocks


def _lines(places: Sequence[PerLoop]) -> Iterator[tuple[PerLoop, int, int]]:
    """Covers consecutive places of a stack with the fewest lines along one axis: the start, axis and length of each."""
    if len(places) < 2:
        yield from ((place, 0, 1) for place in places)
        return
    options = []
    for axis in range(len(places[0])):
        lines: dict[PerLoop, list[PerLoop]] = {}
        for place in places:
            lines.setdefault(place[:axis] + place[axis + 1 :], []).append(place)
        options.append([(line[0], axis, len(line)) for line in lines.values()])
    yield from min(options, key=len)


def whole_product(device: Device, lop: Lop) -> Runner:
    product = lop.product
    assert product is not None
    calls, rows = StridedProduct(device, lop, product, len(product.extents) - 3), math.prod(product.extents[:-2])

    def run(arrays: Sequence[Array], numbers: Sequence[Any]) -> list[Array]:
        result = device.empty(tuple(lop.results[0].shape))
        slots = zip([*lop.inputs, *lop.outputs], [*arrays, result], strict=True)
        calls({slot: array.data.ptr for slot, array in slots}, {}, 0, rows)
        return [result]

    return run


RUNNERS["product"] = whole_product
