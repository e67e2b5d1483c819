"""Every backward function, against finite differences of its forward function."""

import numpy as np
import pytest

from tests.nn.finite_differences import EXTREMES, check_gradients
from tests.nn.library import PUBLIC_FILES, call_in, layer, name_of, narrow_alexnet, normal, script
from tests.nn.signatures import signatures_in

CHECKED = set()


def checks(files, functions="backward"):
    """Runs the test for each file, and notes the backward functions that it covers."""
    names = [name if "/" in name else f"layers/{name}" for name in files.split()]
    CHECKED.update((name, function) for name in names for function in functions.split())
    return pytest.mark.parametrize("name", names)


def both(argument):
    return pytest.mark.parametrize(argument, [False, True])


def first(results):
    return results[0] if isinstance(results, list) else results


def test_every_backward_function_is_checked():
    found = {
        (name_of(file), function)
        for file in PUBLIC_FILES
        for function in signatures_in(file.read_text(encoding="utf-8"))
        if "backward" in function
    }
    # The deeper ResNets differ from this one in nothing but their depth, which test_networks.py shows.
    assert found - CHECKED == {(f"networks/resnet{depth}", "backward") for depth in (34, 50, 101, 152)}


def test_a_wrong_gradient_is_caught():
    with pytest.raises(AssertionError, match="input 1"):
        check_gradients(normal((2, 2), (2, 2)), lambda X, Y: (X * Y, lambda dout: [dout * Y, dout * X * 1.0001]))


# Layers whose backward function takes dout, then the arguments of forward: the inputs' shapes, and the settings.
PLAIN = {
    **dict.fromkeys(["relu", "leaky_relu", "selu", "silu", "gelu", "sigmoid", "tanh", "softmax"], ([(4, 5)], [])),
    "elu": ([(4, 5)], [0.5]),
    "softmax2d": ([(2, 12)], [3]),
    "affine": ([(3, 4), (4, 2), (1, 2)], []),
    "low_rank_affine": ([(3, 5), (5, 2), (2, 4), (1, 4)], []),
    "layer_norm": ([(3, 5), (1, 5), (1, 5)], [0.1]),
    "rms_norm": ([(3, 5), (1, 5)], [0.1]),
    "group_norm": ([(2, 36), (6, 1), (6, 1)], [6, 2, 3, 2, 0.1]),
    "lrn": ([(2, 30)], [5, 2, 3, 3, 0.4, 0.75, 2.0]),
    "global_avg_pool2d": ([(2, 18)], [3, 2, 3]),
}


@checks(" ".join(PLAIN))
def test_plain_layers(name):
    shapes, settings = PLAIN[name.removeprefix("layers/")]

    def run(*inputs):
        out = first(script(name).forward(*inputs, *settings))
        return out, lambda dout: script(name).backward(dout, *inputs, *settings)

    check_gradients(normal(*shapes), run)


@checks("gelu", "exact_backward")
def test_exact_gelu(name):
    gelu = script(name)
    check_gradients(normal((4, 5)), lambda X: (gelu.exact_forward(X), lambda dout: gelu.exact_backward(dout, X)))


@checks("l1_loss l2_loss logcosh_loss log_loss cross_entropy_loss cross_entropy_loss2d softmax_cross_entropy_loss")
def test_losses(name):
    pred, y = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 6))
    rest = [y / y.sum(axis=1, keepdims=True), *([3] if name.endswith("2d") else [])]

    def run(X):
        return script(name).forward(X, *rest), lambda _: script(name).backward(X, *rest)

    if name.endswith("log_loss"):  # it is infinite for a sure mistake
        check_gradients([pred], run, extremes=(1e-30, 0.5, 1 - 1e-7))
    else:
        check_gradients([pred], run, extremes=(1.0, 0.0, 1e-30) if "layers/cross" in name else EXTREMES)


@checks("l1_reg l2_reg")
def test_penalties(name):
    check_gradients(normal((3, 4)), lambda X: (script(name).forward(X, 0.3), lambda _: script(name).backward(X, 0.3)))


