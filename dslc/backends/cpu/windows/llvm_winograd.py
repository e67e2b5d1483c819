"""Renders the transforms of Winograd's convolution as LLVM IR."""

from __future__ import annotations

import math
from collections.abc import Sequence

from dslc.backends.cpu.native.checks import flag_unless_below
from dslc.backends.cpu.windows.winograd_tiles import LINE_BYTES, Weights
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import Vectors

_NOISE = {"double": 16 * 2.0**-53, "float": 8 * 2.0**-24}


def _combined(vectors: Vectors, weights: Weights, values: Sequence[str], absolute: bool = False) -> list[str]:
    results = []
    for row in weights:
        terms = [(abs(weight) if absolute else weight, value) for weight, value in zip(row, values, strict=True)]
        (weight, total), *rest = sorted((term for term in terms if term[0]), key=lambda term: term[0] != 1)
        total = total if weight == 1 else vectors.emit("*", [vectors.constant(weight), total])
        for weight, value in rest:
            if abs(weight) == 1:
                total = vectors.emit("+" if weight > 0 else "-", [total, value])
            else:
                total = vectors.emit("fmuladd", [vectors.constant(weight), value, total])
        results.append(total)
    return results


def cell_or(f: Function, image: str, offset: str, outside: str) -> str:
    return f.select(f.integer("<", offset, 0), "ptr", outside, f.at(image, offset))


def _cell(f: Function, image: str, row: str, col: str, outside: str, stride: str) -> str:
    """Also fetches the same cell of the next channel, as the processor cannot foresee so many jumps."""
    place = cell_or(f, image, f.integer("+", row, col), outside)
    f.prefetch(f.at(place, stride))
    return place


def render_from_images(cell: str, width: int, down: Weights, across: Weights) -> str:
    """Puts `down @ patch @ across.T` into a block.

    Takes the images, the block, the patches, and the offset of each in the block. Then the number of channels and of
    patches, the stride of an image's channel, and those of the block's points and channels.
    """
    f = Function(cell)
    vectors, height, length = Vectors(f, width), len(down[0]), len(across[0])
    images, block, patches, offsets = f.arguments(4, "ptr")
    channels, count, image_stride, point_stride, channel_stride = f.arguments(5)
    zeros, halfway = f.zeroed_bytes(LINE_BYTES), f.zeroed_bytes(LINE_BYTES * height * len(across))
    with f.loop(channels) as channel, f.loop(count) as number:
        patch, image = f.word_at(patches, number, height + length + 1), f.at(images, channel, image_stride)
        *cols, lanes = f.words(patch, length + 1, first=height)
        mask = vectors.first_lanes(lanes)
        with f.loop(height) as row:
            offset = f.word(patch, row)
            values = [vectors.load_lanes(_cell(f, image, offset, col, zeros, image_stride), mask) for col in cols]
            for col, value in enumerate(_combined(vectors, across, values)):
                vectors.store(value, f.at(f.at(halfway, row, width), col * height, width))
        column = f.at(f.at(block, channel, channel_stride), f.word(offsets, number))
        with f.loop(len(across)) as point:
            values = [vectors.load(f.at(f.at(halfway, point, height * width), row, width)) for row in range(height)]
            for position, value in enumerate(_combined(vectors, down, values)):
                place = f.at(column, f.integer("+", point, position * len(across)), point_stride)
                vectors.store(value, place)
                f.prefetch(f.at(place, channel_stride))
    return f.text()


def render_to_images(cell: str, width: int, down: Weights, across: Weights) -> str:
    """The reverse, from a block whose patches lie side by side.

    Takes the images, the block, the patches, the bias, and a flag to set unless all results are finite. Then the same
    numbers, and the stride of the bias.

    A result within its own rounding error of 0 becomes 0. Otherwise a ReLU would let gradients through at random
    where the direct method gives exactly 0, as on a blank background.
    """
    f = Function(cell)
    vectors, height, length = Vectors(f, width), len(down), len(across)
    images, block, patches, bias, flag = f.arguments(5, "ptr")
    channels, count, image_stride, point_stride, channel_stride, bias_stride = f.arguments(6)
    points = len(across[0])
    outside, checksum, halfway, sizes = (f.zeroed_bytes(LINE_BYTES * each) for each in (1, 1, *[height * points] * 2))
    with f.loop(channels) as channel, f.loop(count) as number:
        patch, image = f.word_at(patches, number, height + length + 1), f.at(images, channel, image_stride)
        *cols, lanes = f.words(patch, length + 1, first=height)
        column = f.at(f.at(block, channel, channel_stride), number, width)
        with f.loop(points) as point:
            places = [f.at(column, f.integer("+", point, row * points), point_stride) for row in range(len(down[0]))]
            values = list(map(vectors.load, places))
            for place in places:
                f.prefetch(f.at(place, channel_stride))
            bounds = _combined(vectors, down, [vectors.emit("fabs", [value]) for value in values], absolute=True)
            for target, halves in ((halfway, _combined(vectors, down, values)), (sizes, bounds)):
                for position, value in enumerate(halves):
                    vectors.store(value, f.at(f.at(target, point, width), position * points, width))
        with f.loop(height) as row:
            values, bounds = (
                [vectors.load(f.at(f.at(source, row, points * width), col, width)) for col in range(points)]
                for source in (halfway, sizes)
            )
            offset, shift = f.word(patch, row), vectors.load(f.at(bias, channel, bias_stride), 0)
            stores, total = [], vectors.load(checksum)
            results = zip(_combined(vectors, across, values), _combined(vectors, across, bounds, True), strict=True)
            for col, (value, bound) in zip(cols, results, strict=True):
                noise = vectors.emit("*", [bound, vectors.constant(_NOISE[cell])])
                is_noise = vectors.emit("<", [vectors.emit("fabs", [value]), noise])
                result = vectors.emit("+", [vectors.emit("select", [is_noise, vectors.constant(0), value]), shift])
                stores.append((result, _cell(f, image, offset, col, outside, image_stride)))
                total = vectors.emit("+", [total, bound])
            vectors.store(total, checksum)
            vectors.store_lanes(stores, lanes)
    flag_unless_below(f, vectors, vectors.load(checksum), math.inf, flag)
    return f.text()
