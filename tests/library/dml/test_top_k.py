"""topK, against a full sort."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dslc.base.errors import ScriptError
from tests.library.dml.support import AWKWARD, matrices, results, same
from tests.running import Module

X = np.array([[1, 7, 7, -2, 7], [0, np.nan, np.inf, 0, 0]])


def sorted_columns(row):
    return sorted(range(len(row)), key=lambda at: (0, 0) if math.isnan(row[at]) else (1, -row[at]))


@given(matrices(cols=st.integers(1, 20), cells=AWKWARD), st.data())
def test_it_is_the_start_of_a_stable_sort(cells, data):
    k = data.draw(st.integers(1, cells.shape[1]))
    wanted = np.array([sorted_columns(row)[:k] for row in cells])
    values, columns = results("topK", cells, k)
    same(columns, wanted + 1)
    same(values, np.take_along_axis(cells, wanted, axis=1))


@pytest.mark.usefixtures("gpu", "plan_everything")
@pytest.mark.parametrize("settings", [{}, {"force_gpu": True}, {"precision": "float32"}])
def test_in_a_plan(settings):
    text = "f = function(matrix[double] X) return (matrix[double] V, matrix[double] I) { [V, I] = topK(t(X) + 1, 3) }"
    values, columns = Module(text, **settings).call("f", X.T.copy())
    np.testing.assert_array_equal(values, [[8, 8, 8], [np.nan, np.inf, 1]])
    assert columns.tolist() == [[2, 3, 5], [2, 3, 1]]


def test_sparse_and_empty_matrices():
    same(results("topK", csr_array([[0.0, -1, 0, 2]]), 3)[1], [[4, 1, 3]])
    assert results("topK", np.ones((0, 3)), 2)[0].shape == (0, 2)


def test_check_and_explain_know_its_sizes(dslc):
    script = "[V, I] = topK(rand(rows=300, cols=400), 5)\nprint(sum(V %*% I))"
    assert "300x5" in dslc.script(script, command="check").err
    assert "top_columns" in dslc.script(script.replace("%*%", "*"), command="explain").out


def test_refusals(thresholds):
    for k in (0, 6):
        with pytest.raises(ScriptError, match=f"cannot take the {k} largest of each row of a 2x5"):
            results("topK", X, k)
    thresholds(max_float32_position=4)
    with pytest.raises(ScriptError, match="float32 counts only"):
        Module(precision="float32").call("topK", X, 1)