WINDOW = [3, 2, 2, 1, 1, 1]  # Hf, Wf, strideh, stridew, padh, padw
# Layers that slide a window: the inputs' shapes, the settings, and those that only forward takes.
SLIDING = {
    **dict.fromkeys(["conv2d", "conv2d_builtin"], ([(2, 40), (3, 12), (3, 1)], [2, 5, 4, *WINDOW], [])),
    **dict.fromkeys(["max_pool2d", "max_pool2d_builtin", "avg_pool2d_builtin"], ([(2, 40)], [2, 5, 4, *WINDOW], [])),
    "conv2d_depthwise": ([(2, 40), (2, 18), (6, 1)], [5, 4, 3, *WINDOW], []),
    "conv2d_transpose": ([(2, 40), (2, 18), (3, 1)], [2, 5, 4, *WINDOW], [1, 0]),
    "conv2d_transpose_depthwise": ([(2, 120), (2, 18), (2, 1)], [6, 5, 4, 3, *WINDOW], [1, 0]),
}


@checks(" ".join(SLIDING))
def test_sliding_windows(name):
    shapes, settings, forward_only = SLIDING[name.removeprefix("layers/")]

    def run(*inputs):
        out, height, width = script(name).forward(*inputs, *settings, *forward_only)
        return out, lambda dout: script(name).backward(dout, height, width, *inputs, *settings)

    check_gradients(normal(*shapes), run)


@checks("conv1d", "backward_data backward_filter")
def test_conv1d(name):
    conv, settings = script(name), [1, 2, 2, 3, 7, 4, 3]

    def run(X, W):
        out = conv.forward(X, W, *settings)
        return out, lambda dout: [conv.backward_data(W, dout, *settings), conv.backward_filter(X, dout, *settings)]

    check_gradients(normal((2, 21), (4, 9)), run)


@checks("upsample2d")
def test_upsampling(name):
    up, sizes = script(name), [2, 2, 3, 3, 2]
    check_gradients(normal((2, 12)), lambda X: (up.forward(X, *sizes), lambda dout: up.backward(dout, *sizes)))


@checks("scale_shift1d scale_shift2d")
def test_scale_and_shift(name):
    shape, sizes = ((1, 12), []) if name.endswith("1d") else ((2, 1), [2, 2, 3])

    def run(*inputs):
        out = script(name).forward(*inputs, *sizes)
        return out, lambda dout: script(name).backward(dout, out, *inputs, *sizes)

    check_gradients(normal((3, 12), shape, shape), run)


@checks("batch_norm1d")
@pytest.mark.parametrize("mode", ["train", "test"])
def test_batch_norm_of_features(name, mode):
    settings = [mode, np.full((1, 3), 0.2), np.full((1, 3), 1.5), 0.9, 0.1]

    def run(*inputs):
        results = script(name).forward(*inputs, *settings)
        return results[0], lambda dout: script(name).backward(dout, *results, *inputs, *settings)

    check_gradients(normal((5, 3), (1, 3), (1, 3)), run)


@checks("batch_norm2d batch_norm2d_old")
def test_batch_norm_of_channels(name):
    norm = script(name)

    def run(X, gamma, beta):
        out, _, _, *caches = norm.forward(X, gamma, beta, 2, 2, 3, "train", *norm.init(2)[2:], 0.9, 0.1)
        return out, lambda dout: norm.backward(dout, *caches, X, gamma, 2, 2, 3, 0.1)

    check_gradients(normal((3, 12), (2, 1), (2, 1)), run)


@checks("dropout")
def test_dropout(name):
    def run(X):
        out, mask = script(name).forward(X, 0.6, 3)
        return out, lambda dout: script(name).backward(dout, X, 0.6, mask)

    check_gradients(normal((4, 5)), run)


@checks("embedding")
def test_embedding(name):
    table, indices = script(name), np.array([[3.0], [1], [3], [5]])
    check_gradients(
        normal((5, 3)), lambda W: (table.forward(indices, W), lambda dout: table.backward(dout, indices, 5))
    )


@checks("fm")
def test_factorisation_machine(name):
    machine, (X, *weights) = script(name), normal((5, 4), (1, 1), (4, 1), (4, 3))
    check_gradients(weights, lambda *w: (machine.forward(X, *w), lambda dout: machine.backward(dout, X, *w)))


N, T, D, M = 2, 3, 4, 5


@checks("rnn gru")
@both("sequences")
def test_recurrent_layers_of_one_state(name, sequences):
    weights = [(D + M, 3 * M), (2, 3 * M)] if name.endswith("gru") else [(D + M, M), (1, M)]

    def run(X, W, b, out0):
        arguments = [X, W, b, T, D, sequences, out0]
        out, *caches = script(name).forward(*arguments)
        return out, lambda dout: script(name).backward(dout, *arguments, *caches)

    check_gradients(normal((N, T * D), *weights, (N, M)), run)


