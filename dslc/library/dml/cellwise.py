"""Applies a cell op to DML values: matrices, scalars, or scalars that are still pending."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from dslc.base.errors import ScriptError
from dslc.base.lazy import np
from dslc.ops.cell import CellOp
from dslc.runtime.base_session import Operand
from dslc.runtime.recorder import Recorder
from dslc.values import scalars
from dslc.values.frames import Frame
from dslc.values.kinds import SCALAR_TYPES, Lazy, describe, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Pending, untraced


def operand(value: Lazy) -> Operand:
    kind = type(value)
    if kind is Matrix or kind is float:
        return value
    if kind is Pending:
        return value.cell
    if kind is int or kind is bool:
        return float(value)
    if kind is str and (number := scalars.spelled(value)) is not None:
        return float(number)
    raise _no_operand(value)


def _no_operand(value: Lazy) -> ScriptError:
    if type(value) is ListValue:
        hint = value.entry_hint()
    else:
        hint = "toString(...) gives the text of a matrix" if type(value) is str else "as.matrix(...) converts it"
    return ScriptError(f"expected a matrix or a number, got {describe(value)}", hint)


def is_waiting(value: Lazy) -> bool:
    return type(value) is Pending and (value.cell.storage is None or value.cell.storage.host is None)


def cellwise(
    session: Recorder, op: CellOp, values: Sequence[Lazy], on_scalars: Callable[..., Any], boolean: bool = False
) -> Lazy:
    matrices, waiting, text = [], False, False
    for value in values:
        kind = type(value)
        if kind is Matrix:
            matrices.append(value)
        elif kind is Pending:
            waiting = waiting or is_waiting(value)
        elif kind is str:
            text = True
        elif kind is Frame:
            return _on_frames(op, values)
        elif kind not in SCALAR_TYPES:
            raise _no_operand(value)
    if matrices:
        return session.apply(op, [operand(value) for value in values])
    if waiting and not text:
        return session.scalar(session.apply(op, [operand(value) for value in values]), boolean)
    return on_scalars(*map(settle, map(untraced, values) if text else values))


def _on_frames(op: CellOp, values: Sequence[Lazy]) -> Lazy:
    from dslc.library.dml.frame_overloads import cellwise_on_frames

    return cellwise_on_frames(op, [settle(value) for value in values])


def on_doubles(op: CellOp, result: type = float) -> Callable[..., Any]:
    """The op's own formula as a function of scalars."""
    return lambda *values: result(op.formula(np, *[np.float64(scalars.number(value)) for value in values]))
