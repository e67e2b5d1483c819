"""The syntax of the specs of transforms and of tokenize: JSON in which quotes are optional."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from dslc.base.errors import ScriptError, did_you_mean
from dslc.values import scalars

_TOKEN = re.compile(
    r""" "(?:[^"\\]|\\.)*" | '(?P<single>[^']*)' | (?P<trailing>,)(?=\s*[\]}])
    | (?P<bare>[^\s"'\[\]{}:,]+(?:\ +[^\s"'\[\]{}:,]+)*) """,
    re.S | re.X,
)
_REQUIRED: Any = object()
_KIND_NAMES = {int: "a whole number", bool: "true or false", str: "a word", list: "a list in [ ]", dict: "in { }"}


def _as_json(token: re.Match[str]) -> str:
    """Bare words become strings, numbers among them, since only the key says which of the two is meant."""
    if token.lastgroup is None:
        return token[0]
    return "" if token.lastgroup == "trailing" else json.dumps(token[token.lastgroup])


class Section:
    """An object of a spec, whose entries are checked as they are read."""

    def __init__(self, entries: Any, title: str, keys: Collection[str] | None = None) -> None:
        self.title = title
        self.entries: dict[str, Any] = typed(entries, dict, title)
        for key in self.entries:
            if keys is not None and key not in keys:
                hint = did_you_mean(key, keys) or f"the keys are {', '.join(keys)}"
                raise ScriptError(f'{title} has the unknown key "{key}"', hint)

    def get(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        if key in self.entries:
            return typed(self.entries[key], kind, f'"{key}" in {self.title}')
        if default is _REQUIRED:
            raise ScriptError(f'{self.title} needs "{key}"')
        return default

    def count(self, key: str, default: Any = _REQUIRED) -> int:
        number = self.get(key, int, default)
        if not 1 <= number < 2**31:
            raise ScriptError(f'"{key}" in {self.title} must be at least 1 and under 2^31, but it is {number}')
        return number

    def choice(self, key: str, choices: Sequence[str], default: Any = _REQUIRED) -> str:
        word = self.get(key, str, default).lower()
        if word not in choices:
            raise ScriptError(f'{self.title} has the unknown {key} "{word}"', f"use one of {', '.join(choices)}")
        return word

    def section(self, key: str) -> Section:
        return Section(self.entries.get(key, {}), f'"{key}" in {self.title}')


def typed(value: Any, kind: type, role: str) -> Any:
    """The value as that kind, which a bare word may spell."""
    if type(value) is kind:
        return value
    if type(value) is str:
        if kind is bool and value.lower() in ("true", "false"):
            return value.lower() == "true"
        if kind is int and (number := scalars.parse_number(value)) is not None and float(number).is_integer():
            return int(number)
    raise ScriptError(f"{role} must be {_KIND_NAMES[kind]}, but it is {json.dumps(value)[:60]}")


def parse_spec(text: str, keys: Collection[str] | None = None) -> Section:
    try:
        entries = json.loads(_TOKEN.sub(_as_json, text), strict=False)
    except json.JSONDecodeError as error:
        rest = " ".join(error.doc[error.pos :].split())[:40]
        problem = f"{error.msg.lower().removesuffix(' at')} at {rest or 'its end'}"
        from_file = 'a spec in a file is read with read(FILE, data_type="scalar", value_type="string")'
        raise ScriptError(f"the spec is not JSON: {problem}", None if "{" in text else from_file) from None
    except RecursionError:
        raise ScriptError("the spec is nested too deeply") from None
    if type(entries) is not dict:
        raise ScriptError(
            f'the spec must be JSON in {{ }}, but it is "{text[:60]}"', "give its text, not its file name"
        )
    return Section(entries, "the spec", keys)


def column_position(number: Any) -> int:
    """Specs count columns from 1."""
    position = typed(number, int, "a column's number in the spec")
    if position < 1:
        raise ScriptError(f"the spec asks for column {position}", "columns are counted from 1")
    return position - 1
