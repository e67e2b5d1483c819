"""Sorting, selecting, tabulating and scanning, against plain Python and NumPy."""

import math
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import issparse

from dslc.ops import structure, tables
from tests.library.dml.support import AWKWARD, SEEDS, SIDES, call, close, columns, matrices, same


@given(matrices(cells=AWKWARD))
def test_row_index_is_the_last_extreme_that_is_not_nan(cells):
    for name, sign in (("rowIndexMax", 1), ("rowIndexMin", -1)):
        ranked = [[(sign * x, at) for at, x in enumerate(row, 1) if not math.isnan(x)] for row in cells]
        same(call(name, cells), [[max(row, default=(0, 1))[1]] for row in ranked])


@given(matrices(cells=AWKWARD), st.booleans(), st.data())
def test_order_is_stable_with_nan_largest(cells, decreasing, data):
    keys = data.draw(st.lists(st.integers(0, cells.shape[1] - 1), min_size=1, max_size=3))
    ranks = np.nan_to_num(cells, nan=99, posinf=9, neginf=-9)
    wanted = sorted(range(len(cells)), key=lambda row: list(ranks[row, keys]), reverse=decreasing)
    by = np.array([keys]) + 1.0
    same(call("order", cells, by, decreasing), cells[wanted])
    same(call("order", cells, by, decreasing, index__return=True), np.c_[wanted] + 1)


@given(matrices(cells=st.sampled_from([0.0, 0.0, 0.0, 2.0, np.nan])))
def test_remove_empty_keeps_lines_with_any_non_zero(cells):
    kept = cells[[any(x != 0 for x in row) for row in cells]]
    same(call("removeEmpty", cells, "rows", empty__return=False), kept)
    same(call("removeEmpty", cells.T, "cols"), kept.T if len(kept) else np.zeros((cells.shape[1], 1)))


@given(matrices(cells=AWKWARD))
def test_distinct_values_count_nan_once(cells):
    rows = [np.unique(row) for row in cells]
    padded = np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])
    same(call("unique", cells, dir="r"), padded)
    same(call("unique", cells.T, dir="c"), padded.T)
    same(call("rowCountDistinct", cells), [[len(row)] for row in rows])
    assert call("countDistinct", cells) == len(call("unique", cells)) == len(set(map(str, cells.ravel() + 0.0)))


@given(matrices(cells=AWKWARD), AWKWARD)
def test_replace_and_contains_agree_on_what_matches(cells, pattern):
    matches = np.isnan(cells) if math.isnan(pattern) else cells == pattern
    same(call("replace", cells, pattern, 7.5), np.where(matches, 7.5, cells))
    assert call("contains", cells, pattern) == matches.any()


@given(SEEDS, st.sampled_from([4, 900]), st.booleans())
def test_table_adds_up_weights_whether_dense_or_sparse(seed, side, sized):
    random = np.random.default_rng(seed)
    a, b = random.integers(1, side + 1, (2, 30, 1))
    weights = random.integers(-2, 3, (30, 1))
    wanted = np.zeros((side, side))
    np.add.at(wanted, (a - 1, b - 1), weights)
    size = (side - 1, side // 2) if sized else ()
    height, width = size or (a.max(), b.max())
    same(call("table", a + 0.5, b, weights, *size), wanted[:height, :width])


def test_table_drops_pairs_with_nan():
    same(call("table", np.array([[1, np.nan, 2]]), np.array([[2, 5, np.nan]])), [[0, 1]])


def test_large_tables_and_diagonals_are_never_dense():
    positions = np.arange(1.0, 300_001).reshape(-1, 1)
    one_hot = tables.contingency.kernel(np, positions, positions, 1.0, None, None)
    diagonal = structure.diagonal_matrix.kernel(np, positions)
    assert issparse(one_hot) and one_hot.nnz == 300_000
    same(diagonal.diagonal(), positions.ravel())


@given(matrices(rows=st.integers(0, 6)), st.integers(-9, 9))
def test_moves_and_scans_match_numpy(cells, shift):
    same(call("rev", cells), cells[::-1])
    same(call("roll", cells, shift), np.roll(cells, shift, axis=0))
    same(call("lower.tri", cells, values=True), np.tril(cells, -1))
    same(call("upper.tri", cells, diag=True), np.triu(np.ones(cells.shape)))
    same(call("rowcumsum", cells), cells.cumsum(axis=1))
    for name, step in (("cumsum", np.add), ("cumprod", np.multiply), ("cummin", np.minimum), ("cummax", np.maximum)):
        same(call(name, cells), np.reshape(list(accumulate(cells, step)), cells.shape))


@given(matrices(SIDES, st.just(2)))
def test_cumsumprod_is_the_recurrence(pairs):
    wanted = list(accumulate(pairs, lambda z, pair: pair[0] + pair[1] * z, initial=0.0))[1:]
    close(call("cumsumprod", pairs), np.c_[wanted])


@given(columns(), columns())
def test_diag_and_outer_of_columns(left, right):
    same(call("diag", call("diag", left)), left)
    assert call("trace", call("diag", left)) == left.sum()
    same(call("outer", left, right.T, "<="), left <= right.T)
    same(call("ppred", left, 0, "!="), left != 0)


@pytest.mark.parametrize(
    ("name", "combine"),
    [
        ("And", int.__and__),
        ("Or", int.__or__),
        ("Xor", int.__xor__),
        ("ShiftL", int.__lshift__),
        ("ShiftR", int.__rshift__),
    ],
)
@given(st.integers(-(2**40), 2**40), st.integers(0, 20))
def test_bit_operations_agree_on_ints_doubles_and_cells(name, combine, a, b):
    wanted = combine(a, b)
    assert repr(call(f"bitw{name}", a, b)) == repr(wanted)
    assert repr(call(f"bitw{name}", float(a), b + 0.5)) == repr(float(wanted))
    same(call(f"bitw{name}", np.array([[a, np.nan]]), b), [[wanted, np.nan]])
