"""The filters' gradient for images of few channels, such as a network's input.

Those cannot fill the lanes of a register tile, so here the lanes are images, and a tile holds dot products.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.register_tiles import pack
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.jit import kernel, vector_lanes
from dslc.backends.llvm.vectors import Vectors
from dslc.ops.windows import Window
from dslc.values.matrix import Array

_FILTERS, _TAPS = 4, 3  # of a tile
_MAX_VECTORS = 4  # of images side by side
_BLOCK_BYTES = 250_000
_SHARES = 8


def render_dot_products(cell: str, lanes: int, width: int) -> str:
    """Takes maps and images with `width` images innermost, the sums as filter x tap x lane, and each tap's offset.

    Then the number of filters and of tiles of taps, the maps' height and width, and the images' steps down and across.
    """
    f = Function(cell)
    vectors = Vectors(f, lanes)
    maps, images, sums, offsets = f.arguments(4, "ptr")
    filters, tap_tiles, height, length, down, across = f.arguments(6)
    map_cells = f.integer("*", f.integer("*", height, length), width)
    with f.loop(f.runs(filters, _FILTERS)) as panel, f.loop(tap_tiles) as tile:
        numbers = [f.index(panel, _FILTERS, each) for each in range(_FILTERS)]
        lefts = [f.at(maps, f.least(number, f.integer("-", filters, 1)), map_cells) for number in numbers]
        rights = [f.at(images, offset) for offset in f.record(offsets, tile, _TAPS)]
        firsts = [f.at(sums, f.index(each, tap_tiles, tile), _TAPS * lanes) for each in numbers]
        places = [f.at(first, tap, lanes) for first in firsts for tap in range(_TAPS)]
        totals = vectors.carried(map(vectors.load, places))
        with f.loop(height, totals) as row, f.loop(length, totals) as col:
            pixel = f.integer("*", f.index(row, length, col), width)
            corner = f.integer("+", f.integer("*", row, down), f.integer("*", col, across))
            with f.loop(width // lanes, totals) as part:
                seen = [vectors.load(f.at(f.at(right, corner), part, lanes)) for right in rights]
                for number, left in enumerate(lefts):
                    gradient = vectors.load(f.at(f.at(left, pixel), part, lanes))
                    for at, cells in enumerate(seen, number * _TAPS):
                        totals[at] = vectors.emit("fmuladd", (gradient, cells, totals[at]))
        for total, place in zip(totals, places, strict=True):
            vectors.store(total, place)
    return f.text()


def filter_gradient(host: Resources, images: Array, maps: Array, window: Window) -> Array:
    """Both are channel x row x column x image. Gives filter x (channel, tap, tap)."""
    (channels, down, across), count, lanes = window, images.shape[3], vector_lanes(host.dtype)
    width = lanes * min(_MAX_VECTORS, -(-count // lanes))
    bands = pieces(down.out, maps[..., 0].size * width * maps.itemsize // _BLOCK_BYTES + 1)
    height = (max(band.stop - band.start for band in bands) - 1) * down.stride + down.taps
    padded = (channels, height, across.size + 2 * across.pad, width)
    taps: Array = np.ravel_multi_index(tuple(np.indices((channels, down.taps, across.taps, 1)).reshape(4, -1)), padded)
    offsets = np.append(taps, [0] * (-len(taps) % _TAPS)).astype(np.int64)
    blocks = list(product(range(0, count, width), bands))
    multiply = kernel(render_dot_products, host.dtype, lanes, width)

    def partial_sum(share: slice) -> Array:
        sums, cells = np.zeros((len(maps) + _FILTERS, len(offsets), lanes), host.dtype), host.empty(padded)
        for first, band in blocks[share]:
            top, some = band.start * down.stride - down.pad, slice(first, first + width)
            seen = images[:, max(top, 0) : max(top + height, 0), :, some]
            cells[...] = 0
            cells[:, max(-top, 0) :, across.pad :][tuple(map(slice, seen.shape))] = seen
            packed = pack(host, maps[:, band, :, some].transpose(3, 0, 1, 2), width, (1, 2, 3))
            steps = (down.stride * cells[0, 0].size, across.stride * width)
            multiply(packed, cells, sums, offsets, len(maps), len(offsets) // _TAPS, *packed.shape[2:4], *steps)
        return sums[: len(maps), : len(taps)]

    return np.sum(host.threads.map(partial_sum, pieces(len(blocks), _SHARES)), axis=(0, 3))