@checks("lstm lstm_staging")
@both("sequences")
def test_lstm(name, sequences):
    def run(X, W, b, out0, c0):
        arguments = [X, W, b, *([] if name.endswith("staging") else [T, D]), sequences, out0, c0]
        out, c, *caches = script(name).forward(*arguments)
        return [out, c], lambda douts: script(name).backward(*douts, *arguments, *caches)

    check_gradients(normal((N, T * D), (D + M, 4 * M), (1, 4 * M), (N, M), (N, M)), run)


@checks("bilstm")
@both("sequences")
def test_bidirectional_lstm(name, sequences):
    def run(X, W, b, W_reverse, b_reverse, out0, c0):
        arguments = [X, W, W_reverse, b, b_reverse, T, D, sequences, out0, c0]
        out, c, *caches = script(name).forward(*arguments)
        return [out, c], lambda douts: script(name).backward(*douts, *arguments, *caches)

    check_gradients(normal((N, T * D), *[(D + M, 4 * M), (1, 4 * M)] * 2, (2 * N, M), (2 * N, M)), run)


@checks("attention")
@both("has_keys")
def test_attention_with_one_head(name, has_keys):
    none = np.zeros((0, 0))

    def run(query, value, key=none):
        out = script(name).forward(query, value, key, D, none)
        return out, lambda dout: script(name).backward(dout, query, value, key, D, none, none, none)[: 2 + has_keys]

    check_gradients(normal((N, 2 * D), *[(N, 3 * D)] * (1 + has_keys)), run)


@checks("causal_attention multi_attention")
def test_attention_with_heads(name):
    settings = [2, T, D, *([0.0] if "multi" in name else [])]

    def run(*inputs):
        out, *caches = script(name).forward(*inputs, *settings)
        return out, lambda dout: script(name).backward(dout, *reversed(caches), *inputs, *settings)

    check_gradients(normal(*[(N, T * 2 * D)] * 3), run)


def test_attention_with_dropout():
    attention, inputs = layer("multi_attention"), normal(*[(N, T * D)] * 3)
    context, dropped, mask = attention.forward(*inputs, 1, T, D, 0.6)

    def run_with_that_mask(Q, K, V):
        weights = attention.forward(Q, K, V, 1, T, D, 0.0)[1] * mask / 0.6
        out = (weights.reshape(N, T, T) @ V.reshape(N, T, D)).reshape(N, T * D)
        return out, lambda dout: attention.backward(dout, mask, dropped, Q, K, V, 1, T, D, 0.6)

    np.testing.assert_allclose(run_with_that_mask(*inputs)[0], context, atol=1e-12)
    check_gradients(inputs, run_with_that_mask, in_script=False)


@checks("transformer_block")
@both("causal")
def test_transformer_block(name, causal):
    # The cache is a named list, and so stays on the script's side.
    round_trip = f"""
        source("nn/{name}.dml") as block
        gradients = function(matrix[double] dout, matrix[double] X, list[unknown] weights, int T, boolean causal)
            return (matrix[double] dX, list[unknown] dweights) {{
          [out, cache] = block::forward(X, weights, 2, T, causal)
          [dX, dweights] = block::backward(dout, cache, weights, 2, T)
        }}"""

    def run(X, weights):
        out, _ = script(name).forward(X, weights, 2, T, causal)
        return out, lambda dout: call_in(round_trip, "gradients", dout, X, weights, T, causal)

    X, *weights = normal((N, T * D), *map(np.shape, script(name).init(D, 6)))
    check_gradients([X, weights], run)


