"""Where paths meet, each variable that differs between them gets a home, into which every path moves its value."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from dslc.backends.cpu.whole_loops.code import Code
from dslc.backends.llvm.function import Slot
from dslc.compile.support import NO_VALUE
from dslc.hot_loops.matrices import Matrices
from dslc.hot_loops.numbers import Numbers
from dslc.hot_loops.state import State, Variables
from dslc.hot_loops.symbols import (
    Entries,
    Form,
    Growing,
    Mixed,
    Number,
    Symbol,
    Unsupported,
    View,
    is_number,
    kind_of,
    layout_of,
    likeliest_form,
    options_of,
    views_in,
)

_MAX_LAYOUTS = 4
Layouts = dict[str, dict[Hashable, Symbol]]  # by variable, with a sample of each


def widen(layouts: Layouts, variables: Variables) -> bool:
    """Add the layouts that the variables have now. Tells whether any was new."""
    before = sum(map(len, layouts.values()))
    for name, known in layouts.items():
        for option in options_of(variables.get(name, NO_VALUE)):
            known.setdefault(layout_of(option), option)
        if len(known) > _MAX_LAYOUTS:
            raise Unsupported
    return sum(map(len, layouts.values())) > before


class _NumberPlace(NamedTuple):
    kind: type
    slot: Slot


class _Home(NamedTuple):
    places: dict[Hashable, Symbol]  # by layout. A value that has its layout to itself is its own place
    tag: Slot | None


class Join:
    def __init__(self, code: Code, numbers: Numbers, matrices: Matrices, state: State) -> None:
        self._code, self._numbers, self._matrices, self._state = code, numbers, matrices, state
        self._homes: dict[str, _Home] = {}

    def make_homes(self, layouts: Layouts, paths: Sequence[Variables]) -> None:
        for name, samples in layouts.items():
            places = {layout: self._place(name, sample, paths) for layout, sample in samples.items()}
            self._homes[name] = _Home(places, self._code.slot(int) if len(places) > 1 else None)

    def _place(self, name: str, sample: Symbol, paths: Sequence[Variables]) -> Symbol:
        if is_number(sample):
            return _NumberPlace(kind_of(sample), self._code.slot(kind_of(sample)))
        if isinstance(sample, Entries):
            return sample._replace(values=tuple(self._place(name, entry, ()) for entry in sample.values))
        if isinstance(sample, Growing):
            return sample._replace(length=self._place(name, sample.length, ()))
        if not isinstance(sample, View):
            return sample
        # A matrix that nothing else can see stays where it is. The oldest is the likeliest to be on several paths.
        held = [each for path in paths for each in options_of(path.get(name)) if isinstance(each, View)]
        for view in sorted(held, key=lambda view: view.buffer.offset):
            fits = all(layout_of(other) == layout_of(sample) for other in held if other.buffer is view.buffer)
            if fits and not any(self._state.is_shared(view.buffer, name, path) for path in paths):
                return view
        return self._matrices.new(sample.shape)._replace(absent_zeros=sample.absent_zeros)

    def move_in(self, variables: Variables) -> None:
        """All moves happen at once, so a matrix that lies in a home is first taken out of harm's way."""
        places = [place for home in self._homes.values() for place in home.places.values()]
        occupied, copies = {view.buffer for place in places for view in views_in(place)}, []

        def move(place: Symbol, value: Symbol) -> None:
            if isinstance(place, _NumberPlace):
                self._code.put(place.slot, self._numbers.name(value))
            elif isinstance(place, Growing):
                move(place.length, value.length)
            elif isinstance(place, Entries):
                for pair in zip(place.values, value.values, strict=True):
                    move(*pair)
            elif isinstance(place, View) and place != value:
                copies.append((place, self._matrices.filled(value.shape, value) if value.buffer in occupied else value))

        for name, home in self._homes.items():
            value = variables.get(name, NO_VALUE)
            for option in options_of(value):
                move(home.places[layout_of(option)], option)
            if home.tag:
                self._code.put(home.tag, self._tag(value, list(home.places)))
        for place, source in copies:
            self._matrices.overwrite(place, source)

    def _tag(self, value: Symbol, layouts: list[Hashable]) -> str | int:
        tags = [layouts.index(layout_of(option)) for option in options_of(value)]
        tag: str | int = tags[0]
        for old, new in enumerate(tags[1:], 1):
            tag = self._code.select(self._code.integer("==", value.tag.name, old), int, new, tag)
        return tag

    def values(self, guides: Mapping[str, Sequence[Symbol]] | None = None) -> Variables:
        """`guides` has, for each variable, the values from which this one may be guessed."""
        variables = {}
        for name, home in self._homes.items():
            form = likeliest_form(*guides[name]) if guides and not home.tag else None
            options = [self._value(place, form) for place in home.places.values()]
            variables[name] = Mixed(Number(int, self._code.get(home.tag)), tuple(options)) if home.tag else options[0]
        return variables

    def _value(self, place: Symbol, form: Form | None = None) -> Symbol:
        if isinstance(place, Entries):
            return place._replace(values=tuple(map(self._value, place.values)))
        if isinstance(place, Growing):
            return place._replace(length=self._value(place.length))
        return Number(place.kind, self._code.get(place.slot), (), form) if isinstance(place, _NumberPlace) else place
