"""The other tests run the kernels of this processor. Here those for AVX2 run too, and those for NEON compile."""

import json
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from dslc.backends.llvm.machine import _processor_features


def assembly(triple, processor, texts):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(processor, opt=2)
    return "".join(machine.emit_assembly(llvm.parse_assembly(text)) for text in texts)


@pytest.mark.skipif("+avx2" not in _processor_features(), reason="needs a processor with AVX2")
def test_kernels_run_with_avx2_alone_and_compile_for_neon(tmp_path):
    command = [sys.executable, "-m", "tests.backends.llvm.targets", "haswell", "+avx2,+fma", tmp_path / "ir.json"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3], check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    texts = json.loads((tmp_path / "ir.json").read_text())  # NEON's registers are taken in pairs, so the IR is the same
    neon = assembly("aarch64-unknown-linux-gnu", "neoverse-n1", texts)
    for instruction in ("fmla\tv", ".4s", ".2d"):
        assert instruction in neon
