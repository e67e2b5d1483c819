"""Matrices that pass through the driver one band of rows at a time, as they are too large to be held whole."""

from __future__ import annotations

from collections.abc import Callable

from dslc.io.cells import count_nonzeros
from dslc.io.data import Cells
from dslc.values.matrix import Shape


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
            self._non_zeros[number] = count_nonzeros(band)
        return self._band

    def __getitem__(self, rows: slice) -> Cells:
        from dslc.runtime.partitioned.tasks import stacked

        top, bottom, _ = rows.indices(self.shape.rows)
        starts = range(top - top % self._height, bottom, self._height)
        return stacked([self._band_at(start // self._height)[max(top - start, 0) : bottom - start] for start in starts])

    def count_nonzero(self) -> int:
        """As SciPy's arrays have it. After a write, no band has to be fetched again."""
        for number in range(-(-self.shape.rows // self._height)):
            if number not in self._non_zeros:
                self._band_at(number)
        return sum(self._non_zeros.values())
