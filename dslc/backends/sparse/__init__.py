"""Sparse matrices on the host. Importing this package, or its `format` module, does not import SciPy."""
