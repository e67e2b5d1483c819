"""Renders the inner loops of pooling as LLVM IR. The lanes of a vector are images, or else channels."""

from __future__ import annotations

import math

from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import Vectors
from dslc.ops import cell as cell_ops


def render_pooling(cell: str, width: int, area: int, backward: bool, rectified: bool, by_channel: bool) -> str:
    """Pools `groups` times `width` images of some channels, or adds their gradients to a zeroed array.

    With the `area` of a window it takes means, and otherwise maxima. `by_channel` is for a forward pass over few
    images: it takes `width` channels at a time, and `groups` images.

    Takes images, maxima, gradients of the maxima and of the images, and each window's first input pixel, height and
    width; then the number of channels, windows and groups, and the strides of an input channel, row and pixel.
    """
    f = Function(cell)
    vectors = Vectors(f, width)
    images, maxima, gradients, routed, windows = f.arguments(5, "ptr")
    channels, window_count, groups, channel_stride, row_stride, pixel_stride = f.arguments(6)
    in_step, out_step = (channel_stride, f.integer("*", window_count, pixel_stride)) if by_channel else (1, 1)

    def averaged(total: str) -> str:
        return vectors.emit("/", [total, vectors.constant(area)]) if area else total

    def claim(offset: str, best: str, unclaimed: list[str]) -> str:
        value, zero = vectors.load(f.at(images, offset)), vectors.constant(0)
        value = vectors.apply(cell_ops.relu, [value]) if rectified else value
        wins = vectors.emit("|", [vectors.emit("==", [value, best]), vectors.emit("!=", [value, value])])
        claimed, unclaimed[0] = (
            vectors.emit("select", [wins, *pair]) for pair in [(unclaimed[0], zero), (zero, unclaimed[0])]
        )
        return claimed

    with f.loop(f.runs(channels, width) if by_channel else channels) as channel, f.loop(window_count) as number:
        if by_channel:
            channel = f.least(f.integer("*", channel, width), f.integer("-", channels, width))
        first, height, across = f.record(windows, number, 3)
        corner = f.integer("+", f.integer("*", channel, channel_stride), f.integer("*", first, pixel_stride))
        output = f.integer("*", f.index(channel, window_count, number), pixel_stride)
        with f.loop(groups) as group:
            image = f.integer("*", group, 1 if by_channel else width)
            result_at = f.integer("+", output, image)
            best = vectors.load(f.at(maxima, result_at)) if backward and not area else ""
            # Backward, what is carried is the gradient that no cell has claimed yet.
            start = vectors.load(f.at(gradients, result_at)) if backward else vectors.constant(0 if area else -math.inf)
            state = vectors.carried([averaged(start) if backward else start])
            with f.loop(height, state) as row, f.loop(across, state) as col:
                offset = f.integer("+", f.integer("*", row, row_stride), f.integer("*", col, pixel_stride))
                offset = f.integer("+", f.integer("+", corner, image), offset)
                if not backward:
                    value = vectors.load(f.at(images, offset), in_step)
                    state[0] = vectors.apply(cell_ops.add if area else cell_ops.maximum, [value, state[0]])
                else:
                    target, claimed = f.at(routed, offset), state[0] if area else claim(offset, best, state)
                    vectors.store(vectors.emit("+", [vectors.load(target), claimed]), target)
            if not backward:
                vectors.store(averaged(state[0]), f.at(maxima, result_at), out_step)
    return f.text()
