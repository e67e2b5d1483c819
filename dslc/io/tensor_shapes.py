"""The axes that matrices get when they are written as tensors.

A matrix does not know where it came from, and training replaces it anyway. Its name lasts, through any update and any
list that is built anew. So a session notes the shapes of the tensors that it reads by name, and `write` looks them up.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import mul
from pathlib import Path
from typing import Any, NamedTuple

from dslc.base.errors import ScriptError, did_you_mean
from dslc.runtime.context import Context
from dslc.values import kinds
from dslc.values.lists import ListValue
from dslc.values.matrix import ONE_CELL, Shape
from dslc.values.tensor_forms import Form, Forms, Sizes

_MAX_AXES = 64  # NumPy's
_NAMES_LISTED = 3
_HOW_TO_TELL = (
    'give shapes=list(conv=list(weight=[8, 3, 5, 5]), bias=-1), or a model\'s file, as shapes="a.safetensors"'
)


class Shaping(NamedTuple):
    """What a call of `read` or `write` knows of shapes."""

    read: Forms
    told: Any = None  # the argument `shapes`
    fallback_folder: Path | None = None  # for a file that it names
    warn: Callable[[ScriptError], None] = lambda _: None

    @staticmethod
    def for_writing(told: Any, run: Context | None) -> Shaping:
        if run is None:
            return Shaping({}, told)

        def warn(doubt: ScriptError) -> None:
            run.note_once(f"{run.current_place() or 'dslc'}: warning: {doubt.message}\n  hint: {doubt.hint}")

        return Shaping(run.tensor_forms, told, run.config.data_folder, warn)


class Entry(NamedTuple):
    """A matrix or a number that is to be written."""

    labels: tuple[str, ...]  # of the lists around it, and its own
    shape: Shape | None  # None for a number

    @property
    def name(self) -> str:
        return ".".join(self.labels)


def forms_for(entries: Sequence[Entry], shaping: Shaping) -> dict[str, Form]:
    """By name, for the entries that were read as tensors or whose shapes are told."""
    is_from_file = type(shaping.told) is str  # whose tensors are then the ones in `read`
    told, lookup = _told_sizes(None if is_from_file else shaping.told, entries), _Lookup(shaping.read)
    forms, torn = {}, {}
    for entry in entries:
        fitting = lookup.fitting(entry)
        if entry.name in told:
            forms[entry.name] = Form(told[entry.name], fitting[-1].type if fitting else "", entry.shape or ONE_CELL)
        elif fitting:
            forms[entry.name] = fitting[-1]
            if len(choices := dict.fromkeys(form.sizes for form in fitting)) > 1:
                torn[entry.name] = " and as ".join(str(list(sizes)) for sizes in choices)
    if is_from_file and not forms:
        hint = f"it has {_listed(shaping.read) or 'none'}, and the data has {_listed(each.name for each in entries)}"
        raise ScriptError(f"no tensor of {shaping.told} has the name and the size of one that is to be written", hint)
    if torn:
        cases = _listed(f'"{name}" as {choices}' for name, choices in torn.items())
        shaping.warn(ScriptError(f"write: the run has read {cases}; the shape read last is written", _HOW_TO_TELL))
    if doubtful := _doubtful(entries, forms, told, lookup):
        cases = _listed(f'"{entry.name}" ({entry.shape})' for entry in doubtful)
        message = f"write: no tensor that was read has the name and the size of {cases}, so two axes are written"
        shaping.warn(ScriptError(message, _HOW_TO_TELL))
    return forms


def _endings(name: str) -> list[str]:
    """`a.b.c`, `b.c` and `c`. A bare position, such as the 0 of `state.0`, says too little."""
    parts = name.split(".")
    return [name, *(".".join(parts[at:]) for at in range(1, len(parts)) if not "".join(parts[at:]).isdigit())]


class _Lookup:
    """Finds a tensor also if its list has been put into another, as in a checkpoint, or taken out of one."""

    def __init__(self, read: Forms) -> None:
        self._read = read
        self._by_ending: Forms = {}
        self.folded: set[Shape] = set()  # the sizes of the matrices that stand for tensors with other axes than two
        for name, forms in read.items():
            for ending in _endings(name)[1:]:
                self._by_ending.setdefault(ending, []).extend(forms)
            self.folded.update(form.shape for form in forms if len(form.sizes) not in (0, 2))

    def namesakes(self, name: str) -> list[Form]:
        return next((self._read[ending] for ending in _endings(name) if ending in self._read), [])

    def fitting(self, entry: Entry) -> list[Form]:
        shape, namesakes = entry.shape or ONE_CELL, self.namesakes(entry.name)
        unwrapped = [] if entry.name in self._read else self._by_ending.get(entry.name, [])
        for forms in (unwrapped, namesakes):
            if same := [form for form in forms if form.shape == shape]:
                return same
        return [resized for form in namesakes if entry.shape and (resized := _resized(form, shape))]


def _resized(form: Form, shape: Shape) -> Form | None:
    """For a layer that has been given another number of outputs, and for a vector that has been transposed."""
    if len(form.sizes) == 1 and shape.is_vector:
        return Form((shape.cells,), form.type, shape)
    if form.sizes and form.shape == (form.sizes[0], shape.cols):
        return Form((shape.rows, *form.sizes[1:]), form.type, shape)
    return None


def _doubtful(
    entries: Sequence[Entry], forms: Mapping[str, Form], told: Mapping[str, Sizes], lookup: _Lookup
) -> list[Entry]:
    """The matrices without a known shape that look like part of a model. An optimiser's state has no names."""
    found = (entry for entry in entries if entry.name in forms and entry.name not in told)
    models = {entry.labels[:-1] for entry in found if len(forms[entry.name].sizes) not in (0, 2)}
    return [
        entry
        for entry in entries
        if entry.shape and entry.name not in forms and not entry.labels[-1].isdigit()
        if entry.labels[:-1] in models
        or entry.shape in lookup.folded
        or any(
            form.sizes not in ((), form.shape) or form.shape == entry.shape[::-1]
            for form in lookup.namesakes(entry.name)
        )
    ]


