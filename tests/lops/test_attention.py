"""Attention in row tiles, which leave out what a mask hides, against the eager run."""

import random
import tracemalloc

import numpy as np
import pytest

from dslc.backends.cpu import row_tiles
from tests.running import Module

TEXT = """
weigh = function(matrix[double] Q, matrix[double] K) return (matrix[double] P) {{
  scores = einsum("t (h d), s (h d) -> (h t) s", Q, K, h={heads}) / 2
  query = repeat(seq(1, nrow(Q)), "t 1 -> (h t) 1", h={heads})
  key = t(seq(1, nrow(K)))
  scores = {masked}
  odds = exp(scores - rowMaxs(scores))
  P = odds / rowSums(odds)
}}
loss = function(list[unknown] QKV, matrix[double] D) return (double total, matrix[double] out) {{
  P = weigh(as.matrix(QKV[1]), as.matrix(QKV[2]))
  out = einsum("(h t) s, s (h d) -> t (h d)", P, as.matrix(QKV[3]), h={heads})
  total = sum(out * D)
}}
by_grad = function(matrix[double] Q, matrix[double] K, matrix[double] V, matrix[double] D) return (list[unknown] all) {{
  [total, gradients, out] = grad("loss", list(Q, K, V), D)
  all = append(gradients, out)
}}
by_hand = function(matrix[double] Q, matrix[double] K, matrix[double] V, matrix[double] D) return (list[unknown] all) {{
  P = weigh(Q, K)
  dP = einsum("t (h d), s (h d) -> (h t) s", D, V, h={heads})
  dS = P * (dP - rowSums(dP * P))
  all = list(einsum("(h t) s, s (h d) -> t (h d)", dS, K, h={heads}), rowSums(P ^ 2), sum(P),
             einsum("(h t) s, t (h d) -> s (h d)", dS, Q, h={heads}))
}}
"""
CAUSAL = 'ifelse(outer(query, key, ">="), scores, -1 / 0)'
MASKS = [
    CAUSAL,
    'ifelse(outer(query, key, "<"), -1e9, scores)',
    'ifelse(outer(query, key, ">"), scores, -1 / 0)',  # the first row sees nothing
    'ifelse(outer(query, key, "<="), scores, -1 / 0)',
    'ifelse(outer(query, key, ">="), scores, 0)',  # what is hidden still has a weight
    'ifelse(abs(outer(query, key, "-")) < 9, scores, -1 / 0)',
    'ifelse(outer(query * 0 + 64, key, ">="), scores, -1 / 0)',
    'scores + ifelse(outer(query, key, ">="), 0, -1 / 0)',
    "scores",
]


@pytest.fixture
def skipped(monkeypatch):
    """For each compiled group, what it may leave out."""
    found, skipping_in = [], row_tiles.skipping_in
    monkeypatch.setattr(row_tiles, "skipping_in", lambda lop: found.append(skipping_in(lop)) or found[-1])
    return found


def check(function, masked, heads, steps, features, spoil=lambda arrays: None, **settings):
    arrays = list(np.random.default_rng(steps).normal(size=(4, steps, heads * features)))
    spoil(arrays)
    text, tolerance = TEXT.format(heads=heads, masked=masked), 2e-3 if settings.get("precision") else 1e-9
    module, (wanted,) = Module(text, **settings), Module(text, eager=True).call(function, *arrays)
    for _ in range(2):
        for ours, theirs in zip(*module.call(function, *arrays), wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("seed", range(36))
def test_any_mask(tile_everything, compile_everything, seed):
    pick = random.Random(seed)
    settings = {"threads": pick.choice([1, 2])} | ({"precision": "float32"} if seed % 4 == 0 else {})
    sizes = pick.choice([1, 3]), pick.choice([65, 128, 150]), pick.choice([5, 16])
    check(pick.choice(["by_grad", "by_hand"]), MASKS[seed % len(MASKS)], *sizes, **settings)


@pytest.mark.parametrize("function", ["by_grad", "by_hand"])
@pytest.mark.parametrize("array", range(4))
@pytest.mark.parametrize(("row", "value"), [(149, np.nan), (3, np.nan), (100, np.inf)])
def test_a_hidden_nan_spreads_as_it_does_eagerly(
    tile_everything, compile_everything, skipped, function, array, row, value
):
    check(function, CAUSAL, 2, 150, 16, lambda arrays: arrays[array][row].fill(value))
    assert any(skipped)


def peak_of_a_step(arrays):
    module = Module(TEXT.format(heads=1, masked=CAUSAL), precision="float32", threads=2)
    tracemalloc.start()
    try:
        (results,) = module.call("by_grad", *arrays)
        return results, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_large_sums_get_no_more_copies_as_the_tokens_grow():
    arrays = np.random.default_rng(1).normal(size=(4, 32768, 32))
    (_, short), (results, long) = peak_of_a_step(arrays[:, :16384]), peak_of_a_step(arrays)
    # Each query's weights add up to 1, so the values' gradients add up to the upstream ones.
    np.testing.assert_allclose(results[2].sum(axis=0, dtype=float), arrays[3].sum(axis=0), atol=0.01)
    assert long < 2.1 * short


def test_a_long_sequence_takes_linear_memory_and_leaves_out_the_future(skipped):
    arrays = np.random.default_rng(1).normal(size=(4, 4096, 16))
    results, peak = peak_of_a_step(arrays)
    np.testing.assert_allclose(results[3][0], arrays[2][0], rtol=1e-6)  # the first step sees only itself
    assert peak < 4096 * 4096 * 4 / 2
    assert skipped and all(skipped)
