"""Where a local worker keeps its results: in memory while they fit, and otherwise in files."""

from __future__ import annotations

import itertools
import mmap
import pickle
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any, NamedTuple

from dask.sizeof import sizeof
from dask.typing import Key

_ALIGNMENT = 64
_NEVER_SPILLED = 64 << 10  # bytes


class Spilled(NamedTuple):
    """A value whose arrays lie in a file."""

    path: Path
    outline: bytes
    extents: list[tuple[int, int]]

    def load(self) -> Any:
        """The arrays are mapped, so only the pages that are read take memory, and only while the value lives."""
        if not any(size for _, size in self.extents):
            return pickle.loads(self.outline, buffers=[bytearray() for _ in self.extents])
        with self.path.open("rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return pickle.loads(self.outline, buffers=[mapped[start : start + size] for start, size in self.extents])


def spill(value: Any, path: Path) -> Spilled:
    buffers: list[pickle.PickleBuffer] = []
    outline, extents = pickle.dumps(value, protocol=5, buffer_callback=buffers.append), []
    with path.open("wb") as file:
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            extents.append((file.tell(), file.write(buffer.raw())))
    return Spilled(path, outline, extents)


class SpillStore(MutableMapping[Key, Any]):
    """What comes first stays in memory, and the rest is written once.

    Dask's own store evicts what was used least recently and rewrites it each time. Under repeated passes over more
    blocks than fit, that reads and writes every block in every pass.
    """

    def __init__(self, folder: Path, room: int) -> None:
        self._folder, self._room = folder, room
        self._entries: dict[Key, tuple[Any, int | None]] = {}  # each with its bytes in memory, or None if spilled
        self._numbers = itertools.count()

    def __setitem__(self, key: Key, value: Any) -> None:
        if key in self._entries:
            del self[key]
        size = sizeof(value)
        if size <= max(self._room, _NEVER_SPILLED):
            self._entries[key] = value, size
            self._room -= size
        else:
            self._entries[key] = spill(value, self._folder / str(next(self._numbers))), None

    def __getitem__(self, key: Key) -> Any:
        value, size = self._entries[key]
        return value.load() if size is None else value

    def __delitem__(self, key: Key) -> None:
        value, size = self._entries.pop(key)
        if size is None:
            value.path.unlink(missing_ok=True)
        else:
            self._room += size

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[Key]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
