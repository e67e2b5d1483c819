"""Printing to the character as DAPHNE does, stopping, and the clock."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

from dslc.base.errors import Stopped
from dslc.library.builtin import Effects
from dslc.library.daphne import builtin
from dslc.library.daphne.rules import Call, primitive, shared
from dslc.library.daphne.storage import cells_of, column_types, without_gaps
from dslc.library.daphne.types import SCALAR_VALUE_TYPES, AnyScalar, Flag, Operand, Text, scalar
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import Value
from dslc.values.lists import ListValue
from dslc.values.matrix import Array, Matrix
from dslc.values.value_types import F64, SI64, STR, HostMatrix, ValueType

_ROWS_AT_A_TIME = 4096


def _scalar_text(value: Any) -> str:
    return f"{value:g}" if type(value) is float else str(+value) if type(value) is bool else str(value)


def _heading(value: Value, value_type: ValueType | None) -> str:
    if type(value) is Frame:
        columns = ", ".join(
            f"{label}:{each.c_name}" for label, each in zip(value.names, column_types(value), strict=True)
        )
        return f"Frame({value.shape}, [{columns}])"
    if type(value) is ListValue:
        return f"List({value.length}, DenseMatrix, {(value_type or F64).c_name})"
    if isinstance(value, Matrix | HostMatrix):
        value_type = value.value_type if isinstance(value, HostMatrix) else value_type or F64
        return f"DenseMatrix({value.shape}, {value_type.c_name})"
    value_type = value_type or SCALAR_VALUE_TYPES.get(type(value), SI64)
    return "const char*" if value_type is STR else value_type.c_name


def _text_of(session: Session, value: Value, value_type: ValueType | None) -> Iterator[str]:
    """Whole lines, in pieces, so that a large matrix is never held as text."""
    if isinstance(value, ListValue):
        yield _heading(value, value_type) + "\n"
        for entry in value.entries:
            yield from _text_of(session, entry, value_type)
    elif isinstance(value, Matrix | HostMatrix | Frame):
        table = without_gaps(value) if isinstance(value, Frame) else cells_of(session, value, value_type)
        yield _heading(value, value_type) + "\n"
        for top in range(0, value.shape.rows, _ROWS_AT_A_TIME):
            rows = _rows(table, slice(top, top + _ROWS_AT_A_TIME))
            yield "".join(" ".join(map(_scalar_text, row)) + "\n" for row in rows)
    else:
        yield _scalar_text(value) + "\n"


def _rows(table: Frame | Array, rows: slice) -> Iterable[Sequence[Any]]:
    if not isinstance(table, Frame):
        return table[rows].tolist()
    if not table.columns:
        return [()] * len(range(table.shape.rows)[rows])
    return zip(*(column[rows].tolist() for column in table.columns), strict=True)


@primitive("print", effects=Effects.REPEATABLE)
def _print(session: Session, value: Value, value_type: ValueType | None, newline: bool, to_errors: bool) -> None:
    if to_errors:
        session.output.flush()
    stream = session.notes if to_errors else session.output
    if hasattr(value, "shape") or type(value) is ListValue:
        for text in _text_of(session, value, value_type):
            stream.write(text)
    else:
        stream.write(_scalar_text(value) + "\n" * newline)


@builtin("print")
def print_(call: Call, arg: Operand, newline: Flag | None = None, err: Flag | None = None) -> None:
    """Print any value, with err=true to standard error. newline=false leaves out the line end after a scalar."""
    call.run_for_all(_print, arg, arg.value, newline or True, err or False)


@primitive(effects=Effects.REPEATABLE)
def _type_of(session: Session, value: Value, value_type: ValueType | None) -> str:
    return _heading(value, value_type)


@builtin("typeOf")
def type_of(call: Call, arg: Operand) -> Operand:
    """The type of a value, as the first line that print gives for it."""
    return call.run(_type_of, arg, arg.value, gives=scalar(STR))


@primitive("stop", effects=Effects.REPEATABLE)
def _stop(session: Session, message: str) -> NoReturn:
    raise Stopped(f"system stopped: {message}")


@builtin("stop")
def stop(call: Call, message: AnyScalar | None = None) -> None:
    """End the run with an error."""
    call.run_for_all(_stop, call.cast(message, STR) if message else "unspecified reason")


@primitive(effects=Effects.SESSION)
def verify(session: Session) -> None:
    session.verify()


@builtin("now")
def now(call: Call) -> Operand:
    """A clock in nanoseconds, read once all earlier work has finished, on the GPU too."""
    return call.run(shared("time"), gives=scalar(SI64))


@builtin("startProfiling", "stopProfiling")
def mark_region(call: Call, region: Text) -> None:
    """Accepted, and does nothing: `dslc run --profile` times every line."""
