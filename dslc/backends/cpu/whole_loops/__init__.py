"""Writes the LLVM IR of a script loop that is compiled whole."""
