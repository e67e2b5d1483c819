"""Classic machine learning, by its specialists."""

from __future__ import annotations

from functools import partial

import numpy as np
from data import (
    ROUNDS,
    Results,
    Rounds,
    uniform,
)


def tree_data(rows: int) -> tuple[np.ndarray, np.ndarray]:
    u = uniform(rows, 21, 1)
    return u[:, :20].copy(), np.sin(6 * u[:, 0]) + 4 * u[:, 1] * u[:, 2] + u[:, 3] - u[:, 4] + u[:, 20]


def random_forest() -> Rounds:
    import lightgbm

    x, y = tree_data(120_000)
    x, y = np.floor(32 * x) + 1, y > 1.5

    def grow(seed: int) -> Results:
        settings = {
            "boosting": "rf",
            "objective": "binary",
            "bagging_freq": 1,
            "bagging_fraction": 0.5,
            "seed": seed,
            "feature_fraction_bynode": 0.25,
            "max_depth": 9,
            "num_leaves": 512,
            "verbose": -1,
        }
        forest = lightgbm.train(settings, lightgbm.Dataset(x[:100_000], y[:100_000]), 8)
        return [np.mean((np.asarray(forest.predict(x[100_000:])) > 0.5) == y[100_000:])]

    for number in ROUNDS:
        yield partial(grow, number)


def boosted_trees() -> Rounds:
    import lightgbm

    x, y = tree_data(50_000)

    def boost(penalty: float) -> Results:
        settings = {"learning_rate": 0.3, "max_depth": 5, "num_leaves": 32, "lambda_l2": penalty, "verbose": -1}
        trees = lightgbm.train(settings, lightgbm.Dataset(x[:30_000], y[:30_000]), 10)
        return [np.sqrt(np.mean((trees.predict(x[30_000:]) - y[30_000:]) ** 2))]

    for number in ROUNDS:
        yield partial(boost, number)


def knn_predict() -> Rounds:
    from sklearn.neighbors import KNeighborsRegressor

    x = uniform(50_000, 32, 1)
    y = x[:, :4].sum(1)
    for number in ROUNDS:
        queries = uniform(2000, 32, 1 + number)
        yield lambda: [KNeighborsRegressor(5).fit(x, y).predict(queries).sum()]


def dbscan_points() -> Rounds:
    from sklearn.cluster import DBSCAN

    def cluster(x: np.ndarray) -> Results:
        members = DBSCAN(0.008, min_samples=5).fit_predict(x)
        return members.max() + 1, (members < 0).sum()

    for number in ROUNDS:
        yield partial(cluster, uniform(30_000, 2, number))


def glm_poisson() -> Rounds:
    from sklearn.linear_model import PoissonRegressor

    x = uniform(200_000, 50, 1)
    rate = np.exp(1 + x @ (0.6 * uniform(50, 1, 2)[:, 0] - 0.3))

    def fit(y: np.ndarray) -> Results:
        model = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(x, y)
        eta = x @ model.coef_ + model.intercept_
        return [(y * eta - np.exp(eta)).sum()]

    for number in ROUNDS:
        yield partial(fit, np.floor(2 * rate * uniform(200_000, 1, 2 + number)[:, 0]))


def sparse_logreg() -> Rounds:
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    n, d = 100_000, 20_000
    words = (d * uniform(30 * n, 1, 1)[:, 0] ** 3).astype(np.int32)
    x = sparse.csr_array((np.ones(30 * n), (np.arange(30 * n, dtype=np.int32) // 30, words)), (n, d))
    margin = x @ (uniform(d, 1, 2)[:, 0] - 0.5)

    def fit(yes: np.ndarray) -> Results:
        w = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-5).fit(x, yes).coef_[0]
        return [np.log1p(np.exp((1 - 2 * yes) * (x @ w))).sum() + w @ w / 2]

    for number in ROUNDS:
        yield partial(fit, uniform(n, 1, 2 + number)[:, 0] < 1 / (1 + np.exp(-margin)))
