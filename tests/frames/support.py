"""Frames from Python lists and back, and strategies for them."""

import math

import numpy as np
from hypothesis import strategies as st

from dslc.values import columns
from dslc.values.frames import DTYPES, Frame
from tests.running import Module

WORDS = st.sampled_from(["oak", "elm", "a b", "é", "1", "01", "x·2", "impute=1", '"'])
CELLS = {
    "STRING": WORDS,
    "FP64": st.floats(allow_nan=False),
    "FP32": st.floats(allow_nan=False, width=32),
    "INT64": st.integers(-(2**63), 2**63 - 1),
    "INT32": st.integers(-(2**31), 2**31 - 1),
    "BOOLEAN": st.booleans(),
}


def column_of(cells, type_):
    return np.array(cells, object if None in cells and type_ not in columns.FLOATS else DTYPES[type_])


def frame_of(**named):
    """Each column's type is that of its first cell that is not None."""
    types = [columns.SCALAR_COLUMN_TYPES[type(next(c for c in cells if c is not None))] for cells in named.values()]
    return Frame(list(map(column_of, named.values(), types)), types, list(named))


def cells_of(frame):
    """A list for each column, with None for every missing cell."""
    return [[None if c is None or c != c else c for c in column.tolist()] for column in frame.columns]


@st.composite
def frames(draw, types=tuple(CELLS), rows=None):
    rows = draw(st.integers(1, 6)) if rows is None else rows
    schema = draw(st.lists(st.sampled_from(types), min_size=1, max_size=3))
    cells = [draw(st.lists(CELLS[type_] | st.none(), min_size=rows, max_size=rows)) for type_ in schema]
    return Frame(list(map(column_of, cells, schema)), schema)


class _WithFrames(Module):
    def _to_script(self, value):
        return value if type(value) is Frame else super()._to_script(value)


def results(name, *arguments, script="", **named):
    return _WithFrames(script).call(name, *arguments, **named)


def call(name, *arguments, **named):
    return results(name, *arguments, **named)[0]


def compute(expression, **variables):
    parameters = ", ".join(f"unknown {name}" for name in variables)
    return call("f", script=f"f = function({parameters}) return (unknown R) {{ {expression} }}", **variables)


def same(found, wanted):
    np.testing.assert_array_equal(found, np.array(wanted, float), strict=True)


NAN = math.nan
