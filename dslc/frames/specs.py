"""What a transform spec asks for each column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dslc.base.errors import ScriptError, did_you_mean
from dslc.frames.sections import Section, column_position, parse_spec, typed

_CODINGS = ("recode", "hash", "bag_of_words", "word_embedding")
_METHODS = {
    "bin": ("equi-width", "equi-height", "equi-height-approx"),
    "impute": ("global_mean", "global_mode", "constant"),
}
_KEYS = ("ids", "K", *_CODINGS, "bin", "dummycode", "impute", "omit", "udf")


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


def counts_columns(text: str) -> bool:
    """Whether the spec gives columns by position."""
    return parse_spec(text, _KEYS).get("ids", bool, False)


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
        name = typed(column, str, "a column's name in the spec")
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
    list_keys = {"method": "methods", "numbins": "numbins", "value": "constants"}
    lists = {name: section.get(own, list, []) for name, own in list_keys.items()}
    for place in range(len(section.get("attributes", list))):
        entries = {name: values[place] for name, values in lists.items() if place < len(values)}
        entries["method"] = methods.get(str(entries.get("method")), "")
        yield Section(entries, section.title)


def _set_coding(plan: ColumnPlan, coding: str) -> None:
    if plan.coding not in ("copy", coding):
        raise ScriptError(f"the spec asks for both {plan.coding} and {coding} of column {plan.name}", "choose one")
    plan.coding = coding
