"""Matrices that are too large for the driver, held as blocks of rows by the workers of a cluster."""
