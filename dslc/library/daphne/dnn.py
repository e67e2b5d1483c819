"""Layers of neural networks. A row holds one image (channel, row, column) or one filter."""

from __future__ import annotations

import inspect
from typing import Any

from dslc.base.errors import ShapeError
from dslc.library.builtin import Builtin, Effects
from dslc.library.daphne import builtin
from dslc.library.daphne.casts import rounded
from dslc.library.daphne.operators import common_type
from dslc.library.daphne.rules import Call, primitive
from dslc.library.daphne.types import Double, Floats, Numbers, Operand, Whole, matrix, scalar
from dslc.library.dml.composer import Composer
from dslc.ops import cell, nn, reduce
from dslc.ops.channels import bias_add as add_bias
from dslc.ops.channels import bias_multiply
from dslc.ops.op import Op
from dslc.ops.windows import Window, sliding
from dslc.runtime.recorder import Recorder
from dslc.values.kinds import Value
from dslc.values.matrix import Matrix
from dslc.values.value_types import SIZE


def _layer(call: Call, layer: Builtin, *arguments: Any, matrices: int = 1, sizes: int = 0) -> Any:
    """Runs a primitive that gives so many matrices, then so many sizes."""
    value_type = common_type(*(each for each in arguments if isinstance(each, Operand) and each.kind == "matrix"))
    gives = [matrix(value_type)] * matrices + [scalar(SIZE)] * sizes
    results = tuple(rounded(call, each) for each in call.run_for_all(layer, *arguments, gives=gives))
    return results[0] if len(results) == 1 else results


def _window(batch: Matrix, count: int, channels: int, *pairs: int) -> Window:
    """The pairs give the image, the window, the stride and the padding, each as height and width."""
    if batch.shape.rows != count:
        raise ShapeError(f"the number of images is given as {count}, but the matrix is {batch.shape}")
    if channels < 1:
        raise ShapeError(f"the number of channels must be positive, but it is {channels}")
    return Window(channels, sliding(*pairs[::2]), sliding(*pairs[1::2]))


def _per_channel(session: Recorder, values: Matrix, channels: int, role: str) -> Matrix:
    if values.shape.cells != channels or not values.shape.is_vector:
        raise ShapeError(f"{role} must be {channels}x1, a value for each channel, but it is {values.shape}")
    return values if values.shape.cols == 1 else Composer(session).t(values)


@primitive()
def _convolve(session: Recorder, images: Matrix, filters: Matrix, bias: Value, *sizes: int) -> tuple[Matrix, int, int]:
    window = _window(images, *sizes)
    maps = session.apply(nn.conv2d, (images, filters), (window,))
    if bias is not None:
        maps = session.apply(add_bias, (maps, _per_channel(session, bias, filters.shape.rows, "the bias")))
    return maps, window.down.out, window.across.out


# fmt: off
@builtin("conv2d")
def conv2d(
    call: Call, input_: Floats, filter_: Floats, num_images: Whole, num_channels: Whole, img_height: Whole,
    img_width: Whole, filter_h: Whole, filter_w: Whole, stride_h: Whole, stride_w: Whole, padding_h: Whole,
    padding_w: Whole, bias: Floats | None = None,
) -> tuple[Operand, ...]:
    """The convolved images, their height and their width. The bias has a value for each filter."""
    sizes = num_images, num_channels, img_height, img_width, filter_h, filter_w, stride_h, stride_w
    return _layer(call, _convolve, input_, filter_, bias, *sizes, padding_h, padding_w, sizes=2)


def _define_convolution_gradient(op: Op, first: str, help_text: str) -> None:
    def rule(
        call: Call, input_: Floats, output: Floats, stride_h: Whole, stride_w: Whole, pad_h: Whole, pad_w: Whole,
        input_batch_size: Whole, input_num_channels: Whole, input_h: Whole, input_w: Whole, filter_num_filters: Whole,
        filter_num_channels: Whole, filter_h: Whole, filter_w: Whole,
    ) -> Operand:
        sizes = input_batch_size, input_num_channels, input_h, input_w, filter_h, filter_w, stride_h, stride_w
        filters = filter_num_filters, filter_num_channels
        return _layer(call, _convolution_gradient, op, input_, output, *filters, *sizes, pad_h, pad_w)

    declared = inspect.signature(rule)
    parameters = [each.replace(name=first) if each.name == "input_" else each for each in declared.parameters.values()]
    rule.__signature__, rule.__doc__ = declared.replace(parameters=parameters), help_text  # type: ignore[attr-defined]
    builtin(op.name)(rule)


