"""The layers of the pretrained transformers, and sampling, against NumPy."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from dslc import Error, source
from dslc.backends.cpu import row_tiles
from tests.nn.library import assert_close, layer, normal
from tests.nn.tiny_transformers import attend, gelu, rotate
from tests.running import Module

attention = source("nn/layers/grouped_attention.dml")
rotary = source("nn/layers/rotary.dml")
cross_entropy = source("nn/layers/label_cross_entropy_loss.dml")
sampling = source("nn/sampling.dml")

GRADIENTS = """
source("nn/layers/grouped_attention.dml") as attention
source("nn/layers/label_cross_entropy_loss.dml") as cross_entropy
attended = function(list[unknown] QKV, matrix[double] mask) return (double loss) {
  loss = sum(attention::forward(QKV[[1]], QKV[[2]], QKV[[3]], 2, 4, causal=TRUE, mask=mask) ^ 2)
}
surprise = function(matrix[double] logits, matrix[double] labels) return (double loss) {
  loss = cross_entropy::forward(logits, labels, smoothing=0.1)
}
"""
MASK = np.array([[1.0, 0, 1, 1, 0], [0, 0, 0, 1, 1]])


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("queries", [1, 3, 5])
@pytest.mark.parametrize(("causal", "window"), [(False, 0), (True, 0), (True, 2)])
def test_attention(groups, queries, causal, window):
    Q, K, V = normal((2, queries, 12), *[(2, 5, 3 * groups)] * 2)
    distance = np.subtract.outer(np.arange(5 - queries, 5), np.arange(5))
    earlier = (distance >= 0) & (distance < (window or 5)) | (not causal)
    for mask in (MASK, np.zeros((2, 5)), np.zeros((0, 0))):
        context, _ = attention.forward(*map(np.vstack, (Q, K, V)), 2, 4, causal, mask, window=window)
        wanted = [attend(Q[b], K[b], V[b], 4, earlier * (mask[b] if mask.size else 1)) for b in range(2)]
        assert_close(context, np.vstack(wanted))


def test_attention_drops_weights_and_scales_up_the_rest():
    context, _ = attention.forward(np.zeros((200, 10)), np.zeros((10, 10)), np.eye(10), 1, 1, keep=0.8)
    assert set(context.round(9).flat) == {0, 0.125}
    assert 0.7 < np.mean(context > 0) < 0.9


@pytest.mark.parametrize(
    ("keys", "settings", "message"),
    [
        ((4, 9), {}, "cannot share 9 key features"),
        ((4, 6), {"mask": np.ones((1, 3))}, "the mask is 1x3, but must be 1x4"),
        ((3, 6), {"causal": True}, "as many keys as queries"),
        ((4, 6), {"keep": 0}, "must be above 0"),
    ],
)
def test_attention_refuses(keys, settings, message):
    with pytest.raises(Error, match=message):
        attention.forward(*normal((4, 12), keys, keys), 1, 4, **settings)


def test_padded_attention_has_its_gradient_in_tiles_that_skip_the_future(
    tile_everything, compile_everything, monkeypatch
):
    skipped, skipping_in = [], row_tiles.skipping_in
    monkeypatch.setattr(row_tiles, "skipping_in", lambda lop: skipped.append(skipping_in(lop)) or skipped[-1])
    QKV, mask = normal((140, 16), (140, 8), (140, 8)), np.ones((2, 70))
    mask[0, :9] = mask[1, 50:] = 0  # the first nine queries see nothing
    directions = normal(*map(np.shape, QKV), seed=1)

    def loss(step):
        Q, K, V = (np.split(X + step * direction, 2) for X, direction in zip(QKV, directions, strict=True))
        return sum(np.sum(attend(Q[b], K[b], V[b], 4, np.tri(70) * mask[b]) ** 2) for b in range(2))

    value, gradients = Module(GRADIENTS).call("grad", "attended", QKV, mask)
    assert value == pytest.approx(loss(0))
    assert sum(map(np.vdot, gradients, directions)) == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-6)
    assert any(skipped)


def test_padding_changes_nothing_for_the_tokens_of_a_bert_layer():
    X, *weights = normal((1, 5 * 4), *[(4, 4), (1, 4)] * 6, *[(1, 4)] * 4)

    def states(steps, *mask):
        arguments = [X[:, : steps * 4], 2, steps, 2, 4, *weights[:12], 0.0, 0.0, 0.1, *weights[12:], "gelu_exact"]
        return layer("bert_layer").forward(*arguments, *mask)[0][:, :12]

    assert_close(states(5, np.array([[1.0, 1, 1, 0, 0]])), states(3))
    assert not np.allclose(states(5), states(3))


def test_rotary_embeddings():
    (X,), positions = normal((3, 12)), np.array([0, 7, 2])
    turns = rotary.turns(positions, rotary.frequencies(6, 1000))
    assert_close(rotary.forward(X, turns), rotate(X, positions, [1, 0.1, 0.01]))


def test_exact_gelu():
    X = np.linspace(-9, 9, 20).reshape(4, 5)
    assert_close(layer("gelu").exact_forward(X), gelu(X))


def test_cross_entropy_and_its_gradient_with_smoothing_and_an_ignored_row():
    (logits,), labels = normal((4, 5)), np.array([[2.0, 0], [5, 1]])
    logits[0] += 1000
    targets = (0.9 * np.eye(5)[[1, 0, 4, 0]] + 0.02) * (counts := np.array([[1], [0], [1], [1]]))
    loss, slopes = Module(GRADIENTS).call("grad", "surprise", logits, labels)
    assert loss == pytest.approx(-np.sum(targets * log_softmax(logits, axis=1)) / 3)
    assert_close(slopes, (softmax(logits, axis=1) * counts - targets) / 3)


def test_cross_entropy_at_its_edges():
    logits = np.array([[0, 0, -np.inf], [np.nan, 1, 2]])
    assert cross_entropy.forward(logits, np.array([1, -100]), ignore=-100) == pytest.approx(np.log(2))
    assert cross_entropy.forward(logits, np.zeros(2)) == 0
    for label in (4, -1, 1.5, np.nan):
        with pytest.raises(Error, match="a label must be a whole number from 1 to 3"):
            cross_entropy.forward(logits, np.array([1, label]))


def test_cross_entropy_stores_nothing_as_large_as_the_logits_but_their_gradient():
    (logits,), module = normal((512, 8000)), Module(GRADIENTS, threads=1)
    tracemalloc.start()
    try:
        module.call("grad", "surprise", logits, np.ones((512, 1)))
        assert tracemalloc.get_traced_memory()[1] < 2.5 * logits.nbytes  # the module takes a copy
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("settings", "odds"),
    [
        ({}, [2, 0, 4, 1, 3]),
        ({"temperature": 0.5}, [4, 0, 16, 1, 9]),
        ({"temperature": 0}, [0, 0, 1, 0, 0]),
        ({"temperature": 1e-300}, [0, 0, 1, 0, 0]),
        ({"top_k": 2}, [0, 0, 4, 0, 3]),
        ({"top_k": 99}, [2, 0, 4, 1, 3]),
        ({"top_p": 0.75}, [2, 0, 4, 0, 3]),
        ({"top_p": 0.01}, [0, 0, 1, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [0, 0, 4, 0, 3]),
    ],
)
def test_tokens_are_drawn_with_their_chances(settings, odds):
    logits = np.tile([np.log(2), -np.inf, np.log(4), 0, np.log(3)], (4000, 1))
    shares = np.bincount(sampling.draw(logits, seed=1, **settings).ravel().astype(int) - 1, minlength=5) / 4000
    np.testing.assert_allclose(shares, np.divide(odds, sum(odds)), atol=0.025)
    assert list(shares > 0) == [each > 0 for each in odds]


@pytest.mark.parametrize(("cell", "settings"), [(np.nan, {}), (1, {"temperature": -1}), (1, {"top_p": 0})])
def test_sampling_refuses(cell, settings):
    with pytest.raises(Error, match="sampling: "):
        sampling.draw(np.array([[0, cell]]), **settings)
