"""Hadoop's uncompressed sequence file: a header, then records of a key and a value. All numbers are big-endian."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from dslc.base.errors import ScriptError
from dslc.io.parts import part_files
from dslc.values.matrix import Array

_MAGIC = b"SEQ\x06"
_SYNC_FLAG = -1
_SYNC_BYTES = 16
_SYNC_INTERVAL = 100_000
_OUR_SYNC = bytes.fromhex("9d5c71e2b8034fa6c41e7d2a65f0938b")  # fixed, so that equal data gives equal files


class Classes(NamedTuple):
    """The Java classes that the header names."""

    key: str
    value: str


class Record:
    """A cursor over the key and then the value of a record."""

    __slots__ = ("content", "offset", "part", "position")

    def __init__(self, content: bytes, offset: int, part: str | None) -> None:
        self.content = content
        self.offset = offset
        self.part = part
        self.position = 0

    def fault(self, problem: str) -> ScriptError:
        return ScriptError(f"the block at byte {self.offset}{f' of {self.part}' if self.part else ''} {problem}")

    def _advance(self, size: int) -> int:
        start = self.position
        if not 0 <= size <= len(self.content) - start:
            raise self.fault("is damaged: it is shorter than its cells need")
        self.position += size
        return start

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(layout, self.content, self._advance(struct.calcsize(layout)))

    def array(self, dtype: Any, count: int) -> Array:
        return np.frombuffer(self.content, dtype, count, self._advance(count * np.dtype(dtype).itemsize))

    def text(self) -> str:
        """Java's modified UTF-8, which spells NUL in two bytes and encodes each half of a surrogate pair."""
        start = self._advance(*self.numbers(">H"))
        encoded = self.content[start : self.position]
        if encoded.isascii():
            return encoded.decode()
        halves = encoded.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
        return halves.encode("utf-16", "surrogatepass").decode("utf-16")

    def require_end(self) -> None:
        if self.position != len(self.content):
            raise self.fault("is damaged: it is longer than its cells need")


def text_bytes(text: str) -> bytes:
    """What `Record.text` reads."""
    if not text.isascii():
        text = "".join(map(chr, np.frombuffer(text.encode("utf-16-be"), ">u2").tolist()))
    encoded = text.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
    if len(encoded) > 0xFFFF:
        raise ScriptError(
            f"a text of {len(encoded)} bytes is over the binary format's limit of 65535", 'use format="parquet"'
        )
    return struct.pack(">H", len(encoded)) + encoded


class _Reader:
    def __init__(self, stream: BinaryIO, part: str | None) -> None:
        self.stream = stream
        self.part = part
        self.size = os.fstat(stream.fileno()).st_size
        self.offset = len(_MAGIC)
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise ScriptError(f"{part or 'it'} is not in SystemDS's binary format", "name its true format with format=")
        self.classes = Classes(*(self._take(self._take(1)[0]).decode("latin-1") for _ in Classes._fields))
        if any(self._take(6)):  # two flags for compression, and a count of annotations
            raise ScriptError("its blocks are compressed", "write it with sysds.io.compression.encoding set to none")
        self.sync = self._take(_SYNC_BYTES)

    def _take(self, count: int) -> bytes:
        if not 0 <= count <= self.size - self.offset:
            raise ScriptError(
                f"{self.part or 'it'} is cut short or damaged: "
                f"{count} bytes should follow byte {self.offset}, but it ends at byte {self.size}"
            )
        self.offset += count
        return self.stream.read(count)

    def records(self) -> Iterator[Record]:
        while (start := self.offset) < self.size:
            length = int.from_bytes(self._take(4), signed=True)
            if length != _SYNC_FLAG:
                self._take(4)  # the length of the key, which its class implies
                yield Record(self._take(length), start, self.part)
            elif self._take(_SYNC_BYTES) != self.sync:
                raise ScriptError(f"{self.part or 'it'} is damaged at byte {start}")


def value_class(path: Path) -> str:
    with part_files(path)[0].open("rb") as stream:
        return _Reader(stream, None).classes.value


def read_records(path: Path, classes: Classes) -> Iterator[Record]:
    for part in part_files(path):
        with part.open("rb") as stream:
            reader = _Reader(stream, None if part is path else part.name)
            if reader.classes != classes:
                raise ScriptError(
                    f"{reader.part or 'it'} holds records of an unexpected kind, {reader.classes.value!r}"
                )
            yield from reader.records()


def record_at(path: Path, part: str | None, offset: int) -> Record:
    """A record that `read_records` has given before."""
    with (path / part if part else path).open("rb") as stream:
        reader = _Reader(stream, part)
        reader.offset = stream.seek(offset)
        return next(reader.records())


def write_records(path: Path, classes: Classes, records: Iterable[tuple[bytes, bytes]]) -> None:
    with path.open("wb") as stream:
        names = b"".join(bytes([len(name)]) + name.encode() for name in classes)
        stream.write(_MAGIC + names + bytes(6) + _OUR_SYNC)
        since_sync = 0
        for key, value in records:
            if since_sync >= _SYNC_INTERVAL:
                stream.write(struct.pack(">i", _SYNC_FLAG) + _OUR_SYNC)
                since_sync = 0
            if len(key) + len(value) >= 2**31:
                raise ScriptError("a block is over the binary format's limit of 2 GB")
            since_sync += stream.write(struct.pack(">ii", len(key) + len(value), len(key)) + key) + stream.write(value)
