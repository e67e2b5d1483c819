"""Winograd's convolution, against the reference kernels."""

import random

import numpy as np
import pytest

from dslc.backends.cpu.windows import costs, direct
from tests.running import Module
from tests.windows import prefer

TEXT = """f = function(matrix[double] X, matrix[double] W, matrix[double] D) return (list[unknown] out) {{
  out = list(conv2d(X, W, {0}), bias_add(conv2d(-X, W, {0}), W[, 1]), conv2d_backward_data(W, D, {0}),
             conv2d_backward_filter(X, D, {0}))
}}"""


@pytest.fixture(autouse=True)
def always_winograd(compile_everything, monkeypatch, thresholds):
    prefer(monkeypatch, costs.WINOGRAD)
    thresholds(winograd_block_patches=4)


def both_ways(images, channels, filters, size, taps, padding, spoil=lambda X, D: None, **settings):
    shapes = f"input_shape={[images, channels, *size]}, filter_shape={[filters, channels, *taps]}, padding={padding}"
    pixels = np.prod([side + 2 * pad - count + 1 for side, pad, count in zip(size, padding, taps, strict=True)])
    sizes = [(images, channels * np.prod(size)), (filters, channels * np.prod(taps)), (images, filters * pixels)]
    X, W, D = map(np.random.default_rng(images).standard_normal, sizes)
    spoil(X, D)
    results = [Module(TEXT.format(shapes), **mode).call("f", X, W, D)[0] for mode in (settings, {"eager": True})]
    return zip(*results, strict=True)


@pytest.mark.parametrize("seed", range(40))
def test_it_gives_what_the_reference_gives(seed, monkeypatch, thresholds):
    pick = random.Random(seed)
    thresholds(winograd_task_bytes=pick.choice([0, 1 << 30]))
    precision, tolerance = ("float32", 2e-5) if seed % 4 == 0 else ("float64", 1e-12)
    taps, padding = pick.choice([[3, 3], [3, 3], [5, 5], [1, 3], [2, 7]]), [pick.choice([0, 1, 3]) for _ in "hw"]
    size = [count + pick.choice([0, 1, 6]) for count in taps]
    counts = [pick.choice([1, 8, 43, 130]), pick.choice([1, 2, 9]), pick.choice([1, 5, 20])]
    if precision == "float64":  # where the method takes all these windows, and must not need the direct one
        for name in ("gather_and_multiply", "filter_gradient"):
            monkeypatch.setattr(direct, name, lambda *_, only_if: None)
    for got, wanted in both_ways(*counts, size, taps, padding, precision=precision, threads=1 + seed % 3):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_a_blank_background_stays_exactly_zero(precision):
    def blank(X, D):
        for maps in (X, D):
            maps.reshape(16, -1, 9, 9)[:, :, 2:, 1:] = 0

    for got, wanted in list(both_ways(16, 24, 24, [9, 9], [3, 3], [1, 1], blank, precision=precision))[::2]:
        assert (wanted == 0).mean() > 0.4
        assert not got[wanted == 0].any()


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_an_infinity_or_a_nan_reaches_only_its_own_windows(value):
    def spoil(X, D):
        X[3, 40] = D[5, 30] = value

    for got, wanted in both_ways(8, 3, 4, [9, 9], [3, 3], [1, 1], spoil):
        assert not np.isfinite(wanted).all()
        np.testing.assert_allclose(got, wanted, atol=1e-12)


@pytest.mark.parametrize(("precision", "value"), [("float64", 9.97e36), ("float64", -1e12), ("float32", 1e7)])
def test_a_huge_cell_reaches_only_its_own_windows(precision, value):
    def spoil(X, D):
        X[3, 0] = D[5, 80] = value

    tolerance = 1e-9 if precision == "float64" else 2e-3
    for got, wanted in both_ways(19, 3, 4, [9, 9], [3, 3], [1, 1], spoil, precision=precision):
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
