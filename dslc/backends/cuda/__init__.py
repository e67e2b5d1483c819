"""Kernels and memory for NVIDIA GPUs, through CuPy."""
