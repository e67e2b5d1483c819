"""Renders the inner loops of convolution and max pooling as LLVM IR."""

from __future__ import annotations

import math
from contextlib import ExitStack

from dslc.backends.cpu.llvm_text import Vectors
from dslc.backends.cpu.llvm_words import WordFunction
from dslc.ops import cell as cell_ops

_PIXELS_AHEAD = 8
TILE_FIELDS = ("left", "right", "out", "outer", "left_outer", "middle", "inner", "lanes")


def render_packing(cell: str, width: int, contiguous: bool) -> str:
    """Copies a four-dimensional array into panels that hold `width` neighbours along its first axis side by side.

    Takes target, source, the source's four sizes and four strides, and the target's stride along the last three
    axes and from panel to panel.
    """
    f = WordFunction(cell)
    vectors = Vectors(f, width, cell)
    (target, source), (count, *sizes), (step, *strides) = f.arguments(2, "ptr"), f.arguments(4), f.arguments(4)
    *target_strides, panel_stride = f.arguments(4)
    panels = f.integer("udiv", f.integer("add", count, width - 1), width)
    # The loops follow the source's memory, so the panels come last only where their lanes are its neighbours.
    with ExitStack() as nest:
        for axis in (0, 1, 2, None) if contiguous else (None, 0, 1, 2):
            if axis is not None:
                index = nest.enter_context(f.loop(sizes[axis]))
                source, target = f.at(source, index, strides[axis]), f.at(target, index, target_strides[axis])
                continue
            panel = nest.enter_context(f.loop(panels))
            first, target = f.integer("mul", panel, width), f.at(target, panel, panel_stride)
            lanes, source = f.least(f.integer("sub", count, first), width), f.at(source, first, step)
            # Spare lanes repeat the last cell. What is computed from them is never stored.
            offsets = [f.integer("mul", f.least(lane, f.integer("sub", lanes, 1)), step) for lane in range(width)]
        if contiguous:
            vector = f.load_lanes(vectors, source, f.first_lanes(lanes, width))
            for line in range(0, width, 8):
                f.prefetch(f.at(f.at(source, line), _PIXELS_AHEAD, strides[2]))
        else:
            vector = "poison"
            for lane, offset in enumerate(offsets):
                value = f.let(f"load {cell}, ptr {f.at(source, offset)}")
                vector = f.let(f"insertelement {vectors.type} {vector}, {cell} {value}, i32 {lane}")
        vectors.store(vector, target)
    return f.text()


def render_tile_products(cell: str, rows: int, width: int, accumulates: bool) -> str:
    """For each panel of `rows` on the left and each tile: the sum of outer products along three nested runs.

    The sum stays in registers, starting from the bias or from what the output holds. Takes left, right, out, bias and
    the tiles (see TILE_FIELDS); the number of tiles and of rows; the strides of a left panel, of a row of out, of the
    middle run on the left, and of the outer and middle runs on the right.
    """
    f = WordFunction(cell)
    vectors = Vectors(f, width, cell)
    types = [vectors.type] * rows
    left, right, out, bias, tiles = f.arguments(5, "ptr")
    tile_count, row_count, panel_stride, out_stride, left_middle, right_outer, right_middle = f.arguments(7)
    with f.loop(f.integer("udiv", f.integer("add", row_count, rows - 1), rows)) as panel, f.loop(tile_count) as number:
        entry = f.let(f"getelementptr i64, ptr {tiles}, i64 {f.integer('mul', number, len(TILE_FIELDS))}")
        tile = dict(zip(TILE_FIELDS, f.words(entry, len(TILE_FIELDS)), strict=True))
        numbers = [f.integer("add", f.integer("mul", panel, rows), row) for row in range(rows)]
        clamped = [f.least(each, f.integer("sub", row_count, 1)) for each in numbers]
        targets = [f.at(f.at(out, tile["out"]), row, out_stride) for row in clamped]
        sums = (
            list(map(vectors.load, targets)) if accumulates else [f.splat(vectors, f.at(bias, row)) for row in clamped]
        )

        for target in targets:
            f.prefetch(target)

        left_tile, right_tile = f.at(f.at(left, panel, panel_stride), tile["left"]), f.at(right, tile["right"])
        with f.loop(tile["outer"], sums, types) as outer, f.loop(tile["middle"], sums, types) as middle:
            left_run = f.at(f.at(left_tile, outer, tile["left_outer"]), middle, left_middle)
            right_run = f.at(f.at(right_tile, outer, right_outer), middle, right_middle)
            with f.loop(tile["inner"], sums, types) as inner:
                factors, lanes = f.at(left_run, inner, rows), vectors.load(f.at(right_run, inner, width))
                for row in range(rows):
                    operands = (f.splat(vectors, f.at(factors, row)), lanes, sums[row])
                    sums[row] = vectors.emit("fmuladd", operands)

        # Backwards, so that the last real row overwrites the spare rows that were clamped to it.
        f.store_lanes(vectors, list(zip(sums, targets, strict=True))[::-1], tile["lanes"])
    return f.text()


def render_max_pooling(cell: str, width: int, backward: bool, rectified: bool) -> str:
    """Pools `groups` times `width` images of some channels, or adds their gradients to a zeroed array.

    Takes images, maxima, gradients of the maxima and of the images, and each window's first input pixel, height and
    width; then the number of channels, windows and groups, and the strides of an input channel, an input row and a
    pixel.
    """
    f = WordFunction(cell)
    vectors = Vectors(f, width, cell)
    images, maxima, gradients, routed, windows = f.arguments(5, "ptr")
    channels, window_count, groups, channel_stride, row_stride, pixel_stride = f.arguments(6)
    with f.loop(channels) as channel, f.loop(window_count) as number:
        first, height, across = f.words(f.row_of(windows, number, 3), 3)
        corner = f.integer("add", f.integer("mul", channel, channel_stride), f.integer("mul", first, pixel_stride))
        output = f.integer("mul", f.integer("add", f.integer("mul", channel, window_count), number), pixel_stride)
        with f.loop(groups) as group:
            image = f.integer("mul", group, width)
            result_at = f.integer("add", output, image)
            if backward:
                best, gradient = vectors.load(f.at(maxima, result_at)), vectors.load(f.at(gradients, result_at))
            # Backward, what is carried is the gradient that no cell has claimed yet.
            state, types = [gradient if backward else vectors.constant(-math.inf)], [vectors.type]
            with f.loop(height, state, types) as row, f.loop(across, state, types) as col:
                offset = f.integer("add", f.integer("mul", row, row_stride), f.integer("mul", col, pixel_stride))
                offset = f.integer("add", f.integer("add", corner, image), offset)
                value = vectors.load(f.at(images, offset))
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
                vectors.store(state[0], f.at(maxima, result_at))
    return f.text()
