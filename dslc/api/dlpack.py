"""The tensors of PyTorch, JAX and other libraries, as NumPy or CuPy arrays over the same memory."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError
from dslc.runtime.session import Session
from dslc.values.matrix import Array

_CPU, _CUDA = 1, 2  # DLPack's numbers for them
_REFUSALS = (AttributeError, BufferError, RuntimeError, TypeError, ValueError)  # each library has its own


def is_from(value: Any, package: str, *classes: str) -> bool:
    """A package that nobody has imported made none of the values."""
    module = sys.modules.get(package)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def is_cupy(value: Any) -> bool:
    return hasattr(type(value), "__cuda_array_interface__") and hasattr(value, "get")


def is_tensor(value: Any) -> bool:
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray) and not is_cupy(value)


def is_on_gpu(value: Any) -> bool:
    try:
        return is_cupy(value) or (is_tensor(value) and value.__dlpack_device__()[0] == _CUDA)
    except _REFUSALS:  # `array_of` reports it
        return False


def array_of(tensor: Any, session: Session, lasting: bool) -> Array:
    """A `lasting` one must not change with the tensor. The array may claim to be read-only though the tensor is not."""
    try:
        plain = _plain(tensor)
        if session.has_gpu and is_on_gpu(plain):
            assert session.engine.gpu is not None
            return session.engine.gpu.device.xp.from_dlpack(plain)
        cells = np.from_dlpack(plain) if plain.__dlpack_device__()[0] == _CPU else np.from_dlpack(plain, device="cpu")
    except _REFUSALS as error:
        hint = "it must be dense and hold its cells, as those that jax.jit or torch.compile traces do not"
        raise ScriptError(f"this {type(tensor).__name__} does not pass through DLPack: {error}", hint) from None
    if lasting and not is_from(tensor, "jax", "Array"):
        cells = cells.copy("K")
    cells.flags.writeable = False
    return cells


def _plain(tensor: Any) -> Any:
    """Without what DLPack or NumPy cannot express: a gradient, a deferred sign, and unusual kinds of floats."""
    is_torch = is_from(tensor, "torch", "Tensor")
    if is_torch:
        tensor = tensor.detach().resolve_neg()
    if str(getattr(tensor, "dtype", "")).removeprefix("torch.").startswith(("bfloat", "float8")):
        return tensor.float() if is_torch else tensor.astype("float32")
    return tensor
