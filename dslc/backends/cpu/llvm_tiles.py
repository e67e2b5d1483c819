"""Renders, as LLVM IR, the products of a tile with few columns, and the loop that takes stages through the tiles.

BLAS first copies its operands into panels, which costs as much as multiplying them when one side is short. These
kernels read the tile where it lies. They take the arguments of a fused loop, with the tile's rows in %stop0.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, product

from dslc.backends.cpu.llvm_loops import parameters
from dslc.backends.cpu.llvm_text import Vectors, Writer
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.tile_products import TileProduct
from dslc.lops.loops import MIN_DEPTH

DRIVER_PROTOTYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 7)
CALL_WORDS = 9  # the function, where its values start, its strides, and for each loop a fixed and a per-row length

_SUMS = 12  # vectors that stay in registers
_DOT_ROWS = 4
_ROWS = "%stop0"


class _Emitter:
    def __init__(self) -> None:
        self.writer = Writer()

    def at(self, kind: str, address: str, index: str | int, stride: int = 1) -> str:
        offset = self.writer.let(f"mul i64 {index}, {stride}")
        return self.writer.let(f"getelementptr {kind}, ptr {address}, i64 {offset}")

    @contextmanager
    def loop(self, first: str | int, stop: str | int, step: int = 1) -> Iterator[str]:
        """Gives the index, which after the loop is where it stopped."""
        name = f"loop{len(self.writer.lines)}"
        yield self.writer.open_loop(name, str(first), str(stop), step)
        self.writer.close_loop(name)


class _ProductRenderer(_Emitter):
    def __init__(self, shape: TileProduct, precision: str, vector_bytes: int) -> None:
        super().__init__()
        self.shape = shape
        self.cell, cell_bytes = ("float", 4) if precision == "float32" else ("double", 8)
        along = shape.left if shape.by_dots else shape.right
        lanes = min(vector_bytes // cell_bytes, 1 << along.bit_length() - 1)
        self.one, self.wide = Vectors(self.writer, 1, self.cell), Vectors(self.writer, lanes, self.cell)
        self.left, self.right, self.result = (self.writer.word("%values", array, "ptr") for array in range(3))
        if shape.by_dots:
            self._each_block(_ROWS, _DOT_ROWS, self._dots)
        else:
            self._panels()

    def _cell(self, address: str, index: str | int, stride: int = 1) -> str:
        return self.at(self.cell, address, index, stride)

    def _two_products(self, a: str | int, b: str | int, c: str | int, d: str | int) -> str:
        let = self.writer.let
        return let(f"add i64 {let(f'mul i64 {a}, {b}')}, {let(f'mul i64 {c}, {d}')}")

    def _fetch_ahead(self, tile: str, width: int, half: int, done: str, vectors: int) -> None:
        """While `vectors` are read after `done` cells, fetches half as many of one half of the next tile.

        A tile that is multiplied and then folded so keeps the memory busy in both phases, and not only in the first.
        """
        ahead = self._cell(
            tile, self.writer.let(f"lshr i64 {self._two_products(_ROWS, width * (2 + half), done, 1)}, 1")
        )
        for offset in range(0, vectors * self.wide.lanes // 2, 16 if self.cell == "float" else 8):
            self.writer.prefetch(self._cell(ahead, offset))

    def _each_block(self, rows: str | int, height: int, block: Callable[[str, int], None]) -> None:
        with self.loop(0, rows, height) as row:
            block(row, height)
        if isinstance(rows, int):
            if rows % height:
                block(row, rows % height)
        else:
            with self.loop(row, rows) as single:
                block(single, 1)

    def _sums(self, stop: str | int, step: int, count: int, terms: Callable[[str], Iterator[list[str]]]) -> list[str]:
        """`count` sums of products, whose pairs of factors `terms` gives for each index."""
        name, kind = f"sum{len(self.writer.lines)}", self.wide.type
        index = self.writer.open_loop(name, "0", str(stop), step, [(kind, "zeroinitializer")] * count)
        sums = [f"%{name}.{number}" for number in range(count)]
        for total, factors in zip(sums, terms(index), strict=True):
            self.writer.do(f"{total}.next = bitcast {kind} {self.wide.emit('fmuladd', [*factors, total])} to {kind}")
        self.writer.close_loop(name)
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
            with self.loop(start, stop, size * lanes) as column:
                self._panel(rows, column, range(0, size * lanes, lanes))
            start = stop
        self._panel(rows, start, [min(each * lanes, shape.right - start - lanes) for each in range(sizes[-1])])

    def _panel(self, rows: str | int, column: str | int, offsets: Sequence[int]) -> None:
        shape, wide = self.shape, self.wide
        depth, down, along = (_ROWS, 1, shape.left) if shape.folds else (shape.left, shape.left, 1)
        right, result = self._cell(self.right, column), self._cell(self.result, column)

        def block(row: str, height: int) -> None:
            left, corner = self._cell(self.left, row, down), self._cell(result, row, shape.right)

            def terms(index: str) -> Iterator[list[str]]:
                scales, source = self._cell(left, index, along), self._cell(right, index, shape.right)
                vectors = [wide.load(self._cell(source, offset)) for offset in offsets]
                if shape.folds:
                    done = self._two_products(column, _ROWS, index, len(offsets) * wide.lanes)
                    self._fetch_ahead(self.right, shape.right, 1, done, len(offsets))
                for each in range(height):
                    scale = wide.pick(self.one.load(self._cell(scales, each, down)), self.one, [0] * wide.lanes)
                    yield from ([scale, vector] for vector in vectors)

            sums = self._sums(depth, 1, height * len(offsets), terms)
            places = [self._cell(corner, each * shape.right + at) for each, at in product(range(height), offsets)]
            if shape.folds:
                sums = [wide.emit("+", [wide.load(place), total]) for place, total in zip(places, sums, strict=True)]
            for place, total in zip(places, sums, strict=True):
                wide.store(total, place)

        height = min(8, _SUMS // len(offsets))
        self._each_block(rows, min(height, rows) if isinstance(rows, int) else height, block)

    def _dots(self, row: str, height: int) -> None:
        """Vectors run along the tile's rows, and the small operand comes column by column."""
        depth, cols, wide = self.shape.left, self.shape.right, self.wide
        left, corner = self._cell(self.left, row, depth), self._cell(self.result, row, cols)

        def terms(index: str | int) -> Iterator[list[str]]:
            ours, theirs = self._cell(left, index), self._cell(self.right, index)
            columns = [wide.load(self._cell(theirs, each, depth)) for each in range(cols)]
            self._fetch_ahead(self.left, depth, 0, self._two_products(row, depth, index, height), height)
            for each in range(height):
                vector = wide.load(self._cell(ours, each, depth))
                yield from ([vector, column] for column in columns)

        sums = self._sums(depth, wide.lanes, height * cols, terms)
        if rest := depth % wide.lanes:
            fresh = ", ".join(f"i1 {int(lane >= wide.lanes - rest)}" for lane in range(wide.lanes))
            sums = [
                wide.emit("select", [f"<{fresh}>", wide.emit("fmuladd", [*factors, total]), total])
                for total, factors in zip(sums, terms(depth - wide.lanes), strict=True)
            ]
        for number, total in enumerate(sums):
            self.one.store(wide.fold(total, lambda half, parts: half.emit("+", parts)), self._cell(corner, number))


