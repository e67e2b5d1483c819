"""Guards kernels whose temporaries take more memory than their result."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from dslc.base.lazy import np
from dslc.base.memory import require_memory
from dslc.ops.op import Kernel
from dslc.values.matrix import Shape

_NEGLIGIBLE_BYTES = 1 << 16


def workspace(copies: float) -> Callable[[Kernel], Kernel]:
    """At its peak, the kernel holds this many times its largest operand, the result included."""

    def guard(kernel: Kernel) -> Kernel:
        @wraps(kernel)
        def guarded(xp: Any, *arguments: Any) -> Any:
            if large := [each for each in arguments if type(each) is np.ndarray and each.nbytes > _NEGLIGIBLE_BYTES]:
                largest = max(large, key=np.size)
                require_memory(int(copies * largest.nbytes), f"{kernel.__name__} of a {Shape(*largest.shape)} matrix")
            return kernel(xp, *arguments)

        return guarded

    return guard
