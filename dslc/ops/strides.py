"""Where the cells of a matrix lie in a buffer. Slices, transposes, reshapes and repeats change only this."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from dslc.values.matrix import Shape


class Run(NamedTuple):
    """One digit of a row's or a column's number."""

    extent: int  # above 1
    stride: int  # in cells; 0 repeats


Runs: TypeAlias = tuple[Run, ...]  # the outermost first


class Strides(NamedTuple):
    rows: Runs
    cols: Runs
    shifts: tuple[tuple[Any, int], ...] = ()  # the first cell lies at the sum of these run-time numbers times strides

    def transposed(self) -> Strides:
        return Strides(self.cols, self.rows, self.shifts)

    def broadcast(self, shape: Shape) -> Strides:
        return Strides(self.rows or run_of(shape.rows, 0), self.cols or run_of(shape.cols, 0), self.shifts)

    def reshaped(self, shape: Shape) -> Strides | None:
        sides = split(merged(self.rows + self.cols), shape)
        return None if sides is None else Strides(sides[0], sides[1], self.shifts)

    def block(self, top: Any, left: Any, shape: Shape) -> Strides | None:
        sides, shifts = [], self.shifts
        for runs, start, length in ((self.rows, top, shape.rows), (self.cols, left, shape.cols)):
            if extent_of(runs) != length:
                if len(runs) > 1:
                    return None
                stride = runs[0].stride
                runs, shifts = run_of(length, stride), (*shifts, (start, stride)) if stride else shifts
            sides.append(runs)
        return Strides(sides[0], sides[1], shifts)


def dense(shape: Shape, order: str | None) -> Strides:
    row, col = (1, shape.rows) if order == "F" else (shape.cols, 1)
    return Strides(run_of(shape.rows, row), run_of(shape.cols, col))


def run_of(extent: int, stride: int) -> Runs:
    return (Run(extent, stride),) if extent > 1 else ()


def extent_of(runs: Runs) -> int:
    return math.prod(run.extent for run in runs)


def merged(runs: Iterable[Run]) -> Runs:
    """With neighbours as one, where the outer just continues the inner."""
    kept: list[Run] = []
    for run in runs:
        if kept and kept[-1].stride == run.stride * run.extent:
            run = Run(kept.pop().extent * run.extent, run.stride)
        kept.append(run)
    return tuple(kept)


def split(runs: Runs, extents: Sequence[int]) -> list[Runs] | None:
    """The runs of each digit, if the same numbers are written with these. None if a border falls inside a run."""
    left, parts = list(runs), []
    for extent in reversed(extents):
        part: Runs = ()
        while extent > 1:
            run = left.pop()
            if run.extent > extent:
                if run.extent % extent:
                    return None
                left.append(Run(run.extent // extent, run.stride * extent))
                run = Run(extent, run.stride)
            elif extent % run.extent:
                return None
            part, extent = (run, *part), extent // run.extent
        parts.append(part)
    return parts[::-1]


def borders(runs: Runs) -> list[int]:
    """The place values of all digits but the last."""
    return [extent_of(runs[first:]) for first in range(1, len(runs))]
