"""Lines of numbers between blanks, as the text and MatrixMarket formats list their cells."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, NoReturn

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.thresholds import THRESHOLDS
from dslc.io.cells import Triples, nonzero_bands
from dslc.io.data import Cells
from dslc.io.numerals import numerals
from dslc.io.parts import Chunk, Line, chunks, quoted
from dslc.values.matrix import Array, Shape

_PERCENTAGE = re.compile(r"^[^%\n]*[^%\s]%", re.MULTILINE)  # 50% must not be read as 50 and a comment


class Listing(NamedTuple):
    """The numbers on some lines, a row for each line that is neither blank nor a comment."""

    numbers: Array
    chunk: Chunk
    skipped: int  # of its first lines

    @property
    def lines(self) -> list[str]:
        return self.chunk.lines()[self.skipped :]

    def refuse(self, row: int, problem: str, hint: str | None = None) -> NoReturn:
        offset, text = [each for each in enumerate(self.lines, self.skipped) if _is_data(each[1])][row]
        raise ScriptError(f"{self.chunk.start.after(offset)}: {quoted(text)} {problem}", hint)


def _is_data(text: str) -> bool:
    return text.lstrip()[:1] not in ("", "%")


def listings(path: Path, fields: str, after: Line | None = None) -> Iterator[Listing]:
    """The numbers of all lines, or of those that follow the line `after`. `fields` names what a line holds."""
    width = len(fields.split())
    for chunk in chunks(path):
        skipped = max(after.number - chunk.start.number + 1, 0) if after and chunk.start.part == after.part else 0
        listing = Listing(_plain_numbers(chunk, skipped, width), chunk, skipped)
        if listing.numbers is not None:
            yield listing
        elif any(map(_is_data, lines := listing.lines)):
            if (numbers := _parse(lines, width)) is None:
                _refuse_first_fault(listing, fields)
            yield listing._replace(numbers=numbers)


def _plain_numbers(chunk: Chunk, skipped: int, width: int) -> Array | None:
    """By Arrow, for a large chunk in which single blanks part the numbers."""
    if len(chunk.content) < THRESHOLDS.arrow_parsing_bytes:
        return None
    from dslc.io.formats.csv.plain import numbers_between_blanks

    return numbers_between_blanks(chunk.content, skipped, width)


def _parse(lines: list[str], width: int) -> Array | None:
    if "%" in (text := "\n".join(lines)) and _PERCENTAGE.search(text):
        return None
    try:
        numbers = np.loadtxt(lines, comments="%", ndmin=2)
    except ValueError:
        return None
    return numbers if numbers.shape[1] == width else None


def _refuse_first_fault(listing: Listing, fields: str) -> NoReturn:
    data = list(filter(_is_data, listing.lines))
    row = next(row for row, text in enumerate(data) if _parse([text], len(fields.split())) is None)
    hint = 'if this is a table with separators, add format="csv"' if set(data[row]) & set(",;") else None
    listing.refuse(row, f'is not of the form "{fields}"', hint)


def listed_cells(listing: Listing, shape: Shape) -> Triples:
    """The cells of lines "row col value". Lines without a value stand for ones."""
    numbers = listing.numbers
    positions = numbers[:, :2]
    is_cell = numbers.any(axis=1)  # "0 0 0" stands in a file that lists nothing
    fits = ((positions >= 1) & (positions <= shape) & (positions == np.floor(positions))).all(axis=1)
    if (is_stray := is_cell & ~fits).any():
        row = int(is_stray.argmax())
        hint = "rows and columns count from 1" if (positions[row] == 0).any() else None
        listing.refuse(row, f"names no cell of a {shape} matrix", hint)
    rows, cols = (positions[is_cell, axis].astype(np.int64) - 1 for axis in (0, 1))
    return Triples(rows, cols, numbers[is_cell, 2] if numbers.shape[1] > 2 else np.ones(len(rows)))


def write_cells(cells: Cells, stream: BinaryIO) -> None:
    for band, (rows, cols, values) in nonzero_bands(cells):
        lines = np.column_stack([rows + band.start + 1, cols + 1, values])
        stream.write(numerals(lines, np.array([True, True, False]), (" ", "\n"), np.array([0, 0, 1])))
