"""Ops with a sparse operand. They run at once, and are in no plan."""
