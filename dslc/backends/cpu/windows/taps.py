"""Which taps of a filter meet which positions of an image, along one axis."""

from __future__ import annotations

from itertools import accumulate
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
    """Along one axis, each target position reads `counts` source positions from `sources` with taps from `taps`.

    Those count in the order of `tap_groups`.
    """

    sources: Array
    taps: Array
    counts: Array

    def span(self, targets: slice) -> slice:
        used = self.counts[targets] > 0
        starts = self.sources[targets][used]
        return slice(int(starts.min()), int((starts + self.counts[targets][used]).max())) if used.any() else slice(0, 1)


def tap_groups(axis: Axis, backward: bool) -> list[tuple[slice, slice]]:
    """Taps, and their places in an order in which successive source positions meet successive taps."""
    if not backward:
        return [(slice(None), slice(None))]
    groups = [range(phase, axis.taps, axis.stride) for phase in range(min(axis.stride, axis.taps))]
    edges = [0, *accumulate(map(len, groups))]
    return [(slice(taps[-1], None, -axis.stride), slice(*edges[at : at + 2])) for at, taps in enumerate(groups)]


def reads_along(axis: Axis, backward: bool) -> Reads:
    order = [tap for taps, _ in tap_groups(axis, backward) for tap in range(axis.taps)[taps]]
    if backward:
        met = [backward_taps(axis, target)[::-1] for target in range(axis.size)]
        sources = [(target + axis.pad - taps.start) // axis.stride for target, taps in enumerate(met)]
    else:
        met = [forward_taps(axis, target) for target in range(axis.out)]
        sources = [target * axis.stride - axis.pad + taps.start for target, taps in enumerate(met)]
    first_taps = [order.index(taps[0]) if taps else 0 for taps in met]
    return Reads(np.array(sources), np.array(first_taps), np.array([len(taps) for taps in met]))


def overlap(axis: Axis, outputs: slice, inputs: slice) -> tuple[Array, Array, Array]:
    """For each tap: the first of a block's outputs at which it meets the image, the input there, and how many do."""
    reaches = [(axis.reach(tap) or (slice(0, 0),))[0] for tap in range(axis.taps)]
    first = np.array([max(reach.start, outputs.start) for reach in reaches])
    counts = np.maximum(0, np.array([min(reach.stop, outputs.stop) for reach in reaches]) - first)
    return first - outputs.start, first * axis.stride - axis.pad + np.arange(axis.taps) - inputs.start, counts
