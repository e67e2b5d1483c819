"""Logs of a run's metrics."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.casts import as_scalar
from dslc.library.dml.choices import chosen
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import SCALAR_TYPES, Value, describe, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import ONE_CELL, Matrix
from dslc.values.scalars import Scalar

builtin = Family(Effects.WORLD)


@builtin("logMetrics")
def log_metrics(
    session: Session,
    file: str,
    values: ListValue | None = None,
    format: str | None = None,
    append: bool = True,
    /,
    **named: Value,
) -> None:
    """Add a row of named scalars to a log, as in `logMetrics("run.csv", step=i, loss=loss)`. A named list works too.

    The format is "csv" or "jsonl", by the extension, or "tensorboard" for a folder. The row is in the file when the
    call returns. `append=FALSE` replaces what the log held. See plots.md.
    """
    from dslc.io.logs.store import FORMATS, log_row

    listed = [] if values is None else list(zip(values.names or [""] * values.length, values.entries, strict=True))
    row: dict[str, Scalar] = {}
    for name, value in (*listed, *named.items()):
        if not name.strip():
            raise ScriptError("logMetrics: every value needs a name", "name it, as in list(loss=loss)")
        if name in row:
            raise ScriptError(f"logMetrics: {name} is given twice")
        row[name] = _scalar(session, value, name)
    if not row:
        raise ScriptError("logMetrics: the row has no values", "add some, as in step=i, loss=loss")
    format = format and chosen({name: name for name in FORMATS}, format, "logMetrics: format")
    log_row(row, file, format, append, session.logs, session.note)


def _scalar(session: Session, value: Value, name: str) -> Scalar:
    value = settle(as_scalar(session, value) if type(value) in (Matrix, Frame) and value.shape == ONE_CELL else value)
    if type(value) not in SCALAR_TYPES:
        hint = "log a summary, such as its mean" if type(value) is Matrix else None
        raise ScriptError(f"logMetrics: {name} must be a scalar, but it is {describe(value)}", hint)
    return value
