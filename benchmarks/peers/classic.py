"""Each gives its one round, with the shapes and steps of its script, but on other random data."""

from collections.abc import Callable

import numpy as np
from data import placement

Round = Callable[[], object]
rng = np.random.default_rng(1)


def resnet18_step(batch: int = 512, side: int = 28) -> Round:
    import torch
    from torch import nn

    def conv_bn(cin: int, cout: int, size: int, stride: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(cin, cout, size, stride, size // 2, bias=False), nn.BatchNorm2d(cout))

    class Block(nn.Module):
        def __init__(self, cin: int, cout: int) -> None:
            super().__init__()
            stride = cout // cin
            self.body = nn.Sequential(conv_bn(cin, cout, 3, stride), nn.ReLU(), conv_bn(cout, cout, 3, 1))
            self.skip = conv_bn(cin, cout, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return torch.relu(self.body(x) + self.skip(x))

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    where = placement()
    net = nn.Sequential(
        conv_bn(3, 64, 7, 2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        *map(Block, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 10),
    ).to(**where)
    x = torch.rand(batch, 3, side, side, **where)
    y = torch.arange(batch, device=where["device"]) % 10
    weights = list(net.parameters())
    velocities = [torch.zeros_like(w) for w in weights]

    def step() -> float:
        grads = torch.autograd.grad(nn.functional.cross_entropy(net(x), y), weights)
        with torch.no_grad():
            for w, g, v in zip(weights, grads, velocities, strict=True):
                trust = 0.001 * w.norm() / (g.norm() + 0.0001 * w.norm() + 1e-8) if w.dim() > 1 else 1.0
                w += v.mul_(0.9).sub_(g.add_(w, alpha=0.0001).mul_(0.5 * trust))
            return float(weights[0].sum())

    return step


def resnet18_224() -> Round:
    return resnet18_step(batch=8, side=224)


def lenet_step() -> Round:
    import torch
    from torch import nn

    where = placement()
    net = nn.Sequential(
        nn.Conv2d(1, 32, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(3136, 512),
        nn.ReLU(),
        nn.Linear(512, 10),
    ).to(**where)
    batches = torch.rand(20, 64, 1, 28, 28, **where)
    y = torch.arange(64, device=where["device"]) % 10
    sgd = torch.optim.SGD(net.parameters(), 0.001, 0.9, nesterov=True)

    def steps() -> float:
        for x in batches:
            sgd.zero_grad()
            nn.functional.cross_entropy(net(x), y).backward()
            sgd.step()
        return float(net[0].weight.detach().sum())

    return steps


def _layer_steps(layers: list, shape: tuple[int, ...]) -> Round:
    """Five steps of SGD on half the mean square of the output."""
    import torch

    where = placement()
    net = torch.nn.Sequential(*layers).to(**where)
    x, sgd = torch.rand(*shape, **where), torch.optim.SGD(net.parameters(), 0.01)

    def steps() -> float:
        for _ in range(5):
            sgd.zero_grad()
            (net(x).square().mean() / 2).backward()
            sgd.step()
        return float(net[0].weight.detach().sum())

    return steps


def depthwise_step() -> Round:
    from torch import nn

    layers = [nn.Conv2d(96, 96, 3, 1, 1, groups=96), nn.ReLU(), nn.Conv2d(96, 96, 5, 2, 2, groups=96)]
    return _layer_steps(layers, (32, 96, 56, 56))


def transposed_step() -> Round:
    from torch import nn

    return _layer_steps(
        [nn.ConvTranspose2d(128, 64, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(64, 32, 4, 2, 1)], (32, 128, 8, 8)
    )


def linreg_cg() -> Round:
    x = rng.uniform(-1, 1, (200_000, 400))
    y = x @ rng.random(400)

    def solve() -> np.ndarray:
        w, r = np.zeros(400), x.T @ y
        p = r
        for _ in range(12):
            q = x.T @ (x @ p) + p
            norm = r @ r
            step = norm / (p @ q)
            w, r = w + step * p, r - step * q
            p = r + (r @ r) / norm * p
        return w

    return solve


def kmeans() -> Round:
    x = rng.random((400_000, 32))

    def lloyd() -> np.ndarray:
        c = x[:24]
        for _ in range(10):
            d = -2 * (x @ c.T) + (c**2).sum(1)
            p = d <= d.min(1, keepdims=True)
            p = p / p.sum(1, keepdims=True)
            c = (p.T @ x) / p.sum(0)[:, None]
        return c

    return lloyd


def adam_update() -> Round:
    import torch

    w = torch.rand(10_000, 1000, **placement())
    w.grad = torch.rand_like(w)
    adam = torch.optim.Adam([w], weight_decay=0.01, fused=True)

    def updates() -> float:
        for _ in range(10):
            adam.step()
        return float(w.sum())

    return updates


def sparse_nmf() -> Round:
    from scipy import sparse

    x = sparse.random_array((40_000, 20_000), density=0.002, format="csr", rng=rng)
    rows, cols = x.nonzero()

    def ratio(w: np.ndarray, h: np.ndarray) -> sparse.csr_array:
        fitted = np.einsum("ij,ij->i", w[rows], h[cols])
        return sparse.csr_array((x.data / (fitted + 1e-8), x.indices, x.indptr), x.shape)

    def factorise() -> np.ndarray:
        w, h = rng.uniform(0.1, 1, (40_000, 16)), rng.uniform(0.1, 1, (20_000, 16))
        for _ in range(5):
            h = h * (ratio(w, h).T @ w) / w.sum(0)
            w = w * (ratio(w, h) @ h) / h.sum(0)
        return w

    return factorise


def cell_loop() -> Round:
    a, b = [i**2 % 7 for i in range(1, 701)], [i**3 % 5 for i in range(1, 701)]

    def distance() -> int:
        d = [[i + j if i * j == 0 else 0 for j in range(701)] for i in range(701)]
        for i in range(700):
            for j in range(700):
                d[i + 1][j + 1] = min(d[i][j] + (a[i] != b[j]), min(d[i][j + 1], d[i + 1][j]) + 1)
        return d[700][700]

    return distance


def small_batches() -> Round:
    data = rng.uniform(-1, 1, (1600, 20))
    y = np.sin(data.sum(1, keepdims=True))

    def train() -> np.ndarray:
        w1, b1, w2, b2 = rng.normal(0, 0.3, (20, 32)), np.zeros(32), rng.normal(0, 0.3, (32, 1)), np.zeros(1)
        for i in range(10_000):
            batch = slice(i % 100 * 16, i % 100 * 16 + 16)
            a = data[batch] @ w1 + b1
            h = np.maximum(a, 0)
            error = (h @ w2 + b2 - y[batch]) / 16
            da = (error @ w2.T) * (a > 0)
            w1, b1 = w1 - 0.001 * (data[batch].T @ da), b1 - 0.001 * da.sum(0)
            w2, b2 = w2 - 0.001 * (h.T @ error), b2 - 0.001 * error.sum(0)
        return w1

    return train
