"""Whole networks, run at other numbers of rows than they were exported with."""

import numpy as np
import pytest

from dslc import Session
from tests.export.exporting import assert_agrees, loaded, normal, run, script
from tests.nn.tiny_transformers import Bert, Gpt2, Llama, Vit


@pytest.mark.parametrize("example", [1, 3])
def test_an_mlp(example):
    make = "[W1, b1] = affine::init(6, 9, 1); [W2, b2] = affine::init(9, 3, 2); model = list(W1, b1 + 1, W2, b2)"
    body = """H = dropout::apply(relu::forward(affine::forward(X, model[[1]], model[[2]])), 1)
        [H, mask] = dropout::forward(H, 1, -1)
        out = list(softmax::forward(affine::forward(H, model[[3]], model[[4]])))"""
    layers = [f"layers/{name}" for name in ("affine", "relu", "softmax", "dropout")]
    assert_agrees(script(body, make, sources=layers), normal(6), example)


def test_resnet18():
    make = "[weights, emas] = resnet18::init(10, 1); model = list(weights, emas)"
    body = 'scores = resnet18::forward(X, 32, 32, model[[1]], "test", model[[2]]); out = list(scores / 100)'
    text = script(body, make, sources=["networks/resnet18"])
    assert_agrees(text, normal(3 * 32 * 32), rows=[3], precision="float32", eager=True)


@pytest.mark.parametrize(
    ("layer", "gates", "call"),
    [
        ("lstm", 4, "forward(X, W, b[1, ], 4, 3, TRUE, start, start)"),
        ("lstm_staging", 4, "forward(X, W, b[1, ], FALSE, start, start)"),
        ("bilstm", 4, "forward(X, W, -W, b[1, ], b[2, ], 4, 3, TRUE, rbind(start, start), rbind(start, start))"),
        ("gru", 3, "forward(X, W, b, 4, 3, TRUE, start)"),
    ],
)
def test_a_recurrent_layer(layer, gates, call):
    make = f"model = list(rand(rows=8, cols={5 * gates}, min=-1, seed=1), rand(rows=2, cols={5 * gates}, seed=2))"
    body = f"W = model[[1]]; b = model[[2]]; start = matrix(0, nrow(X), 5); [Y, c] = {layer}::{call}; out = list(Y, c)"
    assert_agrees(script(body, make, sources=[f"layers/{layer}"]), normal(12))


@pytest.mark.parametrize("causal", ["FALSE", "TRUE"])
def test_a_transformer_encoder(causal):
    make = "model = list(transformer_block::init(8, 16, 1), transformer_block::init(8, 16, 2))"
    body = f"for (i in 1:2) X = transformer_block::forward(X, model[[i]], 2, 3, {causal}); out = list(X)"
    assert_agrees(script(body, make, sources=["layers/transformer_block"]), normal(24))


def test_a_layer_of_the_users_own():
    layer = """spread = function(matrix[double] X, matrix[double] W, double power = 1.5) return (matrix[double] Y) {
        N = nrow(X)
        Y = matrix(0, rows=N, cols=0)
        for (k in 1:3) Y = cbind(Y, rowSums(abs(X - W[k, ]) ^ power))
        Y = (Y - colSums(Y) / N) * sin(seq(1, N))
    }"""
    assert_agrees(
        script('out = list(spread(X, model[[1]]), eval("spread", X, model[[1]], power=2))') + layer, normal(6)
    )


def ids(rows):
    return np.random.default_rng(rows).integers(1, 14, (rows, 5)).astype(float)


def ids_and_mask(rows):
    return [ids(rows), 1.0 * (np.arange(5) >= np.arange(rows)[:, None])]


@pytest.mark.parametrize(
    ("network", "module", "body", "inputs"),
    [
        (
            lambda: Bert("BertForSequenceClassification"),
            "bert",
            "net::logits(model, config, net::forward(model, config, X, mask), nrow(X))",
            ids_and_mask,
        ),
        (Gpt2, "gpt2", "net::logits(model, net::forward(model, config, X, mask))", ids_and_mask),
        (Llama, "llama", "net::logits(model, net::forward(model, config, X, mask))", ids_and_mask),
        (Vit, "vit", "net::logits(model, net::forward(model, config, X)) + mask", normal(48, 1)),
    ],
)
def test_a_pretrained_network(network, module, body, inputs):
    session = Session()
    text = f"""source("nn/networks/{module}.dml") as net
        predict = function(list[unknown] model, list[unknown] config, matrix[double] X, matrix[double] mask)
            return (matrix[double] logits) {{ logits = {body} }}
        [model, config] = net::load(folder)
        writeOnnx(predict, "model.onnx", model, config, X[1, ], mask[1, ])
        logits = predict(model, config, X, mask)"""
    X, mask = inputs(3)
    session.run(text, {"folder": network().save("net"), "X": X, "mask": mask})
    np.testing.assert_allclose(run(loaded(), X, mask)[0], session["logits"], atol=1e-4)
