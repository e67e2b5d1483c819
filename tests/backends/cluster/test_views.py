"""Patterns, slices, gathers and writes on partitioned matrices."""

import pytest

from tests.backends.cluster.comparing import Cut, OnCluster, assert_same
from tests.lops.test_views import Views


@pytest.mark.parametrize("seed", range(25))
def test_generated_views(cluster, seed):
    views = Views(seed, sides=[6, 8, 12])
    views.check(OnCluster(cluster, views.text()), stored=lambda cells: Cut(cells, 2, 5))


@pytest.mark.parametrize(
    "body",
    [
        "R = X[, i]",
        "R = X; R[i, ] = L",
        "R = X; R[, i] = X[, 1:3] * 2",
        "T = t(X); R = T[i, ]",
        "R = t(X); R[, i] = t(L)",
    ],
)
def test_what_is_picked_or_written_by_a_vector_stays_partitioned(cluster, body):
    X = Views(1, sides=[12]).inputs[0]
    assert assert_same(cluster, f'i = matrix("9 2 9", 3, 1)\n{body}', {"X": Cut(X, 2, 5), "L": X[3:6] + 1})
