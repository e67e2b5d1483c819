"""The values of literals, in a script or on the command line."""

from __future__ import annotations

import re

from dslc.base.errors import ScriptError
from dslc.library.daphne.types import SCALAR_VALUE_TYPES
from dslc.values.scalars import Scalar
from dslc.values.value_types import BOOL, F32, F64, SI64, STR, UI64, ValueType, to_single, whole

_WHOLE = r"(?:0|[1-9](?:[_']?[0-9])*)"
_INTEGER = re.compile(rf"({_WHOLE})(l|u|ull|z)?")
_FLOAT = re.compile(rf"(nan|inf|{_WHOLE}(?=[.eE])(?:\.[0-9](?:[_']?[0-9])*)?(?:[eE][-+]?[0-9]+)?)(f)?")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"', re.S)
_ESCAPES = dict(zip('bfnrt"\\', '\b\f\n\r\t"\\', strict=True))
_NUMBER_HINTS = [
    (r"\.\d.*", "a float needs a digit before its point, as in 0.5"),
    (r"0[\d_'].*", "leave out the leading 0"),
    (r"[^.]*\.(?!\d).*", "a float needs a digit after its point, as in 1.0"),
    (r".*[_'](?!\d).*", "_ and ' may stand only between digits"),
    (r"\d+f", "a float needs a point or an exponent, as in 1.0f"),
]


def _unescaped(match: re.Match[str]) -> str:
    if match[1] not in _ESCAPES:
        raise ScriptError(f"unknown escape {match[0]} in a string", r"the escapes are \b \f \n \r \t \" and \\")
    return _ESCAPES[match[1]]


def literal(text: str) -> tuple[Scalar, ValueType]:
    if text in ("true", "false"):
        return text == "true", BOOL
    if match := _STRING.fullmatch(text):
        return re.sub(r"\\(.)", _unescaped, match[1], flags=re.S), STR
    if match := _FLOAT.fullmatch(text):
        number = float(re.sub("[_']", "", match[1]))
        return (to_single(number), F32) if match[2] else (number, F64)
    if match := _INTEGER.fullmatch(text):
        digits, value_type = re.sub("[_']", "", match[1]), SI64 if match[2] in (None, "l") else UI64
        # 2^63 is let through and wraps round, so that the lowest integer can be written with a minus sign.
        if len(digits) > 20 or int(digits) > value_type.highest + (value_type is SI64):
            raise ScriptError(f"{text[:40]} does not fit in {value_type}", "write it as a float, as in 1e20")
        return whole(int(digits), value_type), value_type
    hint = next((hint for pattern, hint in _NUMBER_HINTS if re.fullmatch(pattern, text)), None)
    raise ScriptError(f"{text[:40]} is not a valid literal", hint)


def argument_value(name: str, given: Scalar) -> tuple[Scalar, ValueType]:
    """Text is read as a literal, with or without a minus sign."""
    if not isinstance(given, str):
        return given, SCALAR_VALUE_TYPES[type(given)]
    try:
        value, value_type = literal(given.removeprefix("-"))
    except ScriptError as error:
        quoted = f"a string needs its own quotes, as in '{name}=\"{given[:40]}\"'"
        raise ScriptError(f"the argument ${name} is no literal: {given[:60]}", error.hint or quoted) from None
    if not given.startswith("-"):
        return value, value_type
    if isinstance(value, str | bool):
        raise ScriptError(f"the argument ${name} is no literal: {given[:60]}", "only a number can have a minus sign")
    return (-value if isinstance(value, float) else whole(-value, value_type)), value_type
