"""Immutable lists, whose entries may have names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from dslc.base.errors import ScriptError, did_you_mean
from dslc.values.matrix import share

# A longer list lends its buffer to the list appended to it, so that growing one takes linear time. A shorter one
# does not, as it would keep the appended matrices alive.
_SHARED_FROM = 64
_NAMES_LISTED = 12
_BY_POSITION = "pick one by its position, as in L[[1]]"
FIELD = re.compile(r"[A-Za-z]\w*", re.A)  # a name that may follow a `$`
# `L[[key]] = v` is `L[key] = wrapped`, where v is the only entry of `wrapped`, and has this name.
ENTRY = "[[]]="


class ListValue:
    __slots__ = ("_name_buffer", "_names", "buffer", "length")

    def __init__(self, buffer: list[Any], names: Sequence[str] | None = None) -> None:
        """Takes over `buffer`, whose matrices must already be marked as shared; `list_of` does that."""
        self.buffer = buffer
        self.length = len(buffer)
        self._names = names
        self._name_buffer: list[str] | None = None  # of a list that `appended` made; it grows in step with `buffer`

    @property
    def names(self) -> Sequence[str] | None:
        if self._names is None and self._name_buffer is not None:
            self._names = self._name_buffer[: self.length]
        return self._names

    @property
    def entries(self) -> list[Any]:
        return self.buffer[: self.length]

    def appended(self, entry: Any, name: str = "") -> ListValue:
        lends = _SHARED_FROM <= self.length == len(self.buffer)
        buffer, names = (self.buffer, self._name_buffer) if lends else (self.entries, None)
        if names is None and (name or self.names is not None):
            names = list(self.names or [""] * self.length)
        buffer.append(share(entry))
        if names is not None:
            names.append(name)
        longer = ListValue(buffer)
        longer._name_buffer = names
        return longer

    def sliced(self, start: int, stop: int) -> ListValue:
        names = self._name_buffer or self._names
        return ListValue(self.buffer[start:stop], None if names is None else names[start:stop])

    def as_arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """The entries without a name, and the others. Of two with the same name, the later counts."""
        labelled = list(zip(self.names or [""] * self.length, self.entries, strict=True))
        return [entry for name, entry in labelled if not name], {name: entry for name, entry in labelled if name}

    def has_name(self, name: str) -> bool:
        return self._find(name) is not None

    def _find(self, name: str) -> int | None:
        try:
            return (self._name_buffer or self._names or ()).index(name, 0, self.length)
        except ValueError:
            return None

    def position_of(self, name: str) -> int:
        if (position := self._find(name)) is not None:
            return position
        if self.length == 1 and type(self.buffer[0]) is ListValue and self.buffer[0].has_name(name):
            raise ScriptError(f'the list has no entry named "{name}", but the list inside it has', self.entry_hint())
        if not self.names:
            raise ScriptError(f'the list has no entry named "{name}": its entries have no names', _BY_POSITION)
        known = [each for each in self.names if each]
        listed = ", ".join(known[:_NAMES_LISTED]) + ", ..." * (len(known) > _NAMES_LISTED)
        raise ScriptError(
            f'the list has no entry named "{name}"', did_you_mean(name, known) or f"its names are {listed}"
        )

    def entry_hint(self) -> str:
        """For an error about a list that stands where one of its entries should."""
        if self.length != 1:
            return "L$name or L[[i]] gives one entry"
        name = self.names[0] if self.names else ""
        key = "[[i]]" if not name else f"${name}" if FIELD.fullmatch(name) else f'[["{name}"]]'
        return f"L[...] gives a list of one, and L{key} the entry itself"


def list_of(entries: Iterable[Any], names: Sequence[str] | None = None) -> ListValue:
    return ListValue([share(entry) for entry in entries], names)
