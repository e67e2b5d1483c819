"""print, cat and toString."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.runtime.blocks import read_block
from dslc.runtime.session import Session
from dslc.values import formatting, kinds, scalars, strings
from dslc.values.frames import Frame
from dslc.values.kinds import SCALAR_TYPES, Value
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Shape

builtin = Family(Effects.REPEATABLE)

_MAX_DECIMALS = 1100  # enough for every digit of any double


@builtin("print")
def print_(session: Session, target: Value = "", *values: Value) -> None:
    """Print a value and a line end. With further arguments the first is a format, as in "%d rows, mean %.3f"."""
    if values:
        arguments = [value if type(value) in SCALAR_TYPES else to_string(session, value) for value in values]
        text = formatting.java_format(kinds.STRING.convert(target, "print: the format"), arguments)
    else:
        text = to_string(session, target)
    session.verify()
    session.output.write(text + "\n")


@builtin("cat")
def cat(session: Session, *values: Value) -> None:
    """Print values at once and with no line end, with a blank between each two."""
    session.verify()
    session.output.write(" ".join(to_string(session, value) for value in values))
    session.output.flush()


@builtin("toString")
def to_string(
    session: Session,
    target: Value,
    rows: int = 100,
    cols: int = 100,
    decimal: int = 3,
    sparse: bool = False,
    sep: str = " ",
    linesep: str = "\n",
) -> str:
    """The text of a value. A matrix or frame is cut at `rows` and `cols`; sparse=TRUE lists its non-zero cells."""
    if type(target) in SCALAR_TYPES:
        return scalars.text(target)
    if decimal > _MAX_DECIMALS:
        raise ScriptError(f"toString: decimal must be at most {_MAX_DECIMALS}, but it is {decimal}")
    if type(target) is ListValue:
        entries = [
            ("\nMatrix:\n" if type(entry) is Matrix else "\nFrame:\n" if type(entry) is Frame else "")
            + to_string(session, kinds.settle(entry), rows, cols, decimal, sparse, sep, linesep)
            for entry in target.entries
        ]
        return strings.joined("", ("List containing:\n[", strings.joined(", ", entries), "]"))
    if type(target) is Frame:
        from dslc.library.dml.frame_overloads import frame_text

        return frame_text(target, rows, cols, decimal, sep, linesep)
    full = kinds.MATRIX.convert(target, "toString: the argument").shape
    shown = Shape(full.rows if rows < 0 else min(rows, full.rows), full.cols if cols < 0 else min(cols, full.cols))
    cells = session.peek(target if shown == full else read_block(session, target, 0, 0, shown))
    render = formatting.triples_text if sparse else formatting.dense_text
    return render(cells, max(decimal, 0), sep, linesep)
