import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dslc.base.errors import ScriptError
from dslc.values.formatting import java_format
from dslc.values.lists import list_of
from dslc.values.value_types import HostMatrix

AS_IN_JAVA = [
    ("%04x", 255, "00ff"),
    ("%#06X", 255, "0X00FF"),
    ("%#o", 8, "010"),
    ("%(d", -5, "(5)"),
    ("%(08d", -5, "(000005)"),
    ("%+06d", 42, "+00042"),
    ("%,d", -1234567, "-1,234,567"),
    ("%-6d|", 42, "42    |"),
    ("%(.1f", -2.5, "(2.5)"),
    ("%08.2f", -1.005, "-0001.01"),
    ("%#.0f", 2.0, "2."),
    ("%012.2e", -1234.5, "-0001.23e+03"),
    ("%g", 999999.5, "1.00000e+06"),
    ("%g", 9.9999996, "10.0000"),
    ("%g", 0.0, "0.00000"),
    ("%.0g", 25.0, "3e+01"),
    ("%+f", math.inf, "+Infinity"),
    ("%+f", math.nan, "NaN"),
    ("%(f", -math.inf, "(Infinity)"),
    ("%010f", math.inf, "  Infinity"),
    ("%.2b", True, "tr"),
    ("%1$s %1$S%n", True, "true TRUE\n"),
]


@pytest.mark.parametrize(("template", "value", "text"), AS_IN_JAVA)
def test_formats(template, value, text):
    assert java_format(template, [value]) == text


@pytest.mark.parametrize(
    ("template", "complaint"),
    [("%s %s", "more than the 1 value"), ("%d", "needs an integer"), ("%q", "unknown format")],
)
def test_a_format_that_does_not_fit(template, complaint):
    with pytest.raises(ScriptError, match=complaint):
        java_format(template, [1.5])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 39), st.booleans()), max_size=30))
def test_every_version_of_a_host_matrix_keeps_its_cells(writes):
    versions = [(HostMatrix(np.zeros((40, 2), int)), np.zeros((40, 2), int))]
    for value, (age, row, is_read) in enumerate(writes, 1):
        matrix, wanted = versions[max(-len(versions), -1 - age)]
        if is_read:
            np.testing.assert_array_equal(matrix.cells, wanted)
        wanted = wanted.copy()
        wanted[row] = value
        versions.append((matrix.with_block(slice(row, row + 1), slice(None), value), wanted))
    for matrix, wanted in versions:
        np.testing.assert_array_equal(matrix.cells, wanted)


def test_an_old_version_of_a_host_matrix_does_not_remember_every_later_write():
    first = slice(0, 1)
    old = matrix = HostMatrix(np.zeros((30, 30), int)).with_block(first, first, -1)
    tracemalloc.start()
    try:
        for value in range(2000):
            matrix = matrix.with_block(first, first, value)
        assert tracemalloc.get_traced_memory()[0] < 10 * 8 * 30 * 30
    finally:
        tracemalloc.stop()
    assert (old.cells[0, 0], matrix.cells[0, 0]) == (-1, 1999)


@pytest.mark.parametrize("length", [1, 200])
def test_lists_that_grow_from_one_list_keep_their_own_names(length):
    stem = list_of([0], ["first"])
    for position in range(1, length):
        stem = stem.appended(position, f"n{position}")
    names = ["first", *(f"n{position}" for position in range(1, length))]
    left, right = stem.appended(1.0, "left").appended(2.0), stem.appended(3.0, "right")
    assert (stem.names, left.names, right.names) == (names, [*names, "left", ""], [*names, "right"])
    assert (left.position_of("left"), right.sliced(length, length + 1).names) == (length, ["right"])
    with pytest.raises(ScriptError, match='no entry named "left"'):
        stem.position_of("left")


def test_appending_to_a_named_list_copies_no_names():
    grown = list_of(range(100_000), ["name"] * 100_000).appended(0)
    tracemalloc.start()
    longer = grown.appended(1, "last")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000
    assert longer.position_of("last") == 100_001
