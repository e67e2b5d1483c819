"""What `--explain` and `--stats` say about ops with a sparse operand, which are in no plan."""

from __future__ import annotations

from collections.abc import Sequence

from dslc.ops.op import Op
from dslc.runtime.base_session import BaseSession, Operand
from dslc.values.matrix import Matrix

KERNEL = "sparse kernel"
MASKED = "only at the cells of the sparse operand"
EXPANDED = "by other ops"
ROWS = "only on the rows that are not zero"
FALLBACK = "on a dense copy"
ON_GPU = "recorded, for the GPU"
RECORDED = "recorded, in case a sparse mask follows"


def report(session: BaseSession, op: Op, operands: Sequence[Operand], route: str, seconds: float) -> None:
    if session.config.stats:
        session.engine.statistics.count_call("cpu", f"sparse {op.name} ({route})", seconds)
    if session.config.explain:
        line = f"sparse: {op.name}({', '.join(map(_described, operands))})  ({route})  {session.current_place()}"
        session.note_once(line.rstrip())


def _described(operand: Operand) -> str:
    if not isinstance(operand, Matrix):
        return "number"
    return f"sparse {operand.shape}" if operand.storage and operand.storage.is_sparse else str(operand.shape)
