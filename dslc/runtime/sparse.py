"""Ops with a sparse operand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dslc.base.memory import require_memory
from dslc.ops.op import Op
from dslc.runtime.session import Operand, Session
from dslc.values.matrix import Matrix, Shape


def sparse_matrix(session: Session, cells: Any) -> Matrix:
    shape = Shape(*cells.shape)
    require_memory(shape.cells * session.dtype.itemsize, f"a dense {shape} matrix")
    return session.matrix(cells.toarray())


def _dense(session: Session, operands: Sequence[Operand]) -> list[Operand]:
    return [session.matrix(session.array(each)) if type(each) is Matrix else each for each in operands]


def apply_sparse(
    session: Session, op: Op, operands: Sequence[Operand], params: tuple[Any, ...], shape: Shape
) -> Matrix:
    return session.apply(op, _dense(session, operands), params)


def evaluate_sparse(session: Session, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Any:
    return session.evaluate(op, _dense(session, operands), params)
