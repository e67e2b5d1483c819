"""Sparse data gives the answers of dense data, and is never made dense."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import csgraph

QUIET = {"verbose": False}
FITS = {
    "lmDS": lambda dml, X, y: dml("lmDS", X, y, icpt=2, reg=1, **QUIET),
    "lmCG": lambda dml, X, y: dml("lmCG", X, y, icpt=1, reg=1, **QUIET),
    "cvlm": lambda dml, X, y: dml("cvlm", X, y, 2, reg=1)[1],
    "glm": lambda dml, X, y: dml("glm", X, y, vpow=1, icpt=1, reg=1, **QUIET),
    "multiLogReg": lambda dml, X, y: dml("multiLogReg", X, y, maxi=2, **QUIET),
    "msvm": lambda dml, X, y: dml("msvm", X, y, intercept=True),
    "naiveBayes": lambda dml, X, y: dml("naiveBayes", X, y, **QUIET)[1],
    "kmeans": lambda dml, X, y: dml("kmeans", X, k=3, runs=1, max_iter=3, seed=1)[0],
    "alsCG": lambda dml, X, y: dml("alsCG", X, rank=2, reg=0.1, maxi=2, **QUIET)[1],
    "pnmf": lambda dml, X, y: dml("pnmf", X, 2, maxi=2, seed=1, **QUIET)[1],
}


def scattered(rng, rows, cols, count):
    positions = rng.integers(rows, size=count), rng.integers(cols, size=count)
    return sparse.csr_array((rng.random(count) + 0.1, positions), shape=(rows, cols))


@pytest.mark.parametrize("name", FITS)
def test_the_format_does_not_matter(dml, rng, thresholds, name):
    thresholds(min_sparse_cells=100_000)
    X, y = scattered(rng, 1500, 120, 4000), rng.integers(1, 4, size=1500)
    assert dml.builtins.session.matrix(X).storage.is_sparse
    assert_allclose(FITS[name](dml, X, y), FITS[name](dml, X.toarray(), y), atol=1e-6)


def test_a_graph_too_large_to_be_dense(dml, rng):
    G = scattered(rng, 200_000, 200_000, 50_000)
    count, groups = csgraph.connected_components(G, connection="weak")
    largest = np.zeros(count)
    np.maximum.at(largest, groups, np.arange(1, 200_001))
    assert_array_equal(dml("components", G, **QUIET).ravel(), largest[groups])
    source = np.diff(G.indptr).argmax()
    assert_allclose(dml("shortestPath", G=G, sourceNode=source + 1).ravel(), csgraph.dijkstra(G, indices=source))


def test_ratings_too_large_to_be_dense(dml, rng):
    X = scattered(rng, 100_000, 100_000, 2000)
    U, V = dml("alsCG", X, rank=2, maxi=2, **QUIET)
    users, items, ratings = sparse.find(X)
    assert np.median(abs((U[users] * V.T[items]).sum(axis=1) - ratings)) < 1e-3
