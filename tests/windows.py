"""Random convolutions and poolings, to hold the tuned kernels against the reference ones."""

import random

import numpy as np

from dslc.backends.cpu.windows import methods
from tests.running import Module

_TEXT = """
f = function(matrix[double] X, matrix[double] W, matrix[double] b) return (list[unknown] out) {{
  C = conv2d(X, W, {convolution})
  D = sin(C * 3)
  P = max_pool(max(X, 0), {pooling})
  A = avg_pool(X, {pooling})
  out = list(C, bias_add(conv2d(X * 2, W, {convolution}), b), conv2d_backward_data(W, D, {convolution}),
             conv2d_backward_filter(X, D, {convolution}), P, A, max_pool_backward(max(X, 0), A, {pooling}),
             max_pool_backward(X, A, {pooling}), avg_pool_backward(X, A, {pooling}))
}}
"""


def prefer(monkeypatch, method):
    """Compiled convolutions take that method wherever it applies."""
    monkeypatch.setattr(methods, "cheapest", lambda costs: method if method in costs else min(costs, key=costs.get))


def check_windows(seed, tolerance=1e-11, **settings):
    pick = random.Random(seed)
    images, channels, filters = (
        pick.choice([1, 3, 8, 30, 61]),
        pick.choice([1, 2, 7, 16, 130]),
        pick.choice([1, 5, 12, 67]),
    )
    size = [pick.choice([1, 2, 5, 9]) for _ in "hw"]
    padding = [pick.choice([0, 0, 1, 3]) for _ in "hw"]
    taps = [pick.randint(1, min(4, side + 2 * pad)) for side, pad in zip(size, padding, strict=True)]
    stride = [pick.choice([1, 1, 2, 3]) for _ in "hw"]
    common = f"input_shape={[images, channels, *size]}, stride={stride}, padding={padding}"
    text = _TEXT.format(
        convolution=f"{common}, filter_shape={[filters, channels, *taps]}", pooling=f"{common}, pool_size={taps}"
    )

    draw = np.random.default_rng(seed)
    # Few distinct values, so that windows have ties.
    X = np.asarray(draw.integers(-3, 4, (images, channels * size[0] * size[1])) / 4, order=pick.choice("CF"))
    W = np.asarray(draw.normal(size=(filters, channels * taps[0] * taps[1])) / channels, order=pick.choice("CF"))
    b = draw.normal(size=(filters, 1))
    module = Module(text, **settings)
    if settings.get("force_gpu"):
        module.call("f", -X, -W, -b)  # the second call is replayed as a batch
    (results,), (reference,) = module.call("f", X, W, b), Module(text, eager=True).call("f", X, W, b)
    for number, (got, wanted) in enumerate(zip(results, reference, strict=True)):
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale, err_msg=f"result {number} of {text}")
