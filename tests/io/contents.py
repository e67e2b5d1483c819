"""Data as plain Python values, which compare equal when NaN meets NaN."""

import pytest

from dslc.base.errors import ScriptError
from dslc.io.store import load
from dslc.io.typed.data import Grid
from dslc.values.frames import Frame
from dslc.values.lists import ListValue
from dslc.values.value_types import value_type_of


def _cells(values):
    return ["NaN" if value != value else value for value in values.tolist()]


def plain(data):
    if isinstance(data, ListValue):
        return {"entries": [plain(entry) for entry in data.entries], "names": data.names and list(data.names)}
    if isinstance(data, Frame):
        return {"columns": list(map(_cells, data.columns)), "names": data.names, "schema": data.schema}
    if hasattr(data, "shape"):
        return [_cells(row) for row in (data.toarray() if hasattr(data, "toarray") else data)]
    return type(data), repr(data)


def refusal(name, **options):
    """The message and hint with which reading fails."""
    with pytest.raises(ScriptError) as caught:
        load(name, options)
    assert name in caught.value.message
    return f"{caught.value.message}; {caught.value.hint}"


def plain_typed(data):
    """A matrix as its value type and rows, and a frame as a value type and cells for each label."""
    if isinstance(data, Grid):
        assert hasattr(data.cells, "toarray") or data.cells.dtype == data.value_type.dtype
        return data.value_type.word, plain(data.cells)
    labelled = zip(data.labels, data.columns, strict=True)
    return {label: (value_type_of(column).word, _cells(column)) for label, column in labelled}