def _define_pooling(kind: str, op: Op, help_text: str) -> None:
    def forward(
        call: Call, input_: Floats, num_images: Whole, num_channels: Whole, img_height: Whole, img_width: Whole,
        pool_h: Whole, pool_w: Whole, stride_h: Whole, stride_w: Whole, padding_h: Whole, padding_w: Whole,
    ) -> tuple[Operand, ...]:
        sizes = num_images, num_channels, img_height, img_width, pool_h, pool_w, stride_h, stride_w
        return _layer(call, _pool, op, input_, *sizes, padding_h, padding_w, sizes=2)

    def backward(
        call: Call, input_: Floats, d_out: Floats, batch_size: Whole, num_channels: Whole, img_h: Whole, img_w: Whole,
        pool_h: Whole, pool_w: Whole, stride_h: Whole, stride_w: Whole, pad_h: Whole, pad_w: Whole,
    ) -> Operand:
        sizes = batch_size, num_channels, img_h, img_w, pool_h, pool_w, stride_h, stride_w, pad_h, pad_w
        return _layer(call, _pooling_gradient, op, input_, d_out, *sizes)

    forward.__doc__, backward.__doc__ = help_text, f"The gradient of {kind}_pool2d."
    builtin(f"{kind}_pool2d")(forward)
    builtin(f"{kind}_pool2d_backward")(backward)
# fmt: on


@primitive()
def _convolution_gradient(
    session: Recorder, op: Op, first: Matrix, gradients: Matrix, filters: int, filter_channels: int, *sizes: int
) -> Matrix:
    window = _window(gradients, *sizes)
    if filter_channels != window.channels:
        raise ShapeError(f"the filters have {filter_channels} channels, but the images have {window.channels}")
    if op is nn.conv2d_backward_filter:
        return session.apply(op, (first, gradients), (filters, window))
    if first.shape.rows != filters:
        raise ShapeError(f"the number of filters is given as {filters}, but the matrix is {first.shape}")
    return session.apply(op, (first, gradients), (window,))


@primitive()
def _pool(session: Recorder, op: Op, images: Matrix, *sizes: int) -> tuple[Matrix, int, int]:
    window = _window(images, *sizes)
    return session.apply(op, (images,), (window,)), window.down.out, window.across.out


@primitive()
def _pooling_gradient(session: Recorder, op: Op, images: Matrix, gradients: Matrix, *sizes: int) -> Matrix:
    window = _window(images, *sizes)
    nn.check_images(images.shape, window)
    if op is nn.avg_pool:
        return session.apply(nn.avg_pool_backward, (gradients,), (images.shape.rows, window))
    pooled = session.apply(op, (images,), (window,))  # the planner merges this with the script's forward pass
    return session.apply(nn.max_pool_backward, (images, pooled, gradients), (window, False))


_define_convolution_gradient(nn.conv2d_backward_filter, "input_", "The gradient of conv2d with respect to its filters.")
_define_convolution_gradient(nn.conv2d_backward_data, "filter_", "The gradient of conv2d with respect to its images.")
_define_pooling("max", nn.max_pool, "The largest cell of each window, the height and the width. Padding never wins.")
_define_pooling("avg", nn.avg_pool, "The mean of each window, the height and the width. Padding counts as zeros.")


@primitive(effects=Effects.PURE)
def _add_bias(session: Recorder, images: Matrix, bias: Matrix) -> Matrix:
    return session.apply(add_bias, (images, _per_channel(session, bias, bias.shape.cells, "the bias")))


