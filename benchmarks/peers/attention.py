"""Attention and transformers."""

from __future__ import annotations

from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from data import (
    ROUNDS,
    Results,
    Rounds,
    argument,
    block,
    codes,
    dense,
    indices,
    rounds,
    signed,
    tensor,
)
from training import adam, compiled, descend, keep_in_place, squares

if TYPE_CHECKING:
    from torch import Tensor


def attend(x: Tensor, w: list[Tensor], heads: int, causal: bool) -> Tensor:
    from torch.nn import functional as F

    q, k, v = F.linear(x, w[2], w[3]).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    return F.linear(F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2), w[4], w[5])


def feed_forward(x: Tensor, w: list[Tensor]) -> Tensor:
    from torch.nn import functional as F

    return F.linear(F.gelu(F.linear(x, w[8], w[9]), approximate="tanh"), w[10], w[11])


def gpt_step() -> Rounds:
    from torch.nn import functional as F

    words, places, head = signed(1024, 256, 1), 0.1 * signed(256, 256, 2), dense(256, 1024, 3)
    gamma, beta = tensor(np.ones(256)), tensor(np.zeros(256))
    blocks = [block(256, 20 * layer) for layer in range(1, 5)]
    optimizer = adam([words, places, head, gamma, beta, *(w for ws in blocks for w in ws)], 0.0003, 0.01)
    tokens = indices(codes(8, 257, 4) % 1024)

    @compiled
    def loss(tokens: Tensor) -> Tensor:
        x = F.embedding(tokens[:, :-1], words) + places
        for w in blocks:
            x = x + attend(F.layer_norm(x, (256,), w[0], w[1]), w, 8, causal=True)
            x = x + feed_forward(F.layer_norm(x, (256,), w[6], w[7]), w)
        return F.cross_entropy(
            F.linear(F.layer_norm(x, (256,), gamma, beta), head).flatten(0, 1), tokens[:, 1:].flatten()
        )

    for _ in rounds(4):
        yield lambda: (descend(optimizer, loss(tokens)), squares(head))


def gpt2_step() -> Rounds:
    from torch.nn import functional as F

    layers, heads, batch = argument("layers", 12), argument("heads", 12), argument("batch", 8)
    length, vocabulary, width = argument("length", 1024), argument("words", 50257), 64 * heads

    def linear(inputs: int, outputs: int, seed: int) -> list[Tensor]:
        return [(0.035 * signed(inputs, outputs, seed)).T.contiguous(), tensor(np.zeros(outputs))]

    def norm() -> list[Tensor]:
        return [tensor(np.ones(width)), tensor(np.zeros(width))]

    words, places, last = 0.035 * signed(vocabulary, width, 1), 0.035 * signed(length, width, 2), norm()
    blocks = [
        [
            *(*norm(), *linear(width, 3 * width, seed), *linear(width, width, seed + 1)),
            *(*norm(), *linear(width, 4 * width, seed + 2), *linear(4 * width, width, seed + 3)),
        ]
        for seed in range(10, 10 * layers + 1, 10)
    ]
    optimizer = adam([words, places, *last, *chain(*blocks)], 0.0001, 0.01)

    @compiled
    def loss(tokens: Tensor) -> Tensor:
        x = F.embedding(tokens[:, :-1], words) + places
        for w in blocks:
            x = x + attend(F.layer_norm(x, (width,), w[0], w[1]), w, heads, causal=True)
            x = x + feed_forward(F.layer_norm(x, (width,), w[6], w[7]), w)
        scores = F.linear(F.layer_norm(x, (width,), *last), words)
        return F.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten())

    for number in rounds(4):
        text = codes(batch, length + 1, 200 + number)
        tokens = indices(text % 211 * (text % 237) % vocabulary)
        yield lambda: (descend(optimizer, loss(tokens)), squares(places))


