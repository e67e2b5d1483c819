"""Times convolution and both of its gradients on the CPU, by Winograd's method and by the direct one."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np

from dslc.backends.cpu.host import Host
from dslc.backends.cpu.threads import blas_threads
from dslc.backends.cpu.windows import convolution
from dslc.backends.cpu.windows.winograd_tiles import tiling_of, tiling_that_pays
from dslc.base.config import Config
from dslc.ops.windows import Window, sliding

# Images, channels, filters, the side of a map and that of a filter.
LAYERS = [
    *((8, channels, channels, side, 3) for channels, side in [(64, 56), (128, 28), (256, 14), (512, 7)]),
    *((512, channels, channels, side, 3) for channels, side in [(64, 7), (128, 4), (256, 2)]),
    *((64, 32, 64, 14, 5), (64, 16, 16, 32, 3), (64, 8, 16, 32, 3), (64, 3, 32, 32, 3), (1, 64, 64, 56, 3)),
]


def best_milliseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(7):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="float64")
    parser.add_argument("--threads", type=int)
    host = Host(Config(**vars(parser.parse_args())))
    host.heat.family_is_hot("convolution", float("inf"))
    print("images channels filters side taps | direct, in ms: forward, images, filters | Winograd | chosen")
    for images, channels, filters, side, taps in LAYERS:
        window = Window(channels, *[sliding(side, taps, 1, taps // 2)] * 2)
        sizes = [(channels * side**2, images), (filters * side**2, images), (filters, channels * taps**2)]
        X, dout, W = (np.random.default_rng(1).normal(size=size).astype(host.dtype) for size in sizes)
        passes = [
            partial(convolution.conv2d, host, X.T, W, window),
            partial(convolution.conv2d_backward_data, host, W, dout.T, window),
            partial(convolution.conv2d_backward_filter, host, X.T, dout.T, filters, window),
        ]
        line = " ".join(f"{size:4}" for size in (images, channels, filters, side, taps))
        for tiling in (None, tiling_of(window, host.dtype.itemsize)):
            with blas_threads(1), mock.patch.object(convolution, "tiling_that_pays", return_value=tiling):
                line += " |" + "".join(f"{best_milliseconds(each):7.1f}" for each in passes)
        chosen = [tiling_that_pays(window, channels, filters, images, each, X.itemsize) for each in (False, True)]
        print(line, "|", *("Winograd" if tiling else "direct" for tiling in chosen))


if __name__ == "__main__":
    main()
