"""Finds cells so large that Winograd's method would spoil the results beside them, and sets a flag.

The method mixes all cells of a patch, so a result gets the rounding error of the largest, even if its window misses it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.llvm_winograd import cell_or
from dslc.backends.cpu.windows.winograd_tiles import LINE_BYTES, Tiling
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import Vectors
from dslc.values.matrix import Array

_MAX_RATIO = {"double": 2.0**18, "float": 2.0**11}  # of a patch's largest cell to a window's
_CELLS_PER_TASK = 100_000
_PATCHES_PER_TASK = 200
_CHANNELS_AT_ONCE = 4


def _largest(vectors: Vectors, values: Sequence[str]) -> str:
    return reduce(lambda a, b: vectors.emit("select", [vectors.emit(">", [b, a]), b, a]), values)


def _render_sizes(cell: str, lanes: int) -> str:
    """Takes the cells and the sizes, then the number of channels, their length, and their stride."""
    f = Function(cell)
    (cells, sizes), (channels, length, stride) = f.arguments(2, "ptr"), f.arguments(3)
    last = f.integer("-", channels, 1)
    with f.loop(f.runs(channels, _CHANNELS_AT_ONCE)) as group:
        numbers = [f.least(f.index(group, _CHANNELS_AT_ONCE, each), last) for each in range(_CHANNELS_AT_ONCE)]
        starts, is_first, index = [f.at(cells, number, stride) for number in numbers], f.integer("==", group, 0), "0"
        for vectors in (Vectors(f, lanes), Vectors(f, 1)):
            with f.loop(length, start=index, step=vectors.lanes) as index:
                place = f.at(sizes, index)
                known = f.select(is_first, vectors.type, vectors.constant(0), vectors.load(place))
                found = [vectors.emit("fabs", [vectors.load(f.at(start, index))]) for start in starts]
                vectors.store(_largest(vectors, [known, *found]), place)
    return f.text()


def measure(tasks: Tasks, maps: View) -> View:
    """For each pixel of each image, the largest absolute value of any channel."""
    cells = maps.merged(1)
    sizes = tasks.temporary(cells.shape[1])
    for part in tasks.each(pieces(len(sizes), min(cells.size // _CELLS_PER_TASK, len(sizes) // 1024), 64)):
        tasks.run(_render_sizes, [tasks.lanes], cells[:, part], sizes[part], *cells[:, part].shape, len(sizes))
    return sizes


def _render_search(cell: str, width: int, taps: tuple[int, int], outputs: tuple[int, int]) -> str:
    """Takes the sizes, the patches that are read and those that are written, the flag, and the number of patches."""
    f = Function(cell)
    vectors, (height, length) = Vectors(f, width), (count + more - 1 for count, more in zip(taps, outputs, strict=True))
    (sizes, reads, writes, flag), (count,) = f.arguments(4, "ptr"), f.arguments(1)
    zeros, copied = f.zeroed_bytes(LINE_BYTES), f.zeroed_bytes(LINE_BYTES * height * length)
    with f.loop(count) as number:
        read, written = f.word_at(reads, number, height + length + 1), f.word_at(writes, number, sum(outputs) + 1)
        mask, most = vectors.first_lanes(f.word(read, height + length)), vectors.carried([vectors.constant(0)])
        with f.loop(height, most) as row, f.loop(length, most) as col:
            offset = f.integer("+", f.word(read, row), f.word(f.word_at(read, height), col))
            size = vectors.load_lanes(cell_or(f, sizes, offset, zeros), mask)
            vectors.store(size, f.at(copied, f.index(row, length, col), width))
            most[0] = _largest(vectors, [most[0], size])
        least = vectors.emit("*", [most[0], vectors.constant(1 / _MAX_RATIO[cell])])
        with f.loop(outputs[0]) as row, f.loop(outputs[1]) as col:
            corner = f.at(copied, f.index(row, length, col), width)
            places = [
                f.at(corner, down * length + across, width) for down in range(taps[0]) for across in range(taps[1])
            ]
            seen = _largest(vectors, [*map(vectors.load, places)])
            tests = [vectors.emit("<", pair) for pair in ((vectors.constant(0), seen), (seen, least))]
            offset = f.integer("+", f.word(written, row), f.word(f.word_at(written, outputs[0]), col))
            with f.when(f.all_of(vectors.any_lane(vectors.emit("&", tests)), f.integer(">=", offset, 0))):
                f.store(int, 1, flag)
    return f.text()


def look_for(tasks: Tasks, tiling: Tiling, sizes: View, reads: Array, writes: Array, flag: View) -> None:
    """A window of zeros does not count, as its result is made exactly 0."""
    taps, outputs = (tiling.window.down.taps, tiling.window.across.taps), (tiling.down.outputs, tiling.across.outputs)
    options = LINE_BYTES // tasks.dtype.itemsize, taps, outputs
    for part in tasks.each(pieces(len(reads), len(reads) // _PATCHES_PER_TASK)):
        tasks.run(_render_search, options, sizes, reads[part], writes[part], flag, part.stop - part.start)
