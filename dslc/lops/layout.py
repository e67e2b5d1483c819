"""Chooses the memory order of every matrix, which scripts never see.

Images are column-major. An N x CHW matrix is then laid out as CHWN: each channel is one contiguous slab, and the
innermost loop of convolution, pooling and batch norm runs over the batch, however small the maps become.
"""

from __future__ import annotations

from collections.abc import Sequence

from dslc.hops.node import Hop, in_order, matrix_input
from dslc.hops.products import check_reordered
from dslc.ops import depthwise, linalg, nn, reorg
from dslc.ops.cell import CellOp
from dslc.ops.op import Op

relayout = CellOp("relayout", lambda xp, a: +a)

# The orders that kernels need of their operands, and the order of their result.
_FIXED: dict[Op, tuple[str, str]] = {
    nn.conv2d: ("FC", "F"),
    nn.conv2d_bias: ("FC", "F"),
    nn.conv2d_backward_data: ("CF", "F"),
    nn.conv2d_backward_filter: ("FF", "C"),
    depthwise.depthwise: ("FC", "F"),
    depthwise.depthwise_backward_data: ("CF", "F"),
    depthwise.depthwise_backward_filter: ("FF", "C"),
    nn.crop_taps: ("C", "C"),
    nn.pad_taps: ("C", "C"),
    nn.max_pool: ("F", "F"),
    nn.max_pool_backward: ("FFF", "F"),
    nn.avg_pool: ("F", "F"),
    nn.avg_pool_backward: ("F", "F"),
    linalg.matmul: ("", "C"),
    check_reordered: ("", "C"),
    reorg.reshape: ("C", "C"),
}

Orders = dict[Hop, str | None]  # None: a vector, or a value that is the same in either order


def assign_orders(outputs: Sequence[Hop]) -> tuple[list[Hop], Orders]:
    """The graph with a copy wherever a kernel needs another order, and the order of each of its hops."""
    orders: Orders = {}
    rebuilt: dict[Hop, Hop] = {}
    copies: dict[tuple[Hop, str], Hop] = {}
    for old in in_order(outputs):
        inputs = [rebuilt[operand] for operand in old.inputs]
        for position, (operand, needed) in enumerate(zip(inputs, _FIXED.get(old.op, [""])[0], strict=False)):
            if not operand.shape.is_vector and orders[operand] != needed:
                if (operand, needed) not in copies:
                    copies[operand, needed] = old.derive(relayout, [operand])
                    orders[copies[operand, needed]] = needed
                inputs[position] = copies[operand, needed]
        rebuilt[old] = hop = old.with_inputs(tuple(inputs))
        orders[hop] = None if hop.shape.is_vector else _order_of(hop, orders)
    return [rebuilt[hop] for hop in outputs], orders


def _order_of(hop: Hop, orders: Orders) -> str | None:
    if hop.op is matrix_input:
        return hop.params[1]
    if hop.op in _FIXED:
        return _FIXED[hop.op][1]
    if hop.op is reorg.insert:
        return orders[hop.inputs[0]] or "C"
    given = {orders[operand] for operand in hop.inputs}
    if hop.op is reorg.transpose:
        return "C" if given == {"F"} else "F"
    if given <= {None} and (hop.op is reorg.fill or isinstance(hop.op, CellOp)):
        return None
    return "F" if "F" in given else "C"
