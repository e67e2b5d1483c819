"""libsvm: a line "label index:value ..." for each row. The label is the last column, which `cols` does not count."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dslc.base.errors import ScriptError, plural
from dslc.io.cells import Triples, assemble, nonzero_bands
from dslc.io.data import Cells, Description
from dslc.io.numerals import NUMBER_CHARACTERS, numerals
from dslc.io.parts import Chunk, chunks, open_bytes, quoted
from dslc.io.settings import Settings
from dslc.values.matrix import Array, Shape

_NUMBER = r"[-+]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+|(?i:nan|inf(?:inity)?+))"
_LABEL = re.compile(rf"\s*+({_NUMBER})(?:\s++qid:[-+]?+[0-9]++)?+(?!\S)")  # the query of a ranking is no feature
_FEATURES = re.compile(rf"(?:\s++[0-9]{{1,15}}+:{_NUMBER}(?!\S))*+")
_ZERO_BASED = re.compile(rb"(?:#.*\n)*# Column indices are zero-based")  # in the heading that scikit-learn writes


def describe(path: Path, settings: Settings) -> Description:
    return Description("matrix", settings.rows, None if settings.cols is None else settings.cols + 1)


def read(path: Path, settings: Settings) -> Cells:
    labels: list[float] = []
    pieces = []
    first_index = 1
    for chunk in chunks(path):
        if chunk.start.number == 1:
            first_index = 0 if _ZERO_BASED.match(chunk.content) else 1
        lines = list(_checked_lines(chunk, settings))
        if not lines:
            continue
        offsets, label_words, features = zip(*lines, strict=True)
        pairs = np.array(" ".join(features).replace(":", " ").split(), float).reshape(-1, 2)
        rows = np.repeat(np.arange(len(lines)), [each.count(":") for each in features])
        indexes = pairs[:, 0].astype(np.int64)
        cols = indexes - first_index
        is_stray = (cols < 0) | (cols >= (np.inf if settings.cols is None else settings.cols))
        if is_stray.any():
            at = is_stray.argmax()
            line = chunk.start.after(offsets[rows[at]])
            if cols[at] < 0 or settings.cols is None:
                hint = 'indexes count from 1, unless the file starts with "# Column indices are zero-based"'
                raise ScriptError(f"{line} has the index 0", hint)
            raise ScriptError(f"{line} has the index {indexes[at]}, but cols states {plural(settings.cols, 'feature')}")
        pieces.append(Triples(rows + len(labels), cols, pairs[:, 1]))
        labels += map(float, label_words)
    if not labels and settings.rows != 0:
        raise ScriptError("it is empty")
    width = settings.cols
    if width is None:
        width = max((int(piece.cols.max(initial=-1)) + 1 for piece in pieces), default=0)
    pieces.append(Triples(np.arange(len(labels)), np.full(len(labels), width), np.array(labels)))
    return assemble(Shape(len(labels), width + 1), pieces)


def _with_usual_separators(line: str, settings: Settings) -> str:
    return line.replace(settings.index_sep, ":").replace(settings.sep or " ", " ").partition("#")[0]


def _checked_lines(chunk: Chunk, settings: Settings) -> Iterator[tuple[int, str, str]]:
    """For each row its line's offset, its label, and its features with the usual separators."""
    for offset, original in enumerate(chunk.lines()):
        text = _with_usual_separators(original, settings)
        if not text.strip():
            continue
        label = _LABEL.match(text)
        features = label and _FEATURES.match(text, label.end())
        rest = text[features.end() :] if features else text
        if not label or not features or rest.strip():
            wanted = f'of the form "index{settings.index_sep}value"' if label else "a numeric label"
            hint = "sep= and indSep= name other separators than a blank and a colon"
            raise ScriptError(f"{chunk.start.after(offset)}: {quoted(rest.split()[0])} is not {wanted}", hint)
        yield offset, label[1], features[0]


def write(cells: Cells, path: Path, settings: Settings) -> None:
    label_col = cells.shape[1] - 1
    if label_col < 0:
        raise ScriptError("libsvm takes the last column as the label, but the matrix has no columns")
    sep = settings.sep or " "
    if (
        _with_usual_separators(f"1{sep}2{settings.index_sep}{NUMBER_CHARACTERS}", settings)
        != f"1 2:{NUMBER_CHARACTERS}"
    ):
        raise ScriptError(
            f'sep="{sep}" and indSep="{settings.index_sep}" could not be told from the numbers or from each other'
        )
    with open_bytes(path, "wb") as stream:
        for band, listed in nonzero_bands(cells):
            words, is_index, end_of = _words(len(band), listed, label_col)
            stream.write(numerals(words, is_index, (sep, settings.index_sep, "\n"), end_of, "0.0"))


def _words(height: int, listed: Triples, label_col: int) -> tuple[Array, Array, Array]:
    """All numbers of some lines in order, which of them are indexes, and which separator follows each."""
    is_label = listed.cols == label_col
    rows, cols, values = (each[~is_label] for each in listed)
    labels_at = np.arange(height) + 2 * np.searchsorted(rows, np.arange(height))
    indexes_at = rows + 1 + 2 * np.arange(len(rows))
    words = np.zeros(height + 2 * len(rows))
    words[labels_at[listed.rows[is_label]]] = listed.values[is_label]
    words[indexes_at], words[indexes_at + 1] = cols + 1, values
    end_of = np.zeros(len(words), int)
    end_of[indexes_at] = 1
    end_of[labels_at - 1] = 2  # that before the first label wraps round to the last word
    return words, end_of == 1, end_of
