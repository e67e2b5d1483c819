"""Splits the text of a CSV file into records, with no regard to what they hold."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain

from dslc.base.errors import ScriptError
from dslc.base.process_state import SharedSetting
from dslc.io.formats.csv import hints
from dslc.io.parts import Chunk, Line

_STAND_IN = "\x1f"  # for a separator of several characters, which the csv module does not take
_LONGEST_FIELD = 2**31 - 1

_field_limit: SharedSetting[int, int] = SharedSetting(
    csv.field_size_limit, csv.field_size_limit, lambda _, wishes: max(wishes)
)


def records(chunks: Iterator[Chunk], sep: str, trims: bool) -> Iterator[tuple[int, list[str]]]:
    """The first line's number and the fields of each record, in consecutive chunks of one file."""
    first = next(chunks)
    lines: Iterable[str] = chain.from_iterable(io.StringIO(each.text(), newline="") for each in chain([first], chunks))
    is_long = len(sep) > 1
    if is_long:
        lines = (line.replace(sep, _STAND_IN) for line in lines)
    reader = csv.reader(lines, delimiter=_STAND_IN if is_long else sep, skipinitialspace=sep != " ", strict=True)
    number = first.start.number
    try:
        with _field_limit.held(_LONGEST_FIELD):
            for fields in reader:
                if is_long:
                    fields = [field.replace(_STAND_IN, sep) for field in fields]
                yield number, list(map(str.strip, fields)) if trims else fields
                number = first.start.number + reader.line_num
    except csv.Error as error:
        is_open = "end of data" in str(error)
        problem = "a quote is never closed" if is_open else "text or a blank follows a closing quote"
        hint = hints.other_separator(first.lines()[:1], sep) or 'a quote inside a quoted field is written twice, as ""'
        raise ScriptError(f"{Line(number, first.start.part)}: {problem}", hint) from None
