"""Lets products and convolutions take bfloat16, if the card has it and they pass their trial."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from dslc.backends.cuda import convolution, products
from dslc.backends.cuda.blas import Block, block_of
from dslc.backends.cuda.device import Device
from dslc.ops.windows import Axis, Window
from dslc.values.matrix import Array

_FIRST_GENERATION = 8  # of compute capability


def start_rounding(device: Device) -> bool:
    """Tells whether the card has bfloat16. If it has but the trial fails, that gives its own warning."""
    runtime = device.xp.cuda.runtime
    if runtime.getDeviceProperties(runtime.getDevice())["major"] < _FIRST_GENERATION:
        return False
    passes = False
    if device.blas.direct is not None:
        with suppress(MemoryError):
            fast, plain = lambda: _samples(device, True), lambda: _samples(device, False)
            passes = device.trials.passes("bfloat16", None, fast, plain)
    device.rounds_to_bfloat16 = passes
    return True


def _samples(device: Device, rounds: bool) -> list[Array]:
    """The cells round to small whole numbers, whose sums are exact. The plain way is given those."""
    device.rounds_to_bfloat16 = rounds
    window = Window(2, Axis(4, 3, 1, 1, 4), Axis(4, 3, 1, 1, 4))

    def matrix(rows: int, cols: int, order: str = "C") -> Array:
        whole = np.arange(rows * cols).reshape(rows, cols) ** 2 % 13 - 5
        return device.upload(np.array(whole * (1 - 2.0**-11 * rounds), device.dtype, order=order))  # type: ignore[call-overload]

    images, filters, maps = matrix(3, 32, "F"), matrix(10, 18), matrix(3, 160, "F")
    left, right, stack = matrix(16, 32), matrix(32, 16), device.empty((2, 16 * 16))
    blocks = [block_of(left), block_of(right), Block(stack.data.ptr, 16)]
    products.multiply_stacks(device, 16, 16, 12, blocks, (16, 256, 256), 2)
    return [
        stack,
        products.matmul(device, matrix(9, 21), matrix(21, 11, "F")),
        products.matmul(device, matrix(9, 21, "F"), matrix(21, 11)),
        convolution.conv2d(device, images, filters, window),
        convolution.conv2d_backward_data(device, filters, maps, window),
        convolution.conv2d_backward_filter(device, images, maps, 10, window),
    ]
