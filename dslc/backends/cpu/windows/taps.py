"""Which taps of a filter meet which positions of an image, along one axis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dslc.ops.windows import Axis
from dslc.values.matrix import Array


def forward_taps(axis: Axis, output: int) -> range:
    """The taps that meet the image."""
    first = output * axis.stride - axis.pad
    return range(max(0, -first), min(axis.taps, axis.size - first))


def backward_taps(axis: Axis, position: int, exact: bool = True) -> range:
    """The taps that meet an input position. If not `exact`, outputs beyond the edges count too."""
    shifted = position + axis.pad
    taps = range(shifted % axis.stride, axis.taps, axis.stride)
    kept = [tap for tap in taps if 0 <= (shifted - tap) // axis.stride < axis.out or not exact]
    return range(kept[0], kept[-1] + 1, axis.stride) if kept else range(0)


class Reads(NamedTuple):
    """Along one axis, each target position reads `counts` source positions from `sources` with taps from `taps`."""

    order: list[int]  # of the taps, such that successive source positions meet successive taps
    sources: Array
    taps: Array
    counts: Array

    def span(self, targets: slice) -> slice:
        used = self.counts[targets] > 0
        starts = self.sources[targets][used]
        return slice(int(starts.min()), int((starts + self.counts[targets][used]).max())) if used.any() else slice(0, 1)


def reads_along(axis: Axis, backward: bool) -> Reads:
    if backward:
        order = [tap for phase in range(axis.stride) for tap in reversed(range(phase, axis.taps, axis.stride))]
        met = [backward_taps(axis, target)[::-1] for target in range(axis.size)]
        sources = [(target + axis.pad - taps.start) // axis.stride for target, taps in enumerate(met)]
    else:
        order, met = list(range(axis.taps)), [forward_taps(axis, target) for target in range(axis.out)]
        sources = [target * axis.stride - axis.pad + taps.start for target, taps in enumerate(met)]
    first_taps = [order.index(taps[0]) if taps else 0 for taps in met]
    return Reads(order, np.array(sources), np.array(first_taps), np.array([len(taps) for taps in met]))


def reordered(weights: Array, axis: int, order: list[int]) -> Array:
    if order == sorted(order):
        return weights
    return np.flip(weights, axis) if order == sorted(order, reverse=True) else weights.take(order, axis)


def overlap(axis: Axis, outputs: slice, inputs: slice) -> tuple[Array, Array, Array]:
    """For each tap: the first of a block's outputs at which it meets the image, the input there, and how many do."""
    reaches = [(axis.reach(tap) or (slice(0, 0),))[0] for tap in range(axis.taps)]
    first = np.array([max(reach.start, outputs.start) for reach in reaches])
    counts = np.maximum(0, np.array([min(reach.stop, outputs.stop) for reach in reaches]) - first)
    return first - outputs.start, first * axis.stride - axis.pad + np.arange(axis.taps) - inputs.start, counts
