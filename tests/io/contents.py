"""Data as plain Python values, which compare equal when NaN meets NaN."""

import pytest

from dslc.base.errors import ScriptError
from dslc.io.store import load
from dslc.values.frames import Frame
from dslc.values.lists import ListValue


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
