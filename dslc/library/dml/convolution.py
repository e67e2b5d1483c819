"""Convolution, pooling and per-channel bias. Each row of a matrix of images is one image: channel, row, column."""

from __future__ import annotations

from functools import lru_cache

from dslc.base.errors import ShapeError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.composer import Composer
from dslc.ops import channels, depthwise, nn, reorg
from dslc.ops.windows import Window, sliding
from dslc.runtime.session import Session
from dslc.values.kinds import Dimensions
from dslc.values.matrix import Matrix

builtin = Family(Effects.RECORDS, skips_unknown=True)


def _check_length(name: str, sizes: Dimensions, layout: str) -> None:
    if len(sizes) != layout.count(",") + 1:
        raise ShapeError(f"{name} must be [{layout}], but it is {list(sizes)}")


@lru_cache(maxsize=1024)
def _window(input_shape: Dimensions, size: Dimensions, stride: Dimensions, padding: Dimensions) -> Window:
    _check_length("input_shape", input_shape, "N, C, H, W")
    for name, sizes in (("pool_size", size), ("stride", stride), ("padding", padding)):
        _check_length(name, sizes, "height, width")
    if input_shape[1] < 1:
        raise ShapeError(f"input_shape is {list(input_shape)}, but there must be at least one channel")
    return Window(input_shape[1], *map(sliding, input_shape[2:], size, stride, padding))


def _filter_window(input_shape: Dimensions, filters: Dimensions, stride: Dimensions, padding: Dimensions) -> Window:
    _check_length("filter_shape", filters, "F, C, H, W")
    return _window(input_shape, filters[2:], stride, padding)


