"""Convolution and pooling. A row holds one image (channel, row, column) or one filter; padding contributes nothing."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from dslc.base.errors import ShapeError
from dslc.ops import cell
from dslc.ops.channels import bias_add
from dslc.ops.onnx_graph import Graph, Tensor
from dslc.ops.op import Op, op
from dslc.ops.terms import Term
from dslc.ops.windows import Tap, Window
from dslc.values.matrix import Array, Shape


def _check_columns(role: str, shape: Shape, *sizes: int) -> None:
    if shape.cols != math.prod(sizes):
        layout = " * ".join(map(str, sizes))
        raise ShapeError(f"the {role} are {shape}, but the given sizes need {layout} = {math.prod(sizes)} columns")


def check_images(images: Shape, window: Window) -> None:
    _check_columns("images", images, window.channels, window.down.size, window.across.size)


def check_filters(filters: Shape, window: Window) -> None:
    _check_columns("filters", filters, window.channels, window.down.taps, window.across.taps)


def check_gradients(gradients: Shape, images: int, channels: int, window: Window) -> None:
    _check_columns("output gradients", gradients, channels, window.down.out, window.across.out)
    if gradients.rows != images:
        raise ShapeError(f"the output gradients are {gradients}, but there are {images} images")


def _inputs(images: Array, window: Window) -> Array:
    return images.reshape(images.shape[0], window.channels, window.down.size, window.across.size)


def _outputs(maps: Array, window: Window) -> Array:
    return maps.reshape(maps.shape[0], maps.shape[1] // window.out_pixels, window.down.out, window.across.out)


def by_tap(filters: Array, window: Window) -> Array:
    return filters.reshape(filters.shape[0], window.channels, window.down.taps, window.across.taps)


def _convolved(images: Shape, filters: Shape, window: Window) -> Shape:
    check_images(images, window)
    check_filters(filters, window)
    return Shape(images.rows, filters.rows * window.out_pixels)


def forward_work(images: Shape, filters: Shape, window: Window) -> int:
    return images.rows * filters.cells * window.out_pixels


def data_gradient_work(filters: Shape, gradients: Shape, window: Window) -> int:
    return gradients.cells * filters.cols


def _filter_gradient_work(images: Shape, gradients: Shape, filter_count: int, window: Window) -> int:
    return gradients.cells * window.channels * window.area


@op(_convolved, orders=("FC", "F"), multiply_adds=forward_work)
def conv2d(xp: Array, images: Array, filters: Array, window: Window) -> Array:
    result = xp.zeros((images.shape[0], filters.shape[0] * window.out_pixels), images.dtype)
    source, weights, maps = _inputs(images, window), by_tap(filters, window), _outputs(result, window)
    for tap in window.taps():
        seen = source[..., *tap.inputs]
        maps[..., *tap.outputs] += xp.tensordot(weights[..., tap.row, tap.col], seen, (1, 1)).swapaxes(0, 1)
    return result


@op(
    lambda images, filters, bias, window: _convolved(images, filters, window),
    orders=("FC", "F"),
    multiply_adds=lambda images, filters, bias, window: forward_work(images, filters, window),
)
def conv2d_bias(xp: Array, images: Array, filters: Array, bias: Array, window: Window) -> Array:
    return bias_add.kernel(xp, conv2d.kernel(xp, images, filters, window), bias)


def _image_gradient_shape(filters: Shape, gradients: Shape, window: Window) -> Shape:
    check_filters(filters, window)
    check_gradients(gradients, gradients.rows, filters.rows, window)
    return Shape(gradients.rows, window.channels * window.pixels)


@op(_image_gradient_shape, orders=("CF", "F"), multiply_adds=data_gradient_work)
def conv2d_backward_data(xp: Array, filters: Array, gradients: Array, window: Window) -> Array:
    result = xp.zeros((gradients.shape[0], window.channels * window.pixels), gradients.dtype)
    target, weights, maps = _inputs(result, window), by_tap(filters, window), _outputs(gradients, window)
    for tap in window.taps():
        seen = maps[..., *tap.outputs]
        target[..., *tap.inputs] += xp.tensordot(weights[..., tap.row, tap.col], seen, (0, 1)).swapaxes(0, 1)
    return result


def _filter_gradient_shape(images: Shape, gradients: Shape, filter_count: int, window: Window) -> Shape:
    check_images(images, window)
    check_gradients(gradients, images.rows, filter_count, window)
    return Shape(filter_count, window.channels * window.area)


@op(_filter_gradient_shape, orders=("FF", "C"), multiply_adds=_filter_gradient_work)
def conv2d_backward_filter(xp: Array, images: Array, gradients: Array, filter_count: int, window: Window) -> Array:
    result = xp.zeros((filter_count, window.channels * window.area), images.dtype)
    source, weights, maps = _inputs(images, window), by_tap(result, window), _outputs(gradients, window)
    for tap in window.taps():
        weights[..., tap.row, tap.col] = xp.tensordot(
            maps[..., *tap.outputs], source[..., *tap.inputs], ((0, 2, 3), (0, 2, 3))
        )
    return result


def link_gradients(forward: Op, backward_data: Op, backward_filter: Op) -> None:
    """The three are the faces of one trilinear form, so each one's gradients are the other two."""

    @forward.gradient
    def _(g: Term, y: Term, images: Term, filters: Term, window: Window) -> list[Term]:
        of_filters = backward_filter(images, g, params=[filters.shape.rows, window])
        return [backward_data(filters, g, params=[window]), of_filters]

    @backward_data.gradient
    def _(g: Term, y: Term, filters: Term, maps: Term, window: Window) -> list[Term]:
        return [backward_filter(g, maps, params=[filters.shape.rows, window]), forward(g, filters, params=[window])]

    @backward_filter.gradient
    def _(g: Term, y: Term, images: Term, maps: Term, filter_count: int, window: Window) -> list[Term]:
        return [backward_data(g, maps, params=[window]), forward(images, g, params=[window])]


