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
_NUMBER_FIELD = re.compile(r"(?P<lead>[-+ (]?(?:0x)?)(?P<rest>[0-9a-f][-+0-9a-f.,)]*)", re.I)  # zeros go between
_BASE_MARKS = {"x": "0x", "o": "0"}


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
        return _padded(field.upper() if letter.isupper() else field, flags, int(width or 0))

    return _SPECIFIER.sub(substitute, template)


def _padded(field: str, flags: str, width: int) -> str:
    if "0" in flags and (number := _NUMBER_FIELD.fullmatch(field)):
        return number["lead"] + number["rest"].rjust(width - len(number["lead"]), "0")
    return field.ljust(width) if "-" in flags else field.rjust(width)


def _field(value: Scalar, letter: str, flags: str, precision: int | None) -> str:
    if letter == "s":
        return (str(value).lower() if isinstance(value, bool) else scalars.text(value))[:precision]
    if letter == "b":
        return ("false" if value is False else "true")[:precision]
    if letter in ("f", "e", "g"):
        return _signed(_decimal_field(scalars.number(value), letter, flags, precision), flags)
    if letter not in ("d", "x", "o"):
        raise ScriptError(f"unknown format %{letter}", "use %s, %d, %f, %e, %g, %x or %b, and %% for a percent sign")
    if isinstance(value, str) or not float(value).is_integer():
        raise ScriptError(f"%{letter} needs an integer, got {scalars.text(value)}", "%f and %s take any number")
    if letter == "d":
        return _signed(format(int(value), ",d" if "," in flags else "d"), flags)
    return (_BASE_MARKS[letter] if "#" in flags else "") + format(int(value) % 2**64, letter)


def _signed(field: str, flags: str) -> str:
    if field.startswith("-"):
        return f"({field[1:]})" if "(" in flags else field
    return field if field == "NaN" else ("+" if "+" in flags else " " if " " in flags else "") + field


def _decimal_field(value: float, letter: str, flags: str, precision: int | None) -> str:
    """Java rounds the shortest decimal form of a double half up, so 1.005 becomes 1.01."""
    import decimal

    if not math.isfinite(value):
        return scalars.double_text(value)
    exact, precision = decimal.Decimal(repr(value)), 6 if precision is None else precision
    if letter == "g":
        digits = max(precision, 1)
        exponent = decimal.Context(digits, decimal.ROUND_HALF_UP).plus(exact).adjusted() if value else 0
        letter, precision = ("f", digits - 1 - exponent) if -4 <= exponent < digits else ("e", digits - 1)
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        field = format(exact if value else value, f"{',' if ',' in flags else ''}.{precision}{letter}")
    mantissa, _, power = field.partition("e")
    mantissa += "." if "#" in flags and not precision else ""
    return f"{mantissa}e{int(power):+03d}" if power else mantissa
