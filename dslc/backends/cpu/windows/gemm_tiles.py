"""Cuts a convolution into tiles, each of them one matrix product over only the taps that meet the image.

The forward pass and the gradient of the images are the same computation: every target pixel gathers from source
pixels, so tiles never write to the same place.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import groupby, product
from typing import NamedTuple

from dslc.backends.cpu.threads import pieces
from dslc.backends.cpu.windows.taps import backward_taps, forward_taps
from dslc.ops.windows import Axis, Window

_TILE_CELLS = 160_000  # of gathered columns: the scratch memory of one thread, unless filters are larger still
_MIN_COLUMNS = 256  # narrower products spend their time packing the filters
_BATCH_TO_SKIP_PADDING = 24  # for fewer images, the products along the border would be too narrow


class Run(NamedTuple):
    """Targets along one axis that use the same taps. Target i and tap k read `source + i*step + k*tap_step`."""

    targets: range
    taps: range
    source: int
    step: int
    tap_step: int

    def part(self, piece: slice) -> Run:
        return self._replace(targets=self.targets[piece], source=self.source + piece.start * self.step)

    @property
    def reach(self) -> tuple[int, int]:
        """The lowest and highest source positions."""
        along_taps = (len(self.taps) - 1) * self.tap_step
        return self.source + min(0, along_taps), self.source + (len(self.targets) - 1) * self.step + max(0, along_taps)


class Tile(NamedTuple):
    down: Run
    across: Run
    images: slice

    @property
    def taps(self) -> tuple[range, range]:
        return self.down.taps, self.across.taps

    @property
    def columns(self) -> int:
        return len(self.down.targets) * len(self.across.targets) * (self.images.stop - self.images.start)


def _forward_runs(axis: Axis, exact: bool) -> list[Run]:
    runs = []
    for taps, group in groupby(range(axis.out), lambda at: forward_taps(axis, at) if exact else range(axis.taps)):
        first, *rest = group
        source = first * axis.stride - axis.pad + taps.start
        runs.append(Run(range(first, first + len(rest) + 1), taps, source, axis.stride, 1))
    return runs


def _backward_runs(axis: Axis, exact: bool) -> list[Run]:
    """With a stride, input positions fall into classes that are met by different taps."""
    runs = []
    for phase in range(min(axis.stride, axis.size)):
        for taps, group in groupby(range(phase, axis.size, axis.stride), lambda at: backward_taps(axis, at, exact)):
            targets = list(group)
            source = (targets[0] + axis.pad - taps.start) // axis.stride
            runs.append(Run(range(targets[0], targets[-1] + 1, axis.stride), taps, source, 1, -1))
    return runs


@lru_cache(maxsize=512)
def tiles_of(window: Window, images: int, source_channels: int, backward: bool) -> list[Tile]:
    """Largest first, so that the threads finish together."""
    exact = images >= _BATCH_TO_SKIP_PADDING
    runs_along = _backward_runs if backward else _forward_runs
    tiles = []
    for down, across in product(runs_along(window.down, exact), runs_along(window.across, exact)):
        depth = max(1, source_channels * len(down.taps) * len(across.taps))
        columns = max(_MIN_COLUMNS, _TILE_CELLS // depth)
        width = len(across.targets)
        by_image = pieces(images, images // (2 * columns), 8)
        by_column = pieces(width, -(-width * images // columns))
        by_row = pieces(len(down.targets), -(-len(down.targets) * width * images // columns))
        tiles += [
            Tile(down.part(rows), across.part(cols), batch)
            for rows, cols, batch in product(by_row, by_column, by_image)
        ]
    return sorted(tiles, key=lambda tile: -tile.columns * len(tile.down.taps) * len(tile.across.taps))
