"""A log in a text file. It is made as `write` makes a file, and checked whenever someone else has changed it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any

from dslc.base.errors import ScriptError
from dslc.io import mtd, ownership
from dslc.io.atomic import META, MTD, current_files, format_name, mtd_of, replacing, settle
from dslc.io.formats.csv import formulas
from dslc.io.logs.appending import Row, add, locked
from dslc.io.logs.lines import Csv, JsonLines
from dslc.io.parts import require_room_for_text
from dslc.io.settings import AUTHOR, for_reading

_OUTDATED_KEYS = ("rows", "nnz")  # of a .mtd, by one more row


class _MadeMeanwhile(Exception):
    """By another run, while this one waited for its turn."""


class TextLog:
    def __init__(self, path: Path, format_: str, warn: Callable[[str], None]) -> None:
        self._path, self._format, self._warn = path, format_, warn
        self._left_as: tuple[int, int, int] | None = None  # the stamp of the file after our last row

    def add(self, row: Row, append: bool) -> None:
        if self._path.is_dir():
            raise ScriptError("it is a folder", 'name a file inside it, or add format="tensorboard"')
        if not (append and self._exists()):
            with suppress(_MadeMeanwhile):
                return self._start(row, append)
        settle(self._path)
        data, mtd_path = current_files(self._path)
        with locked(data) as file:
            if _stamp(file) != self._left_as:
                self._resume(file, data, mtd_path, row)
            line = self._lines.line(row)
            if self._format == "csv" and (author := _author_of(row)):
                self._describe(mtd_path, {"author": author})
            add(file, line)
            self._left_as = _stamp(file)
        return None

    def _exists(self) -> bool:
        return current_files(self._path)[0].exists()

    def _start(self, row: Row, append: bool) -> None:
        lines = lines_for(self._path, self._format, row, {})
        with replacing(self._path, MTD if lines.metadata else None) as draft:
            if append and self._exists():
                raise _MadeMeanwhile
            draft.write_bytes(lines.heading() + lines.line(row))
            if lines.metadata:
                _store(lines.metadata | {"author": _author_of(row) or AUTHOR}, mtd_of(draft))
        self._left_as = None

    def _resume(self, file: FileIO, data: Path, mtd_path: Path | None, row: Row) -> None:
        """Changes nothing unless the row fits the file."""
        self._left_as = None
        if (meta := current_files(self._path, META)[1]) and ownership.is_metadata(meta):
            raise ScriptError(f"{meta.name} fixes its number of rows", "log to another name, or delete that file")
        if mtd_path and not ownership.is_metadata(mtd_path):
            raise ScriptError(f"{mtd_path.name} is not its metadata", "rename that file, or log to another name")
        keys = mtd.read(mtd_path)
        self._lines = lines_for(self._path, self._format, row, keys)
        require_room_for_text(data)
        file.seek(0)
        ending = self._lines.resume(file.readall())
        self._lines.line(row)
        if keys.keys() & _OUTDATED_KEYS:
            self._describe(mtd_path, {})
        file.truncate(ending.kept)
        add(file, ending.joint)
        if ending.warning:
            self._warn(ending.warning)

    def _describe(self, mtd_path: Path | None, changes: dict[str, Any]) -> None:
        stored = mtd.read(mtd_path)
        keys = {key: each for key, each in (stored or self._lines.metadata or {}).items() if key not in _OUTDATED_KEYS}
        if keys | changes != stored:
            with replacing(mtd_path or mtd_of(self._path)) as draft:
                _store(keys | changes, draft)


def lines_for(path: Path, format_: str, row: Row, mtd_keys: dict[str, Any]) -> Csv | JsonLines:
    if mtd_keys.get("format", format_) != format_:
        raise ScriptError(f"its .mtd says that its format is {mtd_keys['format']}", "log to another name")
    if format_ == "jsonl":
        return JsonLines()
    return Csv(row, for_reading(format_name(path), mtd_keys, {"format": "csv"}).sep or ",")


def _author_of(row: Row) -> str | None:
    return formulas.author_of([*row, *(each for each in row.values() if type(each) is str)])


def _store(keys: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(keys, indent=4) + "\n", encoding="utf-8")


def _stamp(file: FileIO) -> tuple[int, int, int]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns
