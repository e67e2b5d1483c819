"""Renders the transforms of Winograd's convolution as LLVM IR.

Both transforms take the images, a block of point x patch x channel x lane, the patches and scratch memory; then the
number of channels and of patches, and the strides of an image's channel and of the block's first three axes. A patch
has the offsets of its rows and of its columns, far below 0 outside the image, and then its number of lanes.
"""

from __future__ import annotations

from collections.abc import Sequence

from dslc.backends.cpu.windows.winograd_tiles import Weights
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import Vectors

SCRATCH_VECTORS = 130  # one for what lies outside the image, one for a checksum, and two patches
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


def _cell(f: Function, image: str, row: str, col: str, outside: str, stride: str) -> str:
    """Also fetches the same cell of the next channel, as the processor cannot foresee so many jumps."""
    offset = f.integer("+", row, col)
    place = f.select(f.integer("<", offset, 0), "ptr", outside, f.at(image, offset))
    f.prefetch(f.at(place, stride))
    return place


def render_from_images(cell: str, width: int, down: Weights, across: Weights) -> str:
    """Puts `down @ patch @ across.T` into the block. The scratch memory starts as zeros."""
    f = Function(cell)
    vectors, height, length = Vectors(f, width), len(down[0]), len(across[0])
    images, block, patches, scratch = f.arguments(4, "ptr")
    channels, count, image_stride, point_stride, patch_stride, channel_stride = f.arguments(6)
    halfway = f.at(scratch, 2, width)
    with f.loop(channels) as channel, f.loop(count) as number:
        patch, image = f.word_at(patches, number, height + length + 1), f.at(images, channel, image_stride)
        *cols, lanes = f.words(patch, length + 1, first=height)
        mask = vectors.first_lanes(lanes)
        with f.loop(height) as row:
            offset = f.word(patch, row)
            values = [vectors.load_lanes(_cell(f, image, offset, col, scratch, image_stride), mask) for col in cols]
            for col, value in enumerate(_combined(vectors, across, values)):
                vectors.store(value, f.at(f.at(halfway, row, width), col * height, width))
        column = f.at(f.at(block, channel, channel_stride), number, patch_stride)
        with f.loop(len(across)) as point:
            values = [vectors.load(f.at(f.at(halfway, point, height * width), row, width)) for row in range(height)]
            for position, value in enumerate(_combined(vectors, down, values)):
                place = f.at(column, f.integer("+", point, position * len(across)), point_stride)
                vectors.store(value, place)
                f.prefetch(f.at(place, channel_stride))
    return f.text()


def render_to_images(cell: str, width: int, down: Weights, across: Weights) -> str:
    """The reverse, which also takes a bias, and adds up all results in the second vector of the scratch memory.

    A result within its own rounding error of 0 becomes 0. Otherwise a ReLU would let gradients through at random
    where the direct method gives exactly 0, as on a blank background.
    """
    f = Function(cell)
    vectors, height, length = Vectors(f, width), len(down), len(across)
    images, block, patches, scratch = f.arguments(4, "ptr")
    channels, count, image_stride, point_stride, patch_stride, channel_stride = f.arguments(6)
    (bias,), points = f.arguments(1, "ptr"), len(across[0])
    checksum, halfway, sizes = (f.at(scratch, position, width) for position in (1, 2, 2 + height * points))
    with f.loop(channels) as channel, f.loop(count) as number:
        patch, image = f.word_at(patches, number, height + length + 1), f.at(images, channel, image_stride)
        *cols, lanes = f.words(patch, length + 1, first=height)
        column = f.at(f.at(block, channel, channel_stride), number, patch_stride)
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
            offset, shift = f.word(patch, row), vectors.load(f.at(bias, channel), 0)
            stores, total = [], vectors.load(checksum)
            results = zip(_combined(vectors, across, values), _combined(vectors, across, bounds, True), strict=True)
            for col, (value, bound) in zip(cols, results, strict=True):
                noise = vectors.emit("*", [bound, vectors.constant(_NOISE[cell])])
                is_noise = vectors.emit("<", [vectors.emit("fabs", [value]), noise])
                result = vectors.emit("+", [vectors.emit("select", [is_noise, vectors.constant(0), value]), shift])
                stores.append((result, _cell(f, image, offset, col, scratch, image_stride)))
                total = vectors.emit("+", [total, bound])
            vectors.store(total, checksum)
            vectors.store_lanes(stores, lanes)
    return f.text()


def render_products(cell: str, width: int, rows: int, side_by_side: int) -> str:
    """Takes filters as panel x point x channel x row, then two blocks, and the numbers of the first block's points,
    patches and channels, of panels, and the strides of the blocks' patches.
    """
    f = Function(cell)
    vectors = Vectors(f, width)
    filters, source, target = f.arguments(3, "ptr")
    points, patches, channels, panels, source_stride, target_stride = f.arguments(6)
    with f.loop(points) as point, f.loop(panels) as panel, f.loop(f.runs(patches, side_by_side)) as group:
        left = f.at(filters, f.index(panel, points, point), f.integer("*", channels, rows))
        last = f.integer("-", patches, 1)  # which stands in for those past it
        numbers = [
            f.index(point, patches, f.least(f.index(group, side_by_side, each), last)) for each in range(side_by_side)
        ]
        rights = [f.at(source, number, source_stride) for number in numbers]
        sums = vectors.carried([vectors.constant(0)] * (rows * side_by_side))
        with f.loop(channels, sums) as channel:
            factors, lines = f.at(left, channel, rows), [vectors.load(f.at(right, channel, width)) for right in rights]
            f.prefetch(f.at(factors, f.integer("*", channels, points), rows))
            for row in range(rows):
                factor = vectors.load(f.at(factors, row), 0)
                for place, line in enumerate(lines, row * side_by_side):
                    sums[place] = vectors.emit("fmuladd", (factor, line, sums[place]))
        for place, total in enumerate(sums):
            out = f.at(f.at(target, numbers[place % side_by_side], target_stride), panel, rows * width)
            vectors.store(total, f.at(out, place // side_by_side, width))
    return f.text()
