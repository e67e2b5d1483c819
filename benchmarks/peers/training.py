"""What the PyTorch peers share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, inference: bool = False) -> Function:
    if not {"compile", "reduce-overhead"} & set(sys.argv):
        return function
    import torch
    from torch._inductor import config

    config.freezing = inference
    return torch.compile(function, mode="reduce-overhead" if "reduce-overhead" in sys.argv else None)


def keep_in_place(tensors: Iterable[Tensor]) -> None:
    """A CUDA graph copies in any other tensor that is no module's parameter, and is not used if it changes one."""
    if "reduce-overhead" in sys.argv:
        import torch

        for each in tensors:
            torch._dynamo.mark_static_address(each)


def adam(weights: list[Tensor], lr: float, weight_decay: float = 0) -> Optimizer:
    import torch

    keep_in_place(weights)
    return torch.optim.AdamW([w.requires_grad_() for w in weights], lr, weight_decay=weight_decay, fused=True)


def descend(optimizer: Optimizer, loss: Tensor) -> Tensor:
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def squares(weights: Tensor) -> Tensor:
    return weights.detach().square().sum()
