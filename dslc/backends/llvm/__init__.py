"""Writes LLVM IR and compiles it. Only `machine` imports llvmlite, and `jit` loads it at the first need."""
