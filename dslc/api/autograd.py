"""A script's function as an operation of PyTorch. Only `torch_function` imports this file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import torch

from dslc.api.differentiation import Call, Slot, filled, mapped
from dslc.api.errors import public_errors


class DmlFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, call: Call, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with public_errors():
            results = call.forward(inputs)
        # As in PyTorch, tensors without axes decide only where there are no others.
        leading = [each for each in inputs if each.ndim] or list(inputs)
        dtypes = [each.dtype for each in leading if each.is_floating_point()]
        dtype = reduce(torch.promote_types, dtypes) if dtypes else torch.get_default_dtype()
        device = leading[0].device if leading else None
        outputs = {number: _tensor(result, dtype, device) for number, result in results.items()}

        tensors = dict(enumerate(inputs)) | outputs
        context.save_for_backward(*(tensors[number] for number in call.kept))
        context.mark_non_differentiable(
            *(each for number, each in outputs.items() if number not in call.differentiable)
        )
        context.set_materialize_grads(False)
        context.call, context.inputs = call, [(each.shape, each.dtype, each.device) for each in inputs]
        return tuple(outputs.values())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *above: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        call, inputs = context.call, context.inputs
        kept = dict(zip(call.kept, context.saved_tensors, strict=True))
        upstream = {number: each for number, each in enumerate(above, len(inputs)) if each is not None}
        wanted = [number for number, is_wanted in enumerate(context.needs_input_grad[1:]) if is_wanted]
        with public_errors():
            gradients = call.backward(kept, upstream, wanted) if upstream else {}
        return None, *(
            _tensor(gradients[number], dtype, device).reshape(shape) if number in gradients else None
            for number, (shape, dtype, device) in enumerate(inputs)
        )


def _tensor(result: Any, dtype: torch.dtype, device: torch.device | None) -> torch.Tensor:
    if isinstance(result, float):
        return torch.tensor(result, dtype=dtype, device=device)
    return torch.from_dlpack(result).to(device, dtype)


def applied(start: Callable[..., Call], arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """Autograd sees only tensors that are arguments or results themselves, so lists and dicts are taken apart."""
    inputs: list[torch.Tensor] = []

    def outlined(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        inputs.append(value.flatten(1) if value.ndim > 2 else value)
        return Slot(len(inputs) - 1)

    with public_errors():
        call = start(mapped(outlined, arguments), mapped(outlined, named))
    outputs = DmlFunction.apply(call, *inputs)
    return filled(call.results, dict(enumerate(outputs, len(inputs))))
