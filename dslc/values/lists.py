"""Immutable lists, whose entries may have names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from dslc.base.errors import ScriptError, did_you_mean
from dslc.values.matrix import share

# A longer list lends its buffer to the list appended to it, so that growing one takes linear time. A shorter one
# does not, as it would keep the appended matrices alive.
_SHARED_FROM = 64


class ListValue:
    __slots__ = ("buffer", "length", "names")

    def __init__(self, buffer: list[Any], names: Sequence[str] | None = None) -> None:
        """Takes over `buffer`, whose matrices must already be marked as shared; `list_of` does that."""
        self.buffer = buffer
        self.length = len(buffer)
        self.names = names

    @property
    def entries(self) -> list[Any]:
        return self.buffer[: self.length]

    def appended(self, entry: Any, name: str = "") -> ListValue:
        buffer = self.buffer if _SHARED_FROM <= self.length == len(self.buffer) else self.entries
        buffer.append(share(entry))
        unnamed = self.names is None and not name
        return ListValue(buffer, None if unnamed else [*(self.names or [""] * self.length), name])

    def sliced(self, start: int, stop: int) -> ListValue:
        return ListValue(self.buffer[start:stop], None if self.names is None else self.names[start:stop])

    def as_arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """The entries without a name, and the others. Of two with the same name, the later counts."""
        labelled = list(zip(self.names or [""] * self.length, self.entries, strict=True))
        return [entry for name, entry in labelled if not name], {name: entry for name, entry in labelled if name}

    def position_of(self, name: str) -> int:
        if not self.names:
            raise ScriptError(f'the list has no entry named "{name}": its entries have no names')
        if name not in self.names:
            hint = did_you_mean(name, self.names) or f"its names are {', '.join(self.names)}"
            raise ScriptError(f'the list has no entry named "{name}"', hint)
        return self.names.index(name)


def list_of(entries: Iterable[Any], names: Sequence[str] | None = None) -> ListValue:
    return ListValue([share(entry) for entry in entries], names)
