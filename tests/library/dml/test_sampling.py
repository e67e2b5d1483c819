"""Samples and Poisson counts: the bulk algorithms against step-by-step ones, and against SystemDS 3.4.0's numbers."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dslc.ops.generators import JavaRandom, Well1024
from tests.library.dml.support import SEEDS, call, same
from tests.running import Module


def _next_int(random, bound):
    while True:
        draw = random.bits(31)
        if bound & (bound - 1) == 0:
            return draw * bound >> 31
        if draw - draw % bound + bound <= 2**31:
            return draw % bound


@given(SEEDS, st.integers(1, 40), st.integers(0, 3000))
@example(1, 70_000, 70_000)  # bounds this large have some draws rejected
@example(2, 3, 200_000)
def test_sample_is_a_reservoir_then_a_shuffle(seed, size, more):
    random, kept = JavaRandom(seed), list(range(1, size + 1))
    for candidate in range(size + 1, size + more + 1):
        if _next_int(random, candidate) < size:
            kept[_next_int(random, size)] = candidate
    for position in range(size - 1):
        partner = position + _next_int(random, size - position)
        kept[position], kept[partner] = kept[partner], kept[position]
    same(call("sample", size + more, size, False, seed), np.c_[kept])


def test_large_samples_are_those_of_systemds():
    assert call("sample", 3_000_000, 50, False, 11).ravel() @ np.arange(1, 51) == 1988788243
    assert call("sample", 5_000_000_000, 1000, True, -13).sum() == 2484653803992


def test_a_sample_with_no_seed_follows_that_of_the_run():
    first, again, other = (Module(seed=seed).call("sample", 10**12, 50)[0] for seed in (1, 1, 2))
    same(first, again)
    assert len(np.unique([first, other])) == 100
    same(np.sort(call("sample", 9, 9), axis=0), np.c_[1:10])


def test_lanes_continue_the_stream():
    words = np.concatenate(list(islice(Well1024.from_long(-5).batches(), 34)))
    one_by_one = Well1024.from_long(-5)
    assert words.tolist() == [one_by_one.word() for _ in words]


@pytest.mark.parametrize(
    ("mean", "seed", "sparsity", "wanted"),
    [
        (40, 3, 1, [43, 32, 32, 35, 46, 45, 47, 37, 46, 35, 53, 36]),
        (123.5, 4, 1, [110, 139, 120, 119, 135, 127, 115, 122, 117, 122, 136, 118]),
        (4, 4, 0.5, [5, 3, 0, 7, 0, 0, 4, 3, 0, 0, 0, 0]),
    ],
)
def test_poisson_counts_are_those_of_systemds(mean, seed, sparsity, wanted):
    same(call("rand", 1, 12, pdf="poisson", seed=seed, sparsity=sparsity, **{"lambda": mean}), [wanted])


@pytest.mark.parametrize(("rows", "mean", "seed", "total"), [(300, 55.25, 5, 1656591), (1200, 2, 6, 239110)])
def test_many_poisson_counts_add_up_as_in_systemds(rows, mean, seed, total):
    assert call("rand", rows, 100, pdf="poisson", seed=seed, **{"lambda": mean}).sum() == total


def test_poisson_counts_with_no_seed_have_the_right_moments():
    [counts] = Module(seed=1).call("rand", 200, 200, pdf="poisson", sparsity=0.5, **{"lambda": 30})
    drawn = counts[counts != 0]
    assert (drawn.size, drawn.mean(), drawn.var()) == pytest.approx((20_000, 30, 30), rel=0.05)
