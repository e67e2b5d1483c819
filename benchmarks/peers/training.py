"""What the PyTorch peers share."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, inference: bool = False) -> Function:
    if "compile" not in sys.argv:
        return function
    import torch
    from torch._inductor import config

    config.freezing = inference
    return torch.compile(function)


def adam(weights: list[Tensor], lr: float, weight_decay: float = 0) -> Optimizer:
    import torch

    return torch.optim.AdamW([w.requires_grad_() for w in weights], lr, weight_decay=weight_decay, fused=True)


def descend(optimizer: Optimizer, loss: Tensor) -> Tensor:
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def squares(weights: Tensor) -> Tensor:
    return weights.detach().square().sum()
