"""The way into PyTorch, which is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from dslc.api.differentiation import Call, DerivedCall, LayerCall
from dslc.api.errors import public_errors
from dslc.api.modules import Function, Module
from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module


def torch_function(layer: Module | Function) -> Callable[..., Any]:
    """A function on PyTorch's tensors that autograd can go back through, as a `torch.autograd.Function`.

    A module's `forward` is run, and its `backward` if it has one. Other gradients are derived, as by `vjp`.
    """
    start: Callable[..., Call]
    with public_errors():
        if not (isinstance(layer, Function) or (isinstance(layer, Module) and "forward" in dir(layer))):
            hint = 'pass dslc.source("nn/layers/affine.dml"), or one function of a module'
            raise ScriptError(
                f"torch_function takes a script's function, or a module with a forward, not {layer!r}", hint
            )
        optional_module("torch", "torch", "torch_function")
    from dslc.api.autograd import applied

    forward = layer if isinstance(layer, Function) else layer.forward
    if isinstance(layer, Module) and "backward" in dir(layer):
        start = partial(LayerCall, forward, layer.backward)
    else:
        start = partial(DerivedCall, forward)

    def function(*arguments: Any, **named: Any) -> Any:
        return applied(start, arguments, named)

    function.__name__, function.__doc__ = forward.__name__, forward.__doc__
    return function
