"""Tables, graphs, numerics and loops."""

from __future__ import annotations

import math
import os
from functools import partial

import numpy as np
from data import (
    ROUNDS,
    Results,
    Rounds,
    uniform,
)


def encode_csv() -> Rounds:
    import pyarrow as pa
    from pyarrow import csv
    from scipy import sparse

    n = 1_000_000
    u = uniform(n, 6, 1)

    def words(picks: np.ndarray, stem: str, count: int) -> pa.Array:
        return pa.array([f"{stem}{i + 1.0}" for i in range(count)]).take((picks * count).astype(int))

    columns = {
        "city": words(u[:, 0], "city", 1000),
        "colour": words(u[:, 1], "colour", 8),
        "item": words(u[:, 2], "item", 20_000),
        "age": np.floor(18 + 62 * u[:, 3]),
        "income": pa.array(np.floor(100_000 * u[:, 4]), mask=u[:, 5] < 0.05),
    }
    csv.write_csv(pa.table(columns), "sales.csv", csv.WriteOptions(quoting_style="none"))

    def encode() -> Results:
        sales = csv.read_csv("sales.csv")
        city, colour, item = (
            sales[name].combine_chunks().dictionary_encode().indices.to_numpy() for name in ("city", "colour", "item")
        )
        age, income = sales["age"].to_numpy(), sales["income"].to_numpy()
        bins = np.maximum(np.ceil((age - age.min()) / np.ptp(age) * 10), 1)
        income = np.where(np.isnan(income), np.nanmean(income), income)
        cities, ones = city.max() + 1, np.ones(n)
        rest = cities + colour.max() + 1
        places = np.column_stack([city, cities + colour, *(np.full(n, rest + k, np.int32) for k in range(3))])
        cells = np.column_stack([ones, ones, item + 1, bins, income])
        x = sparse.csr_array((cells.ravel(), places.ravel(), np.arange(0, 5 * n + 1, 5, dtype=np.int32)), (n, rest + 3))
        return x.shape[1], *x.sum(0)[[0, 1008, 1009, 1010]]

    for _ in ROUNDS:
        yield encode


def group_stats() -> Rounds:
    n = 3_000_000
    u = uniform(n, 3, 1)
    shop, day = (10_000 * u[:, 0]).astype(int), (365 * u[:, 1]).astype(int)

    def summarise(amount: np.ndarray) -> Results:
        ranked = np.column_stack([amount, shop + 1, day + 1]).take(np.argsort(-amount), 0)
        percentiles = np.sort(amount)[np.ceil(np.arange(1, 128) / 128 * n).astype(int) - 1]
        counts = np.bincount(shop)
        means = np.bincount(shop, amount) / counts
        spreads = np.bincount(shop, (amount - means[shop]) ** 2) / (counts - 1)
        highs = np.full(len(counts), -np.inf)
        np.maximum.at(highs, shop, amount)
        visits = np.bincount(shop * 365 + day)
        distinct = len(np.unique(np.floor(amount * 1e6)))
        return (
            ranked[:, 1] * ranked[:, 0] @ np.arange(1.0, n + 1),
            percentiles.sum(),
            means.sum(),
            spreads.sum(),
            highs.sum(),
            visits @ visits,
            distinct,
        )

    for number in ROUNDS:
        yield partial(summarise, u[:, 2] ** number + np.arange(1, n + 1) / 1e15)


def page_rank() -> Rounds:
    from scipy import sparse

    n = 500_000
    source = (n * uniform(5_000_000, 1, 1)[:, 0]).astype(np.int32)
    target = (n * uniform(5_000_000, 1, 2)[:, 0] ** 2).astype(np.int32)

    def rank(alpha: float) -> Results:
        moves = sparse.csr_array((1 / np.bincount(source)[source], (target, source)), (n, n))
        ranks = np.full(n, 1 / n)
        for _ in range(20):
            ranks = alpha * (moves @ ranks) + (1 - alpha) / n * ranks.sum()
        return ranks @ ranks, ranks.max()

    for number in ROUNDS:
        yield partial(rank, 0.8 + number / 50)


