"""Chooses the method of a compiled convolution: one matrix product, Winograd's, or direct register tiles."""

from __future__ import annotations

from dslc.backends.cpu.native.jobs import Native
from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.products.multiplication import Multiplication
from dslc.backends.cpu.products.runner import multiplying_all
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.windows import direct, unfolded, winograd
from dslc.backends.cpu.windows.register_tiles import register_tile
from dslc.backends.cpu.windows.views import filter_view, input_view, output_view
from dslc.backends.cpu.windows.winograd_tiles import Tiling, cost_of, taps_met, tiling_that_pays
from dslc.backends.llvm import jit
from dslc.lops.loops import Product
from dslc.ops.windows import Window
from dslc.values.matrix import Shape

_UNFOLDING_COST = 12  # multiplications, for a cell
_LEAST_MET = 0.8  # the share of taps that meet the image, below which it pays to leave out the others
_LEAST_BUSY = 0.7  # the share of a register tile


def _is_mostly_inside(window: Window) -> bool:
    return taps_met(window) >= _LEAST_MET * window.area * window.out_pixels


def is_best_as_product(host: Resources, window: Window, images: int, filters: int, tiling: Tiling | None) -> bool:
    """The other methods have images as their lanes, and leave out the taps on padding."""
    if images >= jit.vector_lanes(host.dtype) and not _is_mostly_inside(window):
        return False
    cost = window.area * window.out_pixels * images * window.channels * (filters + _UNFOLDING_COST)
    return tiling is None or cost < cost_of(tiling, window.channels, filters, images, host.dtype.itemsize)


def _tasks(host: Resources, operands: int, window: Window, images: int, filters: int) -> Tasks:
    products = taps_met(window) * images * filters * window.channels
    return Tasks(host, operands, products / (6 * jit.vector_lanes(host.dtype)))


def _gathering(tasks: Tasks, work: direct.Gathering, tiling: Tiling | None) -> Native:
    spoilt = winograd.gather_and_multiply(tasks, tiling, work) if tiling else None
    direct.gather_and_multiply(tasks, work, only_if=spoilt)
    return tasks.native()


def _forward(host: Resources, images: int, filters: int, window: Window, has_bias: bool) -> Native:
    tiling, result = (
        tiling_that_pays(window, window.channels, filters, images, False, host.dtype.itemsize),
        2 + has_bias,
    )
    is_idle = not tiling and register_tile(host.dtype, filters, images).busy(filters, images) < _LEAST_BUSY
    if is_idle or is_best_as_product(host, window, images, filters, tiling):
        return unfolded.convolving(
            host, window, images, filters, unfolded.Operands(0, 1, 2 if has_bias else None, result)
        )
    source, weights = input_view(0, images, window), filter_view(1, filters, window)
    target = output_view(result, Shape(images, filters * window.out_pixels), window)
    work = direct.Gathering(source, weights, View(2, [filters]) if has_bias else None, target, window, backward=False)
    return _gathering(_tasks(host, result + 1, window, images, filters), work, tiling)


def forward(host: Resources, images: Shape, filters: Shape, window: Window) -> Native:
    return _forward(host, images.rows, filters.rows, window, has_bias=False)


def forward_with_bias(host: Resources, images: Shape, filters: Shape, bias: Shape, window: Window) -> Native:
    return _forward(host, images.rows, filters.rows, window, has_bias=True)


def image_gradient(host: Resources, weights: Shape, gradients: Shape, window: Window) -> Native | None:
    """None leaves it to BLAS."""
    images, filters, channels = gradients.rows, weights.rows, window.channels
    if window.pointwise:
        cols = window.pixels * images
        product = Product((channels, cols, filters), ((1, 0, channels), (0, 1, cols)), ((cols, 1, 0),))
        return multiplying_all(host, Multiplication(product, host.dtype), (0, 1), 2, channels * cols)
    tiling = tiling_that_pays(window, filters, channels, images, False, host.dtype.itemsize)
    is_idle = not tiling and register_tile(host.dtype, channels, images).busy(channels, images) < _LEAST_BUSY
    if window.down.stride == window.across.stride == 1:
        if is_idle or is_best_as_product(host, unfolded.turned_round(window, filters), images, channels, tiling):
            return unfolded.convolving_backward(host, window, images, filters)
    elif 2 * images < jit.vector_lanes(host.dtype):
        return None
    source, target = output_view(1, gradients, window), input_view(2, images, window)
    turned = filter_view(0, filters, window).transpose(1, 0, 2, 3)
    work = direct.Gathering(source, turned, None, target, window, backward=True)
    return _gathering(_tasks(host, 3, window, images, filters), work, tiling)


def filter_gradient(host: Resources, images: Shape, gradients: Shape, filters: int, window: Window) -> Native:
    count, channels = images.rows, window.channels
    tiling = tiling_that_pays(window, channels, filters, count, True, host.dtype.itemsize)
    is_idle = register_tile(host.dtype, filters, channels).busy(filters, channels) < _LEAST_BUSY
    if not tiling and (is_idle or _is_mostly_inside(window)):
        return unfolded.correlating(host, window, count, filters)
    tasks = _tasks(host, 3, window, count, filters)
    views = input_view(0, count, window), output_view(1, gradients, window), filter_view(2, filters, window)
    spoilt = winograd.filter_gradient(tasks, tiling, *views) if tiling else None
    direct.filter_gradient(tasks, *views, window, only_if=spoilt)
    return tasks.native()
