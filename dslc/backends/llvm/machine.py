"""Compiles LLVM IR to machine code for this processor, cached on disk."""

from __future__ import annotations

from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from dslc.base import cache as disk_cache


def _processor_features() -> str:
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot ask on every system, and then goes by the processor's name
        return ""


class Machine:
    def __init__(self, processor: str = "", features: str = "") -> None:
        """For this processor, unless an older one is named."""
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        if not processor:
            processor, features = llvm.get_host_cpu_name(), _processor_features()
        self.vector_bytes = 64 if "+avx512f" in features else 32  # NEON's 32 registers are taken in pairs
        versions = f"{llvmlite.__version__} {llvm.llvm_version_info} {llvm.get_default_triple()}"
        # This file chooses the passes, so code that an earlier form of it made is stale.
        self._identity = disk_cache.digest(f"{versions} {processor} {features}".encode(), Path(__file__).read_bytes())
        self._machine = llvm.Target.from_default_triple().create_target_machine(processor, features, opt=2, jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._machine)
        self._addresses: dict[bytes, int] = {}

    def entry_of(self, text: str, optimise: bool, vectorise: bool = False) -> int:
        key = disk_cache.digest(self._identity, bytes([optimise, vectorise]), text.encode())
        if key not in self._addresses:
            name = f"kernel_{key.hex()}"
            code = disk_cache.cached(
                "machine-code", key, lambda: self._object_code(text.replace("@kernel", f"@{name}"), optimise, vectorise)
            )
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self._addresses[key] = self._engine.get_function_address(name)
        return self._addresses[key]

    def _object_code(self, text: str, optimise: bool, vectorise: bool) -> bytes:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = self._machine.triple, str(self._machine.target_data)
        module.verify()
        if optimise:
            tuning = llvm.create_pipeline_tuning_options(speed_level=1)
            tuning.loop_unrolling = tuning.loop_interleaving = tuning.slp_vectorization = False
            tuning.loop_vectorization = vectorise
            passes = llvm.create_pass_builder(self._machine, tuning)
            passes.getModulePassManager().run(module, passes)
        return self._machine.emit_object(module)