def graph_components() -> Rounds:
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    n = 2_000_000
    ends = tuple((n * uniform(5_000_000, 1, seed)[:, 0]).astype(np.int32) for seed in (1, 2))
    graph = sparse.csr_array((np.ones(5_000_000), ends), (n, n))

    def label() -> Results:
        count, members = connected_components(graph, directed=False)
        return count, np.bincount(members).max()

    for _ in ROUNDS:
        yield label


def factorise() -> Rounds:
    from scipy import linalg

    x, y = uniform(2000, 400, 1) - 0.5, uniform(2000, 10, 2)
    kernel = x @ x.T

    def decompose(number: int) -> Results:
        a = kernel + number * np.eye(2000)
        lower = linalg.cholesky(a.T, lower=True, check_finite=False)
        weights = linalg.cho_solve((lower, True), y, check_finite=False)
        values, vectors = linalg.eigh(a[:800, :800], driver="evd")
        u, s, vt = linalg.svd(x * number, full_matrices=False)
        return (
            np.log(lower.diagonal()).sum(),
            (weights**2).sum(),
            values[-1],
            abs(vectors[:, -1]).sum(),
            s.sum(),
            abs(u[:, 0]).sum(),
            abs(vt[0]).sum(),
        )

    for number in ROUNDS:
        yield partial(decompose, number)


def heat_stencil() -> Rounds:
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def diffuse(u: np.ndarray, out: np.ndarray) -> None:
        for i in numba.prange(1, len(u) - 1):
            above, row, below, new = u[i - 1], u[i], u[i + 1], out[i]
            for j in range(len(row) - 2):
                new[j + 1] = row[j + 1] + 0.2 * (above[j + 1] + below[j + 1] + row[j] + row[j + 2] - 4 * row[j + 1])

    grid = uniform(1000, 1000, 1)
    spare = grid.copy()

    def simulate() -> Results:
        for _ in range(150):
            diffuse(grid, spare)
            diffuse(spare, grid)
        return [((grid - 0.5) ** 2).sum()]

    for _ in ROUNDS:
        yield simulate


def wave_stencil() -> Rounds:
    from numba import njit, prange

    @njit(parallel=True)
    def advance(u: np.ndarray, new: np.ndarray, v: np.ndarray) -> None:
        for _ in range(100):
            for i in prange(1, len(u) - 1):
                for j in range(1, len(u) - 1):
                    sides = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                    corners = u[i - 1, j - 1] + u[i - 1, j + 1] + u[i + 1, j - 1] + u[i + 1, j + 1]
                    v[i - 1, j - 1] += 0.02 * (4 * sides + corners - 20 * u[i, j])
                    new[i, j] = u[i, j] + v[i - 1, j - 1]
            u, new = new, u

    u, v = uniform(1500, 1500, 1), np.zeros((1498, 1498))
    new = u.copy()
    for _ in ROUNDS:
        yield lambda: (advance(u, new, v), ((u - 0.5) ** 2).sum())[1:]


def ring_diffusion() -> Rounds:
    from numba import njit, prange

    @njit(parallel=True)
    def advance(u: np.ndarray, new: np.ndarray) -> None:
        n, m = u.shape
        for _ in range(500):
            for i in prange(n):
                above, row, below = u[i - 1 if i else n - 1], u[i], u[i + 1 if i < n - 1 else 0]
                for j in range(m):
                    around, own = below[j] + above[j] + row[j + 1 if j < m - 1 else 0] + row[j - 1], row[j]
                    new[i, j] = own + 0.1 * (around - 4 * own) + 0.05 * own * (1 - own) * (own - 0.5)
            u, new = new, u

    u = uniform(400, 300, 1)
    for _ in ROUNDS:
        yield lambda: (advance(u, np.empty_like(u)), (u**2).sum())[1:]


