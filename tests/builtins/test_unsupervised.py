"""Clustering, factorisation and graphs against SciPy and brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.cluster import vq
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

examples = settings(max_examples=15)
generators = st.integers(0, 999).map(np.random.default_rng)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_kmeans_on_wine(dml, wine, offset):
    X = stats.zscore(wine[0])
    C, labels = dml("kmeans", X + offset, k=3, seed=1)
    tries = (vq.kmeans2(X, 3, iter=30, minit="++", seed=seed)[0] for seed in range(10))
    best = min((vq.vq(X, centroids)[1] ** 2).sum() for centroids in tries)
    assert ((X + offset - C[labels.ravel().astype(int) - 1]) ** 2).sum() == pytest.approx(best, rel=1e-3)


def test_kmeans_with_more_centroids_than_distinct_rows(dml):
    C, labels = dml("kmeans", [1, 1, 1, 5, 5], k=3, runs=2, seed=1)
    assert_array_equal(C[labels.ravel().astype(int) - 1].ravel(), [1, 1, 1, 5, 5])


@pytest.mark.parametrize("data", ["wine", "cars", "digits"])
def test_pca_spans_the_leading_singular_vectors(dml, request, data):
    X = request.getfixturevalue(data)[0][:150]
    scores, components, centre, spread = dml("pca", X, K=3, scale=False)
    assert_allclose(
        abs(np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:3] @ components), np.eye(3), atol=1e-8
    )
    assert_allclose(dml("pcaTransform", X, components, centre, spread), scores, atol=1e-8)


def test_distances_far_from_the_origin(dml, rng):
    X = rng.normal(size=(9, 3)) + 1e8
    assert_allclose(dml("dist", X), cdist(X, X), rtol=1e-9)


@examples
@given(generators, st.integers(1, 6))
def test_dbscan(dml, rng, min_points):
    X = rng.integers(9, size=(30, 2))
    close = cdist(X, X) <= 1
    core = close.sum(axis=1) >= min_points
    groups = csgraph.connected_components(close & core & core[:, None])[1]
    clustered = (close & core).any(axis=1)
    groups = np.where(clustered, groups[(close & core).argmax(axis=1)], -1)
    labels, model = dml("dbscan", X, 1, min_points)
    assert labels.ravel().tolist() == [0 if g < 0 else np.flatnonzero(groups == g).max() + 1 for g in groups]
    near_a_cluster = (cdist(X + 0.5, X[clustered]) <= 1).any(axis=1)
    assert_array_equal(dml("dbscanApply", X + 0.5, model, 1)[1].ravel(), near_a_cluster)


@pytest.mark.parametrize(("name", "options"), [("alsDS", {}), ("alsCG", {"regType": "wL2"}), ("alsCG", {})])
def test_als_ends_on_exact_ridge_regressions(dml, rng, name, options):
    X = rng.integers(1, 6, size=(12, 9)) * (rng.random((12, 9)) < 0.6)
    X[3], X[:, 2] = 0, 0
    U, V = dml(name, X, rank=3, reg=0.1, maxi=4, check=True, **options)
    rated = X != 0
    penalty = 0.1 * (rated.sum(axis=0) if name == "alsDS" or options else 1)
    assert_allclose(U.T @ (rated * (X - U @ V)), V * penalty, atol=1e-5)
    assert not U[3].any()


def test_pnmf_matches_the_margins_and_keeps_improving(dml, rng):
    X = rng.poisson(2, size=(8, 6))
    early, late = (np.matmul(*dml("pnmf", X, 2, maxi=steps, seed=1)) for steps in (2, 30))
    assert_allclose(late.sum(axis=1), X.sum(axis=1), rtol=1e-6)
    assert stats.poisson.logpmf(X, late).sum() > stats.poisson.logpmf(X, early).sum()


@examples
@given(generators, st.integers(1, 25))
def test_graphs(dml, rng, n):
    G = rng.exponential(size=(n, n)) * (rng.random((n, n)) < 1.5 / n)
    groups = csgraph.connected_components(G, connection="weak")[1]
    assert dml("components", G, verbose=False).ravel().tolist() == [
        np.flatnonzero(groups == g).max() + 1 for g in groups
    ]
    assert_allclose(dml("shortestPath", G=G, sourceNode=1).ravel(), csgraph.dijkstra(G, indices=0), rtol=1e-14)


def test_a_huge_edge_does_not_blur_the_short_ones(dml):
    G = np.zeros((5, 5))
    G[[0, 0, 1, 2, 0], [1, 2, 3, 3, 4]] = 1, 1, 1, 2, 1e18
    assert dml("shortestPath", G=G, sourceNode=1).ravel().tolist() == [0, 1, 1, 2, 1e18]
    assert dml("shortestPath", G=G, sourceNode=1, maxi=1).ravel().tolist() == [0, 1, 1, np.inf, 1e18]


def test_a_long_path_needs_few_rounds(dml, rng):
    order, G = rng.permutation(200), np.zeros((200, 200))
    G[order[1:], order[:-1]] = 1
    assert (dml("components", G, maxi=15, verbose=False) == 200).all()
