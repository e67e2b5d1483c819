"""The graph of recorded operations, and its rewrites."""
