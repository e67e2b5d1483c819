"""From a name in a script to the log behind it."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dslc.base.errors import ScriptError
from dslc.io.access import failing_as, local_path
from dslc.io.atomic import format_name
from dslc.io.logs.appending import Row
from dslc.io.logs.events import EventLog
from dslc.io.logs.text_files import TextLog, lines_for
from dslc.io.parts import plain_suffix
from dslc.io.streams import is_stream, send

FORMATS = ("csv", "jsonl", "tensorboard")
_EXTENSIONS = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def log_row(
    row: Row, name: str, format_: str | None, append: bool, logs: dict[Any, Any], note: Callable[[str], None]
) -> None:
    """`logs` keeps what the run knows of each log that it has added to."""
    with failing_as(f"cannot log to {name}"):
        path = local_path(name).absolute()
        format_ = _format_of(format_name(path), format_)
        if (key := (path, format_)) not in logs:
            if format_ == "tensorboard":
                logs[key] = EventLog(path)
            elif is_stream(path):
                logs[key] = _StreamLog(path, format_, row)
            else:
                logs[key] = TextLog(path, format_, lambda text: note(f"dslc: warning: {name}: {text}"))
        logs[key].add(row, append)


def _format_of(path: Path, stated: str | None) -> str:
    if plain_suffix(path) != path.suffix.lower():
        raise ScriptError("a log is not written compressed", f"leave {path.suffix} out of the name")
    if format_ := stated or _EXTENSIONS.get(path.suffix.lower()):
        return format_
    raise ScriptError("its name tells no format", 'end it with .csv or .jsonl, or add format="tensorboard"')


class _StreamLog:
    """A pipe or a device gets the header once, and no metadata."""

    def __init__(self, path: Path, format_: str, row: Row) -> None:
        self._path, self._lines = path, lines_for(path, format_, row, {})
        self._heading = self._lines.heading()

    def add(self, row: Row, append: bool) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (draft := Path(folder, "row")).write_bytes(self._heading + self._lines.line(row))
            send(draft, self._path)
        self._heading = b""
