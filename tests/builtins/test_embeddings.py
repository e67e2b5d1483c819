"""Builtins that turn rows, vertices and words into vectors, and the networks that are trained on such."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats
from scipy.spatial.distance import cdist
from sklearn.manifold import _t_sne, trustworthiness
from sklearn.neighbors import kneighbors_graph

TEXTS = """frame(["The cat, the U.S. cat", "", " 12 Café cat "], rows=3, cols=1)"""


def test_knn_graph(dml, rng):
    X = rng.normal(size=(60, 3))
    assert_array_equal(dml("knnGraph", X + 1e6, 4), kneighbors_graph(X, 4).toarray())


def test_knn_graph_keeps_ties(dml, rng):
    X = rng.integers(3, size=(40, 2))
    D = cdist(X, X) + np.diag([np.inf] * 40)
    assert_array_equal(dml("knnGraph", X / 10, 3), np.sort(D)[:, [2]] >= D)


def test_tsne_descends_the_divergence(dml, rng):
    X = rng.normal(size=(16, 4))
    start, moved = (dml("tSNE", X + 1e6, perplexity=5, lr=1.0, max_iter=steps, seed=1) for steps in (0, 1))
    P = _t_sne._joint_probabilities(cdist(X, X, "sqeuclidean"), 5, 0)
    slopes = _t_sne._kl_divergence(start.ravel(), 4 * P, 1, 16, 2)[1].reshape(16, 2)
    assert_allclose(moved, start - start.mean(axis=0) - slopes / 4, atol=1e-4)


def test_tsne_keeps_neighbours_beside_a_placeholder(dml, wine):
    X = np.c_[stats.zscore(wine[0]), np.ones(len(wine[0]))][::2]
    X[0, 0] = 999999999
    assert trustworthiness(X[1:], dml("tSNE", X, perplexity=10, max_iter=400, seed=1)[1:]) > 0.92


def test_deep_walk_parts_communities(dml):
    graph = linalg.block_diag(*[1 - np.eye(7)] * 3, 0)
    graph[[0, 7], [7, 0]] = 1
    Phi = dml("deepWalk", graph, 2, 8, 10, 10)[:21]
    nearest = np.argsort(cdist(Phi, Phi, "cosine"))[:, :7]
    assert np.mean(nearest // 7 == np.arange(21)[:, None] // 7) > 0.95


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("9, 1, FALSE, FALSE", [[0, 1, 0, 0], [1, 0, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0]]),
        ("4, 2, TRUE, TRUE", [[1, 2, 1, 0], [2, 0, 0.5, 1], [1, 0.5, 0, 0], [0, 1, 0, 0]]),
    ],
)
def test_cooccurrence_matrix(dml, options, expected):
    (C,) = dml.script(f"[C, words] = cooccurrenceMatrix({TEXTS}, {options}); print(toString(words))", ["C"])
    assert C.tolist() == expected
    assert dml.printed.split()[-8:] == ["1", "the", "2", "cat", "3", "us", "4", "café"]


def test_glove_takes_adagrad_steps(dml):
    body = f"""
        words = glove({TEXTS}, 7, 3, 0.75, 0.05, 1.5, 0, 5, 0, 9, 2, TRUE, TRUE)
        G = as.matrix(words[, 2:4])
        X = cooccurrenceMatrix({TEXTS}, 9, 2, TRUE, TRUE)"""
    G, X = dml.script(body, ["G", "X"])
    model = [(dml("rand", rows=4, cols=cols, seed=7 + i) - 0.5) / 3 for i, cols in enumerate([3, 3, 1, 1])]
    squares = [0.1] * 4
    for _ in range(5):
        W, C, w, c = model
        E = np.minimum(X / 1.5, 1) ** 0.75 * (W @ C.T + w + c.T - np.log(X + (X == 0)))
        for i, slopes in enumerate([E @ C, E.T @ W, E.sum(axis=1)[:, None], E.sum(axis=0)[:, None]]):
            squares[i] = squares[i] + slopes**2
            model[i] = model[i] - 0.05 * slopes / np.sqrt(squares[i])
    assert_allclose(G, model[0] + model[1])


def test_autoencoder_descends_its_error(dml, rng):
    X = rng.normal(size=(12, 3))
    Z = np.c_[stats.zscore(X, ddof=1), np.zeros(12)]
    draws = [rng.uniform(-1, 1, size=shape) for shape in [(3, 4), (2, 3), (3, 2), (4, 3)]]
    start = [each for W in draws for each in (W * np.sqrt(6 / sum(W.shape)), np.zeros((len(W), 1)))]

    def forward(model, H=Z):
        return forward(model[2:], np.tanh(H @ model[0].T + model[1].T)) if model else H

    named = {f"W{i + 1}_rand": W for i, W in enumerate(draws)}
    *model, codes = dml("autoencoder_2layer", np.c_[X + 1e6, [0.1] * 12], 3, 2, 1, step=0.12, **named)
    assert_allclose(codes, forward(model[:4]), atol=1e-8)
    for i, before in enumerate(start):
        direction = rng.normal(size=before.shape)
        nudged = forward([*start[:i], before + 1e-20j * direction, *start[i + 1 :]])
        slope = np.sum((nudged - Z) ** 2 / 2).imag * 1e20
        assert np.sum((before - model[i]) * direction) == pytest.approx(0.01 * slope)


def test_sherlock_learns_types_and_predicts_by_its_five_networks(dml, rng):
    X, Y = rng.normal(size=(6, 1588)), np.eye(3)[[0, 1, 2] * 2]
    model = dml("sherlock", X, Y)

    def chances(H, W1, b1, W2, b2, W3, b3):
        return special.softmax(np.maximum(np.maximum(H @ W1 + b1, 0) @ W2 + b2, 0) @ W3 + b3, axis=1)

    kinds = np.r_[223:1183], np.r_[12:212, 1187], np.r_[1188:1588], np.r_[:12, 212:223, 1183:1187]
    votes = np.hstack([chances(X[:, kind], *model[6 * i : 6 * i + 6]) for i, kind in enumerate(kinds)])
    predicted = dml("sherlockPredict", X, *model)
    assert_allclose(predicted, chances(votes, *model[24:]))
    assert_allclose(predicted, Y, atol=0.2)


def test_subnets_train_their_own_weights_and_share_the_rest(dml):
    module = dml.module("""
        step = function(list[unknown] model, list[unknown] mask, matrix[double] features, matrix[double] labels,
            list[unknown] hyperparams) return (list[unknown] model) {
          for (i in 1:length(model))
            model[i] = as.matrix(model[i]) + as.matrix(mask[i]) * sum(features * labels) * as.scalar(hyperparams["lr"])
        }
        total = function(matrix[double] initialParam, list[unknown] allSubnetsParam, list[unknown] allSubnetsMasks)
            return (matrix[double] W) {
          W = as.matrix(allSubnetsParam[1]) + as.matrix(allSubnetsParam[2]) - initialParam
        }
        train = function(list[unknown] model, matrix[double] X) return (list[unknown] model) {
          model = independentSubnetTrain(model, X, X, X, X, "step", "total", 1, 2, 2, 2, list(lr=0.5), FALSE, 2,
            list(2, 3, 4))
        }""")
    shapes = [(2, 2), (3, 4), (4, 6), (6, 2), (2, 1), (1, 4), (1, 6), (1, 2)]
    (model,) = module.call("train", [np.ones(shape) for shape in shapes], np.array([[1.0], [2], [3]]))
    assert [np.unique(W).tolist() for W in model] == [[15], [8], [1, 8], [8], [15], [8], [8], [15]]
    assert (model[2] == 8).sum(axis=0).tolist() == [2] * 6
