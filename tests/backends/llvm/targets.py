"""Runs every family of kernels as an older processor would, and writes their IR to a file. It needs its own process."""

import json
import sys
from pathlib import Path

import pytest

from dslc.backends.llvm import jit
from dslc.backends.llvm.machine import Machine

_TESTS = [f"runtime/test_optimised_paths.py::test_compiled_convolution_and_pooling[{seed}]" for seed in range(60, 69)]
_TESTS += [f"backends/cpu/test_winograd.py::test_it_gives_what_the_reference_gives[{seed}]" for seed in range(3)]
_TESTS += [f"backends/cpu/test_products.py::test_strided_stacks[{seed}]" for seed in range(12)]
_TESTS += [f"lops/test_attention.py::test_any_mask[{seed}]" for seed in range(2)]
_TESTS += [
    f"runtime/test_optimised_paths.py::test_compiled_cell_op_on_edge_values[{op}-{precision}]"
    for op in ("exp", "log", "tanh", "erf", "power")
    for precision in ("float32", "float64")
]

if __name__ == "__main__":
    processor, features, path = sys.argv[1:]
    machine, texts = Machine(processor, features), []
    entry_of = machine.entry_of
    machine.entry_of = lambda text, *passes: texts.append(text) or entry_of(text, *passes)
    jit._machine = lambda: machine
    folder = Path(__file__).parents[2]
    status = pytest.main(["-q", "-p", "no:cacheprovider", *(f"{folder}/{name}" for name in _TESTS)])
    Path(path).write_text(json.dumps(sorted(set(texts))))
    sys.exit(status)
