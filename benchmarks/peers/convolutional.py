"""Convolutional networks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from data import (
    ROUNDS,
    Rounds,
    dense,
    filters,
    labels,
    rounds,
    signed,
)
from training import compiled, descend, squares

if TYPE_CHECKING:
    from torch import Tensor, nn


def conv_norm(inputs: int, outputs: int, size: int, seed: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    from torch import nn

    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False, device="meta")
    conv.weight = nn.Parameter(filters(outputs, inputs // groups * size**2, seed).view(conv.weight.shape))
    return nn.Sequential(conv, nn.BatchNorm2d(outputs).to(conv.weight))


def residual(body: nn.Module, skip: nn.Module) -> nn.Module:
    from torch import nn

    class Residual(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.body, self.skip = body, skip

        def forward(self, x: Tensor) -> Tensor:
            return self.body(x).add_(self.skip(x))

    return Residual()


def channels_last(value: Any) -> Any:
    import torch

    return value.to(memory_format=torch.channels_last)


def resnet_inference(depths: Sequence[int], expansion: int, batch: int, calls: int) -> Rounds:
    """With each batch norm folded into its convolution, as for serving."""
    import torch
    from torch import nn

    torch.set_grad_enabled(False)
    seeds = iter(range(1, 1000, 3))

    def unit(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
        return nn.utils.fuse_conv_bn_eval(*conv_norm(inputs, outputs, size, next(seeds), stride).eval())

    relu = nn.ReLU(inplace=True)
    layers, inputs = [unit(3, 64, 7, 2), relu, nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        for place in range(depth):
            width, stride = 64 << stage, 2 if stage and not place else 1
            outputs = width * expansion
            if expansion == 1:
                body = [unit(inputs, width, 3, stride), relu, unit(width, width, 3)]
            else:
                body = [unit(inputs, width, 1), relu, unit(width, width, 3, stride), relu, unit(width, outputs, 1)]
            skip = unit(inputs, outputs, 1, stride) if inputs != outputs else nn.Identity()
            layers += [residual(nn.Sequential(*body), skip), relu]
            inputs = outputs
    head = nn.Linear(inputs, 1000, bias=False, device="meta")
    head.weight = nn.Parameter(filters(inputs, 1000, next(seeds)).T.contiguous())
    net = compiled(
        channels_last(nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head).eval()), inference=True
    )
    images = signed(batch * calls, 3 * 224 * 224, 1).view(-1, 3, 224, 224)
    for number in rounds():
        yield lambda: [sum(squares(net(channels_last(x * number))) for x in images.split(batch))]


def resnet50_batch1() -> Rounds:
    return resnet_inference((3, 4, 6, 3), 4, batch=1, calls=4)


def resnet18_batch16() -> Rounds:
    return resnet_inference((2, 2, 2, 2), 1, batch=16, calls=1)


def vgg_cifar() -> Rounds:
    import torch
    from torch import nn

    widths, layers = [3, 64, 64, 128, 128, 256, 256], []
    for layer in range(1, 7):
        layers += [conv_norm(widths[layer - 1], widths[layer], 3, 10 + layer), nn.ReLU(inplace=True)]
        if layer % 2 == 0:
            layers.append(nn.MaxPool2d(2))
    head = nn.Linear(4096, 10, bias=False, device="meta")
    head.weight = nn.Parameter(dense(4096, 10, 3))
    net = compiled(channels_last(nn.Sequential(*layers, nn.Flatten(), head)))
    optimizer = torch.optim.SGD(net.parameters(), 0.0003, 0.9, fused=True)
    x, y = channels_last(signed(64, 3072, 1).view(64, 3, 32, 32)), labels(64, 10, 2)
    for _ in rounds():
        yield lambda: (descend(optimizer, nn.functional.cross_entropy(net(x), y)), squares(head.weight))


def mobilenet_block() -> Rounds:
    import torch
    from torch import nn

    def inverted(seed: int) -> nn.Module:
        return residual(
            nn.Sequential(
                conv_norm(24, 144, 1, seed),
                nn.ReLU6(inplace=True),
                conv_norm(144, 144, 3, seed + 1, groups=144),
                nn.ReLU6(inplace=True),
                conv_norm(144, 24, 1, seed + 2),
            ),
            nn.Identity(),
        )

    net = compiled(channels_last(nn.Sequential(inverted(11), inverted(14))))
    weights = list(net.parameters())
    optimizer = torch.optim.SGD(weights, 0.05, 0.9)
    x, target = (channels_last(signed(16, 24 * 56 * 56, seed).view(16, 24, 56, 56)) for seed in (1, 2))
    for _ in rounds():
        yield lambda: (descend(optimizer, nn.functional.mse_loss(net(x), target)), squares(weights[0]))


def odd_convnet() -> Rounds:
    import torch
    from torch.nn import functional as F

    torch.set_grad_enabled(False)
    widths, sides = [3, 37, 75, 75, 150, 150], [5, 3, 3, 3, 3]
    weights = [
        channels_last(filters(widths[at + 1], widths[at] * side**2, at + 1).view(-1, widths[at], side, side))
        for at, side in enumerate(sides)
    ]
    biases, images = [w.new_full((len(w),), 0.1) for w in weights], signed(20, 27648, 7).view(20, 3, 96, 96)

    def score(x: Tensor) -> Tensor:
        for at, (w, b) in enumerate(zip(weights, biases, strict=False)):
            x = F.conv2d(x, w, b, 2 if at == 3 else 1, sides[at] // 2).relu_()
            x = x if at else F.max_pool2d(x, 2)
        return x.square().mean()

    for number in ROUNDS:
        yield lambda: [sum(score(channels_last(x * number)) for x in images.split(2))]
