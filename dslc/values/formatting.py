"""Text for matrices, and Java's format strings."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from dslc.base.errors import ScriptError, plural
from dslc.base.memory import require_memory
from dslc.values import scalars
from dslc.values.matrix import Array
from dslc.values.scalars import Scalar

_STRING_BYTES = 64  # beside its characters
_SPECIFIER = re.compile(r"%(?:(\d{1,4})\$)?([-+ 0,#(]*)(\d{0,6})(?:\.(\d{1,4}))?(.?)", re.S)


def cell_text(value: float, decimals: int) -> str:
    # Adding zero drops the sign of -0.0, which storage formats and rewrites do not preserve.
    return f"{value + 0.0:.{decimals}f}" if math.isfinite(value) else scalars.double_text(value)


def _require_text(count: int, width: int, overhead: int) -> None:
    """The lines exist once apart and once joined."""
    require_memory(2 * count * width + overhead, f"the text of {count} cells")


def dense_text(cells: Array, decimals: int, sep: str, linesep: str) -> str:
    _require_text(cells.size, decimals + 2 + len(sep), len(cells) * (_STRING_BYTES + len(linesep)))
    return "".join(sep.join(cell_text(value, decimals) for value in row.tolist()) + linesep for row in cells)


def triples_text(cells: Array, decimals: int, sep: str, linesep: str) -> str:
    count = int((cells != 0).sum())
    _require_text(count, decimals + 8 + 2 * len(sep) + len(linesep), count * _STRING_BYTES)
    return "".join(
        f"{row + 1}{sep}{col + 1}{sep}{cell_text(float(cells[row, col]), decimals)}{linesep}"
        for row, col in zip(*cells.nonzero(), strict=True)
    )


def java_format(template: str, values: Sequence[Scalar]) -> str:
    in_order = iter(range(len(values) + 1))

    def substitute(match: re.Match[str]) -> str:
        position, flags, width, precision, letter = match.groups()
        if letter in ("%", "n"):
            return "%" if letter == "%" else "\n"
        index = int(position) - 1 if position else next(in_order)
        if not 0 <= index < len(values):
            raise ScriptError(f"the format asks for more than the {plural(len(values), 'value')} given")
        field = _field(values[index], letter.lower(), flags, int(precision) if precision else None)
        field = field.upper() if letter.isupper() else field
        if "0" in flags and field[-1:].isdigit():
            return field.zfill(int(width or 0))
        return field.ljust(int(width or 0)) if "-" in flags else field.rjust(int(width or 0))

    return _SPECIFIER.sub(substitute, template)


def _field(value: Scalar, letter: str, flags: str, precision: int | None) -> str:
    if letter == "s":
        return (str(value).lower() if isinstance(value, bool) else scalars.text(value))[:precision]
    if letter == "b":
        return "false" if value is False else "true"
    style = ("+" if "+" in flags else " " if " " in flags else "") + ("," if "," in flags else "")
    if letter in ("d", "x", "o"):
        if isinstance(value, str) or not float(value).is_integer():
            raise ScriptError(f"%{letter} needs an integer, got {scalars.text(value)}", "%f and %s take any number")
        return format(int(value), style + "d") if letter == "d" else format(int(value) % 2**64, letter)
    if letter in ("f", "e", "g"):
        return _decimal_field(scalars.number(value), letter, style, 6 if precision is None else precision)
    raise ScriptError(f"unknown format %{letter}", "use %s, %d, %f, %e, %g, %x or %b, and %% for a percent sign")


def _decimal_field(value: float, letter: str, style: str, precision: int) -> str:
    """Java rounds the shortest decimal form of a double half up, so 1.005 becomes 1.01."""
    import decimal

    if not math.isfinite(value):
        return scalars.double_text(value)
    exact = decimal.Decimal(repr(value))
    if letter == "g":
        exponent = exact.adjusted() if value else 0
        plain = -4 <= exponent < precision
        letter, precision = ("f", precision - 1 - exponent) if plain else ("e", max(precision - 1, 0))
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        field = format(exact if value else value, f"{style}.{precision}{letter}")
    mantissa, _, power = field.partition("e")
    return f"{mantissa}e{int(power):+03d}" if power else field
