"""Dense, recurrent and graph networks, and embeddings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from data import (
    ROUNDS,
    Results,
    Rounds,
    dense,
    ids,
    indices,
    labels,
    rounds,
    signed,
    tensor,
)
from training import adam, compiled, descend, squares

if TYPE_CHECKING:
    from torch import Tensor


def mlp_adam() -> Rounds:
    from torch.nn import functional as F

    batches = list(zip(signed(2560, 784, 1).split(128), labels(2560, 10, 2).split(128), strict=False))
    w1, w2, w3 = dense(784, 1024, 3), dense(1024, 1024, 4), dense(1024, 10, 5)
    b1, b2, b3 = (w.new_zeros(len(w)) for w in (w1, w2, w3))
    optimizer = adam([w1, w2, w3, b1, b2, b3], 0.0001)

    @compiled
    def loss(x: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(F.linear(F.linear(F.linear(x, w1, b1).relu_(), w2, b2).relu_(), w3, b3), y)

    for _ in rounds():
        yield lambda: (sum(descend(optimizer, loss(x, y)) for x, y in batches), squares(w3))


def autoencoder() -> Rounds:
    import torch
    from torch.nn import functional as F

    widths, batches = [500, 300, 50, 300, 500], signed(3200, 500, 9).split(32)
    weights = [dense(widths[layer - 1], widths[layer], layer).requires_grad_() for layer in range(1, 5)]
    biases = [w.new_zeros(len(w)).requires_grad_() for w in weights]
    optimizer = torch.optim.SGD(weights + biases, 0.05, 0.9, fused=True)

    def loss(x: Tensor) -> Tensor:
        h = x
        for layer, (w, b) in enumerate(zip(weights, biases, strict=False)):
            h = F.linear(h, w, b) if layer == 3 else F.leaky_relu_(F.linear(h, w, b), 0.1)
        return F.mse_loss(h, x)

    for _ in ROUNDS:
        yield lambda: ([descend(optimizer, loss(x)) for x in batches][-1], squares(weights[0]))


def lstm_step() -> Rounds:
    import torch
    from torch.nn import functional as F

    x, y, head = signed(64, 12800, 1).view(64, 100, 128), labels(64, 10, 2), dense(256, 10, 4)
    lstm = torch.nn.LSTM(128, 256, batch_first=True).to(x)
    w = dense(384, 1024, 3).view(4, 256, 384)[[0, 1, 3, 2]].flatten(0, 1)  # PyTorch has the output gate last
    zeros = x.new_zeros(1024)
    lstm.load_state_dict(
        {"weight_ih_l0": w[:, :128], "weight_hh_l0": w[:, 128:], "bias_ih_l0": zeros, "bias_hh_l0": zeros}
    )
    lstm.bias_hh_l0.requires_grad_(False)
    optimizer = adam([lstm.weight_ih_l0, lstm.weight_hh_l0, lstm.bias_ih_l0, head], 0.0003)

    def train() -> Results:
        for _ in range(2):
            loss = descend(optimizer, F.cross_entropy(F.linear(lstm(x)[1][0][0], head), y))
        return loss, squares(head)

    for _ in rounds():
        yield train


def gru_step() -> Rounds:
    import torch

    x, target, w = signed(16, 5760, 1).view(16, 60, 96), signed(16, 11520, 2).view(16, 60, 192), dense(288, 576, 3)
    gru, zeros = torch.nn.GRU(96, 192, batch_first=True).to(x), x.new_zeros(576)
    gru.load_state_dict(
        {"weight_ih_l0": w[:, :96], "weight_hh_l0": w[:, 96:], "bias_ih_l0": zeros, "bias_hh_l0": zeros}
    )
    optimizer = torch.optim.SGD(gru.parameters(), 0.5, fused=True)

    def train() -> Results:
        for _ in range(3):
            loss = descend(optimizer, (gru(x)[0] - target).square().mean())
        return loss, squares(gru.weight_ih_l0) + squares(gru.weight_hh_l0)

    for _ in range(4):
        yield train


def own_lstm() -> Rounds:
    import torch

    x, target = signed(32, 3200, 1).view(32, 50, 64), signed(32, 320, 2)
    lstm = torch.nn.LSTM(64, 320, bias=False, batch_first=True).to(x)
    w, u = (
        dense(rows, 1280, seed).view(4, 320, rows)[[0, 1, 3, 2]].flatten(0, 1) for rows, seed in ((64, 3), (320, 4))
    )
    lstm.load_state_dict({"weight_ih_l0": w, "weight_hh_l0": u})
    optimizer = torch.optim.SGD(lstm.parameters(), 1.0, fused=True)

    def train() -> Results:
        for _ in range(2):
            loss = descend(optimizer, (lstm(x)[1][0][0] - target).square().mean())
        return loss, squares(lstm.weight_hh_l0)

    for _ in range(4):
        yield train


def embedding_sgd() -> Rounds:
    import torch

    batch, count = 8192, 8192 * 25
    table = signed(1_000_000, 32, 1).mul_(0.3).requires_grad_()
    pairs = indices(np.stack([ids(count, 1_000_000, 2), ids(count, 1_000_000, 3)]))
    batches = list(zip(pairs.split(batch, 1), signed(count, 1, 4)[:, 0].split(batch), strict=False))
    optimizer = torch.optim.SGD([table], 0.05)

    def loss(picks: Tensor, ratings: Tensor) -> Tensor:
        users, items = torch.nn.functional.embedding(picks, table, sparse=True)
        return ((users * items).sum(1) - ratings).square().sum() / 2

    for _ in rounds():
        yield lambda: [sum(descend(optimizer, loss(picks, ratings)) for picks, ratings in batches)]


def gcn_step() -> Rounds:
    import torch
    from scipy import sparse
    from torch.nn import functional as F

    n = 100_000
    links = sparse.csr_array((np.ones(5 * n), (ids(5 * n, n, 1), ids(5 * n, n, 2))), (n, n))
    links = links + links.T + sparse.eye_array(n)
    scale = sparse.diags_array(links.sum(1) ** -0.5)
    links = (scale @ links @ scale).tocsr().sorted_indices()
    adjacency = torch.sparse_csr_tensor(
        indices(links.indptr).int(), indices(links.indices).int(), tensor(links.data), (n, n)
    )

    class Spread(torch.autograd.Function):
        """The adjacency is symmetric, which spares the transpose that autograd would build in each step."""

        @staticmethod
        def forward(context: Any, x: Tensor) -> Tensor:
            return adjacency @ x

        @staticmethod
        def backward(context: Any, upstream: Tensor) -> Tensor:
            return adjacency @ upstream

    x, y, w1, w2 = 4 * signed(n, 64, 3), labels(n, 16, 4), dense(64, 64, 5), dense(64, 16, 6)
    optimizer = adam([w1, w2], 0.01)

    def train() -> Results:
        for _ in range(2):
            hidden = Spread.apply(F.linear(x, w1)).relu_()
            loss = descend(optimizer, F.cross_entropy(Spread.apply(F.linear(hidden, w2)), y))
        return loss, squares(w1)

    for _ in rounds():
        yield train
