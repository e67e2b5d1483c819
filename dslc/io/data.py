"""What files hold, apart from any session."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from dslc.values.frames import Frame
from dslc.values.kinds import SCALAR_TYPES
from dslc.values.lists import ListValue

Cells: TypeAlias = Any  # a matrix: a two-dimensional NumPy array, or a SciPy CSR array
Data: TypeAlias = Any  # Cells, a Frame, a scalar, or a ListValue whose entries are Data


class Description(NamedTuple):
    """A size is None where only reading all of the data would tell. A list has a row per entry."""

    data_type: str  # "matrix", "frame", "scalar" or "list"
    rows: int | None = None
    cols: int | None = None
    value_type: str | None = None  # of a scalar: "double", "int", "boolean" or "string"


_VALUE_TYPES = {float: "double", int: "int", bool: "boolean", str: "string"}


def description_of(data: Data) -> Description:
    if type(data) in SCALAR_TYPES:
        return Description("scalar", value_type=_VALUE_TYPES[type(data)])
    if type(data) is ListValue:
        return Description("list", data.length, 1)
    rows, cols = map(int, data.shape)
    return Description("frame" if type(data) is Frame else "matrix", rows, cols)