def render_product(shape: TileProduct, precision: str, vector_bytes: int) -> str:
    return _ProductRenderer(shape, precision, vector_bytes).writer.function(parameters(MIN_DEPTH))


def render_driver() -> str:
    """The function makes `count` calls for each tile of `rows`, and then moves each value on by its step per row."""
    emitter = _Emitter()
    let, word = emitter.writer.let, emitter.writer.word
    rounded_up = let(f"add i64 %rows, {let('sub i64 %tile, 1')}")
    with emitter.loop(0, let(f"udiv i64 {rounded_up}, %tile")) as tile:
        left = let(f"sub i64 %rows, {let(f'mul i64 {tile}, %tile')}")
        rows = let(f"select i1 {let(f'icmp slt i64 {left}, %tile')}, i64 {left}, i64 %tile")
        with emitter.loop(0, "%count") as number:
            call = emitter.at("i64", "%calls", number, CALL_WORDS)
            arguments = [f"ptr {emitter.at('i64', '%values', word(call, 1))}", f"ptr {word(call, 2, 'ptr')}"]
            for axis in range(3):
                growing = let(f"mul i64 {word(call, 6 + axis)}, {rows}")
                arguments += ["i64 0", "i64 " + let(f"add i64 {word(call, 3 + axis)}, {growing}")]
            emitter.writer.do(f"call void {word(call, 0, 'ptr')}({', '.join(arguments)}, i64 0)")
        with emitter.loop(0, "%words") as index:
            step = let(f"mul i64 {word('%steps', index)}, {rows}")
            moved = let(f"add i64 {word('%values', index)}, {step}")
            emitter.writer.do(f"store i64 {moved}, ptr {emitter.at('i64', '%values', index)}")
    return emitter.writer.function("ptr %calls, i64 %count, ptr %values, ptr %steps, i64 %words, i64 %rows, i64 %tile")
