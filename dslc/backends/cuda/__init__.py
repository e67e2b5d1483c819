"""Kernels and memory for NVIDIA GPUs, through CuPy. Importing this registers the kernels, and needs no CuPy."""

from dslc.backends.cuda import blas, convolution, depthwise, gather, pooling, sampling  # noqa: F401
