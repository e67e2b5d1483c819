"""Runs recorded work with the reference kernels, for when planning would cost more than it saves."""

from __future__ import annotations

from typing import Any

import numpy as np

from dslc.hops.node import Hop, literal, matrix_input
from dslc.values.matrix import Storage


def replay(outputs: list[Hop], hops: list[Hop], inputs: dict[int, Any], dtype: np.dtype) -> list[Storage]:
    last_user: dict[Hop, Hop | None] = {operand: hop for hop in hops for operand in hop.inputs}
    last_user.update(dict.fromkeys(outputs))
    values: dict[Hop, Any] = {}
    viewed = {hop.inputs[0] for hop in hops if hop.op.view}
    for hop in hops:
        if hop.op is matrix_input:
            storage = inputs[hop.params[0]]
            storage.owned &= hop not in viewed
            values[hop] = storage.host
        elif hop.is_number:
            values[hop] = hop.params[0] if hop.op is literal else inputs[hop.params[0]]
        else:
            result = hop.op.kernel(np, *[values[operand] for operand in hop.inputs], *hop.params)
            values[hop] = np.asarray(result, dtype, "F" if result.flags.f_contiguous else "C")
            for operand in hop.inputs:
                if last_user[operand] is hop:
                    values.pop(operand, None)
    return [Storage(values[hop], owned=not hop.op.view and hop not in viewed) for hop in outputs]
