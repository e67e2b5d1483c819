"""Renders the inner loops of depthwise convolution as LLVM IR. The lanes of a vector are images."""

from __future__ import annotations

from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import Vectors


def render_gathering(cell: str, width: int) -> str:
    """Each target pixel is a weighted sum of a block of source pixels, in each of a few source channels.

    Takes source, weights, target, and for the target's rows and columns their first source, first tap and number of
    taps. Then the number of target channels, of targets that share their sources, and of sources for each; the
    target's height and width, the images, the strides of a source's channel and row, and the filter's area and width.
    """
    f = Function(cell)
    vectors = Vectors(f, width)
    source, weights, target, rows, cols = f.arguments(5, "ptr")
    channels, sharing, depth, height, length, images, channel_stride, row_stride, area, taps_across = f.arguments(10)
    groups = f.runs(images, width)
    with f.loop(channels) as channel, f.loop(height) as row, f.loop(length) as col:
        top, tap_row, down = f.record(rows, row, 3)
        left, tap_col, across = f.record(cols, col, 3)
        first = f.integer("*", f.integer("u/", channel, sharing), depth)
        corner = f.at(f.at(f.at(source, first, channel_stride), top, row_stride), left, images)
        taps = f.at(f.at(f.at(weights, f.integer("*", channel, depth), area), tap_row, taps_across), tap_col)
        pixel = f.index(f.index(channel, height, row), length, col)
        with f.loop(groups) as group:
            lanes = f.least(f.integer("-", images, f.integer("*", group, width)), width)
            mask, total = vectors.first_lanes(lanes), vectors.carried([vectors.constant(0)])
            with f.loop(depth, total) as layer, f.loop(down, total) as i:
                cells = f.at(f.at(f.at(corner, group, width), layer, channel_stride), i, row_stride)
                factors = f.at(f.at(taps, layer, area), i, taps_across)
                with f.loop(across, total) as j:
                    value = vectors.load_lanes(f.at(cells, j, images), mask)
                    total[0] = vectors.emit("fmuladd", [vectors.load(f.at(factors, j), 0), value, total[0]])
            vectors.store_lanes([(total[0], f.at(f.at(target, pixel, images), group, width))], lanes)
    return f.text()


def render_correlation(cell: str, width: int) -> str:
    """Adds, for each filter and tap, the products of maps and images to a vector of partial sums.

    Takes images, maps, the sums, for each row of a map its first input row, first tap and number of taps, and for each
    tap across its first cell in a map's row, that in an input row, and the number and length of its runs. Then the
    number of filters, of those for each channel, of rows and of taps across; the area; the strides of a map's row, an
    input channel and row, and of a run in the maps and in the images.
    """
    f = Function(cell)
    vectors = Vectors(f, width)
    images, maps, sums, rows, cols = f.arguments(5, "ptr")
    filters, sharing, height, taps_across, area, map_row, channel_stride, row_stride, map_run, run = f.arguments(10)
    with f.loop(filters) as number, f.loop(height) as row:
        top, tap_row, down = f.record(rows, row, 3)
        map_cells = f.at(maps, f.index(number, height, row), map_row)
        corner = f.at(f.at(images, f.integer("u/", number, sharing), channel_stride), top, row_stride)
        with f.loop(down) as i, f.loop(taps_across) as j:
            in_map, in_image, runs, length = f.record(cols, j, 4)
            tap = f.index(f.integer("+", tap_row, i), taps_across, j)
            place = f.at(sums, f.index(number, area, tap), width)
            total = vectors.carried([vectors.load(place)])
            whole, rest = f.integer("u/", length, width), f.integer("u%", length, width)
            with f.loop(runs, total) as step:
                pair = [
                    f.at(f.at(map_cells, in_map), step, map_run),
                    f.at(f.at(f.at(corner, i, row_stride), in_image), step, run),
                ]
                with f.loop(whole, total) as k:
                    factors = [vectors.load(f.at(each, k, width)) for each in pair]
                    total[0] = vectors.emit("fmuladd", [*factors, total[0]])
                with f.loop(f.least(rest, 1), total):
                    mask = vectors.first_lanes(rest)
                    tails = [vectors.load_lanes(f.at(each, whole, width), mask) for each in pair]
                    total[0] = vectors.emit("fmuladd", [*tails, total[0]])
            vectors.store(total[0], place)
    return f.text()
