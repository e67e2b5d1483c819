"""The methods that an expression may call, each under its name and the types of its arguments.

The type letters are s for String, i for int, l for long, d for double, c for char, a for an array and o for anything.
A method of a value takes that value first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError, did_you_mean
from dslc.base.memory import require_memory
from dslc.frames import words
from dslc.frames.java import dates, patterns
from dslc.frames.java.values import GAP, Char, Long, arithmetic, cast, hash_code, text, to_int, to_long, type_name
from dslc.values import columns, formatting, scalars, strings

_ACCEPTS = {
    "s": ("String",),
    "c": ("char",),
    "i": ("int", "char"),
    "l": ("long", "int", "char"),
    "d": ("double", "long", "int", "char"),
    "a": ("array",),
}
_BLANKS = "".join(map(chr, range(33)))
# Unlike Python's, it has no space that forbids a line break.
_WHITESPACE = "\t\n\v\f\r\x1c\x1d\x1e\x1f \u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2008\u2009\u200a"
_WHITESPACE += "\u2028\u2029\u205f\u3000"


def _substring(word: str, start: int, end: int | None = None) -> str:
    end = len(word) if end is None else end
    if not 0 <= start <= end <= len(word):
        raise ScriptError(f'characters {start:d} to {end:d} are outside "{word[:60]}", whose length is {len(word)}')
    return word[start:end]


def _compare(a: str, b: str) -> int:
    return next((ord(x) - ord(y) for x, y in zip(a, b, strict=False) if x != y), len(a) - len(b))


def _sorted(array: Sequence[Any]) -> list[Any]:
    try:
        return sorted(array)
    except TypeError:
        raise ScriptError("sorted needs a stream of only strings or only numbers") from None


def _upper(letter: str) -> str:
    return upper if len(upper := letter.upper()) == 1 else letter


def _folded(word: str) -> str:
    """Java ignores case one letter at a time, so both small sigmas are equal, but ß and SS are not."""
    return word.lower() if word.isascii() else "".join(_upper(letter).lower()[0] for letter in word)


def _repeat(word: str, times: int) -> str:
    if times < 0:
        raise ScriptError(f"a text cannot be repeated {times:d} times")
    strings.require_characters(len(word) * times, word)
    return word * times


def _replace(word: str, old: Any, new: Any) -> str:
    old, new = text(old), text(new)
    strings.require_characters(len(word) + word.count(old) * (len(new) - len(old)), word, new)
    return word.replace(old, new)


def _join(glue: str, parts: Sequence[Any]) -> str:
    return strings.joined(glue, [*map(text, parts)])


def _letters(word: str) -> list[Char]:
    require_memory(len(word) * 56, f"an array of length {len(word)}")
    return [Char(ord(letter)) for letter in word]


def _parse_double(word: Any) -> float:
    if word is GAP or word is None:
        return math.nan
    try:
        return columns.parse_double(text(word))
    except ValueError:
        raise ScriptError(f'"{text(word)[:60]}" is not a number') from None


def _parse_integer(narrow: Callable[[int], int], word: str) -> int:
    number = scalars.parse_number(word)
    if type(number) is not int or narrow(number) != number:
        hint = None if number is None else "Double.parseDouble(...) reads any number"
        raise ScriptError(f'"{word[:60]}" is not {"an int" if narrow is to_int else "a long"}', hint)
    return narrow(number)


def _format(template: str, *values: Any) -> str:
    plain = [int(value) if type(value) is Long else value for value in values]
    return formatting.java_format(template, [v if type(v) in (int, float, bool) else text(v) for v in plain])


def _on_doubles(function: Callable[..., Any]) -> Callable[..., float]:
    return lambda *values: float(function(*map(float, values)))


def _round(value: float) -> Long:
    """Halves go up. Adding 0.5 first would itself round."""
    below = float(np.floor(float(value)))
    return cast("long", below + (value - below >= 0.5))


def _summary(function: Callable[[list[float]], float]) -> Callable[[list[Any]], float]:
    def apply(array: list[Any]) -> float:
        if not array and function is not np.sum:
            raise ScriptError("the array is empty")
        return float(function(list(map(_parse_double, array))))

    return apply


def _copy_of_range(array: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= min(end, len(array)):
        raise ScriptError(f"elements {start:d} to {end:d} are outside an array of length {len(array)}")
    require_memory(end * 16, f"an array of length {end:d}")
    return array[start:end] + [None] * (end - len(array))


_OF_VALUES: dict[str, Callable[..., Any]] = {
    "length s": len,
    "isEmpty s": lambda word: not word,
    "isBlank s": lambda word: not word.strip(_WHITESPACE),
    "toLowerCase s": str.lower,
    "toUpperCase s": str.upper,
    "trim s": lambda word: word.strip(_BLANKS),
    "strip s": lambda word: word.strip(_WHITESPACE),
    "stripLeading s": lambda word: word.lstrip(_WHITESPACE),
    "stripTrailing s": lambda word: word.rstrip(_WHITESPACE),
    "charAt si": lambda word, index: Char(ord(_substring(word, index, index + 1))),
    "codePointAt si": lambda word, index: ord(_substring(word, index, index + 1)),
    "substring si sii": _substring,
    "concat ss": lambda a, b: strings.joined("", (a, b)),
    "repeat si": _repeat,
    "contains ss": lambda word, part: part in word,
    "startsWith ss ssi": lambda word, part, start=0: start >= 0 and word.startswith(part, start),
    "endsWith ss": str.endswith,
    "indexOf ss sc ssi sci": lambda word, part, start=0: word.find(text(part), max(start, 0)),
    "lastIndexOf ss sc": lambda word, part: word.rfind(text(part)),
    "equals oo": lambda a, b: type_name(a) == type_name(b) and a == b,
    "equalsIgnoreCase ss": lambda a, b: _folded(a) == _folded(b),
    "compareTo ss": _compare,
    "compareToIgnoreCase ss": lambda a, b: _compare(_folded(a), _folded(b)),
    "hashCode s": hash_code,
    "replace sss scc": _replace,
    "replaceAll sss": patterns.replace,
    "replaceFirst sss": partial(patterns.replace, count=1),
    "matches ss": patterns.matches,
    "split ss ssi": patterns.split,
    "toCharArray s": _letters,
    "toString o": text,
    "intValue d": partial(cast, "int"),
    "longValue d": partial(cast, "long"),
    "doubleValue d": float,
    "getAsDouble d": float,
    # A stream is the array itself.
    "sum a": _summary(np.sum),
    "min a": _summary(np.min),
    "max a": _summary(np.max),
    "average a": _summary(np.mean),
    "count a": lambda array: Long(len(array)),
    "sorted a": _sorted,
    "toArray a": list,
}

_OF_CLASSES: dict[str, Callable[..., Any]] = {
    "String.valueOf o": text,
    "String.join sa": _join,
    "String.join s*": lambda glue, *parts: _join(glue, parts),
    "String.format s*": _format,
    "Integer.parseInt s": partial(_parse_integer, to_int),
    "Integer.valueOf s i": lambda value: _parse_integer(to_int, value) if isinstance(value, str) else int(value),
    "Integer.toString i": lambda value: f"{value:d}",
    "Long.parseLong s": partial(_parse_integer, to_long),
    "Long.valueOf s l": lambda value: _parse_integer(to_long, value) if isinstance(value, str) else Long(value),
    "Long.toString l": lambda value: f"{value:d}",
    "Double.parseDouble s": _parse_double,
    "Double.valueOf s d": _parse_double,
    "Double.toString d": lambda value: text(float(value)),
    "Double.isNaN d": math.isnan,
    "Double.isInfinite d": math.isinf,
    "Float.parseFloat s": _parse_double,
    "Float.valueOf s d": _parse_double,
    "Boolean.parseBoolean s": lambda word: word.lower() == "true",
    "Boolean.valueOf o": lambda value: text(value).lower() == "true",
    "Character.isDigit c": lambda code: chr(code).isdecimal(),
    "Character.isLetter c": lambda code: chr(code).isalpha(),
    "Character.isLetterOrDigit c": lambda code: chr(code).isalpha() or chr(code).isdecimal(),
    "Character.isWhitespace c": lambda code: chr(code) in _WHITESPACE,
    "Character.isUpperCase c": lambda code: chr(code).isupper(),
    "Character.isLowerCase c": lambda code: chr(code).islower(),
    "Character.toUpperCase c": lambda code: Char(ord(_upper(chr(code)))),
    "Character.toLowerCase c": lambda code: Char(ord(chr(code).lower()[0])),
    "Character.toString c": text,
    "Math.abs d": lambda value: arithmetic("abs", lambda a, _: abs(a), lambda a, _: abs(a))(value, 0),
    "Math.min dd": arithmetic("Math.min", min, scalars.minimum),
    "Math.max dd": arithmetic("Math.max", max, scalars.maximum),
    "Math.round d": _round,
    "Math.pow dd": scalars.power,
    "Math.signum d": _on_doubles(np.sign),
    **{
        f"Math.{name} d": _on_doubles(getattr(np, name))
        for name in ("floor", "ceil", "rint", "sqrt", "cbrt", "exp", "log", "log10", "log1p", "sin", "cos", "tan")
    },
    "Arrays.stream a": list,
    "Arrays.toString a": lambda array: f"[{_join(', ', array)}]",
    "Arrays.copyOf ai": lambda array, size: _copy_of_range(array, 0, size),
    "Arrays.copyOfRange aii": _copy_of_range,
    "PorterStemmer.stem s": words.stem,
    "UtilFunctions.splitRecodeEntry s": lambda entry: entry.rsplit("·", 1),
    "UtilFunctions.getAsciiAtIdx si": lambda word, index: ord(word[index - 1]) if 1 <= index <= len(word) else 0,
    "UtilFunctions.jaccardSim ss": words.shared_letters,
    "UtilFunctions.getWordErrorRate ss": lambda a, b: words.error_rate(patterns.split(a, " "), patterns.split(b, " ")),
    "UtilFunctions.cleanAndTokenizeRow a": lambda row: " ".join(map(text, filter(None, row))).lower().split(),
    "UtilFunctions.copyAsStringToArray ao": lambda array, value: [text(value)] * len(array),
    "UtilFunctions.convertStringToDoubleArray a": lambda array: list(map(_parse_double, array)),
    "UtilFunctions.toMillis s ss": lambda *arguments: Long(dates.to_millis(*arguments)),
    "UtilFunctions.dateFormat ls": dates.from_millis,
    "UtilFunctions.dateFormat ss": lambda date, new: dates.from_millis(dates.to_millis(date), new),
    "UtilFunctions.dateFormat sss": lambda date, old, new: dates.from_millis(dates.to_millis(date, old), new),
    "UtilFunctions.getTimestamp a": lambda array: dates.timestamps(list(map(text, array))),
    "UtilFunctions.getDominantDateFormat a": lambda array: dates.in_commonest_pattern(list(map(text, array))),
}

CONSTANTS = {
    "Math.PI": math.pi,
    "Math.E": math.e,
    "Double.NaN": math.nan,
    "Double.POSITIVE_INFINITY": math.inf,
    "Double.NEGATIVE_INFINITY": -math.inf,
    "Integer.MAX_VALUE": 2**31 - 1,
    "Integer.MIN_VALUE": -(2**31),
}


def _overloads() -> dict[str, dict[str, Callable[..., Any]]]:
    table: dict[str, dict[str, Callable[..., Any]]] = {}
    for heading, function in (_OF_VALUES | _OF_CLASSES).items():
        name, *signatures = heading.split()
        table.setdefault(name, {}).update(dict.fromkeys(signatures, function))
    return table


METHODS = _overloads()


def _fits(signature: str, types: Sequence[str]) -> bool:
    letters = signature[:-1].ljust(len(types), "o") if signature.endswith("*") else signature
    return len(letters) == len(types) and all(
        letter == "o" or type_ in _ACCEPTS[letter] for letter, type_ in zip(letters, types, strict=True)
    )


@lru_cache(1024)
def _overload(name: str, types: tuple[str, ...]) -> Callable[..., Any]:
    for signature, function in METHODS[name].items():
        if _fits(signature, types):
            return function

    def spelt(names: Sequence[str]) -> str:
        return f"{name}({', '.join(names)})" if "." in name else f"{names[0]}.{name}({', '.join(names[1:])})"

    forms = [spelt([_ACCEPTS.get(letter, ("...",))[0] for letter in signature]) for signature in METHODS[name]]
    raise ScriptError(f"there is no {spelt(types)}", f"there is {' and '.join(forms)}")


def method(name: str) -> Callable[..., Any]:
    """The method, which picks its overload by the arguments that it gets."""
    if name not in METHODS:
        hint = did_you_mean(name, METHODS) or "the manual's page on frames lists those that are"
        raise ScriptError(f"the Java method {name} is not supported", hint)
    return lambda *arguments: _overload(name, tuple(map(type_name, arguments)))(*arguments)
