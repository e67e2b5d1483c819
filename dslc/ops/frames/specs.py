"""Specs: JSON in which quotes are optional, and what a transform spec asks for each column."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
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
_CODINGS = ("recode", "hash", "bag_of_words", "word_embedding")
_METHODS = {
    "bin": ("equi-width", "equi-height", "equi-height-approx"),
    "impute": ("global_mean", "global_mode", "constant"),
}
_KEYS = ("ids", "K", *_CODINGS, "bin", "dummycode", "impute", "omit", "udf")


def _as_json(token: re.Match[str]) -> str:
    """Bare words become strings, numbers among them, since only the key says which of the two is meant."""
    if token.lastgroup is None:
        return token[0]
    return "" if token.lastgroup == "trailing" else json.dumps(token[token.lastgroup])


class Section:
    """An object of a spec, whose entries are checked as they are read."""

    def __init__(self, entries: Any, title: str, keys: Collection[str] | None = None) -> None:
        self.title = title
        self.entries: dict[str, Any] = _typed(entries, dict, title)
        for key in self.entries:
            if keys is not None and key not in keys:
                hint = did_you_mean(key, keys) or f"the keys are {', '.join(keys)}"
                raise ScriptError(f'{title} has the unknown key "{key}"', hint)

    def get(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        if key in self.entries:
            return _typed(self.entries[key], kind, f'"{key}" in {self.title}')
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


def _typed(value: Any, kind: type, role: str) -> Any:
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
        raise ScriptError(
            f"the spec is not JSON: {error.msg.lower().removesuffix(' at')} at {rest or 'its end'}",
            'a spec in a file is read with read(FILE, data_type="scalar", value_type="string")'
            if "{" not in text
            else None,
        ) from None
    except RecursionError:
        raise ScriptError("the spec is nested too deeply") from None
    if type(entries) is not dict:
        raise ScriptError(
            f'the spec must be JSON in {{ }}, but it is "{text[:60]}"', "give its text, not its file name"
        )
    return Section(entries, "the spec", keys)


def column_position(number: Any) -> int:
    """Specs count columns from 1."""
    position = _typed(number, int, "a column's number in the spec")
    if position < 1:
        raise ScriptError(f"the spec asks for column {position}", "columns are counted from 1")
    return position - 1


@dataclass
class ColumnPlan:
    name: str
    coding: str = "copy"  # or "bin", or one of _CODINGS
    buckets: int = 0  # the number of bins or hash values
    equal_width: bool = False
    one_hot: bool = False
    omit: bool = False
    impute: str | None = None
    constant: str = ""
    function: str | None = None  # the script function that the encoded column goes through


class TransformSpec:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        spec = parse_spec(text, _KEYS)
        self.by_position: bool = spec.get("ids", bool, False)
        self.plans = [ColumnPlan(name) for name in names]
        self.beyond: list[int] = []  # positions past the last column, which are passed over
        self._positions = {name: position for position, name in reversed(list(enumerate(names)))}

        for coding in _CODINGS:
            for plan in self._listed(spec, coding):
                _set_coding(plan, coding)
                plan.buckets = spec.count("K") if coding == "hash" else 0
        for plan, entry in self._described(spec, "bin"):
            _set_coding(plan, "bin")
            plan.buckets = entry.count("numbins", 1)
            plan.equal_width = entry.choice("method", _METHODS["bin"]) == "equi-width"
        for plan in self._listed(spec, "dummycode"):
            plan.one_hot = True
            if plan.coding not in ("bin", "hash"):
                _set_coding(plan, "recode")
        for plan in self._listed(spec, "omit"):
            plan.omit = True
        for plan, entry in self._described(spec, "impute"):
            plan.impute = entry.choice("method", _METHODS["impute"])
            plan.constant = entry.get("value", str) if plan.impute == "constant" else ""
        if "udf" in spec.entries:
            udf = spec.section("udf")
            for number in udf.get("ids", list):
                self._plan(number, by_position=True).function = udf.get("name", str)

    def _listed(self, spec: Section, key: str) -> list[ColumnPlan]:
        if type(spec.entries.get(key)) is dict:
            return [self._plan(number, by_position=True) for number in spec.section(key).get("attributes", list)]
        return [self._plan(column, self.by_position) for column in spec.get(key, list, [])]

    def _described(self, spec: Section, key: str) -> Iterator[tuple[ColumnPlan, Section]]:
        if type(spec.entries.get(key)) is dict:
            yield from zip(self._listed(spec, key), _legacy_entries(spec.section(key), key), strict=True)
            return
        for entries in spec.get(key, list, []):
            entry = Section(entries, f'an entry of "{key}"')
            yield self._plan(entry.get("id" if self.by_position else "name", str), self.by_position), entry

    def _plan(self, column: Any, by_position: bool) -> ColumnPlan:
        if by_position:
            if type(column) is str and column in self._positions and not column.isdigit():
                raise ScriptError(f'the spec has "ids": true, but names the column {column}', 'leave "ids" out')
            position = column_position(column)
            if position < len(self.plans):
                return self.plans[position]
            self.beyond.append(position)
            return ColumnPlan(str(column))
        name = _typed(column, str, "a column's name in the spec")
        if name not in self._positions:
            names = list(self._positions)
            hint = did_you_mean(name, names) or f"the columns are {', '.join(names[:20])}"
            raise ScriptError(
                f'the spec names the column "{name}", which the frame does not have',
                'add "ids": true to give columns by position' if name.isdigit() else hint,
            )
        return self.plans[self._positions[name]]


def _legacy_entries(section: Section, key: str) -> Iterator[Section]:
    """SystemML wrote a list for each setting, with one entry for each column, and numbered the methods from 1."""
    methods = {str(number): method for number, method in enumerate(_METHODS[key], 1)}
    lists = {"method": "methods", "numbins": "numbins", "value": "constants"}
    for place in range(len(section.get("attributes", list))):
        entries = {name: value for name, own in lists.items() for value in section.get(own, list, [])[place:][:1]}
        entries["method"] = methods.get(str(entries.get("method")), "")
        yield Section(entries, section.title)


def _set_coding(plan: ColumnPlan, coding: str) -> None:
    if plan.coding not in ("copy", coding):
        raise ScriptError(f"the spec asks for both {plan.coding} and {coding} of column {plan.name}", "choose one")
    plan.coding = coding
