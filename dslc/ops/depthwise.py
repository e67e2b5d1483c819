"""Convolution in which each channel has its own few filters: filter `f` of `F` sees only channel `f // (F / C)`.

The kernels work on channel x row x column x image, which for column-major images is no copy.
"""

from __future__ import annotations

from dslc.ops import nn
from dslc.ops.op import op
from dslc.ops.windows import Window
from dslc.values.matrix import Array, Shape


def by_input(images: Array, window: Window) -> Array:
    """With an axis of length 1 for the channel's filters."""
    return images.T.reshape(window.channels, 1, window.down.size, window.across.size, images.shape[0])


def by_output(maps: Array, window: Window) -> Array:
    per_channel = maps.shape[1] // (window.channels * window.out_pixels)
    return maps.T.reshape(window.channels, per_channel, window.down.out, window.across.out, maps.shape[0])


def by_tap(filters: Array, window: Window) -> Array:
    return filters.reshape(window.channels, filters.shape[0] // window.channels, window.down.taps, window.across.taps)


def _convolved(images: Shape, filters: Shape, window: Window) -> Shape:
    nn.check_images(images, window)
    nn.check_filters(filters, window._replace(channels=1))
    return Shape(images.rows, filters.rows * window.out_pixels)


def _spread(filters: Shape, maps: Shape, window: Window) -> Shape:
    nn.check_filters(filters, window._replace(channels=1))
    nn.check_gradients(maps, maps.rows, filters.rows, window)
    return Shape(maps.rows, window.channels * window.pixels)


def _correlated(images: Shape, maps: Shape, filter_count: int, window: Window) -> Shape:
    nn.check_images(images, window)
    nn.check_gradients(maps, images.rows, filter_count, window)
    return Shape(filter_count, window.area)


@op(_convolved, orders=("FC", "F"), multiply_adds=nn.forward_work)
def depthwise(xp: Array, images: Array, filters: Array, window: Window) -> Array:
    result = xp.zeros((filters.shape[0] * window.out_pixels, images.shape[0]), images.dtype).T
    source, weights, maps = by_input(images, window), by_tap(filters, window), by_output(result, window)
    for tap in window.taps():
        maps[:, :, *tap.outputs] += weights[:, :, tap.row, tap.col, None, None, None] * source[:, :, *tap.inputs]
    return result


@op(_spread, orders=("CF", "F"), multiply_adds=nn.data_gradient_work)
def depthwise_backward_data(xp: Array, filters: Array, gradients: Array, window: Window) -> Array:
    result = xp.zeros((window.channels * window.pixels, gradients.shape[0]), gradients.dtype).T
    target, weights, maps = by_input(result, window), by_tap(filters, window), by_output(gradients, window)
    for tap in window.taps():
        shares = weights[:, :, tap.row, tap.col, None, None, None] * maps[:, :, *tap.outputs]
        target[:, :, *tap.inputs] += shares.sum(axis=1, keepdims=True)
    return result


@op(
    _correlated,
    orders=("FF", "C"),
    multiply_adds=lambda images, gradients, filter_count, window: gradients.cells * window.area,
)
def depthwise_backward_filter(xp: Array, images: Array, gradients: Array, filter_count: int, window: Window) -> Array:
    result = xp.zeros((filter_count, window.area), images.dtype)
    source, weights, maps = by_input(images, window), by_tap(result, window), by_output(gradients, window)
    for tap in window.taps():
        weights[:, :, tap.row, tap.col] = (maps[:, :, *tap.outputs] * source[:, :, *tap.inputs]).sum(axis=(2, 3, 4))
    return result


nn.link_gradients(depthwise, depthwise_backward_data, depthwise_backward_filter)
nn.link_exports(depthwise, depthwise_backward_data, is_depthwise=True)
