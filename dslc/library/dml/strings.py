"""Everyday work on strings. Positions count characters from 1, and no argument is a pattern."""

from __future__ import annotations

from dslc.base.errors import ScriptError, ShapeError
from dslc.base.memory import require_memory
from dslc.library.builtin import Effects, Scope
from dslc.library.dml import Family
from dslc.library.dml.choices import chosen
from dslc.runtime.session import Session
from dslc.values import kinds, scalars, strings
from dslc.values.frames import Frame
from dslc.values.kinds import SCALAR_TYPES, Value, describe
from dslc.values.lists import ListValue

builtin = Family(Effects.RECORDS)

_TRIMS = {"both": str.strip, "left": str.lstrip, "right": str.rstrip}
_BYTES_PER_PIECE = 64


def texts_of(value: Value, role: str) -> list[str]:
    """Of a scalar, of the entries of a list, or of a row or a column of a frame, where a missing cell is empty."""
    if type(value) in SCALAR_TYPES:
        return [scalars.text(value)]
    if type(value) is ListValue:
        if set(map(type, entries := value.entries)) == {str}:
            return entries
        return [kinds.STRING.convert(entry, f"{role}: each entry") for entry in entries]
    if type(value) is not Frame:
        raise ScriptError(f"{role} must be a string, a list or a frame, but it is {describe(value)}")
    if min(value.shape) > 1:
        raise ShapeError(f"{role} must be one column of a frame, but it is {value.shape}", "pick one, as in F[, 1]")
    from dslc.values.columns import texts

    return [cell or "" for column in map(texts, value.columns, value.schema) for cell in column]


@builtin("nchar")
def character_count(session: Session, text: str) -> int:
    """The number of characters in a string."""
    return len(text)


@builtin("substr")
def substring(session: Session, text: str, first: int, last: int | None = None) -> str:
    """The characters from `first` to `last` or to the end, counted from 1, as far as the string has them."""
    return text[max(first - 1, 0) : None if last is None else max(last, 0)]


@builtin("strsplit")
def split(session: Session, text: str, sep: str | None = None) -> ListValue:
    """A list of the pieces between each `sep`. Without one, of the words; with "", of the characters."""
    pieces = text.count(sep) if sep is not None else len(text) // 2
    require_memory(_BYTES_PER_PIECE * pieces, "the pieces of this string")
    return ListValue(list(text) if sep == "" else text.split(sep))


@builtin("strjoin", effects=Effects.REPEATABLE)
def join(session: Session, parts: Value, sep: str = "") -> str:
    """One string of the entries of a list, or of a row or a column of a frame, with `sep` between them."""
    return strings.joined(sep, texts_of(parts, "strjoin: parts"))


@builtin("trimws")
def trim(session: Session, text: str, which: str = "both") -> str:
    """Without the blanks, tabs and line ends at its "left" end, its "right" end or "both"."""
    return chosen(_TRIMS, which, "trimws: which")(text)


@builtin("toupper")
def upper(session: Session, text: str) -> str:
    """In upper case."""
    return text.upper()


@builtin("tolower")
def lower(session: Session, text: str) -> str:
    """In lower case."""
    return text.lower()


@builtin("strfind")
def find(session: Session, text: str, part: str, from_: int = 1) -> int:
    """The first position, at or after `from`, at which `part` starts. 0 if there is none."""
    return text.find(part, max(from_ - 1, 0)) + 1


@builtin("strreplace")
def replace(session: Session, text: str, old: str, new: str) -> str:
    """With `new` in each place of `old`."""
    if not old:
        raise ScriptError("strreplace: the text to replace is empty")
    strings.require_characters(len(text) + text.count(old) * (len(new) - len(old)), text, new)
    return text.replace(old, new)


@builtin("startsWith")
def starts_with(session: Session, text: str, prefix: str) -> bool:
    """Whether a string starts with another."""
    return text.startswith(prefix)


@builtin("endsWith")
def ends_with(session: Session, text: str, suffix: str) -> bool:
    """Whether a string ends with another."""
    return text.endswith(suffix)


@builtin("readText", effects=Effects.WORLD, reads_files=True)
def read_text(session: Session, name: str) -> str:
    """All of a UTF-8 file as one string, with a newline for each kind of line end."""
    from dslc.io.store import load_text

    return load_text(name, session.config.data_folder)


@builtin("argumentText", effects=Effects.WORLD)
def argument_text(scope: Scope, name: str, default: str | None = None) -> str:
    """The command-line argument of this name exactly as it was typed, where `$name` would make 007 the number 7."""
    text = scope.argument_text(name)
    if text is not None:
        return text
    if default is None:
        raise ScriptError(f"the argument {name} was not given", f"pass it with {name}=TEXT, or give a default")
    return default