@builtin("biasAdd")
def bias_add(call: Call, input_: Floats, bias: Floats) -> Operand:
    """Add bias[c] to every pixel of channel c."""
    return _layer(call, _add_bias, input_, bias)


@builtin("affine")
def affine(call: Call, input_: Floats, weights: Floats, bias: Floats) -> Operand:
    """input @ weights + bias, where the bias is one row."""
    return call.builtin("+", call.builtin("@", input_, weights), bias)


@builtin("relu")
def relu(call: Call, arg: Numbers) -> Operand:
    """max(arg, 0)."""
    return call.builtin("max", arg, call.constant(False))


@primitive(effects=Effects.PURE)
def _softmax(session: Recorder, scores: Matrix) -> Matrix:
    do = Composer(session)
    powers = do(cell.exp, do(cell.subtract, scores, session.apply(reduce.largest, (scores,), (reduce.EACH_ROW,))))
    return do(cell.divide, powers, do.sum(powers, reduce.EACH_ROW))


@builtin("softmax")
def softmax(call: Call, arg: Floats) -> Operand:
    """exp of each cell, divided by the sum over its row."""
    return _layer(call, _softmax, arg)


def _channel_columns(session: Recorder, gamma: Matrix, **others: Matrix) -> list[Matrix]:
    return [_per_channel(session, each, gamma.shape.cells, role) for role, each in {"gamma": gamma, **others}.items()]


@primitive()
def _normalise(
    session: Recorder, images: Matrix, gamma: Matrix, beta: Matrix, mean: Matrix, variance: Matrix, eps: float
) -> Matrix:
    do = Composer(session)
    gamma, beta, mean, variance = _channel_columns(session, gamma, beta=beta, emaMean=mean, emaVar=variance)
    scale = do(cell.divide, gamma, do(cell.sqrt, do(cell.add, variance, eps)))
    return do(add_bias, do(bias_multiply, do(add_bias, images, do(cell.negate, mean)), scale), beta)


@builtin("batch_norm2d")
def batch_norm2d(
    call: Call, input_: Floats, gamma: Floats, beta: Floats, ema_mean: Floats, ema_var: Floats, eps: Double
) -> Operand:
    """gamma * (input - emaMean) / sqrt(emaVar + eps) + beta, with a value of each for every channel."""
    return _layer(call, _normalise, input_, gamma, beta, ema_mean, ema_var, eps)


@primitive()
def _normalisation_gradients(
    session: Recorder, mean: Matrix, inverse_deviation: Matrix, images: Matrix, gradients: Matrix, gamma: Matrix
) -> tuple[Matrix, Matrix, Matrix]:
    if gradients.shape != images.shape:
        raise ShapeError(f"the images are {images.shape}, but the output gradients are {gradients.shape}")
    do = Composer(session)
    gamma, mean, inverse_deviation = _channel_columns(session, gamma, mean=mean, invVar=inverse_deviation)
    normalised = do(bias_multiply, do(add_bias, images, do(cell.negate, mean)), inverse_deviation)
    scope = reduce.each_channel(gamma.shape.rows, images.shape.cols)
    of_beta, of_gamma = do.sum(gradients, scope), do.sum(do(cell.multiply, gradients, normalised), scope)
    minus_count = -float(scope.count(images.shape))
    centred = do(add_bias, gradients, do(cell.divide, of_beta, minus_count))
    projected = do(cell.add, centred, do(bias_multiply, normalised, do(cell.divide, of_gamma, minus_count)))
    return do(bias_multiply, projected, do(cell.multiply, gamma, inverse_deviation)), of_gamma, of_beta


@builtin("batch_norm2d_backward")
def batch_norm2d_backward(
    call: Call, mean: Floats, inv_var: Floats, input_: Floats, dout: Floats, gamma: Floats, eps: Double
) -> tuple[Operand, ...]:
    """The gradients of the input, gamma and beta. mean is the batch's, and invVar its 1 / sqrt(variance + eps)."""
    return _layer(call, _normalisation_gradients, mean, inv_var, input_, dout, gamma, matrices=3)
