"""Renders the loops that take a product through its stack and its blocks. One function serves all, by a recipe.

Its values are the arrays of ARRAYS, then numbers. Its bounds are the start and stop of the rows, the columns, the
depth and the stack; then bytes to add to the result's address, and the step of the depth before which the result
holds nothing yet.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from dslc.backends.cpu.native.jobs import PARAMETERS, Call, Job, Word, table_of
from dslc.backends.cpu.products.llvm_blocks import BLOCK_PARAMETERS
from dslc.backends.cpu.products.llvm_packing import PACKING_PARAMETERS
from dslc.backends.cpu.threads import pieces
from dslc.backends.llvm import jit
from dslc.backends.llvm.function import Carried, Function, Integer

ARRAYS = ("left", "right", "result", "panels", "band", "bias")  # the right is packed into panels, the left into a band
_NO_DIAGONAL = -(1 << 60)


class Recipe(NamedTuple):
    """Strides are in bytes. In its table there follow the stack's loops, innermost first, then the shifts.

    A loop is its extent and the strides of the first four arrays. A shift is an array, a value and a stride.
    """

    right_depth: int  # these two are the table of the right operand's packer
    right_col: int
    left_depth: int  # and these the left's
    left_row: int
    result_row: int
    result_col: int
    panels_depth: int  # how far the panels of a block lie from the first
    panels_col: int
    panel_stride: int  # within a block
    panel_depth: int
    width: int  # of a panel, in cells
    block_rows: int
    block_cols: int
    block_depth: int
    whole: int  # the functions for whole panels and for the edge
    edge: int
    tail: int = 0  # and for the last few columns, if they have their own
    tail_multiple: int = 1  # of the columns before them
    pack_right: int = 0
    pack_left: int = 0
    right_table: int = 0  # the address of another table for the packer
    band_depth: int = 0
    band_row: int = 0
    bias_row: int = 0  # 0 if there is none
    ahead: int = 0
    is_symmetric: int = 0  # then the cells below the diagonal may be left out
    loops: int = 0
    shifts: int = 0


class _Renderer:
    def __init__(self) -> None:
        self.f = f = Function("i8", PARAMETERS)
        self.recipe = recipe = Recipe(*f.words("%table", len(Recipe._fields)))  # type: ignore[arg-type]
        *self.bounds, first, stop, offset, self.fresh = f.words("%bounds", 10)
        starts = f.let(f"alloca i64, i64 {len(ARRAYS)}")
        f.copy_bytes(starts, "%values", 8 * len(ARRAYS))
        loops = f.word_at("%table", len(Recipe._fields))
        with f.loop(recipe.shifts) as shift:
            array, value, stride = f.record(f.word_at(loops, recipe.loops, 5), shift, 3)
            number = f.convert(f.word("%values", value, float), float, int)
            f.store(int, f.index(number, stride, f.word(starts, array)), f.word_at(starts, array))
        with f.loop(stop, start=first) as item:
            state = Carried("i64", [item, *f.words(starts, 4)])
            with f.loop(recipe.loops, state) as loop:
                extent, *strides = f.record(loops, loop, 5)
                digit = f.integer("u%", state[0], extent)
                moved = [f.index(digit, stride, start) for stride, start in zip(strides, state[1:], strict=True)]
                state[:] = f.integer("u/", state[0], extent), *moved
            left, right, result, panels = (f.convert(each, int, "ptr") for each in state[1:])
            self._product(left, right, f.at(result, offset), panels, f.word("%values", 4, "ptr"))

    @contextmanager
    def _blocks(self, start: Integer, stop: Integer, size: Integer) -> Iterator[tuple[str, str]]:
        f = self.f
        with f.loop(f.runs(f.greatest(f.integer("-", stop, start), 0), size)) as number:
            first = f.index(number, size, start)
            yield first, f.least(size, f.integer("-", stop, first))

    def _call(self, function: Integer, parameters: dict[str, str], *arguments: Integer) -> None:
        with self.f.when(self.f.integer("!=", function, 0)):
            self.f.call(
                "void", self.f.convert(str(function), int, "ptr"), *zip(parameters.values(), arguments, strict=True)
            )

    def _product(self, left: str, right: str, result: str, panels: str, band: str) -> None:
        f, r = self.f, self.recipe
        first_row, last_row, *others = self.bounds
        is_symmetric, packs_left, has_table = (
            f.integer("!=", each, 0) for each in (r.is_symmetric, r.pack_left, r.right_table)
        )
        table = f.select(has_table, "ptr", f.convert(str(r.right_table), int, "ptr"), "%table")
        with (
            self._blocks(others[0], others[1], r.block_cols) as (col, cols),
            self._blocks(others[2], others[3], r.block_depth) as (step, depth),
        ):
            block = f.at(f.at(panels, col, r.panels_col), step, r.panels_depth)
            self._call(r.pack_right, PACKING_PARAMETERS, block, r.panel_stride, right, table, step, depth, col, cols)
            stop = f.select(is_symmetric, int, f.least(last_row, f.integer("+", col, cols)), last_row)
            few, adds = f.integer("u%", cols, r.tail_multiple), f.integer(">", step, self.fresh)
            rest = f.integer("u%", most := f.integer("-", cols, few), r.width)
            whole = f.integer("-", most, rest)
            with self._blocks(first_row, stop, r.block_rows) as (row, rows):
                self._call(
                    r.pack_left, PACKING_PARAMETERS, band, 0, left, f.word_at("%table", 2), step, depth, row, rows
                )
                ours = (
                    f.select(packs_left, "ptr", band, f.at(f.at(left, row, r.left_row), step, r.left_depth)),
                    f.select(packs_left, int, r.band_row, r.left_row),
                    f.select(packs_left, int, r.band_depth, r.left_depth),
                )
                corner = f.at(f.at(result, row, r.result_row), col, r.result_col)
                diagonal = f.select(is_symmetric, int, f.integer("-", row, col), _NO_DIAGONAL)
                starts = f.all_of(f.negation(adds), f.integer("!=", r.bias_row, 0))
                bias = f.select(starts, "ptr", f.at(f.word("%values", 5, "ptr"), row, r.bias_row), "null")
                for function, first, count in ((r.whole, 0, whole), (r.edge, whole, rest), (r.tail, most, few)):
                    panel = f.at(block, f.integer("u/", first, r.width), r.panel_stride)
                    theirs = f.at(panel, f.integer("u%", first, r.width), r.result_col), r.panel_stride, r.panel_depth
                    target = f.at(corner, first, r.result_col), r.result_row, r.result_col
                    with f.when(f.integer(">", count, 0)):
                        self._call(
                            function,
                            BLOCK_PARAMETERS,
                            *ours,
                            *theirs,
                            *target,
                            rows,
                            count,
                            depth,
                            adds,
                            bias,
                            diagonal,
                            r.ahead,
                        )


@cache
def multiplying() -> int:
    return jit.entry_of(_Renderer().f.text())


@cache
def _mirroring(cell: str) -> int:
    f = Function(cell, PARAMETERS)
    cells, side, (start, stop) = f.word("%values", 0, "ptr"), f.word("%table", 0), f.words("%bounds", 2)
    with f.loop(stop) as col, f.loop(stop, start=f.greatest(start, f.integer("+", col, 1))) as row:
        f.store(cell, f.load(cell, f.at(cells, f.index(col, side, row))), f.at(cells, f.index(row, side, col)))
    return jit.entry_of(f.text())


def mirroring(operand: int, side: int, cell: str) -> Job:
    """Fills the cells below the diagonal."""
    bands = [(part.start, part.stop) for part in pieces(side, side // 16 if side > 128 else 1)]
    return Job([Call(_mirroring(cell), table_of([side]), [Word(operand)], bands)])
