"""Runs recorded work hop by hop, without a plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dslc.backends.cpu.host import Host
from dslc.hops.node import Hop, Work, literal, matrix_input
from dslc.ops.op import CPU, IN_PLACE
from dslc.values.matrix import Storage

# Takes a hop, the values of its inputs, and whether this is the last use of the first of them.
Compute = Callable[[Hop, list[Any], bool], Any]


def replay(outputs: Sequence[Hop], hops: Sequence[Hop], inputs: dict[int, Any], compute: Compute) -> list[Any]:
    """The values of the outputs. Any other is dropped after its last use. An input's operand is its storage."""
    last_user: dict[Hop, Hop | None] = {operand: hop for hop in hops for operand in hop.inputs}
    last_user.update(dict.fromkeys(outputs))
    values: dict[Hop, Any] = {}
    for hop in hops:
        if hop.is_number:
            values[hop] = hop.params[0] if hop.op is literal else inputs[hop.params[0]]
        elif hop.op is matrix_input:
            values[hop] = compute(hop, [inputs[hop.params[0]]], False)
        else:
            is_last = last_user[hop.inputs[0]] is hop and hop.inputs.count(hop.inputs[0]) == 1
            values[hop] = compute(hop, [values[operand] for operand in hop.inputs], is_last)
            for operand in hop.inputs:
                if last_user[operand] is hop:
                    values.pop(operand, None)
    return [values[hop] for hop in outputs]


def run_unplanned(work: Work, outputs: list[Hop], hops: list[Hop], inputs: dict[int, Any], host: Host) -> list[Storage]:
    """By the reference kernels, for when planning would cost more than it saves."""
    shared = {each for hop in hops if hop.op.view for each in (hop, hop.inputs[0])}

    def compute(hop: Hop, operands: list[Any], is_last: bool) -> Any:
        if hop.op is matrix_input:
            operands[0].owned &= hop not in shared
            return operands[0].host
        first, in_place = hop.inputs[0], hop.op.kernels.get(IN_PLACE[CPU])
        if (
            in_place
            and is_last
            and first not in shared
            and (first.op is not matrix_input or first.origin in work.donated)
        ):
            result = in_place(host, *operands, *hop.params)
        elif first.is_number and hop.shape.cells and CPU in hop.op.kernels:  # random numbers, which are slow to draw
            result = hop.op.kernels[CPU](host, *operands, *hop.params)
        else:
            result = hop.op.kernel(np, *operands, *hop.params)
        return np.asarray(result, host.dtype, "F" if result.flags.f_contiguous else "C")

    results = replay(outputs, hops, inputs, compute)
    return [Storage(cells, owned=hop not in shared) for hop, cells in zip(outputs, results, strict=True)]
