"""Matrices that pass through the driver one band of rows at a time, as they are too large to be held whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dslc.io.data import Cells
from dslc.runtime.partitioned.tasks import bytes_of, stacked
from dslc.values.matrix import Shape


def regrouped(bands: Iterable[Cells], size: int) -> Iterator[Cells]:
    """The same rows in bands of about `size` bytes."""
    held: list[Cells] = []
    held_bytes = 0
    for band in bands:
        height = max(1, band.shape[0] * size // max(bytes_of(band), 1))
        for top in range(0, band.shape[0], height):
            part = band[top : top + height]
            if held and held_bytes + bytes_of(part) > size:
                yield stacked(held)
                held, held_bytes = [], 0
            held.append(part)
            held_bytes += bytes_of(part)
    if held:
        yield stacked(held)


class Banded:
    """What a format's writer gets in place of the cells. It takes slices of rows, best from the top down."""

    def __init__(self, shape: Shape, fetch: Callable[[range], Cells], height: int, whole: Callable[[], Cells]) -> None:
        self.shape = shape
        self.whole = whole  # for the formats that are not written in bands
        self._fetch, self._height = fetch, height
        self._number, self._band = -1, None
        self._non_zeros: dict[int, int] = {}  # of each band so far

    def _band_at(self, number: int) -> Cells:
        if number != self._number:
            top = number * self._height
            band = self._fetch(range(top, min(top + self._height, self.shape.rows)))
            self._number, self._band = number, band
            self._non_zeros[number] = int(np.count_nonzero(band if isinstance(band, np.ndarray) else band.data))
        return self._band

    def __getitem__(self, rows: slice) -> Cells:
        top, bottom, _ = rows.indices(self.shape.rows)
        starts = range(top - top % self._height, bottom, self._height)
        return stacked([self._band_at(start // self._height)[max(top - start, 0) : bottom - start] for start in starts])

    def count_nonzero(self) -> int:
        for number in range(-(-self.shape.rows // self._height)):
            if number not in self._non_zeros:
                self._band_at(number)
        return sum(self._non_zeros.values())
