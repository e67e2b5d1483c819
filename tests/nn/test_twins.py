"""Layers in plain script give what the wrappers of builtins give."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.nn.library import assert_close, layer, normal

sizes = st.integers(1, 3)


@st.composite
def windows(draw):
    """C, Hin, Win, Hf, Wf, strideh, stridew, padh, padw, with no window wholly on the padding."""
    filters = draw(sizes), draw(sizes)
    pads = [draw(st.integers(0, size // 2)) for size in filters]
    image = [draw(st.integers(max(1, size - 2 * pad), 6)) for size, pad in zip(filters, pads, strict=True)]
    return [draw(sizes), *image, *filters, draw(sizes), draw(sizes), *pads]


def assert_windows_agree(name, inputs, window):
    plain, builtin = layer(name), layer(f"{name}_builtin")
    out, height, width = builtin.forward(*inputs, *window)
    assert_close(plain.forward(*inputs, *window), [out, height, width])
    arguments = [*normal(out.shape, seed=1), height, width, *inputs, *window]
    assert_close(plain.backward(*arguments), builtin.backward(*arguments))


@settings(max_examples=25)
@given(sizes, sizes, windows())
def test_convolution(images, filters, window):
    C, H, W, Hf, Wf = window[:5]
    assert_windows_agree("conv2d", normal((images, C * H * W), (filters, C * Hf * Wf), (filters, 1)), window)


@settings(max_examples=25)
@given(sizes, windows())
def test_max_pooling_with_ties(images, window):
    assert_windows_agree("max_pool2d", [np.round(*normal((images, np.prod(window[:3]))))], window)


@settings(max_examples=25)
@given(sizes, sizes, sizes, sizes, st.sampled_from(["train", "test"]), st.sampled_from([0, 1e4]))
def test_batch_norm(images, C, H, W, mode, offset):
    plain, builtin = layer("batch_norm2d_old"), layer("batch_norm2d")
    X, dout, gamma, beta, mean, deviation = normal(*[(images, C * H * W)] * 2, *[(C, 1)] * 4)
    arguments = [X + offset, gamma, beta, C, H, W, mode, mean, deviation**2, 0.9, 1e-3]
    results = builtin.forward(*arguments)
    assert_close(plain.forward(*arguments), results, 1e-8)
    if mode == "train":
        arguments = [dout, *results[3:], X + offset, gamma, C, H, W, 1e-3]
        assert_close(plain.backward(*arguments), builtin.backward(*arguments), 1e-8)


@settings(max_examples=25)
@given(sizes, sizes, sizes, sizes, st.booleans())
def test_lstm(N, T, D, M, sequences):
    plain, builtin = layer("lstm"), layer("lstm_staging")
    *inputs, out0, c0, dc = normal((N, T * D), (D + M, 4 * M), (1, 4 * M), *[(N, M)] * 3)
    out, c, *caches = plain.forward(*inputs, T, D, sequences, out0, c0)
    assert_close([out, c], builtin.forward(*inputs, sequences, out0, c0))
    (dout,) = normal(out.shape, seed=1)
    assert_close(
        plain.backward(dout, dc, *inputs, T, D, sequences, out0, c0, *caches),
        builtin.backward(dout, dc, *inputs, sequences, out0, c0),
    )


@settings(max_examples=15)
@given(sizes, windows())
def test_depthwise_convolution_is_one_whose_filters_read_a_single_channel(M, window):
    C, H, W, Hf, Wf = window[:5]
    X, filters, b = normal((2, C * H * W), (C, M * Hf * Wf), (C * M, 1))
    full = np.einsum("cmk,cd->cmdk", filters.reshape(C, M, -1), np.eye(C)).reshape(C * M, -1)
    assert_close(
        layer("conv2d_depthwise").forward(X, filters, b, H, W, M, *window[3:]),
        layer("conv2d_builtin").forward(X, full, b, *window),
    )
