"""Forward passes against NumPy, and their edges. The conformance cases hold SystemDS's numbers for its own layers."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from dslc.ops.op import Op
from dslc.runtime.tape import Tape
from tests.nn.library import assert_close, layer, normal
from tests.running import Module


def standardized(X, epsilon):
    return (X - X.mean(axis=-1, keepdims=True)) / np.sqrt(X.var(axis=-1, keepdims=True) + epsilon)


def attended(Q, K, V, heads, steps, causal):
    Q, K, V = (X.reshape(len(X), steps, heads, -1) for X in (Q, K, V))
    scores = np.einsum("bqhd,bkhd->bhqk", Q, K) / np.sqrt(Q.shape[-1])
    weights = softmax(np.where(np.tri(steps) + (not causal), scores, -np.inf), axis=-1)
    return [np.einsum("bhqk,bkhd->bqhd", weights, V).reshape(len(Q), -1), weights.reshape(len(Q), -1)]


def test_layer_norm():
    X, gamma, beta = normal((3, 5), (1, 5), (1, 5))
    assert_close(layer("layer_norm").forward(X, gamma, beta, 0.1), standardized(X, 0.1) * gamma + beta)


def test_rms_norm():
    X, gamma = normal((3, 5), (1, 5))
    assert_close(layer("rms_norm").forward(X, gamma, 0.1), gamma * X / np.sqrt((X**2).mean(axis=1)[:, None] + 0.1))


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_group_norm(groups):
    X, gamma, beta = normal((2, 36), (6, 1), (6, 1))
    expected = standardized(X.reshape(2, groups, -1), 0.1).reshape(2, 6, 6) * gamma + beta
    assert_close(layer("group_norm").forward(X, gamma, beta, 6, 2, 3, groups, 0.1), expected.reshape(2, 36))


@pytest.mark.parametrize(("heads", "steps"), [(1, 1), (2, 5), (4, 3)])
def test_causal_attention(heads, steps):
    inputs = normal(*[(2, steps * heads * 3)] * 3)
    assert_close(layer("causal_attention").forward(*inputs, heads, steps, 3), attended(*inputs, heads, steps, True))


def test_attention_weighs_the_keys_of_each_query():
    Q, K, V = normal((2, 3, 5), (2, 4, 5), (2, 4, 5))
    out = layer("attention").forward(Q.reshape(2, -1), V.reshape(2, -1), K.reshape(2, -1), 5, np.zeros((0, 0)))
    assert_close(out, (softmax(Q @ K.transpose(0, 2, 1) / np.sqrt(5), axis=-1) @ V).reshape(2, -1))


@pytest.mark.parametrize("causal", [False, True])
def test_transformer_block(causal):
    block = layer("transformer_block")
    X, *weights = normal((2, 5, 6), *map(np.shape, block.init(6, 8)))
    gamma1, beta1, W_in, b_in, W_out, b_out, gamma2, beta2, W_up, b_up, W_down, b_down = weights
    projections = np.split((standardized(X, 1e-5) * gamma1 + beta1) @ W_in + b_in, 3, axis=-1)
    middle = X + attended(*projections, 2, 5, causal)[0].reshape(X.shape) @ W_out + b_out
    hidden = (standardized(middle, 1e-5) * gamma2 + beta2) @ W_up + b_up
    expected = middle + hidden * expit(np.sqrt(8 / np.pi) * (hidden + 0.044715 * hidden**3)) @ W_down + b_down
    assert_close(block.forward(X.reshape(2, 30), weights, 2, 5, causal)[0], expected.reshape(2, 30))


def test_the_padding_row_of_an_embedding_gets_no_gradient_at_all():
    dout, indices = np.array([[1, 2], [np.nan, np.inf], [3, 4]]), np.array([[3.0], [1], [3]])
    assert_close(layer("embedding").backward(dout, indices, 3, 1), np.array([[0.0, 0], [0, 0], [4, 6]]))


def test_gru():
    X, W, b, first_state = normal((2, 3, 4), (9, 15), (2, 15), (2, 5))
    states = [first_state]
    for step in range(3):
        of_input, of_state = np.hsplit(X[:, step] @ W[:4] + b[0], 3), np.hsplit(states[-1] @ W[4:] + b[1], 3)
        reset, update = expit(of_input[0] + of_state[0]), expit(of_input[1] + of_state[1])
        states.append((1 - update) * np.tanh(of_input[2] + reset * of_state[2]) + update * states[-1])
    for sequences, expected in [(True, np.hstack(states[1:])), (False, states[-1])]:
        assert_close(layer("gru").forward(X.reshape(2, 12), W, b, 3, 4, sequences, first_state)[0], expected)


@pytest.mark.parametrize("name", ["rnn", "gru", "lstm"])
def test_a_short_last_batch_uses_the_first_rows_of_the_state(name):
    W, b, *zeros = layer(name).init(4, 2, 3)
    X, *states = normal((4, 6), *map(np.shape, zeros))
    whole = layer(name).forward(X, W, b, 3, 2, True, *states)[0]
    assert_close(layer(name).forward(X[:3], W, b, 3, 2, True, *states)[0], whole[:3])


@pytest.mark.parametrize("name", ["elu", "selu", "silu", "gelu", "sigmoid", "tanh", "softmax"])
def test_activations_survive_huge_values(name):
    X, settings = np.array([[-1e4, 1e4]]), [1.0] * (name == "elu")
    assert np.isfinite([layer(name).forward(X, *settings), layer(name).backward(X, X, *settings)]).all()


def test_elu_takes_a_fractional_alpha():
    assert_close(layer("elu").forward(np.array([[-1.0, 2]]), 0.5), np.array([[0.5 * np.expm1(-1), 2]]))


def test_log_cosh_of_a_huge_error():
    assert_close(layer("logcosh_loss").forward(np.array([[1e3]]), np.zeros((1, 1))), 1e3 - np.log(2))


def test_log_loss_of_sure_and_right_predictions():
    y = np.array([[0.0], [1.0]])
    assert layer("log_loss").forward(y, y) == 0
    assert_close(layer("log_loss").backward(y, y), np.array([[0.5], [-0.5]]))


def test_mbconv_in_test_mode_treats_each_image_alone():
    block, (X,) = layer("mbconv"), normal((3, 24))
    settings = [block.init(2, 4, 3, 3, 2, 0.5, 1), 2, 4, 4, 3, 3, 3, 1, 1, 1, 1, False, 2, "test", 0.5]
    assert_close(block.forward(X[:1], *settings)[0], block.forward(X, *settings)[0][:1])


def test_mbconv_reports_each_of_its_batch_norms():
    block, (X,) = layer("mbconv"), normal((3, 24))
    model = block.init(2, 3, 3, 3, 2, 0.5, 1)
    out, _, statistics, _, _ = block.forward(X, model, 2, 3, 4, 3, 3, 3, 1, 1, 1, 1, False, 2, "train", 0.5)
    assert [len(entry) for entry in statistics] == [4] * 8 + [3] * 4
    assert_close(out.reshape(3, 3, 12).std(axis=(0, 2)), np.ones(3), 1e-3)


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("embedding", 'forward(matrix("1 6", 2, 1), matrix(1, 5, 2))', "row 6 is outside a 5x2 matrix"),
        ("embedding", "forward(matrix(NaN, 2, 1), matrix(1, 5, 2))", "row NaN is outside"),
        ("embedding", 'forward(matrix("0 2", 2, 1), matrix(1, 5, 2))', "row 0 is outside"),
        ("embedding", "backward(matrix(1, 2, 3), seq(1, 2), 5, 6)", "from 1 to 5"),
        ("group_norm", "forward(matrix(1, 1, 12), seq(1, 3), seq(1, 3), 3, 2, 2, 2, 0.1)", "3 channels"),
        ("transformer_block", "forward(matrix(1, 1, 12), layer::init(4, 8, 1), 3, 3, TRUE)", "3 heads"),
        ("feedForward", 'apply_activation(matrix(1, 1, 1), "swish")', "unknown activation 'swish'"),
    ],
)
def test_bad_arguments_are_refused(dslc, name, call, message):
    assert message in dslc.refuses(f'source("nn/layers/{name}.dml") as layer\nout = layer::{call}\nprint(sum(out))')


_BLOCK_STEPS = """
source("nn/layers/transformer_block.dml") as block
loss = function(list[unknown] weights, matrix[double] X, int H) return (double y) {
  [out, cache] = block::forward(X, weights, H, 5, TRUE)
  y = sum(out ^ 2)
}
by_grad = function(list[unknown] weights, matrix[double] X, int H) return (list[unknown] gradients) {
  [y, gradients] = grad("loss", weights, X, H)
}
by_backward = function(list[unknown] weights, matrix[double] X, int H) return (list[unknown] gradients) {
  [out, cache] = block::forward(X, weights, H, 5, TRUE)
  [dX, gradients] = block::backward(2 * out, cache, weights, H, 5)
}
"""


@pytest.mark.parametrize("step", ["by_backward", "by_grad"])
def test_a_transformer_block_records_as_many_ops_for_any_batch_and_heads(plan_everything, monkeypatch, step):
    weights, recorded, take = layer("transformer_block").init(12, 8, 1), [], Tape.take

    def take_and_count(tape):
        recorded.extend(entry for entry in tape.entries if isinstance(entry[0], Op))
        return take(tape)

    def count_ops(batch, heads):
        recorded.clear()
        Module(_BLOCK_STEPS).call(step, weights, *normal((batch, 5 * 12)), heads)
        return len(recorded)

    monkeypatch.setattr(Tape, "take", take_and_count)
    counts = {(batch, heads): count_ops(batch, heads) for batch, heads in [(1, 1), (1, 4), (3, 1), (2, 3), (7, 12)]}
    assert len(set(counts.values())) == 1, counts
    assert 50 < counts[1, 1] < 300
