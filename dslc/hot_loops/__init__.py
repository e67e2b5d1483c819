"""Compiles hot loops whole, for the kinds and shapes that their variables have."""
