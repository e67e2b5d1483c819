"""The builtins of each language."""
