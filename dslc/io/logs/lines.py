"""The two kinds of text log. Each turns a row into a line, and tells whether a file is one to add that line to."""

from __future__ import annotations

import json
import math
import re
from codecs import BOM_UTF8
from typing import Any, NamedTuple

from dslc.base.errors import ScriptError
from dslc.io.formats.csv import formulas
from dslc.io.formats.csv.records import records
from dslc.io.formats.csv.table import csv_field
from dslc.io.logs.appending import Row
from dslc.io.parts import Chunk, Line, quoted
from dslc.values import scalars
from dslc.values.scalars import Scalar

_START_ANEW = "log to another name, or add append=FALSE to replace the file"
_LINE_END = re.compile(rb"\r\n?|\n")


class Ending(NamedTuple):
    """How a file goes on: its first `kept` bytes stay, and `joint` comes between them and the new line."""

    kept: int
    joint: bytes = b""
    warning: str | None = None


def _dropping(content: bytes, last: bytes) -> Ending:
    shown = quoted(last.rstrip(b"\0").decode(errors="replace"))
    return Ending(len(content) - len(last), warning=f"its last line was cut short, and is dropped: {shown}")


class JsonLines:
    metadata: dict[str, Any] | None = None

    def heading(self) -> bytes:
        return b""

    def line(self, row: Row) -> bytes:
        """JSON has no NaN or infinity."""
        plain = {name: None if type(each) is float and not math.isfinite(each) else each for name, each in row.items()}
        return f"{json.dumps(plain, ensure_ascii=False)}\n".encode()

    def resume(self, content: bytes) -> Ending:
        whole, _, last = content.removeprefix(BOM_UTF8).rpartition(b"\n")
        first = whole.strip().partition(b"\n")[0]
        if first and not _is_object(first):
            raise ScriptError("it is not JSON Lines: its first line is not an object", _START_ANEW)
        if not last.strip():
            return Ending(len(content))
        if _is_object(last):
            return Ending(len(content), b"\n")
        if not last.startswith((b"{", b"\0")):
            raise ScriptError("it is not JSON Lines: its last line is not an object", _START_ANEW)
        return _dropping(content, last)


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


class Csv:
    def __init__(self, row: Row, sep: str) -> None:
        self._names, self._sep, self._line_end = list(row), sep, "\n"
        kind = "frame" if any(type(each) is str for each in row.values()) else "matrix"
        self.metadata: dict[str, Any] | None = {"data_type": kind, "format": "csv", "header": True, "sep": sep}

    def heading(self) -> bytes:
        return self.line({name: name for name in self._names})

    def line(self, row: Row) -> bytes:
        if row.keys() != set(self._names):
            raise ScriptError(
                f"its columns are {quoted(', '.join(self._names))}, but the row has {quoted(', '.join(row))}",
                f"give NaN for a value that is missing, or {_START_ANEW}",
            )
        text = self._sep.join(self._field(row[name]) for name in self._names) or '""'
        return f"{text}{self._line_end}".encode()

    def _field(self, value: Scalar) -> str:
        if type(value) is str:
            return csv_field(formulas.guarded(value), self._sep)
        return csv_field(str(value).lower() if type(value) is bool else scalars.text(value), self._sep)

    def resume(self, content: bytes) -> Ending:
        """Takes over the file's order of columns, and its kind of line end."""
        written = content.rstrip(b"\0")  # a power cut may leave zeros in place of the last bytes
        text = written.removeprefix(BOM_UTF8)
        if not text.strip():
            return Ending(0, self.heading())
        line_end = _LINE_END.search(text)
        if not line_end and self.heading().startswith(text):
            return Ending(0, self.heading())
        self._line_end = line_end[0].decode() if line_end else "\n"
        last = text[max(text.rfind(b"\n"), text.rfind(b"\r")) + 1 :]
        try:
            rows = self._records(text)
        except ScriptError:
            if not (last and line_end):
                raise
            rows = [*self._records(text.removesuffix(last)), []]  # it ends inside quotes, or inside a character
        header = map(formulas.unguarded, next(filter(None, rows), []))
        self._names = [name if name in self._names else name.strip() for name in header]
        if len(set(self._names)) < len(self._names):
            raise ScriptError("its first line names a column twice, or is not a header", _START_ANEW)
        if not last:
            return Ending(len(written))
        if line_end and (len(rows[-1]) < len(self._names) or last.endswith(self._sep.encode()) or written != content):
            if any("\n" in field for field in rows[-1]):
                raise ScriptError("its last row is cut short", "delete that row")
            return _dropping(written, last)
        # An editor may leave out the last line end, and nothing tells that from a cut in the last field.
        warning = f"its last line has no end, so check that it is whole: {quoted(last.decode())}" if line_end else None
        return Ending(len(written), self._line_end.encode(), warning)

    def _records(self, text: bytes) -> list[list[str]]:
        """At least the first and the last. Only quotes make it necessary to read those between."""
        if b'"' not in text and text.count(b"\n") > 2:
            text = text.lstrip().partition(b"\n")[0] + text[text.rindex(b"\n") :]
        return [fields for _, fields in records(iter([Chunk(text, Line(1, None))]), self._sep, trims=False)]
