"""Renders the inner loops of max pooling as LLVM IR. The lanes of a vector are images, or else channels."""

from __future__ import annotations

import math

from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import Vectors
from dslc.ops import cell as cell_ops


def render_max_pooling(cell: str, width: int, backward: bool, rectified: bool, by_channel: bool = False) -> str:
    """Pools `groups` times `width` images of some channels, or adds their gradients to a zeroed array.

    Takes images, maxima, gradients of the maxima and of the images, and each window's first input pixel, height and
    width; then the number of channels, windows and groups, and the strides of an input channel, an input row and a
    pixel. `by_channel` is for a forward pass over few images: it takes `width` channels at a time, and `groups` images.
    """
    f = Function(cell)
    vectors = Vectors(f, width)
    images, maxima, gradients, routed, windows = f.arguments(5, "ptr")
    channels, window_count, groups, channel_stride, row_stride, pixel_stride = f.arguments(6)
    in_step, out_step = (channel_stride, f.integer("*", window_count, pixel_stride)) if by_channel else (1, 1)
    with f.loop(f.runs(channels, width) if by_channel else channels) as channel, f.loop(window_count) as number:
        if by_channel:
            channel = f.least(f.integer("*", channel, width), f.integer("-", channels, width))
        first, height, across = f.record(windows, number, 3)
        corner = f.integer("+", f.integer("*", channel, channel_stride), f.integer("*", first, pixel_stride))
        output = f.integer("*", f.index(channel, window_count, number), pixel_stride)
        with f.loop(groups) as group:
            image = f.integer("*", group, 1 if by_channel else width)
            result_at = f.integer("+", output, image)
            if backward:
                best, gradient = vectors.load(f.at(maxima, result_at)), vectors.load(f.at(gradients, result_at))
            # Backward, what is carried is the gradient that no cell has claimed yet.
            state = vectors.carried([gradient if backward else vectors.constant(-math.inf)])
            with f.loop(height, state) as row, f.loop(across, state) as col:
                offset = f.integer("+", f.integer("*", row, row_stride), f.integer("*", col, pixel_stride))
                offset = f.integer("+", f.integer("+", corner, image), offset)
                value = vectors.load(f.at(images, offset), in_step)
                if backward:
                    value = vectors.apply(cell_ops.relu, [value]) if rectified else value
                    wins = vectors.emit("|", [vectors.emit("==", [value, best]), vectors.emit("!=", [value, value])])
                    target, zero = f.at(routed, offset), vectors.constant(0)
                    claimed = vectors.emit("select", [wins, state[0], zero])
                    vectors.store(vectors.emit("+", [vectors.load(target), claimed]), target)
                    state[0] = vectors.emit("select", [wins, zero, state[0]])
                else:
                    state[0] = vectors.apply(cell_ops.maximum, [value, state[0]])
            if not backward:
                vectors.store(state[0], f.at(maxima, result_at), out_step)
    return f.text()
