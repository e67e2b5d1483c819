"""Kernels and memory for NVIDIA GPUs, through CuPy. Importing this registers the kernels, and needs no CuPy."""

from dslc.backends.cuda import (  # noqa: F401
    convolution,
    depthwise,
    gather,
    moves,
    pooling,
    products,
    row_groups,
    sampling,
    sorting,
    special_products,
)
