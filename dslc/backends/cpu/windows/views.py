"""Matrices of column-major images as channel x row x column x image. Nothing is copied."""

from __future__ import annotations

from dslc.ops.windows import Window
from dslc.values.matrix import Array


def by_input(images: Array, window: Window) -> Array:
    return images.T.reshape(-1, window.down.size, window.across.size, len(images))


def by_output(maps: Array, window: Window) -> Array:
    return maps.T.reshape(-1, window.down.out, window.across.out, len(maps))
