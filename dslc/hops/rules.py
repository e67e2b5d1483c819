"""Algebraic rewrites. None changes a result beyond rounding and the sign of zero, and none hides a NaN.

In the examples X is 4x18, holding images of 2x3x3, and W is 5x18.
"""

from __future__ import annotations

from dslc.hops.node import Hop, literal
from dslc.hops.rewrite import RuleSet
from dslc.ops import axes, cell, nn, reduce, reorg, selection
from dslc.ops.windows import Axis, Window
from dslc.values.matrix import ONE_CELL, Shape

SIMPLIFY = RuleSet()
# These run afterwards, when it is known which results are used twice.
ABSORB = RuleSet()
# These pay where passes over the same rows share a tile, and on a GPU, whose fused loops can be replayed.
FOR_ROW_TILES = RuleSet()

_REDUCTIONS = (reduce.total, reduce.smallest, reduce.largest)
_POOL = "input_shape=[4, 2, 3, 3], pool_size=[2, 2]"
_CONVOLUTION = "input_shape=[4, 2, 3, 3], filter_shape=[5, 2, 3, 3]"
_ONE_PIXEL = "input_shape=[4, 2, 1, 1], filter_shape=[5, 2, 3, 3], padding=[1, 1]"


def _is_zero(hop: Hop) -> bool:
    return hop.op is reorg.fill and hop.inputs[0].op is literal and hop.inputs[0].params == (0.0,)


@SIMPLIFY.rule(cell.add, cell.subtract, example="bias_add(X, matrix(0, 2, 1))")
def drop_added_zero(hop: Hop) -> Hop | None:
    """Layers without a bias pass zeros."""
    kept, added = hop.inputs
    return kept if _is_zero(added) and kept.shape == hop.shape and not kept.is_number else None


@SIMPLIFY.rule(axes.move_axes, example='rearrange(X, "n (c p) -> (n c) p", c=2)')
def simplify_move(hop: Hop) -> Hop | None:
    """To a constant, or to a reshape or a transpose, which share their operand's memory."""
    (operand,), (how,) = hop.inputs, hop.params
    if operand.op is reorg.fill:
        return hop.derive(reorg.fill, operand.inputs, hop.shape)
    before, after = (form.only(axis for axis in form.axes if axis.size != 1) for form in how)
    if after.axes == before.axes:
        return hop.derive(reorg.reshape, [operand], hop.shape)
    return hop.derive(reorg.transpose, [operand]) if after == (before.cols, before.rows) else None


@SIMPLIFY.rule(reorg.transpose, example="t(t(X))")
def cancel_transposes(hop: Hop) -> Hop | None:
    (operand,) = hop.inputs
    return operand.inputs[0] if operand.op is reorg.transpose else operand if hop.shape == ONE_CELL else None


@SIMPLIFY.rule(reorg.reshape, example="matrix(matrix(X, 8, 9), 4, 18)")
def merge_reshapes(hop: Hop) -> Hop | None:
    (operand,) = hop.inputs
    if operand.shape == hop.shape:
        return operand
    return hop.derive(reorg.reshape, operand.inputs, hop.shape) if operand.op is reorg.reshape else None


@SIMPLIFY.rule(reorg.reshape, example="matrix(colMeans(X), 2, 9)")
def scale_after_reshape(hop: Hop) -> Hop | None:
    """Then the scaling of a reduction fuses with whatever follows."""
    (unscaled,) = hop.inputs
    scalings: list[Hop] = []
    while unscaled.op in (cell.multiply, cell.divide) and unscaled.inputs[1].is_number and len(scalings) < 4:
        scalings.append(unscaled)
        unscaled = unscaled.inputs[0]
    if not scalings or not isinstance(unscaled.op, reduce.Reduction):
        return None
    result = hop.derive(reorg.reshape, [unscaled], hop.shape)
    for scaling in reversed(scalings):
        result = hop.derive(scaling.op, [result, scaling.inputs[1]])
    return result


@SIMPLIFY.rule(*_REDUCTIONS, example="rowSums(matrix(colSums(X), 2, 9))")
def reduce_by_channel(hop: Hop) -> Hop | None:
    """This is how scripts sum each channel of a batch of images."""
    match hop:
        case Hop(op, [Hop(reorg.reshape, [Hop(inner, [images], [reduce.EACH_COLUMN])])], [reduce.EACH_ROW]):
            if inner is op and images.shape.cells and hop.shape.rows > 1:
                return hop.derive(op, [images], reduce.each_channel(hop.shape.rows, images.shape.cols))
    return None


