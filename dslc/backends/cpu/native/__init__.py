"""Runs compiled kernels from tables, so that no Python stands between the lops of a plan."""
