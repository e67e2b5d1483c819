"""Times convolution and both of its gradients on the CPU, by each method that they have."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np

from dslc.backends.cpu.host import Host
from dslc.backends.cpu.native.batch import Batch, Member
from dslc.backends.cpu.threads import blas_threads
from dslc.backends.cpu.windows import convolution
from dslc.backends.cpu.windows.unfolded import Operands, convolving
from dslc.backends.cpu.windows.winograd_tiles import tiling_of, tiling_that_pays
from dslc.base.config import Config
from dslc.ops.windows import Window, sliding
from dslc.values.matrix import Shape

# Images, channels, filters, the side of a map and that of a filter.
_STAGES = [(64, 56), (128, 28), (256, 14), (512, 7)]
LAYERS = [
    *((images, channels, channels, side, 3) for images in (1, 8, 16) for channels, side in _STAGES),
    *((512, channels, channels, side, 3) for channels, side in [(64, 7), (128, 4), (256, 2)]),
    *((64, channels, channels, side, 3) for channels, side in [(16, 32), (64, 32), (256, 8)]),
    *((64, 32, 64, 14, 5), (64, 8, 16, 32, 3), (64, 3, 32, 32, 3), (64, 1, 32, 28, 5)),
]


def best_milliseconds(works: list[Callable[[], object]]) -> list[float]:
    """They take turns, so that a busy moment falls on all alike."""
    times = np.zeros((4, len(works)))
    for turn, number in np.ndindex(times.shape):
        start = time.perf_counter()
        works[number]()
        times[turn, number] = time.perf_counter() - start
    return list(1000 * times.min(axis=0))


def by_method(tiling: object, work: Callable[[], object]) -> None:
    with mock.patch.object(convolution, "tiling_that_pays", lambda *_: tiling):
        work()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--threads", type=int)
    host = Host(Config(**vars(parser.parse_args())))
    host.heat.family_is_hot("convolution", 1000)
    print("images channels filters side taps | ms: one product | direct: forward, images, filters | Winograd | chosen")
    for images, channels, filters, side, taps in LAYERS:
        window = Window(channels, *[sliding(side, taps, 1, taps // 2)] * 2)
        sizes = [(channels * side**2, images), (filters * side**2, images), (filters, channels * taps**2)]
        X, dout, W = (np.random.default_rng(1).standard_normal(size, host.dtype) for size in sizes)
        passes = [
            partial(convolution.conv2d, host, X.T, W, window),
            partial(convolution.conv2d_backward_data, host, W, dout.T, window),
            partial(convolution.conv2d_backward_filter, host, X.T, dout.T, filters, window),
        ]
        product = Member(
            convolving(host, window, images, filters, Operands(0, 1, None, 2)),
            [0, 1],
            [],
            [2],
            [(Shape(*dout.T.shape), "F")],
            [],
        )
        works: list[Callable[[], object]] = [partial(Batch(host, [product]), [X, W], [])]
        works += [
            partial(by_method, tiling, each) for tiling in (None, tiling_of(window, X.itemsize)) for each in passes
        ]
        with blas_threads(1):
            times = "{:6.1f} |{:6.1f}{:6.1f}{:6.1f} |{:6.1f}{:6.1f}{:6.1f}".format(*best_milliseconds(works))
        chosen = [tiling_that_pays(window, channels, filters, images, each, X.itemsize) for each in (False, True)]
        layer = " ".join(f"{size:4}" for size in (images, channels, filters, side, taps))
        print(layer, "|", times, "|", *("Winograd" if tiling else "other" for tiling in chosen))


if __name__ == "__main__":
    main()