@checks("bert_layer", "backward linear_tensor_backward layer_norm_backward")
@pytest.mark.parametrize(("activation", "keep"), [("gelu", 0.0), ("tanh", 1.0), ("gelu_exact", 1.0)])
def test_bert_layer(name, activation, keep):
    padding = [np.array([[1.0, 1, 0], [0, 0, 0]])] if activation == "gelu_exact" else []

    def run(X, *weights):
        arguments = [X, 2, T, D // 2, M, *weights[:12], keep, keep, 0.1, *weights[12:], activation]
        out, _, outputs, *caches = script(name).forward(*arguments, *padding)
        return out, lambda dout: script(name).backward(dout, *caches, outputs, *arguments)

    check_gradients(normal((N, T * D), *[(D, D), (1, D)] * 4, (D, M), (1, M), (M, D), *[(1, D)] * 5), run)


@checks("mbconv")
@pytest.mark.parametrize(("expansion", "channels_out", "stride"), [(1, 2, 1), (3, 4, 2)])
def test_mbconv(name, expansion, channels_out, stride):
    block = script(name)
    model = block.init(2, channels_out, 3, 3, expansion, 0.5, 1)
    settings = [2, channels_out, 4, 3, 3, 3, stride, stride, 1, 1, stride == 1, expansion, "train", 0.5]
    trained = [19, 20, 17, 18, 15, 16, 13, 14, 9, 10, 7, 8, *([3, 4, 1, 2] if expansion > 1 else [])]

    def run(X, weights):
        changed = [weights[trained.index(at)] if at in trained else entry for at, entry in enumerate(model, 1)]
        out, saved, statistics, _, _ = block.forward(X, changed, *settings)
        return out, lambda dout: block.backward(dout, X, changed, saved, statistics, *settings)

    X, *weights = normal((3, 24), *(model[at - 1].shape for at in trained))
    check_gradients([X, weights], run)


@checks("networks/resnet", "conv1x1_backward conv3x3_backward")
@pytest.mark.parametrize("size", [1, 3])
def test_resnet_convolutions(name, size):
    forward, backward = (getattr(script(name), f"conv{size}x{size}_{way}") for way in ("forward", "backward"))

    def run(X, W):
        out, height, width = forward(X, W, 2, 3, 5, 4, 2, 1)
        return out, lambda dout: backward(dout, height, width, X, W, 2, 3, 5, 4, 2, 1)

    check_gradients(normal((2, 40), (3, 2 * size * size)), run)


def block_of(kind, channels, projects, seed):
    """Random weights, and running statistics, for a block of base width 2."""
    zeros = getattr(script("networks/resnet_util"), f"init_optim_other_{kind}_block")(channels, 2, projects)
    return normal(*map(np.shape, zeros), seed=seed), [1 + zero for zero in zeros if zero.shape[1] == 1]


@checks("networks/resnet", "basic_block_backward bottleneck_block_backward")
@pytest.mark.parametrize(("kind", "channels"), [("basic", 2), ("bottleneck", 8)])
@pytest.mark.parametrize("stride", [1, 2])
def test_resnet_blocks(name, kind, channels, stride):
    forward, backward = (getattr(script(name), f"{kind}_block_{way}") for way in ("forward", "backward"))
    weights, emas = block_of(kind, channels, stride > 1, 1)

    def run(X, weights):
        out, _, _, _, cache, moments = forward(X, weights, channels, 2, 4, 3, stride, 1, "train", emas)
        return out, lambda dout: backward(dout, cache, weights, channels, 2, stride, 1, moments)

    check_gradients([*normal((3, channels * 12)), weights], run)


@checks("networks/resnet", "reslayer_backward")
def test_resnet_stage(name):
    resnet, blocks = script(name), [block_of("bottleneck", 3 if i == 0 else 8, i == 0, i) for i in range(3)]
    weights, emas = map(list, zip(*blocks, strict=True))

    def run(X, weights):
        out, _, _, _, cache, moments = resnet.reslayer_forward(
            X, 4, 5, "bottleneck", 3, 2, 2, 3, 2, weights, "train", emas
        )
        return out, lambda dout: resnet.reslayer_backward(dout, cache, "bottleneck", 3, 2, 2, 3, 2, weights, moments)

    check_gradients([*normal((3, 60)), weights], run, together=True, step=1e-7)


CHECKED.add(("networks/resnet", "resnet_backward"))


@checks("networks/resnet18")
def test_whole_resnet(name):
    model, emas = script(name).init(3, 1)

    def run(X, model):
        out, _, cache, moments = script(name).forward(X, 9, 7, model, "train", emas)
        return out, lambda dout: script(name).backward(dout, cache, model, moments)

    check_gradients([*normal((6, 3 * 9 * 7)), model], run, together=True, step=1e-9)


@checks("networks/alexnet", "backward backward_with_bn")
@both("normalized")
def test_whole_alexnet(name, normalized):
    suffix = "_with_bn" if normalized else ""
    forward, backward = (getattr(script(name), way + suffix) for way in ("forward", "backward"))

    def run(X, model):
        out, cache, *_ = forward(X, 1, 63, 67, model, "train", 1.0)
        return out, lambda dout: backward(dout, cache, model, 1, 63, 67, 1.0)

    check_gradients([*normal((2, 63 * 67)), narrow_alexnet(normalized)], run, together=True, step=1e-9)
