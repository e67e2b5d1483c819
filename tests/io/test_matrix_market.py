"""MatrixMarket agrees with SciPy, both ways."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmread, mmwrite

from dslc.io.store import load, save
from dslc.io.typed import store as typed
from tests.io.contents import plain, plain_typed

pytestmark = pytest.mark.usefixtures("dslc")

BANNER = "%%MatrixMarket matrix "


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "cells",
    [np.zeros((2, 2)), np.zeros((2, 3)), np.array([[1, 0, 2]], "u4"), [[0, -2], [2, 0]], [[np.nan, -np.inf, 1e-300]]],
)
def test_each_reads_what_the_other_wrote(cells, storage):
    mmwrite("theirs.mtx", storage(cells))
    save(storage(cells).astype(float), "ours.mtx", {})
    assert plain(load("theirs.mtx", {})) == plain(mmread("ours.mtx")) == plain(np.array(cells))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("real general\n2 2 5\n1 1 2\n2 1 1\n1 1 2\n2 1 -1\n1 1 .5\n", [[4.5, 0], [0, 0]]),
        ("pattern general\n1 2 2\n1 1\n1 1\n", [[2, 0]]),
        ("real symmetric\n2 2 4\n1 1 3\n2 1 1\n2 1 5\n1 1 1\n", [[4, 6], [6, 0]]),
        ("integer skew-symmetric\n2 2 2\n2 1 1\n2 1 1\n", [[0, -2], [2, 0]]),
        ("real hermitian\n2 2 1\n2 1 1\n", [[0, 1], [1, 0]]),
    ],
)
def test_repeated_entries_add_up_and_mirror(content, rows):
    Path("x.mtx").write_text(f"{BANNER}coordinate {content}")
    assert plain(load("x.mtx", {})) == rows


def test_the_line_that_systemds_writes_for_no_cells():
    Path("x.mtx").write_text(BANNER + "coordinate real general\n1 2 0\n0 0 0\n")
    assert plain(load("x.mtx", {})) == [[0, 0]]


def test_unsigned_integers_keep_their_type():
    mmwrite("x.mtx", np.array([[1, 2]], "u8"))
    assert plain_typed(typed.load("x.mtx", False)) == ("ui64", [[1, 2]])


@pytest.mark.parametrize("ending", ["\n", "\r\n", " \n", "\n\n"])
def test_a_large_listing_reads_as_a_small_one(dslc, thresholds, ending):
    lines = ["%%MatrixMarket matrix coordinate real general", "% a b c", "3 2 3", "1 1 0.5", "2 2 -1e3", "3 1 NaN"]
    Path("a.mtx").write_bytes(ending.join([*lines, ""]).encode())
    Path("b.mtx").write_bytes("\n".join([*lines[:-1], "4 1 7", ""]).encode())
    expected = dslc.prints('print(read("a.mtx"))')
    thresholds(arrow_parsing_bytes=0)
    assert dslc.prints('print(read("a.mtx"))') == expected
    assert 'line 6: "4 1 7" names no cell' in dslc.script('print(read("b.mtx"))').err
