"""Java's values and operators. An int is a Python int, a double a float, an array a list, and null is None."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from dslc.base.errors import ScriptError
from dslc.values import scalars, strings


class Long(int):
    pass


class Char(int):
    pass


class _Gap(str):
    pass


# A missing cell of a row or column. It reads as "null", as it does in SystemDS, yet equals null and comes back missing.
GAP = _Gap("null")

_TYPE_NAMES = {str: "String", int: "int", Long: "long", float: "double", bool: "boolean", Char: "char", list: "array"}
_NUMBERS = (int, Long, float, Char)


def type_name(value: Any) -> str:
    return "null" if value is None else _TYPE_NAMES.get(type(value), "String")


def text(value: Any) -> str:
    if value is None or type(value) is bool:
        return "null" if value is None else "true" if value else "false"
    if type(value) is list:
        raise ScriptError("an array is not text", 'pick an element, as in [0], or use String.join(" ", ...)')
    if type(value) is Char:
        return "?" if 0xD800 <= value <= 0xDFFF else chr(value)  # half of a surrogate pair cannot be printed
    return scalars.text(value)


def to_int(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


def to_long(value: int) -> Long:
    return Long((value + 2**63) % 2**64 - 2**63)


def hash_code(word: str) -> int:
    code = 0
    for unit in memoryview(word.encode("utf-16", "surrogatepass")).cast("H")[1:]:
        code = (31 * code + unit) & 0xFFFFFFFF
    return to_int(code)


def truth(value: Any) -> bool:
    if type(value) is not bool:
        raise ScriptError(f"expected a boolean, got {type_name(value)}")
    return value


def _number(value: Any, role: str) -> Any:
    if type(value) not in _NUMBERS:
        hint = "cells arrive as text; Double.parseDouble(...) reads a number" if isinstance(value, str) else None
        raise ScriptError(f"{role} needs a number, got {type_name(value)}", hint)
    return value


def cast(kind: str, value: Any) -> Any:
    if kind == "String":
        return None if value is None else text(value)
    value = _number(value, f"({kind})")
    if kind in ("double", "float"):
        return float(value)
    if type(value) is float:
        limit = 2**63 if kind == "long" else 2**31
        value = 0 if math.isnan(value) else int(min(max(value, -limit), limit - 1))
    return Char(value % 2**16) if kind == "char" else to_long(value) if kind == "long" else to_int(value)


def arithmetic(
    symbol: str, on_integers: Callable[[Any, Any], Any], on_doubles: Callable[[Any, Any], float] | None
) -> Callable[[Any, Any], Any]:
    def apply(a: Any, b: Any) -> Any:
        types = type(_number(a, symbol)), type(_number(b, symbol))
        if float in types:
            if on_doubles is None:
                raise ScriptError(f"{symbol} needs integers, got a double")
            return on_doubles(float(a), float(b))
        if b == 0 and symbol in "/%":
            raise ScriptError("integer division by zero")
        return (to_long if Long in types else to_int)(on_integers(int(a), int(b)))

    return apply


_add_numbers = arithmetic("+", operator.add, operator.add)


def _add(a: Any, b: Any) -> Any:
    return strings.joined("", (text(a), text(b))) if isinstance(a, str) or isinstance(b, str) else _add_numbers(a, b)


def _remainder(a: float, b: float) -> float:
    return math.fmod(a, b) if b and math.isfinite(a) else math.nan


def _same(a: Any, b: Any) -> bool:
    """Strings compare by their text, which is what whoever writes == means."""
    if a is None or b is None:
        return all(each is None or each is GAP for each in (a, b))
    if type_name(a) != type_name(b):
        _number(a, "==")
        _number(b, "==")
    return a == b


def _ordering(symbol: str, test: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    return lambda a, b: test(_number(a, symbol), _number(b, symbol))


def _bitwise(symbol: str, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    on_numbers = arithmetic(symbol, function, None)
    return lambda a, b: function(a, truth(b)) if type(a) is bool else on_numbers(a, b)


BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": _add,
    "-": arithmetic("-", operator.sub, operator.sub),
    "*": arithmetic("*", operator.mul, operator.mul),
    "/": arithmetic("/", scalars.int_divide, scalars.divide),
    "%": arithmetic("%", scalars.modulus, _remainder),
    "==": _same,
    "!=": lambda a, b: not _same(a, b),
    "<": _ordering("<", operator.lt),
    "<=": _ordering("<=", operator.le),
    ">": _ordering(">", operator.gt),
    ">=": _ordering(">=", operator.ge),
    "&": _bitwise("&", operator.and_),
    "|": _bitwise("|", operator.or_),
    "^": _bitwise("^", operator.xor),
}

UNARY: dict[str, Callable[[Any], Any]] = {
    "!": lambda a: not truth(a),
    "-": lambda a: BINARY["*"](_number(a, "-"), -1),
    "+": lambda a: _add_numbers(a, 0),
}


def _array(value: Any, role: str) -> list[Any]:
    if type(value) is not list:
        hint = "a String has length() and charAt(...)" if isinstance(value, str) else None
        raise ScriptError(f"{role} needs an array, got {type_name(value)}", hint)
    return value


def length(array: Any) -> int:
    return len(_array(array, ".length"))


def element(array: Any, index: Any) -> Any:
    size = len(_array(array, "[...]"))
    if type(index) not in (int, Char):
        raise ScriptError(f"an index must be an int, got {type_name(index)}")
    if not 0 <= index < size:
        raise ScriptError(f"index {index:d} is outside an array of length {size}", "Java counts from 0")
    return array[index]
