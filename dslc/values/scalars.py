"""The semantics of scalars. Ints have 64 bits and overflow is an error; doubles never raise."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from dslc.base.errors import ScriptError
from dslc.values.strings import LONG_STRING, joined

Scalar: TypeAlias = bool | int | float | str

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
EXACT_IN_A_DOUBLE = 2**53
ROUNDING_SLACK = 2.0**-53
_INT = re.compile(r"[-+]?[0-9]+")
_DOUBLE = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|NaN|Inf(inity)?)")


def text(value: Scalar) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    return double_text(value) if isinstance(value, float) else str(value)


def double_text(value: float) -> str:
    """As Java prints a double: plain from 1e-3 up to 1e7, otherwise with an exponent."""
    value = float(value)  # NumPy's doubles have another repr
    if 1e-3 <= abs(value) < 1e7 or value == 0:
        return repr(value)
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    # This moves the point in Python's shortest digits. Rounding anew to as many digits would miss some powers of two.
    mantissa, _, exponent = repr(abs(value)).partition("e")
    before, _, after = mantissa.partition(".")
    digits = (before + after).lstrip("0")
    power = int(exponent or 0) + len(digits) - len(after) - 1
    digits = "49" if power == -324 and digits == "5" else digits  # Java gives the nearest two digits
    return f"{'-' * (value < 0)}{digits[0]}.{digits[1:].rstrip('0') or 0}E{power}"


def parse_number(word: str) -> int | float | None:
    if _INT.fullmatch(word) and len(word) < 100 and INT_MIN <= int(word) <= INT_MAX:
        return int(word)
    return float(word) if _DOUBLE.fullmatch(word) else None


def spelled(word: str) -> bool | int | float | None:
    """The number or boolean that a text spells, with any blanks around it."""
    word = word.strip()
    return {"true": True, "false": False}.get(word.lower(), parse_number(word))


def overflow() -> int:
    raise ScriptError("integer overflow: the result does not fit in 64 bits", "use as.double(...) on one operand")


def checked(value: int) -> int:
    return value if INT_MIN <= value <= INT_MAX else overflow()


def cut(value: float) -> int:
    """Toward zero, forgiving the rounding error of a double just under 1."""
    if not abs(value) < 2.0**63:
        raise ScriptError(f"{double_text(value)} cannot be used as an integer")
    return int(value + ROUNDING_SLACK) if value >= 0 else int(value - ROUNDING_SLACK)


def number(value: Scalar) -> float:
    if not isinstance(value, str):
        return float(value)
    if (meant := spelled(value)) is None:
        raise ScriptError(f'expected a number, got the string "{value}"')
    return float(meant)


def truth(value: Scalar) -> bool:
    return number(value) != 0


def _arithmetic(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(a: Any, b: Any) -> Any:
        if type(a) is int and type(b) is int:
            return checked(function(a, b))
        return function(number(a), number(b))

    return apply


_add_numbers = _arithmetic(operator.add)
subtract = _arithmetic(operator.sub)
multiply = _arithmetic(operator.mul)
minimum = _arithmetic(lambda a, b: a if a < b or a != a else b)
maximum = _arithmetic(lambda a, b: a if a > b or a != a else b)


def add(a: Scalar, b: Scalar) -> Scalar:
    if type(a) is not str and type(b) is not str:
        return _add_numbers(a, b)
    a, b = text(a), text(b)
    return a + b if len(a) + len(b) < LONG_STRING else joined("", (a, b))


def divide(a: Scalar, b: Scalar) -> float:
    a, b = number(a), number(b)
    return a / b if b else a * math.copysign(math.inf, b)


def _whole_quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) if (a < 0) == (b < 0) else -(abs(a) // abs(b))


def _divide_doubles(a: Scalar, b: Scalar) -> tuple[float, float]:
    """The quotient and the rest, as `ops.division` finds them. An int that no double holds is not rounded first."""
    x, y = number(a), number(b)
    if (x != a or y != b) and x.is_integer() and y.is_integer() and y:
        whole = _whole_quotient(int(a), int(b))
        return float(whole), float(int(a) - whole * int(b))
    ratio = x / y if y else divide(x, y)
    quotient = float(math.trunc(ratio)) if math.isfinite(ratio) else ratio
    multiple = quotient * y
    if abs(quotient) + abs(multiple) < EXACT_IN_A_DOUBLE:
        return quotient, x - multiple + 0.0
    rest = math.fmod(x, y) + 0.0 if y and math.isfinite(x) else math.nan
    is_rounded_up = ratio == quotient and 2 * abs(rest) > abs(y) and abs(quotient) < EXACT_IN_A_DOUBLE
    return quotient - math.copysign(is_rounded_up, quotient), rest


def int_divide(a: Scalar, b: Scalar) -> int | float:
    if type(a) is int and type(b) is int and b:
        return checked(_whole_quotient(a, b))
    return _divide_doubles(a, b)[0]


def modulus(a: Scalar, b: Scalar) -> int | float:
    if type(a) is int and type(b) is int and b:
        return a % abs(b) if a >= 0 else -(-a % abs(b))
    return _divide_doubles(a, b)[1]


def power(a: Scalar, b: Scalar) -> float:
    a, b = number(a), number(b)
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError):
        if a < 0 and not b.is_integer():
            return math.nan
        return math.copysign(math.inf, a) if b % 2 == 1 else math.inf


def negate(a: Scalar) -> int | float:
    return checked(-a) if type(a) is int else -number(a)


def absolute(a: Scalar) -> int | float:
    return checked(abs(a)) if type(a) is int else abs(number(a))


def comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Scalar, Scalar], bool]:
    """A string against anything else compares as text."""
    return lambda a, b: compare(text(a), text(b)) if type(a) is str or type(b) is str else compare(a, b)