def _listed(cases: Iterable[str]) -> str:
    first, others = (each := list(cases))[:_NAMES_LISTED], len(each) - _NAMES_LISTED
    return ", ".join(first) + f" and {others} more" * (others > 0)


def _told_sizes(told: Any, entries: Sequence[Entry]) -> dict[str, Sizes]:
    """By the names of the entries. A name in `told` stands for all that end with it, and the longest counts."""
    if told is None or (type(told) is ListValue and not told.length):
        return {}
    if len(entries) == 1 and not _has_names(told):
        told = ListValue([told], [entries[0].name])
    if not _has_names(told):
        raise ScriptError(f"shapes must name the tensors, but it is {kinds.describe(told)}", _HOW_TO_TELL)
    given = dict(_named_sizes(told, ""))
    endings = {entry: _endings(entry.name) for entry in entries}
    known = {ending for each in endings.values() for ending in each}
    if stray := next((name for name in given if name not in known), None):
        hint = did_you_mean(stray, known) or f"the tensors are {_listed(entry.name for entry in entries)}"
        raise ScriptError(f'shapes names "{stray}", but no tensor\'s name ends so', hint)
    keys = {entry: next((ending for ending in endings[entry] if ending in given), None) for entry in entries}
    return {entry.name: _fitted(given[key], entry) for entry, key in keys.items() if key is not None}


def _has_names(told: Any) -> bool:
    """Whether it is a list of shapes, as opposed to one shape."""
    return type(told) is ListValue and (
        any(told.names or ()) or any(type(x) in (tuple, ListValue) for x in told.entries)
    )


def _named_sizes(told: ListValue, prefix: str) -> Iterator[tuple[str, Sizes]]:
    for position, (label, entry) in enumerate(zip(told.names or [""] * told.length, told.entries, strict=True)):
        name = prefix + (label or str(position))
        if _has_names(entry):
            yield from _named_sizes(entry, f"{name}.")
            continue
        sizes = entry if type(entry) is tuple else entry.entries if type(entry) is ListValue else [entry]
        if len(sizes) > _MAX_AXES or not all(type(size) in (int, float) and size % 1 == 0 for size in sizes):
            raise ScriptError(f'the shape of "{name}" must be whole numbers, such as [8, 3, 5, 5]')
        yield name, tuple(map(int, sizes))


def _fitted(told: Sizes, entry: Entry) -> Sizes:
    """With the size that -1 stands for. The rows must be the first few axes, or the cells would be shuffled."""
    shape, stated = entry.shape or ONE_CELL, math.prod(size for size in told if size != -1)
    sizes = tuple(shape.cells // stated if size == -1 and stated > 0 else size for size in told)
    problem = f'"{entry.name}" is {shape if entry.shape else "a number"}, and cannot have the shape {list(told)}'
    if told.count(-1) > 1 or min(sizes, default=0) < 0 or math.prod(sizes) != shape.cells:
        raise ScriptError(problem, "the sizes must multiply to its number of cells; one may be -1, for what is left")
    if shape.rows not in (leading := list(accumulate(sizes, mul, initial=1))):
        hint = "transpose it with t(...)" if shape.cols in leading else "its rows must be the first axes, or reshape it"
        raise ScriptError(problem, hint)
    return sizes
