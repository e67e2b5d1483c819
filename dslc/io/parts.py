"""The files behind a path, which may be compressed or a folder of parts, and their lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS

_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2"}
_QUOTED_LENGTH = 60


def plain_suffix(path: Path) -> str:
    """The extension, or the one before that of the compression."""
    return (Path(path.stem) if path.suffix.lower() in _COMPRESSORS else path).suffix.lower()


def open_bytes(path: Path, mode: str = "rb") -> BinaryIO:
    if compressor := _COMPRESSORS.get(path.suffix.lower()):
        return import_module(compressor).open(path, mode, compresslevel=6)
    return path.open(mode)  # type: ignore[return-value]


def is_data_name(name: str) -> bool:
    """False for the markers, checksums and metadata that lie among parts."""
    return not name.startswith(("_", ".")) and not name.endswith((".crc", ".mtd"))


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Numbers in a name go by their value, so part.2 comes before part.10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)], name


def part_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    names = sorted((entry.name for entry in path.iterdir() if is_data_name(entry.name)), key=natural_order)
    parts = [path / name for name in names]
    if not parts:
        raise ScriptError("it is a folder with no data files in it")
    if inner := next((part for part in parts if part.is_dir()), None):
        raise ScriptError(f"it holds the folder {inner.name}, but parts must be files", "read each folder by itself")
    return parts


def stored_bytes(path: Path) -> int:
    return sum(part.stat().st_size for part in part_files(path))


def require_room_for_text(path: Path) -> None:
    """For a file that is read in one piece: its bytes, their text, and what is made of that."""
    require_memory(3 * stored_bytes(path), f"all of {path.name} at once")


def quoted(text: str) -> str:
    """A piece of a file, fit for a message."""
    shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text[:_QUOTED_LENGTH])
    return f'"{shown}{"..." * (len(text) > _QUOTED_LENGTH)}"'


def json_fault(error: Exception) -> str:
    """What the parser missed, and what stands there instead."""
    if not isinstance(error, json.JSONDecodeError):
        return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    rest = error.doc[error.pos :].partition("\n")[0].strip()
    if rest[:1] in ("]", "}") and error.doc[: error.pos].rstrip().endswith(","):
        problem = "a comma comes before the closing bracket"
    else:
        problem = f"{error.msg.lower().removesuffix(' at')} at {quoted(rest) if rest else 'its end'}"
    return f"line {error.lineno} column {error.colno}: {problem}"


class Line(NamedTuple):
    number: int
    part: str | None  # its file's name, in a folder of parts

    def __str__(self) -> str:
        return f"line {self.number}" + (f" of {self.part}" if self.part else "")

    def after(self, lines: int) -> Line:
        return Line(self.number + lines, self.part)


class Chunk(NamedTuple):
    """Whole lines of one file."""

    content: bytes
    start: Line

    def text(self) -> str:
        try:
            return self.content.decode("utf-8-sig" if self.start.number == 1 else "utf-8")
        except UnicodeDecodeError as error:
            line = self.start.after(len(error.object[: error.start + 1].splitlines()) - 1)
            raise ScriptError(
                f"{line} is not UTF-8 text: it has the byte 0x{error.object[error.start]:02X}",
                'save the file as UTF-8 ("CSV UTF-8" in a spreadsheet), or name its true format with format=',
            ) from None

    def lines(self) -> list[str]:
        """Without their ends."""
        return self.text().replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")


def chunks(path: Path, scale: int = 1) -> Iterator[Chunk]:
    """The text of all parts. The first chunk is short, for callers that only want to see how the data starts."""
    size = THRESHOLDS.first_text_chunk_bytes
    for part in part_files(path):
        start = Line(1, None if part is path else part.name)
        with open_bytes(part) as stream:
            while content := stream.read(size):
                content += stream.readline()
                yield Chunk(content, start)
                line_ends = np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))  # faster than bytes.count
                start, size = start.after(int(line_ends)), scale * THRESHOLDS.text_chunk_bytes


def numbered_lines(path: Path) -> Iterator[tuple[Line, str]]:
    """The lines that are not blank."""
    for chunk in chunks(path):
        for offset, text in enumerate(chunk.lines()):
            if text and not text.isspace():
                yield chunk.start.after(offset), text
