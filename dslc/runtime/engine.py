"""Runs recorded work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dslc.base.config import Config
from dslc.hops.node import graph_of, in_order, literal, matrix_input, number_input
from dslc.ops.op import Op
from dslc.runtime.tape import Work
from dslc.values.matrix import Matrix, Storage


class Engine:
    def __init__(self, config: Config, note: Callable[[str], None]) -> None:
        self.config = config

    def open_gpu(self) -> bool:
        return False

    def prefers_gpu(self, op: Op, matrices: Sequence[Matrix], pin: str | None) -> bool:
        return False

    def evaluate_on_gpu(self, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Any:
        return None

    def download(self, storage: Storage) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def run(self, work: Work, inputs: dict[int, Any], places: dict[int, str]) -> list[Storage]:
        outputs = graph_of(work.entries, work.wanted)
        hops = in_order(outputs)
        last_user = {operand: hop for hop in hops for operand in hop.inputs if operand not in outputs}
        values: dict[Any, Any] = {}
        for hop in hops:
            if hop.op is matrix_input:
                inputs[hop.params[0]].owned = False
                values[hop] = inputs[hop.params[0]].host
            elif hop.op is number_input:
                values[hop] = inputs[hop.params[0]]
            elif hop.op is literal:
                values[hop] = hop.params[0]
            else:
                result = hop.op.kernel(np, *[values[operand] for operand in hop.inputs], *hop.params)
                values[hop] = np.asarray(result, self.config.precision)
                for operand in set(hop.inputs):
                    if last_user.get(operand) is hop:
                        del values[operand]
        return [Storage(values[hop]) for hop in outputs]
