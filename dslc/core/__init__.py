"""The language-neutral form of a script, its checks, and its translation to Python."""
