"""The data that cases share. Each input has `n` rows or words, but for the masks and the vocabulary."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from scipy import signal, sparse

_WORDS = np.array(["".join(letters) for letters in product("bdgklmnprs", "aeiou", "fhjtv", ["a", "el", "ion", "ust"])])


@cache
def made(name: str, n: int) -> Any:
    value = INPUTS[name](np.random.default_rng(crc32(name.encode())), n)
    if isinstance(value, np.ndarray):
        value.flags.writeable = False  # so that a session takes it without a copy
    return value


def _sparse_rows(rng: np.random.Generator, rows: int, cols: int, per_row: int) -> Any:
    places = np.arange(rows, dtype=np.int32).repeat(per_row), rng.integers(0, cols, rows * per_row, np.int32)
    return sparse.csr_array((rng.uniform(1, 5, rows * per_row), places), (rows, cols))


def _words(rng: np.random.Generator, *shape: int) -> Any:
    """A few are common and most are rare."""
    return _WORDS[(len(_WORDS) * rng.random(shape) ** 4).astype(int)]


def _frame(rng: np.random.Generator, n: int) -> pd.DataFrame:
    texts = {"city": _words(rng, n), "person": np.strings.add("Id ", rng.integers(0, n, n).astype(str))}
    return pd.DataFrame(texts | {"amount": rng.uniform(0, 1000, n).round(2), "visits": rng.integers(0, 50, n)})


def _classes(n: int, count: int) -> Any:
    """Of about equal size, by `y`."""
    y = made("y", n)
    return np.digitize(y, np.quantile(y[:1000], np.arange(1, count) / count)) + 1


INPUTS: dict[str, Callable[[np.random.Generator, int], Any]] = {
    "n": lambda rng, n: n,
    # Tables of ten columns.
    "X": lambda rng, n: rng.random((n, 10)),
    "Z": lambda rng, n: rng.random((n, 10)),
    "gappy": lambda rng, n: np.where(rng.random((n, 10)) < 0.05, np.nan, made("X", n)),
    "codes": lambda rng, n: np.floor(made("X", n) * 10) + 1,
    "zeros": lambda rng, n: np.zeros((1, 10)),
    "ones": lambda rng, n: np.ones((1, 10)),
    # Targets that depend on X.
    "y": lambda rng, n: made("X", n) @ np.linspace(0, 2, 10) + rng.random(n),
    "labels": lambda rng, n: _classes(n, 5),
    "binary": lambda rng, n: _classes(n, 2),
    "lopsided": lambda rng, n: 1 + (_classes(n, 5) == 5),
    # Other columns.
    "x": lambda rng, n: rng.random(n),
    "z": lambda rng, n: rng.random(n),
    "groups": lambda rng, n: rng.integers(1, 101, n),
    "keys": lambda rng, n: rng.integers(1, n + 1, n),
    "others": lambda rng, n: rng.integers(1, n + 1, n),
    "series": lambda rng, n: signal.lfilter([1, 0.3], [1, -0.6], rng.normal(size=n)),
    # Other dense matrices.
    "wide": lambda rng, n: rng.random((n, 100)),
    "points": lambda rng, n: rng.random((n, 2)) * n**0.5,  # equally dense at any size
    "A": lambda rng, n: rng.random((n, n)),
    "definite": lambda rng, n: made("A", n) + made("A", n).T + n * np.eye(n),
    "image": lambda rng, n: np.floor(rng.random((n, 1000)) * 256),
    "images": lambda rng, n: np.floor(rng.random((n, 32 * 32)) * 256),
    "maps": lambda rng, n: rng.random((n, 16 * 16 * 16)),
    # Sparse matrices, with about ten cells in a row.
    "S": lambda rng, n: _sparse_rows(rng, n, 2000, 10),
    "graph": lambda rng, n: (edges := _sparse_rows(rng, n, n, 5)) + edges.T,
    "chain": lambda rng, n: sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(n, n), format="csr"),
    # Frames and text.
    "F": _frame,
    "texts": lambda rng, n: made("F", n).astype(str),
    "words": lambda rng, n: pd.DataFrame({"word": _words(rng, n)}),
    "vocabulary": lambda rng, n: pd.DataFrame({"word": _WORDS}),
    "sentences": lambda rng, n: pd.DataFrame({"text": map(" ".join, _words(rng, n, 10).tolist())}),
    "prose": lambda rng, n: " ".join(_words(rng, n).tolist()),
}
