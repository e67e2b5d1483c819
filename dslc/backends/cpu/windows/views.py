"""Matrices of column-major images as channel x row x column x image. Nothing is copied."""

from __future__ import annotations

from dslc.backends.cpu.native.views import View
from dslc.ops.windows import Window
from dslc.values.matrix import Array, Shape


def by_input(images: Array, window: Window) -> Array:
    return images.T.reshape(-1, window.down.size, window.across.size, len(images))


def by_output(maps: Array, window: Window) -> Array:
    return maps.T.reshape(-1, window.down.out, window.across.out, len(maps))


def input_view(operand: int, images: int, window: Window) -> View:
    return View(operand, (window.channels, window.down.size, window.across.size, images))


def output_view(operand: int, maps: Shape, window: Window) -> View:
    return View(operand, (maps.cols // window.out_pixels, window.down.out, window.across.out, maps.rows))


def filter_view(operand: int, filters: int, window: Window) -> View:
    """Filter x channel x tap x tap."""
    return View(operand, (filters, window.channels, window.down.taps, window.across.taps))
