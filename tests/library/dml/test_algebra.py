"""Factorisations and transforms, by the identities that define them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.library.dml.support import SEEDS, SIDES, call, close, matrices, results, same

SQUARES = SIDES.flatmap(lambda side: matrices(st.just(side), st.just(side)))


@given(matrices())
def test_the_reflections_of_qr_give_the_matrix_back_whatever_its_rank(cells):
    vectors, rebuilt = results("qr", cells)
    same(rebuilt, np.triu(rebuilt))
    assert not np.signbit(np.tril(rebuilt, -1)).any()
    for v in vectors.T[: min(cells.shape)][::-1]:
        rebuilt = rebuilt - 2 * np.outer(v, v @ rebuilt) / (v @ v)
    close(rebuilt, cells)


@given(matrices())
def test_svd(cells):
    left, values, right = results("svd", cells)
    close(left @ values @ right.T, cells)
    close(right.T @ right, np.eye(min(cells.shape)))


@given(SQUARES)
def test_square_factorisations(cells):
    permutation, lower, upper = results("lu", cells)
    close(lower @ upper, permutation @ cells)
    values, vectors = results("eigen", cells + cells.T)
    close(vectors * values.T @ vectors.T, cells + cells.T)
    same(values, np.sort(values, axis=0))
    root = call("sqrtMatrixJava", cells @ cells.T)
    close(root @ root, cells @ cells.T)


@given(SQUARES)
def test_solvers_on_positive_definite_matrices(cells):
    system = cells @ cells.T + np.eye(len(cells))
    factor = call("cholesky", system)
    close(factor @ factor.T, system)
    close(system @ call("solve", system, cells), cells)
    close(system @ call("inv", system), np.eye(len(cells)))
    close(call("det", system), factor.diagonal().prod() ** 2)


def test_matrices_that_are_not_symmetric():
    cells = np.array([[9.0, 1.0], [0.0, 4.0]])
    values, vectors = results("eigen", cells)
    close(values, [[4], [9]])
    close(cells @ vectors, vectors * values.T)
    close(call("sqrtMatrixJava", cells), [[3, 0.2], [0, 2]])


def test_a_singular_system_that_has_solutions_gives_one():
    system, right = np.array([[1.0, 2.0], [2.0, 4.0]]), np.array([[1.0], [2.0]])
    close(system @ call("solve", system, right), right)
    assert call("det", system) == 0


def _dft(size):
    return np.exp(-2j * np.pi * np.outer(range(size), range(size)) / size)


def _joined(parts):
    return parts[0] + 1j * parts[1]


@given(SEEDS, SIDES, SIDES)
def test_fourier_transforms_of_any_size(seed, rows, cols):
    parts = np.random.default_rng(seed).normal(size=(2, rows, cols))
    np.testing.assert_allclose(_joined(results("fft", *parts)), _dft(rows) @ _joined(parts) @ _dft(cols))
    np.testing.assert_allclose(_joined(results("fft_linearized", parts[0])), parts[0] @ _dft(cols))
    close(results("ifft", *results("fft", *parts)), parts)
    close(results("ifft_linearized", *results("fft_linearized", *parts)), parts)


def test_stft_pads_its_last_window():
    signal = np.arange(1.0, 8.0)[None]
    windows = np.array([[1, 2, 3, 4], [3, 4, 5, 6], [5, 6, 7, 0]]) @ _dft(4)
    close(results("stft", signal, 4, 2), [windows.real.reshape(1, 12), windows.imag.reshape(1, 12)])
    close(results("stft", 0 * signal, signal, 4, 2)[1], windows.real.reshape(1, 12))


@pytest.mark.parametrize("equation", ["ij,jk->ki", "ij->ji", "ij,j,kj->k", "ii->i", "ii->", "i,j,->ij", "ij,jk,ki->"])
def test_einsum(equation):
    random, sizes = np.random.default_rng(1), {"i": 2, "j": 3, "k": 4}
    operands = [random.normal(size=[sizes[each] for each in term]) for term in equation.split("->")[0].split(",")]
    wanted = np.einsum(equation, *operands)
    found = call("einsum", equation, *[np.atleast_2d(each) if each.ndim else float(each) for each in operands])
    close(found, np.c_[wanted] if wanted.ndim else wanted)


@pytest.mark.parametrize("sequences", [True, False])
@pytest.mark.parametrize("steps", [1, 3])
def test_lstm_gradients_match_finite_differences(steps, sequences):
    random = np.random.default_rng(steps)
    inputs = [random.normal(size=shape) for shape in ((2, steps * 4), (7, 12), (1, 12), (2, 3), (2, 3))]
    out, memory, *caches = results("lstm", *inputs, sequences)
    dout, dmemory = random.normal(size=out.shape), random.normal(size=memory.shape)
    gradients = results("lstm_backward", *inputs, sequences, dout, dmemory, *caches)

    def loss(position, change):
        moved = [each + change if at == position else each for at, each in enumerate(inputs)]
        out, memory, *_ = results("lstm", *moved, sequences)
        return (out * dout).sum() + (memory * dmemory).sum()

    for position, recomputed in enumerate(results("lstm_backward", *inputs, sequences, dout, dmemory)):
        close(recomputed, gradients[position])
        change = 1e-6 * random.normal(size=recomputed.shape)
        assert (loss(position, change) - loss(position, -change)) / 2 == pytest.approx((recomputed * change).sum())