def _group(window: Window, filters: int, groups: int) -> Window:
    if groups < 1 or window.channels % groups or filters % groups:
        raise ShapeError(f"groups is {groups}, but it must divide the {window.channels} channels and {filters} filters")
    return window._replace(channels=window.channels // groups)


@builtin("conv2d")
def conv2d(
    session: Session,
    input: Matrix,
    filter: Matrix,
    input_shape: Dimensions,
    filter_shape: Dimensions,
    stride: Dimensions = (1, 1),
    padding: Dimensions = (0, 0),
    groups: int = 1,
) -> Matrix:
    """Convolve N x (C*H*W) images with F x (C*Hf*Wf) filters, giving N x (F*Hout*Wout).

    With `groups`, each of so many runs of filters sees only its own run of channels, and a filter has C/groups of them.
    """
    window = _filter_window(input_shape, filter_shape, stride, padding)
    if groups == 1:
        return session.apply(nn.conv2d, (input, filter), (window,))
    nn.check_images(input.shape, window)
    if (part := _group(window, filter.shape.rows, groups)).channels == 1:
        return session.apply(depthwise.depthwise, (input, filter), (window,))
    compose = Composer(session)
    pairs = zip(compose.split(input, groups), compose.stacked(filter, groups), strict=True)
    return compose(reorg.join_columns, *(session.apply(nn.conv2d, pair, (part,)) for pair in pairs))


@builtin("conv2d_backward_filter")
def conv2d_backward_filter(
    session: Session,
    input: Matrix,
    dout: Matrix,
    input_shape: Dimensions,
    filter_shape: Dimensions,
    stride: Dimensions = (1, 1),
    padding: Dimensions = (0, 0),
    groups: int = 1,
) -> Matrix:
    """The gradient of conv2d with respect to its filters."""
    window = _filter_window(input_shape, filter_shape, stride, padding)
    if groups == 1:
        return session.apply(nn.conv2d_backward_filter, (input, dout), (filter_shape[0], window))
    if (part := _group(window, filter_shape[0], groups)).channels == 1:
        return session.apply(depthwise.depthwise_backward_filter, (input, dout), (filter_shape[0], window))
    nn.check_images(input.shape, window)
    nn.check_gradients(dout.shape, input.shape.rows, filter_shape[0], window)
    compose, sizes = Composer(session), (filter_shape[0] // groups, part)
    pairs = zip(compose.split(input, groups), compose.split(dout, groups), strict=True)
    return compose(reorg.join_rows, *(session.apply(nn.conv2d_backward_filter, pair, sizes) for pair in pairs))


@builtin("conv2d_backward_data")
def conv2d_backward_data(
    session: Session,
    filter: Matrix,
    dout: Matrix,
    input_shape: Dimensions,
    filter_shape: Dimensions,
    stride: Dimensions = (1, 1),
    padding: Dimensions = (0, 0),
    groups: int = 1,
) -> Matrix:
    """The gradient of conv2d with respect to its images."""
    window = _filter_window(input_shape, filter_shape, stride, padding)
    if groups == 1:
        return session.apply(nn.conv2d_backward_data, (filter, dout), (window,))
    if (part := _group(window, filter.shape.rows, groups)).channels == 1:
        return session.apply(depthwise.depthwise_backward_data, (filter, dout), (window,))
    nn.check_gradients(dout.shape, dout.shape.rows, filter.shape.rows, window)
    compose = Composer(session)
    pairs = zip(compose.stacked(filter, groups), compose.split(dout, groups), strict=True)
    return compose(reorg.join_columns, *(session.apply(nn.conv2d_backward_data, pair, (part,)) for pair in pairs))


@builtin("max_pool")
def max_pool(
    session: Session,
    input: Matrix,
    input_shape: Dimensions,
    pool_size: Dimensions,
    stride: Dimensions = (1, 1),
    padding: Dimensions = (0, 0),
) -> Matrix:
    """The largest cell of each window. Padding never wins."""
    return session.apply(nn.max_pool, (input,), (_window(input_shape, pool_size, stride, padding),))


@builtin("max_pool_backward")
def max_pool_backward(
    session: Session,
    input: Matrix,
    dout: Matrix,
    input_shape: Dimensions,
    pool_size: Dimensions,
    stride: Dimensions = (1, 1),
    padding: Dimensions = (0, 0),
) -> Matrix:
    """The gradient of max_pool. Of equal maxima the first gets it, and overlapping windows add up."""
    window = _window(input_shape, pool_size, stride, padding)
    # The planner merges this with the script's own forward pass.
    pooled = session.apply(nn.max_pool, (input,), (window,))
    return session.apply(nn.max_pool_backward, (input, pooled, dout), (window, False))


@builtin("avg_pool")
def avg_pool(
    session: Session,
    input: Matrix,
    input_shape: Dimensions,
    pool_size: Dimensions,
    stride: Dimensions = (1, 1),
    padding: Dimensions = (0, 0),
) -> Matrix:
    """The mean of each window. Padding counts as zeros."""
    return session.apply(nn.avg_pool, (input,), (_window(input_shape, pool_size, stride, padding),))


@builtin("avg_pool_backward")
def avg_pool_backward(
    session: Session,
    input: Matrix,
    dout: Matrix,
    input_shape: Dimensions,
    pool_size: Dimensions,
    stride: Dimensions = (1, 1),
    padding: Dimensions = (0, 0),
) -> Matrix:
    """The gradient of avg_pool."""
    window = _window(input_shape, pool_size, stride, padding)
    nn.check_images(input.shape, window)
    return session.apply(nn.avg_pool_backward, (dout,), (input.shape.rows, window))


@builtin("bias_add")
def bias_add(session: Session, input: Matrix, bias: Matrix) -> Matrix:
    """Add bias[c] to every pixel of channel c."""
    return session.apply(channels.bias_add, (input, bias))


@builtin("bias_multiply")
def bias_multiply(session: Session, input: Matrix, bias: Matrix) -> Matrix:
    """Multiply every pixel of channel c by bias[c]."""
    return session.apply(channels.bias_multiply, (input, bias))
