"""Compiled products of any shape and strides. Cells are small whole numbers, so every order of summing is exact."""

import random

import numpy as np
import pytest

from dslc.backends.cpu import host
from tests.running import Module

SIDES = [1, 2, 3, 7, 16, 17, 50, 64, 81, 130]
STACKS = {
    "(b i) k, (b k) j -> (b i) j": ("bik", "bkj", "bij"),
    "i (b k), j (b k) -> (b i) j": ("ibk", "jbk", "bij"),
    "(b k) i, k (b j) -> i (b j)": ("bki", "kbj", "ibj"),
    "b (k i), b (j k) -> b (i j)": ("bki", "bjk", "bij"),
}


def run(expression, seed, *arrays, **settings):
    text = f"f = function(matrix[double] A, matrix[double] B) return (matrix[double] R) {{ R = {expression} }}"
    return Module(text, precision=("float64", "float32")[seed % 2], threads=1 + seed % 3, **settings).call(
        "f", *arrays
    )[0]


def whole_numbers(seed, *shapes):
    draw = np.random.default_rng(seed)
    return [draw.integers(-3, 4, shape) * 1.0 for shape in shapes]


@pytest.mark.parametrize("seed", range(60))
def test_slices_and_transposes(compile_everything, seed):
    pick = random.Random(seed)
    rows, cols, depth = (pick.choice(SIDES) for _ in range(3))
    arrays, terms, factors = [], [], []
    for name, sides in (("A", (rows, depth)), ("B", (depth, cols))):
        is_turned, top, left = pick.random() < 0.5, pick.choice([0, 0, 3]), pick.choice([0, 0, 5])
        height, width = sides[:: -1 if is_turned else 1]
        (cells,) = whole_numbers(seed + len(arrays), (height + 2 * top, width + 2 * left))
        arrays.append(np.asarray(cells, order=pick.choice("CF")))
        term, part = f"{name}[{top + 1}:{top + height}, {left + 1}:{left + width}]", cells[top:, left:][:height, :width]
        terms.append(f"t({term})" if is_turned else term)
        factors.append(part.T if is_turned else part)
    np.testing.assert_array_equal(run(" %*% ".join(terms), seed, *arrays), factors[0] @ factors[1])


@pytest.mark.parametrize("seed", range(40))
def test_strided_stacks(compile_everything, seed):
    pick = random.Random(seed)
    pattern, (first, second, result) = pick.choice(list(STACKS.items()))
    sizes = {"b": pick.choice([2, 5])} | {axis: pick.choice(SIDES) for axis in "ijk"}
    stacks = whole_numbers(seed, *([sizes[axis] for axis in axes] for axes in (first, second)))
    matrices = [
        cells.reshape(cells[..., 0].size if term.strip().startswith("(") else len(cells), -1)
        for cells, term in zip(stacks, pattern.split("->")[0].split(","), strict=True)
    ]
    got = run(f'einsum("{pattern}", A, B, b={sizes["b"]}, k={sizes["k"]})', seed, *matrices)
    np.testing.assert_array_equal(got.ravel(), np.einsum(f"{first},{second}->{result}", *stacks).ravel())


@pytest.mark.parametrize("seed", range(6))
def test_weights_that_steps_share_and_sums_of_shallow_products(compile_everything, capsys, seed):
    a, b = whole_numbers(seed, (40, 70), (70, 70))
    steps = [f"A[{first + 1}:{first + 8}, ]" for first in range(0, 40, 8)]
    got = run(" + ".join(f"t({step}) %*% abs({step} %*% B)" for step in steps), seed, a, b, explain=True)
    np.testing.assert_array_equal(got, a.T @ abs(a @ b))
    assert "join_summed_products" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(20))
def test_cell_ops_that_follow_in_the_same_job(compile_everything, monkeypatch, seed):
    joined, join = [], host.with_epilogue
    monkeypatch.setattr(host, "with_epilogue", lambda *given: joined.append(join(*given)) or joined[-1])
    a, b = whole_numbers(seed, (random.Random(seed).choice(SIDES[3:]), 70), (70, 70))
    expression, wanted = [
        ("max(A %*% B, 0)", np.maximum(a @ b, 0)),
        ("abs(A %*% B + B[1, ]) + A", abs(a @ b + b[0]) + a),
        ("(A %*% B) * A[, 1]", a @ b * a[:, :1]),
        ("abs(A %*% B) %*% t(A %*% B)", abs(a @ b) @ (a @ b).T),
        ("max(conv2d(A, B[, 1:2], input_shape=[nrow(A), 2, 5, 7], filter_shape=[70, 2, 1, 1]), 0)",
         np.maximum(np.einsum("ncp,fc->nfp", a.reshape(-1, 2, 35), b[:, :2]), 0).reshape(len(a), -1)),
    ][seed % 5]  # fmt: skip
    np.testing.assert_array_equal(run(expression, seed, a, b), wanted)
    assert any(joined) or "[" in expression