link_gradients(conv2d, conv2d_backward_data, conv2d_backward_filter)


def _sliding(window: Window) -> dict[str, Any]:
    down, across = window.down, window.across
    strides, pads = [down.stride, across.stride], [down.pad, across.pad] * 2
    return {"kernel_shape": [down.taps, across.taps], "strides": strides, "pads": pads}


def _exported_images(onnx: Graph, images: Tensor, window: Window) -> str:
    return onnx.reshape(images, [images.shape.rows, window.channels, window.down.size, window.across.size])


def link_exports(forward: Op, backward_data: Op, is_depthwise: bool) -> None:
    def taps_of(onnx: Graph, filters: Tensor, window: Window) -> str:
        depth = 1 if is_depthwise else window.channels
        return onnx.reshape(filters, [filters.shape.rows, depth, window.down.taps, window.across.taps])

    def settings(window: Window) -> dict[str, Any]:
        return {"group": window.channels if is_depthwise else 1, **_sliding(window)}

    @forward.export
    def _(onnx: Graph, images: Tensor, filters: Tensor, window: Window) -> str:
        maps = onnx("Conv", _exported_images(onnx, images, window), taps_of(onnx, filters, window), **settings(window))
        return onnx.reshape(maps, [images.shape.rows, filters.shape.rows * window.out_pixels])

    @backward_data.export
    def _(onnx: Graph, filters: Tensor, gradients: Tensor, window: Window) -> str:
        maps = onnx.reshape(gradients, [gradients.shape.rows, filters.shape.rows, window.down.out, window.across.out])
        unreached = [each.size + 2 * each.pad - each.taps - (each.out - 1) * each.stride for each in window[1:]]
        taps = taps_of(onnx, filters, window)
        images = onnx("ConvTranspose", maps, taps, output_padding=unreached, **settings(window))
        return onnx.reshape(images, [gradients.shape.rows, window.channels * window.pixels])


link_exports(conv2d, conv2d_backward_data, is_depthwise=False)


def _kept_taps(rows: range, cols: range) -> tuple[slice, slice]:
    return slice(rows.start, rows.stop), slice(cols.start, cols.stop)


@op(lambda filters, window, rows, cols: Shape(filters.rows, window.channels * len(rows) * len(cols)), orders=("C", "C"))
def crop_taps(xp: Array, filters: Array, window: Window, rows: range, cols: range) -> Array:
    """The filters without the taps outside these rows and columns."""
    kept = by_tap(filters, window)[..., *_kept_taps(rows, cols)]
    return kept.copy().reshape(filters.shape[0], window.channels * len(rows) * len(cols))


@op(lambda cropped, window, rows, cols: Shape(cropped.rows, window.channels * window.area), orders=("C", "C"))
def pad_taps(xp: Array, cropped: Array, window: Window, rows: range, cols: range) -> Array:
    """Undoes `crop_taps`, with zeros."""
    result = xp.zeros((cropped.shape[0], window.channels * window.area), cropped.dtype)
    kept = by_tap(result, window)[..., *_kept_taps(rows, cols)]
    kept[...] = cropped.reshape(kept.shape)
    return result


def _pooled(images: Shape, window: Window) -> Shape:
    check_images(images, window)
    return Shape(images.rows, window.channels * window.out_pixels)


def _unpooled(images: Shape, pooled: Shape, gradients: Shape, window: Window, rectified: bool) -> Shape:
    check_gradients(gradients, images.rows, window.channels, window)
    return images


def _spread(gradients: Shape, images: int, window: Window) -> Shape:
    check_gradients(gradients, images, window.channels, window)
    return Shape(images, window.channels * window.pixels)


# The five functions below take arrays whose last two axes are the image's, so faster kernels can call them on tiles.


