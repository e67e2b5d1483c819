"""Cell ops on shifted matrices give the same when they are computed in blocks."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.running import Module


@pytest.fixture(autouse=True)
def everything_is_large(thresholds):
    thresholds(small_cells=0, unplanned_cells=0, min_shifted_cells=0)


def function(seed):
    pick = Random(seed).choice

    def shifted():
        M, k = pick("AAB"), pick([1, 1, 2])
        return pick(
            [
                f"rbind({M}[{k + 1}:12, ], {M}[1:{k}, ])",
                f"rbind(matrix(0, {k}, 9), {M}[1:{12 - k}, ])",
                f"rbind({M}[12, ] * 2, {M}[2:11, ], colSums({M}))",
                f"cbind({M}[, {k + 1}:9], {M}[, 1:{k}])",
                f"cbind(rowMeans({M}), {M}[, 1:8])",
                f"roll({M}, {pick([k, -k, 6, 12])})",
                f"t(roll(t({M}), {pick([k, -k])}))",
                f"rbind({M}[2:12, 3], {M}[1, 1])",
            ]
        )

    def term(depth):
        if not depth:
            return pick([shifted(), shifted(), shifted(), "A", "B", "A[1, ]", "B[, 2]", "0.5"])
        left, right = term(depth - 1), term(pick([0, depth - 1]))
        return pick([f"({left} + {right})", f"({left} * {right})", f"max({left}, tanh({right}))", f"({left} - 2)"])

    ending = pick(["A", "A * sum(C)", "A %*% t(B) %*% B", "t(t(C) + 1)", "A + rowSums(C ^ 2)"])
    return f"""f = function(matrix[double] A, matrix[double] B) return (matrix[double] A, matrix[double] B) {{
        for (turn in 1:2) {{ C = B + {term(2)}; B = tanh(B + {term(1)} * {pick(["C", "1"])}); A = tanh(C + {ending}) }}
    }}"""


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from("CF"), st.sampled_from([False, False, False, True]))
def test_blocks_agree_with_eager(seed, order, warm):
    inputs = [np.array(each, order=order) for each in np.random.default_rng(seed).normal(size=(2, 12, 9))]
    expected = Module(function(seed), eager=True).call("f", *inputs)
    assert_allclose(Module(function(seed), warm=warm).call("f", *inputs), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("use", "is_split"), [("Y = X + S; print(sum(Y)); print(max(Y))", True), ("print(sum(X + S))", False)]
)
def test_a_join_is_left_out_only_if_its_result_is_stored_anyway(dslc, use, is_split):
    script = f"X = rand(rows=12, cols=9, seed=1); print(max(X)); S = cbind(X[, 2:9], X[, 1]); {use}"
    outcome = dslc.script(script, "--explain")
    plans = outcome.out + outcome.err
    assert ("split_at_shifts" in plans, "join_columns" in plans) == (is_split, not is_split)
