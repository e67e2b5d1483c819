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
from dslc.backends.cpu.native.jobs import Native
from dslc.backends.cpu.windows import costs, methods
from dslc.base.config import Config
from dslc.ops.windows import Window, sliding
from dslc.values.matrix import Shape

# Images, channels, filters, the side of a map, that of a filter, and the stride.
_STAGES = [(64, 56), (128, 28), (256, 14), (512, 7)]
LAYERS = [
    *((images, channels, channels, side, 3, 1) for images in (1, 8, 16) for channels, side in _STAGES),
    *((512, channels, channels, side, 3, 1) for channels, side in [(64, 7), (128, 4), (256, 2)]),
    *((64, channels, channels, side, 3, 1) for channels, side in [(16, 32), (64, 32), (256, 8)]),
    *((64, 32, 64, 14, 5, 1), (64, 8, 16, 32, 3, 1), (64, 3, 32, 32, 3, 1), (64, 1, 32, 28, 5, 1)),
    *((512, 3, 64, 28, 7, 2), (512, 64, 128, 7, 3, 2), (512, 64, 128, 7, 1, 2), (32, 64, 128, 32, 3, 2)),
]
METHODS = ("chosen", costs.PRODUCT, costs.DIRECT, costs.WINOGRAD)


def best_milliseconds(works: list[Callable[[], object]]) -> list[float]:
    """They take turns, so that a busy moment falls on all alike."""
    times = np.zeros((5, len(works)))
    for turn, number in np.ndindex(times.shape):
        start = time.perf_counter()
        works[number]()
        times[turn, number] = time.perf_counter() - start
    return list(1000 * times.min(axis=0))


def preferring(method: str, found: dict[str, float]) -> str:
    return method if method in found else min(found, key=found.__getitem__)


def passes(host: Host, layer: tuple[int, ...]) -> list[Callable[[], object]]:
    images, channels, filters, side, taps, stride = layer
    window = Window(channels, *[sliding(side, taps, stride, taps // 2)] * 2)
    X, dout = Shape(images, channels * side**2), Shape(images, filters * window.out_pixels)
    W = Shape(filters, channels * taps**2)

    def work(
        build: Callable[..., Native | None], operands: list[Shape], result: Shape, *params: int
    ) -> Callable[[], object]:
        if (native := build(host, *operands, *params, window)) is None:
            return lambda: None
        arrays = [host.empty(shape) for shape in operands]
        for cells in arrays:
            np.random.default_rng(1).standard_normal(dtype=host.dtype, out=cells)
        return partial(Batch(host, [Member(native, [0, 1], [], [2], [(result, "C")], [])]), arrays, [])

    return [
        work(methods.forward, [X, W], dout),
        work(methods.image_gradient, [W, dout], X),
        work(methods.filter_gradient, [X, dout], W, filters),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--threads", type=int)
    host = Host(Config(**vars(parser.parse_args())))
    print(
        "Milliseconds forward, for the images and for the filters. A method that does not apply gives way to another."
    )
    print("images channels filters side taps stride |", " | ".join(METHODS))
    for layer in LAYERS:
        works = []
        for method in METHODS:
            with mock.patch.object(methods, "cheapest", partial(preferring, method)):
                works += passes(host, layer)
        times = ("|{:6.2f}{:6.2f}{:6.2f} " * len(METHODS)).format(*best_milliseconds(works))
        print(*(f"{size:4}" for size in layer), times)


if __name__ == "__main__":
    main()
