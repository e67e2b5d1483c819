"""The sparse kernels of ops.

A kernel is called as `kernel(*operands, *parameters)`. At least one operand is a canonical CSR array, and the others
are such arrays, dense arrays or numbers. It gives a dense array or a canonical CSR array, or else NotImplemented,
which asks for the dense fallback.
"""

from __future__ import annotations

from collections.abc import Callable

from dslc.ops.op import Kernel, Op

KERNELS: dict[Op, Kernel] = {}


def kernel_of(op: Op) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        KERNELS[op] = kernel
        return kernel

    return register
