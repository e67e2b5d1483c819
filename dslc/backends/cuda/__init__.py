"""Kernels and memory for NVIDIA GPUs, through CuPy. Importing this registers the kernels, and needs no CuPy."""

from dslc.backends.cuda import convolution, depthwise, gather, pooling, products, row_groups, sampling  # noqa: F401