def take_maxima(xp: Array, source: Array, maps: Array, window: Window) -> None:
    maps[...] = -math.inf
    for tap in window.taps():
        best = maps[..., *tap.outputs]
        xp.maximum(best, source[..., *tap.inputs], out=best)


def _winners(xp: Array, source: Array, maxima: Array, window: Window) -> Iterator[tuple[Tap, Array]]:
    undecided = xp.ones_like(maxima, dtype=bool)
    for tap in window.taps():
        seen, still_open = source[..., *tap.inputs], undecided[..., *tap.outputs]
        wins = ((seen == maxima[..., *tap.outputs]) | (seen != seen)) & still_open
        still_open ^= wins
        yield tap, wins


def route_to_maxima(xp: Array, source: Array, maxima: Array, maps: Array, target: Array, window: Window) -> None:
    target[...] = 0
    for tap, wins in _winners(xp, source, maxima, window):
        target[..., *tap.inputs] += xp.where(wins, maps[..., *tap.outputs], 0)


def take_means(xp: Array, source: Array, maps: Array, window: Window) -> None:
    maps[...] = 0
    for tap in window.taps():
        maps[..., *tap.outputs] += source[..., *tap.inputs]
    maps /= window.area


def spread_evenly(xp: Array, maps: Array, target: Array, window: Window) -> None:
    target[...] = 0
    shares = maps / window.area
    for tap in window.taps():
        target[..., *tap.inputs] += shares[..., *tap.outputs]


@op(_pooled, orders=("F", "F"))
def max_pool(xp: Array, images: Array, window: Window) -> Array:
    result = xp.empty((images.shape[0], window.channels * window.out_pixels), images.dtype)
    take_maxima(xp, _inputs(images, window), _outputs(result, window), window)
    return result


@op(_unpooled, orders=("FFF", "F"))
def max_pool_backward(
    xp: Array, images: Array, pooled: Array, gradients: Array, window: Window, rectified: bool
) -> Array:
    """Each window's gradient goes to the first of its cells that equals `pooled`, the forward result.

    With `rectified`, what was pooled is the ReLU of the images.
    """
    result = xp.empty(images.shape, images.dtype)
    source = _inputs(xp.maximum(images, 0) if rectified else images, window)
    route_to_maxima(xp, source, _outputs(pooled, window), _outputs(gradients, window), _inputs(result, window), window)
    return result


@op(lambda images, pooled, values, window: pooled)
def values_at_maxima(xp: Array, images: Array, pooled: Array, values: Array, window: Window) -> Array:
    """For each window, the cell of `values` at the place that `max_pool_backward` picks."""
    result = xp.zeros(pooled.shape, pooled.dtype)
    maps = _outputs(result, window)
    for tap, wins in _winners(xp, _inputs(images, window), _outputs(pooled, window), window):
        maps[..., *tap.outputs] += xp.where(wins, _inputs(values, window)[..., *tap.inputs], 0)
    return result


max_pool.gradient(lambda g, y, images, window: [max_pool_backward(images, y, g, params=[window, False])])


@max_pool_backward.gradient
def _(g: Term, y: Term, images: Term, pooled: Term, maps: Term, window: Window, rectified: bool) -> list[Term | None]:
    return [None, None, values_at_maxima(cell.relu(images) if rectified else images, pooled, g, params=[window])]


@op(_pooled, orders=("F", "F"))
def avg_pool(xp: Array, images: Array, window: Window) -> Array:
    """Padding counts as zeros."""
    result = xp.empty((images.shape[0], window.channels * window.out_pixels), images.dtype)
    take_means(xp, _inputs(images, window), _outputs(result, window), window)
    return result


@op(_spread, orders=("F", "F"))
def avg_pool_backward(xp: Array, gradients: Array, images: int, window: Window) -> Array:
    result = xp.empty((images, window.channels * window.pixels), gradients.dtype)
    spread_evenly(xp, _outputs(gradients, window), _inputs(result, window), window)
    return result


avg_pool.gradient(lambda g, y, images, window: [avg_pool_backward(g, params=[images.shape.rows, window])])
avg_pool_backward.gradient(lambda g, y, maps, images, window: [avg_pool(g, params=[window])])


def _exported_pool(operator: str, padding: float, onnx: Graph, images: Tensor, window: Window, **more: int) -> str:
    source, settings = _exported_images(onnx, images, window), _sliding(window)
    if any(type(each.pad) is type(each.taps) is int and each.pad >= each.taps for each in window[1:]):
        source = onnx("Pad", source, settings.pop("pads"), padding, [2, 3])  # a pool cannot pad by a whole window
    pooled = onnx(operator, source, **settings, **more)
    return onnx.reshape(pooled, [images.shape.rows, window.channels * window.out_pixels])


max_pool.export(partial(_exported_pool, "MaxPool", -math.inf))
avg_pool.export(partial(_exported_pool, "AveragePool", 0.0, count_include_pad=1))
