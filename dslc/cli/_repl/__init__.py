"""The REPL: a terminal or a pipe supplies entries, and a shell runs them in a workspace."""
