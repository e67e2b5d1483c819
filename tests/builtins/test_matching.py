"""Recommendations and stable matchings, against a search of all candidates."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def test_als_topk_predict(dml):
    rated, L, R = [[0, 0, 0, 1], [1, 1, 0, 1]], [[1], [2]], [[1, 3, 2, 4]]
    items, ratings = dml("alsTopkPredict", [2, 1], rated, L, R, 3)
    assert items.tolist() == [[3, 0, 0], [2, 3, 1]]
    assert_allclose(ratings, [[4, 0, 0], [3, 2, 1]])


def best_stable(likes, scores, seats):
    """Each proposer's acceptor, or -1. Both sides refuse a partner whom they give 0."""
    proposers, acceptors = likes.shape
    stable = []
    for choice in itertools.product(range(-1, acceptors), repeat=proposers):
        paired = np.array(choice)[:, None] == range(acceptors)
        held = (likes * paired).sum(axis=1)
        weakest = np.where(paired.sum(axis=0) < seats, 0, np.where(paired, scores.T, np.inf).min(axis=0))
        blocked = (likes > held[:, None]) & (weakest < scores.T)
        if (paired.sum(axis=0) <= seats).all() and (likes * scores.T)[paired].all() and not blocked.any():
            stable.append((held.sum(), choice))
    return np.array(max(stable)[1])


def shuffled(rng, rows, cols):
    return rng.permuted(np.tile(np.arange(1, cols + 1), (rows, 1)), axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_stable_marriage(dml, seed):
    likes, scores = np.split(shuffled(np.random.default_rng(seed), 8, 4), 2)
    expected = (best_stable(likes, scores, 1) == np.arange(4)[:, None]) * scores
    assert_array_equal(dml("stableMarriage", likes, scores, False), expected)
    assert_array_equal(dml("stableMarriage", np.argsort(-likes) + 1, np.argsort(-scores) + 1), expected)


@pytest.mark.parametrize("seats", [[2, 1, 1], [0, 3, 1], [1, 2, 999999999]])
def test_hospital_residency_match(dml, rng, seats):
    likes, scores = shuffled(rng, 5, 3) - 1, shuffled(rng, 3, 5) - 1
    paired = best_stable(likes, scores, seats)[:, None] == range(3)
    residents, hospitals = dml("hospitalResidencyMatch", (np.argsort(-likes) + 1) * [1, 1, 0], scores, seats)
    assert_array_equal(residents, paired * (3 - likes))
    assert_array_equal(hospitals, paired.T * scores)