def gpt_decode() -> Rounds:
    import torch
    from torch.nn import functional as F

    torch.set_grad_enabled(False)
    words, places, head = signed(4000, 768, 1), signed(160, 768, 2), dense(768, 4000, 3)
    blocks = [block(768, 20 * layer) for layer in range(1, 7)]

    def cache(seed: int) -> Tensor:
        return F.pad(signed(128, 768, seed).view(1, 128, 12, 64).transpose(1, 2), (0, 0, 0, 32)).contiguous()

    caches = [(cache(200 + layer), cache(300 + layer)) for layer in range(1, 7)]

    def next_scores(x: Tensor, place: int) -> Tensor:
        for w, (keys, values) in zip(blocks, caches, strict=False):
            q, k, v = F.linear(F.layer_norm(x, (768,), w[0], w[1]), w[2], w[3]).view(3, 1, 12, 1, 64)
            keys[:, :, place : place + 1], values[:, :, place : place + 1] = k, v
            context = F.scaled_dot_product_attention(q, keys[:, :, : place + 1], values[:, :, : place + 1])
            x = x + F.linear(context.reshape(1, 768), w[4], w[5])
            x = x + feed_forward(F.layer_norm(x, (768,), w[6], w[7]), w)
        return F.linear(x, head)

    keep_in_place([head, *chain(*blocks, *caches)])
    step = compiled(next_scores)

    def decode(token: int) -> Results:
        total = 0
        for place in range(128, 160):
            scores = step((words[token] + places[place])[None], place)
            token = int(scores.argmax())
            total += token + 1
        return total, scores.max()

    for number in rounds():
        yield partial(decode, number - 1)


def bert_infer() -> Rounds:
    import torch
    from torch.nn import functional as F

    torch.set_grad_enabled(False)
    layers = [block(768, 20 * layer) for layer in range(1, 5)]
    inputs, head = signed(512, 768, 1).view(4, 128, 768), dense(768, 8, 2)
    keep_in_place([head, *chain(*layers)])

    @partial(compiled, inference=True)
    def encode(x: Tensor) -> Tensor:
        for w in layers:
            x = F.layer_norm(x + attend(x, w, 12, causal=False), (768,), w[0], w[1])
            x = F.layer_norm(x + feed_forward(x, w), (768,), w[6], w[7])
        return F.linear(x, head)

    for number in rounds(4):
        yield lambda: [squares(encode(inputs * number))]


def gated_decode() -> Rounds:
    import torch
    from torch.nn import functional as F

    torch.set_grad_enabled(False)
    sizes = [(512, 1536), (512, 512), (512, 2816), (1408, 512)]
    blocks = [[dense(*size, 10 * at + layer) for at, size in enumerate(sizes)] for layer in range(1, 5)]

    def cache(seed: int) -> Tensor:
        return F.pad(signed(128, 512, seed).view(32, 4, 8, 64).permute(1, 2, 0, 3), (0, 0, 0, 144)).contiguous()

    caches, state = [(cache(40 + layer), cache(50 + layer)) for layer in range(1, 5)], [signed(4, 512, 1)]

    def decode(first: int) -> Results:
        (x,) = state
        for token, place in enumerate(range(first, first + 48), 1):
            for w, (keys, values) in zip(blocks, caches, strict=False):
                q, k, v = F.linear(F.rms_norm(x, (512,), eps=1e-5), w[0]).view(4, 3, 8, 1, 64).unbind(1)
                keys[:, :, place : place + 1], values[:, :, place : place + 1] = k, v
                context = F.scaled_dot_product_attention(q, keys[:, :, : place + 1], values[:, :, : place + 1])
                x = x + F.linear(context.reshape(4, 512), w[1])
                gate, up = F.linear(F.rms_norm(x, (512,), eps=1e-5), w[2]).chunk(2, 1)
                x = x + F.linear(F.silu(gate) * up, w[3])
            x = 0.01 * F.rms_norm(x, (512,), eps=1e-5) + signed(4, 512, token)
        state[0] = x
        return [squares(x)]

    for number in ROUNDS:
        yield partial(decode, 48 * number - 16)


def plain_attention() -> Rounds:
    import torch
    from torch.nn import functional as F

    x, weights = signed(4096, 64, 1).view(4, 1, 1024, 64), [dense(64, 64, seed).requires_grad_() for seed in (2, 3, 4)]
    optimizer = torch.optim.SGD(weights, 1.0)

    def train() -> Results:
        for _ in range(3):
            context = F.scaled_dot_product_attention(*(F.linear(x, w) for w in weights))
            loss = descend(optimizer, 4 * (context - x).square().mean())
        return loss, squares(weights[2])

    for _ in range(4):
        yield train


def long_attention() -> Rounds:
    import torch
    from torch.nn import functional as F

    x, w = signed(8192, 128, 1), dense(128, 384, 2).requires_grad_()
    optimizer = torch.optim.SGD([w], 1.0)

    def loss() -> Tensor:
        q, k, v = F.linear(x, w).view(1, -1, 3, 2, 64).permute(2, 0, 3, 1, 4)
        return (
            (F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(x.shape) - x)
            .square()
            .mean()
        )

    for _ in ROUNDS:
        yield lambda: (descend(optimizer, loss()), squares(w))