def option_tree() -> Rounds:
    import numba

    @numba.njit
    def value(rate: float, n: int) -> float:
        up, growth = math.exp(0.2 / math.sqrt(n)), math.exp(rate / n)
        rise = (growth - 1 / up) / (up - 1 / up) / growth
        fall, price = 1 / growth - rise, 100 * up ** np.arange(-n, n + 1.0, 2)
        worth = np.maximum(100 - price, 1e-9)
        for step in range(n, 0, -1):
            for j in range(step):
                price[j] *= up
                worth[j] = max(fall * worth[j] + rise * worth[j + 1], 100 - price[j])
        return worth[0]

    for number in ROUNDS:
        yield lambda: [value(0.01 * number, 20_000)]


def nbody() -> Rounds:
    import numba

    @numba.njit(parallel=True, fastmath=True, error_model="numpy")
    def kick(p: np.ndarray, v: np.ndarray, mass: np.ndarray) -> None:
        for i in numba.prange(len(mass)):
            ax = ay = az = 0.0
            for j in range(len(mass)):
                dx, dy, dz = p[0, i] - p[0, j], p[1, i] - p[1, j], p[2, i] - p[2, j]
                square = dx * dx + dy * dy + dz * dz + 0.01
                pull = mass[j] / (square * math.sqrt(square))
                ax += pull * dx
                ay += pull * dy
                az += pull * dz
            v[0, i] -= 0.002 * ax
            v[1, i] -= 0.002 * ay
            v[2, i] -= 0.002 * az

    places, speeds, mass = uniform(2000, 3, 1).T.copy(), np.zeros((3, 2000)), uniform(2000, 1, 2)[:, 0] / 2000

    def simulate() -> Results:
        for _ in range(30):
            kick(places, speeds, mass)
            places[:] += 0.002 * speeds
        return (speeds**2).sum(), (places**2).sum()

    for _ in ROUNDS:
        yield simulate


def monte_carlo() -> Rounds:
    from concurrent.futures import ThreadPoolExecutor

    def payoffs(rng: np.random.Generator) -> tuple[float, float]:
        steps = rng.normal((0.05 - 0.2**2 / 2) / 250, 0.2 / math.sqrt(250), (1000, 250))
        prices = 100 * np.exp(steps.cumsum(1))
        return np.maximum(prices.mean(1) - 100, 0).mean(), (prices.max(1) - prices[:, -1]).mean()

    def price(seed: int) -> Results:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return np.mean(list(pool.map(payoffs, np.random.default_rng(seed).spawn(100))), 0)

    for number in ROUNDS:
        yield partial(price, number)


def knapsack() -> Rounds:
    import numba

    @numba.njit
    def pack(items: np.ndarray, capacity: int) -> float:
        best = np.zeros(capacity + 1)
        for i in range(len(items)):
            weight, worth = int(items[i, 0]), items[i, 1]
            for room in range(capacity, weight - 1, -1):
                with_item = best[room - weight] + worth
                if with_item > best[room]:
                    best[room] = with_item
        return best[capacity]

    for number in ROUNDS:
        items = np.floor(1000 * uniform(2000, 2, number)) + 1
        yield lambda: [pack(items, 100_000)]


def rbind_growth() -> Rounds:
    def sample(moves: np.ndarray, chances: np.ndarray) -> Results:
        x, energy, history = np.zeros(8), 0.0, []
        for move, chance in zip(moves, chances, strict=False):
            proposal = x + move
            proposed = proposal @ proposal / 2
            if chance < math.exp(energy - proposed):
                x, energy = proposal, proposed
                history.append(x)
        return len(history), (np.array(history) ** 2).sum()

    for number in ROUNDS:
        yield partial(sample, uniform(25_000, 8, number) - 0.5, uniform(25_000, 1, 10 + number)[:, 0])


def string_report() -> Rounds:
    def report(orders: np.ndarray) -> Results:
        return [
            len(
                "".join(
                    f"order {i}: shop {shop}, {amount}{' (large)' if amount > 900 else ''}\n"
                    for i, (shop, amount) in enumerate(orders.astype(int).tolist(), 1)
                )
            )
        ]

    for number in ROUNDS:
        yield partial(report, np.floor(1000 * uniform(20_000, 2, number)))
