"""Joins and groups, against their definitions as loops."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dslc.base.errors import ScriptError
from dslc.frames import relations

NUMBERS = {
    "int64": [-1, 0, 2, 2**62, 2**62 + 1],
    "uint64": [0, 2, 2**62 + 1, 2**64 - 1],
    "uint8": [0, 2, 255],
}
FLOATS = {"float64": [-1.0, -0.0, 0.0, 2.0, 2.5, math.nan], "float32": [2.5, math.inf, math.nan], "int8": [-1, 0, 2]}
TEXTS = {"object": ["", "a", "a\0", "B", "é"]}


def columns(family, **sizes):
    return st.sampled_from(list(family)).flatmap(
        lambda dtype: st.lists(st.sampled_from(family[dtype]), **sizes).map(lambda cells: np.array(cells, dtype))
    )


@given(st.one_of(st.tuples(columns(family), columns(family)) for family in (NUMBERS, FLOATS, TEXTS)))
def test_joins(keys):
    left, right = (key.tolist() for key in keys)
    pairs = [(i, j) for i, mine in enumerate(left) for j, theirs in enumerate(right) if mine == theirs]
    assert list(zip(*relations.equal_pairs(*keys, 2), strict=True)) == pairs
    matched = sorted({i for i, _ in pairs})
    assert relations.matched_rows(*keys).tolist() == matched

    rows, sums = relations.matched_sums(*keys, np.arange(len(right)) + 2**54)
    assert rows.tolist() == [i for i in matched if left.index(left[i]) == i]
    assert sums.tolist() == [sum(j + 2**54 for i, j in pairs if i == row) for row in rows]


@given(st.lists(columns(NUMBERS | FLOATS | TEXTS, min_size=6, max_size=6), min_size=1, max_size=3))
def test_grouping(keys):
    rows = list(zip(*([(1, 0) if cell != cell else (0, cell) for cell in key.tolist()] for key in keys), strict=True))
    group, first = relations.groups(keys)
    distinct = sorted(set(rows))
    assert group.tolist() == list(map(distinct.index, rows))
    assert first.tolist() == list(map(rows.index, distinct))


def test_a_result_that_cannot_fit_is_refused_before_it_is_made():
    with pytest.raises(ScriptError, match="not enough memory for a result of 1000000000000 rows"):
        relations.equal_pairs(np.zeros(10**6), np.zeros(10**6), 2)
