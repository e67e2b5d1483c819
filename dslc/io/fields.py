"""The columns of frames, to and from the fields of text files."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dslc.base.errors import ScriptError, plural
from dslc.io.numerals import double_words
from dslc.io.settings import Settings
from dslc.values import columns
from dslc.values.frames import DTYPES, Frame
from dslc.values.matrix import Array

# How R, spreadsheets and databases write a missing number. In a column of text these are text.
MISSING_NUMBERS = ("NA", "N/A", "#N/A", "null", "NULL")


def schema_for(settings: Settings, cols: int) -> tuple[str, ...]:
    if settings.schema and len(settings.schema) != cols:
        stated = plural(len(settings.schema), "type")
        hint = "give one type for each column; a separator at the end of a line makes one more column"
        raise ScriptError(f"the schema has {stated}, but the data has {plural(cols, 'column')}", hint)
    return settings.schema or ("STRING",) * cols


def typed_column(words: Sequence[str | None], type_: str, missing: Sequence[str] = ()) -> Array:
    """Raises `columns.CellError` for a word that is not of the type."""
    gaps = dict.fromkeys(("", *missing, *(MISSING_NUMBERS if type_ != "STRING" else ())))
    return columns.convert(columns.objects(map(gaps.get, words, words)), "STRING", type_)


def stacked(pieces: Sequence[Sequence[Array]], schema: Sequence[str], names: Sequence[str] | None) -> Frame:
    """The frame whose rows are those of each piece in turn. A piece has an array for every column."""
    empty = [np.empty(0, DTYPES[type_]) for type_ in schema]
    return Frame([np.concatenate(column) for column in zip(empty, *pieces, strict=True)], schema, names)


def column_words(column: Array, type_: str) -> list[str]:
    """The cells as SystemDS writes them. A missing one is empty."""
    if type_ == "FP64":
        return ["" if word == "NaN" else word for word in double_words(column)]
    words = [word or "" for word in columns.texts(column, type_).tolist()]
    return list(map(str.lower, words)) if type_ == "BOOLEAN" else words