@SIMPLIFY.rule(*_REDUCTIONS, example="rowSums(X[, 1])")
def drop_reduction_of_one_cell(hop: Hop) -> Hop | None:
    (operand,) = hop.inputs
    is_same = operand.shape == hop.shape and hop.params[0].count(operand.shape) == 1 and not hop.params[0].spread
    return operand if is_same else None


def _always_meets_image(window: Window) -> bool:
    return window.down.pad < window.down.taps and window.across.pad < window.across.taps


@SIMPLIFY.rule(nn.max_pool, example=f"max_pool(max(X, 0), {_POOL})")
def rectify_after_pooling(hop: Hop) -> Hop | None:
    """The two commute, and there are fewer cells afterwards."""
    match hop:
        case Hop(_, [Hop(cell.relu, [images])], [window]) if _always_meets_image(window):
            return hop.derive(cell.relu, [hop.derive(nn.max_pool, [images], window)])
    return None


@SIMPLIFY.rule(nn.max_pool_backward, example=f"max_pool_backward(max(X, 0), X[, 1:8], {_POOL})")
def rectify_inside_pooling_gradient(hop: Hop) -> Hop | None:
    match hop:
        case Hop(_, [Hop(cell.relu, [images]), pooled, gradients], [window, _]):
            return hop.derive(nn.max_pool_backward, [images, pooled, gradients], window, True)
    return None


def _cropped(axis: Axis, taps: range) -> Axis:
    return axis._replace(taps=len(taps), pad=axis.pad - taps.start)


@SIMPLIFY.rule(
    nn.conv2d, nn.conv2d_backward_data, nn.conv2d_backward_filter, example=f"conv2d(X[, 1:2], W, {_ONE_PIXEL})"
)
def drop_taps_on_padding(hop: Hop) -> Hop | None:
    """On a 1x1 map, eight of a 3x3 filter's nine taps never meet the image."""
    window = hop.params[-1]
    rows, cols = window.down.used_taps(), window.across.used_taps()
    smaller = Window(window.channels, _cropped(window.down, rows), _cropped(window.across, cols))
    if smaller == window:
        return None
    if hop.op is nn.conv2d_backward_filter:
        return hop.derive(nn.pad_taps, [hop.derive(hop.op, hop.inputs, hop.params[0], smaller)], window, rows, cols)
    inputs, position = list(hop.inputs), 1 if hop.op is nn.conv2d else 0
    inputs[position] = hop.derive(nn.crop_taps, [inputs[position]], window, rows, cols)
    return hop.derive(hop.op, inputs, smaller)


@ABSORB.rule(cell.add, example=f"bias_add(conv2d(X, W, {_CONVOLUTION}, padding=[1, 1]), W[, 1])", absorbs=True)
def add_bias_in_convolution(hop: Hop) -> Hop | None:
    match hop:
        case Hop(_, [Hop(nn.conv2d, [images, filters], [window]), Hop(axes.move_axes, [bias], [how])]):
            if how == reduce.each_channel(filters.shape.rows, filters.shape.rows * window.out_pixels).spread:
                return hop.derive(nn.conv2d_bias, [images, filters, bias], window)
    return None


@FOR_ROW_TILES.rule(selection.column_of_largest, selection.column_of_smallest, example="rowIndexMax(X)")
def expand_column_of_extreme(hop: Hop) -> Hop | None:
    """Into two passes that fuse: one finds the extreme, passing over NaN, and one its last column."""
    (cells,) = hop.inputs
    extreme = reduce.largest if hop.op is selection.column_of_largest else reduce.smallest
    numbers = hop.derive(cell.select, [hop.derive(cell.is_nan, [cells]), hop.literal(extreme.identity), cells])
    matches = hop.derive(cell.equal, [cells, hop.derive(extreme, [numbers], reduce.EACH_ROW)])
    columns = hop.derive(reorg.sequence, [hop.literal(1.0), hop.literal(1.0)], Shape(cells.shape.cols, 1))
    candidates = hop.derive(cell.select, [matches, hop.derive(reorg.transpose, [columns]), hop.literal(1.0)])
    return hop.derive(reduce.largest, [candidates], reduce.EACH_ROW)


@ABSORB.rule(reorg.transpose, example="t(rbind(t(X)[2:18, ], t(X)[1, ]))", absorbs=True)
def join_columns_directly(hop: Hop) -> Hop | None:
    """This is how scripts roll columns."""
    (join,) = hop.inputs
    is_of_columns = (part.op is reorg.window and part.inputs[0].op is reorg.transpose for part in join.inputs)
    if join.op is not reorg.join_rows or not all(is_of_columns):
        return None
    parts = []
    for part in join.inputs:
        transposed, top, left = part.inputs
        parts.append(part.derive(reorg.window, [transposed.inputs[0], left, top], Shape(*part.shape[::-1])))
    return hop.derive(reorg.join_columns, parts)
