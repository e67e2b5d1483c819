"""The workspace under the REPL and the Python API: variables that last, and ways to look at them."""
