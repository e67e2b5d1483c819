"""Decides which records of a CSV file are rows, and refuses what could be read in more than one way."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from dslc.base.errors import ScriptError, plural
from dslc.base.thresholds import THRESHOLDS
from dslc.io.fields import typed_column
from dslc.io.formats.csv import formulas, hints
from dslc.io.formats.csv.records import records
from dslc.io.parts import Chunk, Line, quoted
from dslc.io.settings import Settings
from dslc.values.matrix import Array
from dslc.values.scalars import double_text, parse_number

_BATCH_FIELDS = 1 << 17
_COLUMN_STATISTICS = ("#Meta·MV", "#Meta·ND")  # lines that SystemDS adds to the frames of transformencode
_TOTALS_LABEL = re.compile(r"(grand )?totals?:?", re.I)


class Batch(NamedTuple):
    fields: list[str]  # row by row
    lines: list[int]  # the line on which each row starts
    part: str | None


class Table:
    """The state of one reading: the width and names that the first line gave, and the rows so far."""

    def __init__(self, settings: Settings, has_guards: bool = False) -> None:
        self.settings = settings
        self.has_guards = has_guards  # against formulas
        self.sep = settings.sep or ","
        self.width = 0
        self.names: list[str] | None = None
        self.rows = 0
        self.first_line = Line(1, None)
        self.common_words: dict[str, str] = {}  # so that equal texts are one object, also across chunks
        self._first_fields: list[str] = []
        self._last_row: tuple[Line, list[str]] | None = None
        self._blank_line: Line | None = None  # in a single column, the first one since the last row
        self.trims = settings.data_type != "frame" or not settings.verbatim
        # A call or a .mtd that speaks of empty fields or of the size settles what rows and columns of them mean.
        states_fill = settings.fill is not None or settings.default is not None or "" in settings.na_strings
        self.takes_empty_rows = states_fill or settings.rows is not None
        self._takes_empty_columns = states_fill or settings.cols is not None or settings.schema is not None
        self._empty_columns: list[int] = []  # those that may be stray separators, and have had no value so far

    @property
    def needs_every_field(self) -> bool:
        """Whether a doubt about the rows so far is still open, so that no line may bypass `batches`."""
        return bool(self._empty_columns or self._blank_line)

    @property
    def empty_number(self) -> float | None:
        """What an empty field of a matrix stands for, or None if there must be none."""
        if "" in self.settings.na_strings:
            return math.nan
        return None if self.settings.fill is False else self.settings.default or self.settings.empty_field

    def frame_column(self, words: list[str], type_: str) -> Array:
        if self.has_guards:
            words = list(map(formulas.unguarded, words))
        if self.settings.default and self.settings.fill is not False:
            words = [word or double_text(self.settings.default) for word in words]
        return typed_column(words, type_, self.settings.na_strings)

    def is_worth_arrow(self, chunk: Chunk) -> bool:
        return self.width > 0 and len(chunk.content) >= THRESHOLDS.arrow_parsing_bytes and len(self.sep.encode()) == 1

    def may_start_odd_row(self, fields: list[str]) -> bool:
        """Whether a line with one of these first fields has to go through `batches`."""
        empty = [""] * (not self.takes_empty_rows or self.width == 1)
        if not {*empty, *_COLUMN_STATISTICS, *(self.names or ())[:1]}.isdisjoint(fields):
            return True
        return any(_TOTALS_LABEL.fullmatch(field) for field in fields if len(field) <= len("grand totals:"))

    def count_plain_rows(self, count: int) -> None:
        """For rows that bypassed `batches`."""
        self.rows += count
        self._last_row = None

    def batches(self, chunks: Iterable[Chunk]) -> Iterator[Batch]:
        """The rows of consecutive chunks, which begin with a whole row."""
        for part, of_part in groupby(chunks, lambda chunk: chunk.start.part):
            batch = Batch([], [], part)
            for number, fields in records(of_part, self.sep, self.trims):
                is_usual = len(fields) == self.width and any(fields) and fields != self.names and not self._blank_line
                if is_usual or self._admit(Line(number, part), fields):
                    batch.fields.extend(fields or [""])
                    batch.lines.append(number)
                    self.rows += 1
                    if len(batch.fields) >= _BATCH_FIELDS:
                        yield self._surveyed(batch)
                        batch = Batch([], [], part)
            if batch.lines:
                yield self._surveyed(batch)

    def _admit(self, line: Line, fields: list[str]) -> bool:
        """Whether a record that is not an ordinary row is a row all the same."""
        if fields in ([], [""]):
            return self._admit_blank(line, is_quoted=bool(fields))
        if fields[0] in _COLUMN_STATISTICS:
            return False
        if not self.width:
            self._start(line, fields)
            if self.settings.header:
                return False
        if len(fields) != self.width:
            raise self._ragged(line, fields)
        if self._blank_line:
            raise ScriptError(
                f"{self._blank_line} is blank, which in a single column may be an empty field or no row at all",
                "delete the line, or state rows= to read it as an empty field",
            )
        if fields == self.names and not self.settings.verbatim:
            if line.number == 1:
                return False  # each part has the header
            if self.width > 1 and self.settings.data_type == "frame" and self.settings.rows is None:
                raise ScriptError(f"{line} repeats the header", "delete the line, or state rows= to read it as data")
        if not any(fields) and not self.takes_empty_rows:
            hint = "delete the line, or add fill=TRUE to read it as a row of empty fields"
            if self.rows <= 1 and self._first_fields[0] and not any(self._first_fields[1:]):
                hint = f"if {self.first_line}, {quoted(self._first_fields[0])}, is a title, delete it; then {hint}"
            raise ScriptError(f"{line} has only empty fields", hint)
        return True

    def _admit_blank(self, line: Line, is_quoted: bool) -> bool:
        if not self.width and self.settings.cols == 1 and not self.settings.header:
            self._start(line, [""])
        if self.width != 1:
            return False
        if self.settings.rows is not None:
            return self.rows < self.settings.rows
        if is_quoted and self.takes_empty_rows:
            return True
        self._blank_line = self._blank_line or line
        return False

    def _start(self, line: Line, fields: list[str]) -> None:
        self.width, self.first_line, self._first_fields = len(fields), line, fields
        if self.settings.header:
            self.names = fields
        # Only the first and the last name may be empty: pandas leaves out one, and a stray separator adds the other.
        has_gaps = not all(fields[1:-1]) or (self.width == 2 and not fields[1])
        if has_gaps and self.settings.header and self.settings.data_type == "frame" and not self._takes_empty_columns:
            raise ScriptError(
                f"{line} should name every column, but it is {quoted(self.sep.join(fields))}",
                "if it is a title, delete the lines above the header; to accept unnamed columns, add fill=TRUE",
            )
        if not self._takes_empty_columns:
            suspects = range(self.width) if self.sep == " " else (0, self.width - 1)
            self._empty_columns = [col for col in suspects if not fields[col]]

    def _surveyed(self, batch: Batch) -> Batch:
        """Notes what `finish` has to know of the batch."""
        self._last_row = Line(batch.lines[-1], batch.part), batch.fields[-self.width :]
        self._empty_columns = [col for col in self._empty_columns if not any(batch.fields[col :: self.width])]
        is_first_batch = self.rows == len(batch.lines)
        if is_first_batch and self.width == 1 and self.settings.sep is None and self.settings.cols is None:
            self._require_one_column([*self._first_fields, *batch.fields])
        return batch

    def _require_one_column(self, lines: list[str]) -> None:
        for other in hints.USUAL_SEPARATORS:
            if other != self.sep and all(other in text for text in lines):
                raise ScriptError(
                    f"{self.first_line} is the one field {quoted(lines[0])}, and every line has {quoted(other)}",
                    f'add sep={quoted(other)}, or sep="," if it is a single column',
                )

    def finish(self) -> None:
        """The checks that need all rows."""
        if not self.width and self.settings.rows != 0 and self.settings.cols != 0:
            raise ScriptError("it is empty")
        if self._last_row and self.settings.data_type == "frame" and not self.takes_empty_rows:
            line, fields = self._last_row
            if _TOTALS_LABEL.fullmatch(fields[0]) and not all(fields):
                raise ScriptError(
                    f"{line} looks like a spreadsheet's row of totals: {quoted(self.sep.join(fields))}",
                    "delete the line, or add fill=TRUE to read it as data",
                )
        if self._empty_columns and self.rows:
            raise ScriptError(
                f"field {self._empty_columns[0] + 1} of {self.width} is empty on every line",
                f"remove the extra {quoted(self.sep)} from each line, or add fill=TRUE to keep the empty column",
            )

    def _ragged(self, line: Line, fields: list[str]) -> ScriptError:
        hint = hints.other_separator(self._first_fields, self.sep)
        if self.width == 1 and self.rows <= 1 and len(fields) > 1 and not hint:
            hint = f"if {self.first_line}, {quoted(self._first_fields[0])}, is a title or a comment, delete it"
        elif self._first_fields[0].startswith(("sep=", "#")):
            hint = f"delete {self.first_line}, {quoted(self.sep.join(self._first_fields))}, which is not data"
        elif len(fields) > self.width and not hint:
            hint = f"a field with {quoted(self.sep)} in it needs quotes, and a number needs a decimal point"
        return ScriptError(
            f"{line} has {plural(len(fields), 'field')}, but {self.first_line} has {self.width}: "
            f"{quoted(self.sep.join(fields))}",
            hint,
        )

    def bad_field(self, batch: Batch, index: int, problem: str, hint: str | None = None) -> ScriptError:
        """The error for `batch.fields[index]`."""
        row, col = divmod(index, self.width)
        line, field = Line(batch.lines[row], batch.part), batch.fields[index]
        name = f" ({self.names[col][:40]})" if self.names and self.names[col] else ""
        is_first_row = self.rows == len(batch.lines) and row == 0
        is_all_text = is_first_row and all(parse_number(each) is None for each in batch.fields[: self.width])
        hint = hint or hints.for_field(field, is_all_text, self.settings)
        return ScriptError(f"{line}, field {col + 1}{name}: {quoted(field)} {problem}", hint)


def csv_field(text: str, sep: str) -> str:
    """Quoted, if it would not otherwise be read back as it is."""
    if text != text.strip() or any(mark in text for mark in (*sep, '"', "\n", "\r", "\ufeff")):
        return '"' + text.replace('"', '""') + '"'
    return text
