"""The geometry of a window that slides over images, for convolution and pooling."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dslc.base.errors import ShapeError


class Axis(NamedTuple):
    """Output position `o` reads input position `o * stride - pad + tap`, for each tap."""

    size: int
    taps: int
    stride: int
    pad: int
    out: int

    def reach(self, tap: int) -> tuple[slice, slice] | None:
        """The outputs for which this tap is inside the image, and the inputs that they read."""
        first = max(0, -((tap - self.pad) // self.stride))
        stop = min(self.out, (self.size - 1 + self.pad - tap) // self.stride + 1)
        if first >= stop:
            return None
        start = first * self.stride - self.pad + tap
        return slice(first, stop), slice(start, start + (stop - first - 1) * self.stride + 1, self.stride)

    def used_taps(self) -> range:
        """Leaves out the outer taps that only ever meet padding."""
        used = [tap for tap in range(self.taps) if self.reach(tap)] or [0]
        return range(used[0], used[-1] + 1)

    @property
    def pointwise(self) -> bool:
        return self.taps == 1 and self.pad == 0 and self.out == self.size and (self.stride == 1 or self.size == 1)


class Tap(NamedTuple):
    row: int
    col: int
    outputs: tuple[slice, slice]
    inputs: tuple[slice, slice]


class Window(NamedTuple):
    channels: int
    down: Axis
    across: Axis

    @property
    def pixels(self) -> int:
        return self.down.size * self.across.size

    @property
    def out_pixels(self) -> int:
        return self.down.out * self.across.out

    @property
    def area(self) -> int:
        return self.down.taps * self.across.taps

    @property
    def pointwise(self) -> bool:
        return self.down.pointwise and self.across.pointwise

    def taps(self) -> Iterator[Tap]:
        """The taps that meet the image, in row order."""
        for row in range(self.down.taps):
            for col in range(self.across.taps):
                down, across = self.down.reach(row), self.across.reach(col)
                if down and across:
                    yield Tap(row, col, (down[0], across[0]), (down[1], across[1]))

    def __str__(self) -> str:
        down, across = self.down, self.across
        return (
            f"{self.channels}x{down.size}x{across.size} by {down.taps}x{across.taps}"
            f" stride {down.stride}x{across.stride} pad {down.pad}x{across.pad}"
        )


def sliding(size: int, taps: int, stride: int, pad: int) -> Axis:
    if size < 1 or taps < 1 or stride < 1 or pad < 0:
        raise ShapeError(
            f"image size {size}, window {taps} and stride {stride} must be positive, and padding {pad} at least 0"
        )
    if taps > size + 2 * pad:
        raise ShapeError(f"a window of {taps} does not fit into an image side of {size} with padding {pad}")
    return Axis(size, taps, stride, pad, (size + 2 * pad - taps) // stride + 1)
