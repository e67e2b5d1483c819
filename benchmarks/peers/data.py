"""Inputs and weights by the formulas of _data.dml, and what all peers share."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Results = Sequence[Any]
Rounds = Iterator[Callable[[], Results]]
ROUNDS = (1, 2, 3)
DEVICE = "cuda" if "cuda" in sys.argv else "cpu"


def argument(name: str, default: int) -> int:
    return next((int(word.partition("=")[2]) for word in sys.argv if word.startswith(f"{name}=")), default)


def rounds(default: int = 3) -> range:
    """For a script that takes `rounds=`."""
    return range(1, argument("rounds", default) + 1)


def placement() -> dict[str, Any]:
    """Under bfloat16 the variables are float32, as they are in dslc."""
    import torch

    return {"device": DEVICE, "dtype": torch.float32 if {"float32", "bfloat16"} & set(sys.argv) else torch.float64}


def codes(rows: int, cols: int, seed: int) -> np.ndarray:
    i, j = np.arange(1, rows + 1, dtype=np.int32)[:, None], np.arange(1, cols + 1, dtype=np.int32)
    a, b = (i % 4093 * 1237 + seed * 101) % 4093, (j % 4093 * 2711 + seed * 211) % 4093
    return (a * b + i % 4091 * (i % 4079) % 4093 + j % 4073 * (j % 4057) % 4093) % 4093


def tensor(cells: np.ndarray) -> Tensor:
    import torch

    return torch.from_numpy(cells).to(**placement())


def indices(cells: np.ndarray) -> Tensor:
    import torch

    return torch.from_numpy(cells).to(DEVICE, torch.int64)


def signed(rows: int, cols: int, seed: int) -> Tensor:
    return tensor(codes(rows, cols, seed)).div_(2046).sub_(1)


def dense(inputs: int, outputs: int, seed: int) -> Tensor:
    """Transposed, as `linear` takes it."""
    return signed(inputs, outputs, seed).mul_(math.sqrt(3 / inputs)).T.contiguous()


def filters(rows: int, cols: int, seed: int) -> Tensor:
    return signed(rows, cols, seed).mul_(math.sqrt(3 / cols))


def labels(rows: int, classes: int, seed: int) -> Tensor:
    return indices(codes(rows, 1, seed)[:, 0] % classes)


def ids(rows: int, count: int, seed: int) -> np.ndarray:
    parts = codes(rows, 2, seed)
    return (parts[:, 0] * 4093 + parts[:, 1]) % count


def block(width: int, seed: int) -> list[Tensor]:
    def row(size: int, offset: int) -> Tensor:
        return 0.1 * signed(1, size, seed + offset)[0]

    return [
        1 + row(width, 0),
        row(width, 1),
        dense(width, 3 * width, seed + 2),
        row(3 * width, 3),
        dense(width, width, seed + 4),
        row(width, 5),
        1 + row(width, 6),
        row(width, 7),
        dense(width, 4 * width, seed + 8),
        row(4 * width, 9),
        dense(4 * width, width, seed + 10),
        row(width, 11),
    ]


def uniform(rows: int, cols: int, seed: int) -> np.ndarray:
    p = 67108859
    k = np.arange(1, rows * cols + 1)
    x = (k * 48271 + seed * 7654321) % p
    x = (x * x + k) % p
    return ((x * x + k) % p / p).reshape(rows, cols)
