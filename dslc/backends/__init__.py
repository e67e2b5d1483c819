"""Kernels that are faster than the reference ones, by device."""
