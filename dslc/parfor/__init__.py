"""Runs the turns of a parfor in other processes. See docs/parallel.md."""
