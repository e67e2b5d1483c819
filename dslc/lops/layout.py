"""Chooses the memory order of every matrix, which scripts never see.

Images are column-major. An N x CHW matrix is then laid out as CHWN: each channel is one contiguous slab, and the
innermost loop of convolution, pooling and batch norm runs over the batch, however small the maps become.
"""

from __future__ import annotations

from collections.abc import Sequence

from dslc.hops.node import Hop, in_order, matrix_input
from dslc.ops import reduce, reorg
from dslc.ops.axes import Form, Move, move_axes
from dslc.ops.cell import CellOp
from dslc.ops.op import LIKE_FIRST

relayout = CellOp("relayout", lambda xp, a: +a)

Orders = dict[Hop, str | None]  # None: a vector, or a value that is the same in either order


def assign_orders(outputs: Sequence[Hop]) -> tuple[list[Hop], Orders]:
    """The graph with a copy wherever a kernel needs another order, and the order of each of its hops."""
    orders: Orders = {}
    rebuilt: dict[Hop, Hop] = {}
    copies: dict[tuple[Hop, str], Hop] = {}
    for old in in_order(outputs):
        inputs = [rebuilt[operand] for operand in old.inputs]
        for position, (operand, needed) in enumerate(zip(inputs, (old.op.orders or [""])[0], strict=False)):
            if not operand.shape.is_vector and orders[operand] != needed:
                if (operand, needed) not in copies:
                    copies[operand, needed] = old.derive(relayout, [operand])
                    orders[copies[operand, needed]] = needed
                inputs[position] = copies[operand, needed]
        rebuilt[old] = hop = _folding_in_memory_order(old.with_inputs(tuple(inputs)), orders)
        orders[hop] = None if hop.shape.is_vector else _order_of(hop, orders)
    return [rebuilt[hop] for hop in outputs], orders


def _folding_in_memory_order(hop: Hop, orders: Orders) -> Hop:
    """A loop writes the results of a reduction in the order in which it meets them. Any other takes a move."""
    if not (isinstance(hop.op, reduce.Reduction) and hop.params[0].spread):
        return hop
    result, operand = hop.params[0].spread
    rows, cols = operand.only(result.axes)
    met = Form(cols + rows if orders[hop.inputs[0]] == "F" else rows + cols, ())
    if met.axes == result.axes:
        return hop
    column = hop.derive(hop.op, hop.inputs, hop.params[0]._replace(spread=Move(met, operand)))
    orders[column] = None
    return hop.derive(move_axes, [column], Move(met, result))


def _order_of(hop: Hop, orders: Orders) -> str | None:
    if hop.op is matrix_input:
        return hop.params[1]
    if hop.op.orders:
        return orders[hop.inputs[0]] or "C" if hop.op.orders[1] == LIKE_FIRST else hop.op.orders[1]
    given = {orders[operand] for operand in hop.inputs}
    if hop.op is reorg.transpose:
        return "C" if given == {"F"} else "F"
    if hop.op is move_axes:
        before, after = hop.params[0]
        return "F" if given == {"F"} and before.rows[-1:] == after.rows[-1:] else "C"
    if given <= {None} and (hop.op is reorg.fill or isinstance(hop.op, CellOp)):
        return None
    return "F" if "F" in given else "C"
