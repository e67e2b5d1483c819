"""Threaded and compiled kernels for the host."""
