"""Renders, as LLVM IR, the products of a tile with few columns, and the loop that takes stages through the tiles.

BLAS first copies its operands into panels, which costs as much as multiplying them when one side is short. These
kernels read the tile where it lies. They take the arguments of a fused loop, with the tile's rows in %stop0.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, product

from dslc.backends.cpu.llvm_loops import parameters
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.tile_products import TileProduct
from dslc.backends.llvm.function import Function, Integer
from dslc.backends.llvm.vectors import CELL_BYTES, Vectors
from dslc.lops.loops import MIN_DEPTH
from dslc.ops.cell import add

DRIVER_PROTOTYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 7)
CALL_WORDS = 9  # the function, where its values start, its strides, and for each loop a fixed and a per-row length

_SUMS = 12  # vectors that stay in registers
_DOT_ROWS = 4
_LINE_BYTES = 64
_ROWS = "%stop0"


class _ProductRenderer:
    def __init__(self, shape: TileProduct, cell: str, vector_bytes: int) -> None:
        self.shape, self.f = shape, Function(cell, parameters(MIN_DEPTH))
        along = shape.left if shape.by_dots else shape.right
        self.wide = Vectors(self.f, min(vector_bytes // CELL_BYTES[cell], 1 << along.bit_length() - 1))
        self.left, self.right, self.result = self.f.words("%values", 3, "ptr")
        if shape.by_dots:
            self._each_block(_ROWS, _DOT_ROWS, self._dots)
        else:
            self._panels()

    def _two_products(self, a: Integer, b: Integer, c: Integer, d: Integer) -> str:
        return self.f.index(a, b, self.f.integer("*", c, d))

    def _fetch_ahead(self, tile: str, width: int, half: int, done: str, vectors: int) -> None:
        """While `vectors` are read after `done` cells, fetches half as many of one half of the next tile.

        A tile that is multiplied and then folded so keeps the memory busy in both phases, and not only in the first.
        """
        f = self.f
        ahead = f.at(tile, f.integer("u>>", f.index(_ROWS, width * (2 + half), done), 1))
        for offset in range(0, vectors * self.wide.lanes // 2, _LINE_BYTES // CELL_BYTES[f.cell]):
            f.prefetch(f.at(ahead, offset))

    def _each_block(self, rows: Integer, height: int, block: Callable[[str, int], None]) -> None:
        with self.f.loop(rows, step=height) as row:
            block(row, height)
        if isinstance(rows, int):
            if rows % height:
                block(str(rows - rows % height), rows % height)
        else:
            with self.f.loop(rows, start=row) as single:
                block(single, 1)

    def _sums(self, stop: Integer, step: int, count: int, terms: Callable[[str], Iterator[list[str]]]) -> list[str]:
        """`count` sums of products, whose pairs of factors `terms` gives for each index."""
        sums = self.wide.carried([self.wide.constant(0)] * count)
        with self.f.loop(stop, sums, step=step) as index:
            for number, factors in enumerate(terms(index)):
                sums[number] = self.wide.emit("fmuladd", [*factors, sums[number]])
        return sums

    def _panels(self) -> None:
        """Vectors run along the result's rows. The last one overlaps its neighbour rather than pass the end."""
        shape, lanes = self.shape, self.wide.lanes
        rows = shape.left if shape.folds else _ROWS
        count = -(-shape.right // lanes)
        most = _SUMS // (shape.left + 1) + 1 if shape.folds and shape.left < 4 else 3
        sizes = sorted(part.stop - part.start for part in pieces(count, -(-count // most)))
        start = 0
        for size, equal in groupby(sizes[:-1]):
            stop = start + len(list(equal)) * size * lanes
            with self.f.loop(stop, start=start, step=size * lanes) as column:
                self._panel(rows, column, range(0, size * lanes, lanes))
            start = stop
        self._panel(rows, start, [min(each * lanes, shape.right - start - lanes) for each in range(sizes[-1])])

    def _panel(self, rows: Integer, column: Integer, offsets: Sequence[int]) -> None:
        shape, wide = self.shape, self.wide
        depth, down, along = (_ROWS, 1, shape.left) if shape.folds else (shape.left, shape.left, 1)
        right, result = self.f.at(self.right, column), self.f.at(self.result, column)

        def block(row: str, height: int) -> None:
            left, corner = self.f.at(self.left, row, down), self.f.at(result, row, shape.right)

            def terms(index: str) -> Iterator[list[str]]:
                scales, source = self.f.at(left, index, along), self.f.at(right, index, shape.right)
                vectors = [wide.load(self.f.at(source, offset)) for offset in offsets]
                if shape.folds:
                    done = self._two_products(column, _ROWS, index, len(offsets) * wide.lanes)
                    self._fetch_ahead(self.right, shape.right, 1, done, len(offsets))
                for each in range(height):
                    scale = wide.load(self.f.at(scales, each * down), 0)
                    yield from ([scale, vector] for vector in vectors)

            sums = self._sums(depth, 1, height * len(offsets), terms)
            places = [self.f.at(corner, each * shape.right + at) for each, at in product(range(height), offsets)]
            if shape.folds:
                sums = [wide.emit("+", [wide.load(place), total]) for place, total in zip(places, sums, strict=True)]
            for place, total in zip(places, sums, strict=True):
                wide.store(total, place)

        height = min(8, _SUMS // len(offsets))
        self._each_block(rows, min(height, rows) if isinstance(rows, int) else height, block)

    def _dots(self, row: str, height: int) -> None:
        """Vectors run along the tile's rows, and the small operand comes column by column."""
        depth, cols, wide = self.shape.left, self.shape.right, self.wide
        left, corner = self.f.at(self.left, row, depth), self.f.at(self.result, row, cols)

        def terms(index: Integer) -> Iterator[list[str]]:
            ours, theirs = self.f.at(left, index), self.f.at(self.right, index)
            columns = [wide.load(self.f.at(theirs, each, depth)) for each in range(cols)]
            self._fetch_ahead(self.left, depth, 0, self._two_products(row, depth, index, height), height)
            for each in range(height):
                vector = wide.load(self.f.at(ours, each, depth))
                yield from ([vector, column] for column in columns)

        sums = self._sums(depth, wide.lanes, height * cols, terms)
        if rest := depth % wide.lanes:
            counted = wide.first_lanes(wide.lanes - rest)
            sums = [
                wide.emit("select", [counted, total, wide.emit("fmuladd", [*factors, total])])
                for total, factors in zip(sums, terms(depth - wide.lanes), strict=True)
            ]
        for number, total in enumerate(sums):
            self.f.store(wide.cell, wide.fold(total, add), self.f.at(corner, number))


def render_product(shape: TileProduct, cell: str, vector_bytes: int) -> str:
    return _ProductRenderer(shape, cell, vector_bytes).f.text()


def render_driver() -> str:
    """The function makes `count` calls for each tile of `rows`, and then moves each value on by its step per row."""
    f = Function(parameters="ptr %calls, i64 %count, ptr %values, ptr %steps, i64 %length, i64 %rows, i64 %tile")
    with f.loop(f.runs("%rows", "%tile")) as tile:
        rows = f.least(f.integer("-", "%rows", f.integer("*", tile, "%tile")), "%tile")
        with f.loop("%count") as number:
            call = f.word_at("%calls", number, CALL_WORDS)
            tables = ("ptr", f.word_at("%values", f.word(call, 1))), ("ptr", f.word(call, 2, "ptr"))
            stops = [f.index(f.word(call, 6 + axis), rows, f.word(call, 3 + axis)) for axis in range(3)]
            ranges = [(int, bound) for stop in stops for bound in ("0", stop)]
            f.call("void", f.word(call, 0, "ptr"), *tables, *ranges, (int, 0))
        with f.loop("%length") as index:
            place = f.word_at("%values", index)
            f.store(int, f.index(f.word("%steps", index), rows, f.load(int, place)), place)
    return f.text()
