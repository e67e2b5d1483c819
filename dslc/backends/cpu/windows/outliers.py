"""Finds cells so large that Winograd's method would spoil the results beside them.

The method mixes all cells of a patch, so a result gets the rounding error of the largest, even if its window misses it.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.winograd_tiles import Tiling
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.jit import kernel, vector_lanes
from dslc.backends.llvm.vectors import Vectors
from dslc.values.matrix import Array

_MAX_RATIO = {8: 2.0**18, 4: 2.0**11}  # by the size of a cell: of a patch's largest cell to a window's
_CELLS_PER_TASK = 200_000


def _render_sizes(cell: str, width: int) -> str:
    """Takes the cells and the sizes, then the channels, the vectors of each, and a channel's stride."""
    f = Function(cell)
    vectors = Vectors(f, width)
    cells, sizes = f.arguments(2, "ptr")
    channels, count, stride = f.arguments(3)
    with f.loop(channels) as channel, f.loop(count) as number:
        place = f.at(sizes, number, width)
        size = vectors.emit("fabs", [vectors.load(f.at(f.at(cells, channel, stride), number, width))])
        known = vectors.load(place)
        vectors.store(vectors.emit("select", [vectors.emit(">", [size, known]), size, known]), place)
    return f.text()


def _sizes(host: Resources, maps: Array) -> Array:
    """For each pixel of each image, the largest absolute value of any channel."""
    cells, lanes = maps.reshape(len(maps), -1), vector_lanes(host.dtype)
    sizes, whole = np.zeros(cells.shape[1], host.dtype), cells.shape[1] // lanes * lanes
    compiled = kernel(_render_sizes, host.dtype, lanes)

    def measure(part: slice) -> None:
        compiled(cells[:, part], sizes[part], len(cells), (part.stop - part.start) // lanes, cells.shape[1])

    host.threads.map(measure, pieces(whole, cells.size // _CELLS_PER_TASK, lanes))
    sizes[whole:] = np.abs(cells[:, whole:]).max(axis=0)
    return sizes.reshape(maps.shape[1:])


def _largest_in_windows(sizes: Array, sides: tuple[int, int], pads: tuple[int, int]) -> Array:
    sizes = np.pad(sizes, [(pads[0], pads[0]), (pads[1], pads[1]), (0, 0)])
    for side in sides:
        shifted = [sizes[start : len(sizes) - side + 1 + start] for start in range(side)]
        sizes = reduce(np.maximum, shifted).swapaxes(0, 1)
    return sizes


def has_outliers(host: Resources, tiling: Tiling, maps: Array, pads: tuple[int, int]) -> bool:
    """`maps` is channel x row x column x image. A window of zeros does not count, as its result is made exactly 0."""
    sizes, ratio = _sizes(host, maps), _MAX_RATIO[maps.itemsize]
    if not ((sizes < sizes.max(axis=(0, 1)) / ratio) & (sizes > 0)).any():
        return False
    pads, reach = (max(pads[0], 0), max(pads[1], 0)), (tiling.down.outputs - 1, tiling.across.outputs - 1)
    seen = _largest_in_windows(sizes, (tiling.window.down.taps, tiling.window.across.taps), pads)
    mixed_in = _largest_in_windows(seen, (2 * reach[0] + 1, 2 * reach[1] + 1), reach)
    return bool(((seen < mixed_in / ratio) & (seen > 0)).any())
