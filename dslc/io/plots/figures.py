"""What is to be drawn, whether as text or as an image."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from dslc.values.matrix import Array

_LARGEST = 1e300  # the distance between two such numbers is still a number
_MAX_OWN_BINS = 30
_USUAL_BINS = 16
_GAP_COLOUR = (0.2, 0.3, 0.55)
_NAN_COLOUR = (0.9, 0.1, 0.1)


class Series(NamedTuple):
    x: Array
    y: Array  # NaN where a point is left out
    label: str


class Chart(NamedTuple):
    series: list[Series]
    joined: bool
    log: bool
    title: str
    xlabel: str
    ylabel: str
    left_out: int


class Histogram(NamedTuple):
    edges: Array
    counts: Array
    one_value_each: bool
    title: str
    xlabel: str
    left_out: int


class Picture(NamedTuple):
    images: Array  # count x height x width x channels
    low: float  # is black
    high: float  # is white
    title: str

    def sheet(self, most_across: int) -> Array:
        """The images side by side, in rows, as height x width x 3 from 0 to 1."""
        count, height, width, _ = self.images.shape
        down = math.ceil(count / max(most_across, 1))
        across = math.ceil(count / down)
        sheet = np.full((down * (height + 1) - 1, across * (width + 1) - 1, 3), _GAP_COLOUR, np.float32)
        for number, image in enumerate(self.images):
            top, left = number // across * (height + 1), number % across * (width + 1)
            tile = sheet[top : top + height, left : left + width]
            tile[:] = (np.clip(image, self.low, self.high) - self.low) / (self.high - self.low)
            tile[np.isnan(image).any(axis=2)] = _NAN_COLOUR
        return sheet


Figure: TypeAlias = Chart | Histogram | Picture


def is_drawable(values: Array) -> Array:
    return np.abs(values) <= _LARGEST


def extent(values: Array) -> tuple[float, float]:
    """The least and the greatest of the drawable values, moved apart if they are as good as equal."""
    kept = values[is_drawable(values)]
    low, high = (float(kept.min()), float(kept.max())) if kept.size else (0.0, 1.0)
    if high - low > max(abs(high) * 1e-12, 1 / _LARGEST):
        return low, high
    margin = abs(high) / 10 if abs(high) > 1 / _LARGEST else 1.0
    return low - margin, high + margin


def round_step(least: float) -> float:
    """The first of 1, 2, 5, 10 and so on, at any scale, that is at least this."""
    unit = 10.0 ** math.floor(math.log10(least))
    return next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= least * (1 - 1e-9))


def round_marks(low: float, high: float, step: float) -> Array:
    """The multiples of the step that just take in the range."""
    first = math.floor(low / step + 1e-9)
    marks = np.arange(first, max(math.ceil(high / step - 1e-9), first + 1) + 1) * step
    return np.array([float(f"{mark:.15g}") for mark in marks])  # 3 * 0.1 is more than the 0.3 of the data


def histogram(cells: Array, bins: int | None, title: str, xlabel: str) -> Histogram:
    """Unless their number is given, bins have round edges, or hold one each of a few whole values."""
    values = cells[is_drawable(cells)]
    low, high = extent(values)
    is_whole = values.size > 0 and max(-low, high) < 1e15 and bool((values % 1 == 0).all())
    one_value_each = bins is None and is_whole and np.ptp(values) <= _MAX_OWN_BINS
    if one_value_each:
        edges = np.arange(values.min(), values.max() + 2) - 0.5
    elif bins is None:
        edges = round_marks(low, high, round_step((high - low) / _USUAL_BINS))
    else:
        edges = np.linspace(low, high, bins + 1)
    counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges)
    return Histogram(edges, counts, bool(one_value_each), title, xlabel, cells.size - values.size)


def omission(figure: Chart | Histogram) -> str:
    """What to say under a figure that does not show all of its values."""
    if not figure.left_out:
        return ""
    reasons = "NaN, infinite or not positive" if isinstance(figure, Chart) and figure.log else "NaN or infinite"
    return f"not shown: {figure.left_out:,} {reasons}"
