"""Renders the inner loops of direct convolution as LLVM IR."""

from __future__ import annotations

from contextlib import ExitStack

from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import Vectors

_PIXELS_AHEAD = 8
TILE_FIELDS = ("left", "right", "out", "outer", "left_outer", "middle", "inner", "lanes")


def _turn(f: Function, width: int, lanes: int, sources: list[str], target: str, length: str, stride: str) -> None:
    """Each source is a contiguous run, and becomes one lane."""
    vectors = Vectors(f, side := min(lanes, 1 << (width - 1).bit_length()))
    last = f.integer("-", length, 1)
    with f.loop(f.runs(length, side)) as square:
        first = f.integer("*", square, side)
        mask = vectors.first_lanes(f.least(f.integer("-", length, first), side))
        places = [f.at(target, f.least(f.integer("+", first, step), last), stride) for step in range(side)]
        for lane in range(0, width, side):
            loaded = [vectors.load_lanes(f.at(source, first), mask) for source in sources[lane : lane + side]]
            turned, kept = vectors.transposed(loaded + loaded[: side - len(loaded)]), Vectors(f, len(loaded))
            # Backwards, so that the last step overwrites those past it.
            for vector, place in reversed(list(zip(turned, places, strict=True))):
                kept.store(vectors.part(vector, 0, kept.lanes), f.at(place, lane))


def render_packing(cell: str, width: int, way: str, lanes: int) -> str:
    """Copies a four-dimensional array into panels that hold `width` neighbours along its first axis side by side.

    They are "copied" if the source is contiguous along that axis, "turned" if it is along its last, or else "gathered".
    Takes target, source, the source's four sizes and four strides, and the target's stride along the last three
    axes and from panel to panel.
    """
    f = Function(cell)
    vectors = Vectors(f, width)
    (target, source), (count, *sizes), (step, *strides) = f.arguments(2, "ptr"), f.arguments(4), f.arguments(4)
    *target_strides, panel_stride = f.arguments(4)
    panels = f.runs(count, width)
    # The loops follow the source's memory, so the panels come last only where their lanes are its neighbours.
    with ExitStack() as nest:
        for axis in {"copied": (0, 1, 2, None), "turned": (None, 0, 1), "gathered": (None, 0, 1, 2)}[way]:
            if axis is not None:
                index = nest.enter_context(f.loop(sizes[axis]))
                source, target = f.at(source, index, strides[axis]), f.at(target, index, target_strides[axis])
                continue
            panel = nest.enter_context(f.loop(panels))
            first, target = f.integer("*", panel, width), f.at(target, panel, panel_stride)
            used, source = f.least(f.integer("-", count, first), width), f.at(source, first, step)
            # Spare lanes repeat the last cell. What is computed from them is never stored.
            offsets = [f.integer("*", f.least(lane, f.integer("-", used, 1)), step) for lane in range(width)]
        if way == "copied":
            vectors.store(vectors.load_lanes(source, vectors.first_lanes(used)), target)
            for line in range(0, width, 8):
                f.prefetch(f.at(f.at(source, line), _PIXELS_AHEAD, strides[2]))
        elif way == "turned":
            _turn(f, width, lanes, [f.at(source, offset) for offset in offsets], target, sizes[2], target_strides[2])
        else:
            vectors.store(vectors.gather(f.at(source, offset) for offset in offsets), target)
    return f.text()


def render_tile_products(cell: str, rows: int, width: int, accumulates: bool) -> str:
    """For each panel of `rows` on the left and each tile: the sum of outer products along three nested runs.

    The sum stays in registers, starting from the bias or from what the output holds. Takes left, right, out, bias and
    the tiles (see TILE_FIELDS); the number of tiles and of rows; the strides of a left panel, of a row of out, of the
    middle run on the left, and of the outer and middle runs on the right.
    """
    f = Function(cell)
    vectors = Vectors(f, width)
    left, right, out, bias, tiles = f.arguments(5, "ptr")
    tile_count, row_count, panel_stride, out_stride, left_middle, right_outer, right_middle = f.arguments(7)
    with f.loop(f.runs(row_count, rows)) as panel, f.loop(tile_count) as number:
        tile = dict(zip(TILE_FIELDS, f.record(tiles, number, len(TILE_FIELDS)), strict=True))
        numbers = [f.index(panel, rows, row) for row in range(rows)]
        clamped = [f.least(each, f.integer("-", row_count, 1)) for each in numbers]
        targets = [f.at(f.at(out, tile["out"]), row, out_stride) for row in clamped]
        sums = vectors.carried(
            map(vectors.load, targets) if accumulates else [vectors.load(f.at(bias, row), 0) for row in clamped]
        )

        for target in targets:
            f.prefetch(target)

        left_tile, right_tile = f.at(f.at(left, panel, panel_stride), tile["left"]), f.at(right, tile["right"])
        with f.loop(tile["outer"], sums) as outer, f.loop(tile["middle"], sums) as middle:
            left_run = f.at(f.at(left_tile, outer, tile["left_outer"]), middle, left_middle)
            right_run = f.at(f.at(right_tile, outer, right_outer), middle, right_middle)
            with f.loop(tile["inner"], sums) as inner:
                factors, lanes = f.at(left_run, inner, rows), vectors.load(f.at(right_run, inner, width))
                for row in range(rows):
                    operands = (vectors.load(f.at(factors, row), 0), lanes, sums[row])
                    sums[row] = vectors.emit("fmuladd", operands)

        # Backwards, so that the last real row overwrites the spare rows that were clamped to it.
        vectors.store_lanes(list(zip(sums, targets, strict=True))[::-1], tile["lanes"])
    return f.text()
