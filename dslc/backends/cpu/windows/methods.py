"""Compiles a convolution by its cheapest method: one matrix product, Winograd's, or direct register tiles."""

from __future__ import annotations

from dslc.backends.cpu.native.jobs import Native
from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.cpu.products.multiplication import Multiplication
from dslc.backends.cpu.products.runner import multiplying_all
from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.windows import direct, unfolded, winograd
from dslc.backends.cpu.windows.costs import DIRECT, PRODUCT, WINOGRAD, Layer, taps_met
from dslc.backends.cpu.windows.views import filter_view, input_view, output_view
from dslc.backends.cpu.windows.winograd_tiles import tiling_of
from dslc.backends.llvm import jit
from dslc.lops.loops import Product
from dslc.ops.windows import Window
from dslc.values.matrix import Shape


def cheapest(costs: dict[str, float]) -> str:
    return min(costs, key=costs.__getitem__)


def _tasks(host: Resources, operands: int, layer: Layer) -> Tasks:
    products = taps_met(layer.window) * layer.images * layer.filters * layer.window.channels
    return Tasks(host, operands, products / (6 * jit.vector_lanes(host.dtype)))


def _gathering(tasks: Tasks, work: direct.Gathering, method: str) -> Native:
    tiling = tiling_of(work.window, tasks.dtype.itemsize) if method == WINOGRAD else None
    spoilt = winograd.gather_and_multiply(tasks, tiling, work) if tiling else None
    direct.gather_and_multiply(tasks, work, only_if=spoilt)
    return tasks.native()


def _forward(host: Resources, images: int, filters: int, window: Window, has_bias: bool) -> Native:
    layer, result = Layer(window, images, filters, host.dtype), 2 + has_bias
    if window.pointwise or (method := cheapest(layer.gathering_costs(backward=False))) == PRODUCT:
        operands = unfolded.Operands(0, 1, 2 if has_bias else None, result)
        return unfolded.convolving(host, window, images, filters, operands)
    source, weights = input_view(0, images, window), filter_view(1, filters, window)
    target = output_view(result, Shape(images, filters * window.out_pixels), window)
    work = direct.Gathering(source, weights, View(2, [filters]) if has_bias else None, target, window, backward=False)
    return _gathering(_tasks(host, result + 1, layer), work, method)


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
    layer = Layer(window, images, filters, host.dtype)
    if (method := cheapest(layer.gathering_costs(backward=True))) == PRODUCT:
        return unfolded.convolving_backward(host, window, images, filters)
    if method == DIRECT and 2 * images < jit.vector_lanes(host.dtype):
        return None
    source, target = output_view(1, gradients, window), input_view(2, images, window)
    turned = filter_view(0, filters, window).transpose(1, 0, 2, 3)
    work = direct.Gathering(source, turned, None, target, window, backward=True)
    return _gathering(_tasks(host, 3, layer), work, method)


def filter_gradient(host: Resources, images: Shape, gradients: Shape, filters: int, window: Window) -> Native:
    layer = Layer(window, images.rows, filters, host.dtype)
    if window.pointwise or (method := cheapest(layer.filter_gradient_costs())) == PRODUCT:
        return unfolded.correlating(host, window, images.rows, filters)
    tasks, tiling = _tasks(host, 3, layer), tiling_of(window, host.dtype.itemsize) if method == WINOGRAD else None
    views = input_view(0, images.rows, window), output_view(1, gradients, window), filter_view(2, filters, window)
    spoilt = winograd.filter_gradient(tasks, tiling, *views) if tiling else None
    direct.filter_gradient(tasks, *views, window, only_if=spoilt)
    return tasks.native()
