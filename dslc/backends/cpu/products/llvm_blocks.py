"""Renders the innermost loops of a product, whose sums stay in registers.

The left operand is read where it lies. The right one comes in panels of a tile's width, packed or where it lies.
Strides are in bytes. Rows past the last are computed again from the last, and overwritten by it.
"""

from __future__ import annotations

from collections.abc import Sequence

from dslc.backends.llvm.function import Function, Integer
from dslc.backends.llvm.vectors import CELL_BYTES, Vectors
from dslc.base.alignment import CACHE_LINE
from dslc.ops.cell import add

BLOCK_PARAMETERS = {
    "left": "ptr",
    "left_row": "i64",
    "left_depth": "i64",
    "right": "ptr",
    "right_panel": "i64",
    "right_depth": "i64",
    "result": "ptr",
    "result_row": "i64",
    "result_col": "i64",
    "rows": "i64",
    "cols": "i64",
    "depth": "i64",
    "adds": "i1",  # to what the result holds
    "bias": "ptr",  # a cell for each row, from which its sums start; or null
    "diagonal": "i64",  # the column before which the first row may leave out its cells
    "ahead": "i64",  # how far on from its cells the operand that streams from memory is fetched
}


def _function(cell: str) -> Function:
    return Function(cell, ", ".join(f"{kind} %{name}" for name, kind in BLOCK_PARAMETERS.items()))


def _clamped(f: Function, band: str, count: int, stop: Integer) -> list[str]:
    last = f.integer("-", stop, 1)
    return [f.least(f.index(band, count, each), last) for each in range(count)]


def _bias(f: Function) -> tuple[str, str]:
    """Its address and its stride."""
    has_bias = f.integer("!=", "%bias", "null", "ptr")
    return f.select(has_bias, "ptr", "%bias", f.zeroed_bytes(8)), f.convert(has_bias, bool, int)


def render_tiles(cell: str, lanes: int, rows: int, vectors: int, is_edge: bool, fetches: str) -> str:
    """For whole panels, or for the one at the edge, whose last vector may have fewer lanes.

    It `fetches` the next rows of the "left" operand, or the "right" one ahead, or nothing.
    """
    f = _function(cell)
    v, width = Vectors(f, lanes), lanes * vectors
    mask = v.first_lanes(f.integer("-", "%cols", width - lanes)) if is_edge else ""

    bias, bias_step = _bias(f)

    def load_row(start: str) -> list[str]:
        *whole, last = (f.at(start, each * lanes) for each in range(vectors))
        return [*map(v.load, whole), v.load_lanes(last, mask) if mask else v.load(last)]

    def store(sums: Sequence[str], targets: Sequence[str]) -> None:
        for number, total in reversed(list(enumerate(sums))):
            place = f.at(targets[number // vectors], number % vectors * lanes)
            if mask and number % vectors == vectors - 1:
                v.store_masked(total, place, mask)
            else:
                v.store(total, place)

    with f.loop(f.runs("%rows", rows)) as band:
        numbers = _clamped(f, band, rows, "%rows")
        lefts = [f.past("%left", row, "%left_row") for row in numbers]
        following = f.past(lefts[0], rows, "%left_row")
        first = 0 if is_edge else f.integer("u/", f.greatest(f.integer("+", numbers[0], "%diagonal"), 0), width)
        with f.loop(1 if is_edge else f.integer("u/", "%cols", width), start=first) as panel:
            right, corner = f.past("%right", panel, "%right_panel"), f.at("%result", panel, width)
            targets = [f.past(corner, row, "%result_row") for row in numbers]
            lines = range(0, width, CACHE_LINE // CELL_BYTES[cell])
            for target in targets * (rows > 1):
                for line in lines:
                    f.prefetch(f.at(target, line), cache=1)
            sums = v.carried(start for row in numbers for start in [v.load(f.at(bias, row, bias_step), 0)] * vectors)
            with f.loop("%depth", sums) as step:
                factors, offset = (
                    load_row(along := f.past(right, step, "%right_depth")),
                    f.integer("*", step, "%left_depth"),
                )
                for line in lines if fetches == "right" else ():
                    f.prefetch(f.at(f.past(along, "%ahead"), line))
                if fetches == "left":
                    f.prefetch(f.past(f.past(following, f.integer("&", step, 7), "%left_row"), offset))
                for row, left in enumerate(lefts):
                    scale = v.load(f.past(left, offset), 0)
                    for number, factor in enumerate(factors, row * vectors):
                        sums[number] = v.emit("fmuladd", [scale, factor, sums[number]])
            with f.when("%adds"):
                held = [vector for target in targets for vector in load_row(target)]
                store([v.emit("+", pair) for pair in zip(held, sums, strict=True)], targets)
            with f.when(f.negation("%adds")):
                store(sums, targets)
    return f.text()


def render_dots(cell: str, lanes: int, rows: int, cols: int, is_tail: bool = False) -> str:
    """For operands that are both contiguous along the depth, one of which has few lines. A panel is one column.

    The columns of a tail, which would fill little of a vector, lie side by side in a panel, and are first copied so.
    """
    f = _function(cell)
    v, one, (bias, bias_step) = Vectors(f, lanes), Vectors(f, 1), _bias(f)
    right, right_col = "%right", "%right_panel"
    if is_tail:
        right_col = f.integer("*", f.runs("%depth", lanes), lanes * CELL_BYTES[cell])
        right = f.zeroed_bytes(f.integer("*", right_col, cols))
        with f.loop("%depth") as step:
            for col in range(cols):
                value = one.load(f.at(f.past("%right", step, "%right_depth"), col))
                one.store(value, f.at(f.past(right, col, right_col), step))
    whole = f.integer("&", "%depth", -lanes)
    mask = v.first_lanes(f.integer("-", "%depth", whole))
    with f.loop(f.runs("%rows", rows)) as band, f.loop(f.runs("%cols", cols)) as panel:
        down, across = _clamped(f, band, rows, "%rows"), _clamped(f, panel, cols, "%cols")
        lefts = [f.past("%left", row, "%left_row") for row in down]
        rights = [f.past(right, col, right_col) for col in across]

        def summed(sums: Sequence[str], loaded: Sequence[str]) -> list[str]:
            pairs = [(ours, theirs) for ours in loaded[:rows] for theirs in loaded[rows:]]
            return [v.emit("fmuladd", [*pair, total]) for pair, total in zip(pairs, sums, strict=True)]

        sums = v.carried([v.constant(0)] * (rows * cols))
        with f.loop(whole, sums, step=lanes) as step:
            for left in lefts:
                f.prefetch(f.past(f.at(left, step), "%ahead"))
            sums[:] = summed(sums, [v.load(f.at(line, step)) for line in (*lefts, *rights)])
        rest = [v.load_lanes(f.at(line, whole), mask) for line in (*lefts, *rights)]
        totals = [v.fold(total, add) for total in summed(sums, rest)]
        places = [f.past(f.past("%result", row, "%result_row"), col, "%result_col") for row in down for col in across]
        starts = [one.load(f.at(bias, row, bias_step)) for row in down for _ in across]
        held = [f.select("%adds", cell, one.load(place), start) for place, start in zip(places, starts, strict=True)]
        for place, pair in zip(places, zip(held, totals, strict=True), strict=True):
            one.store(one.emit("+", pair), place)
    return f.text()
