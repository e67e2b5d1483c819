"""The settings of a run."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

PRECISIONS = ("float64", "float32", "bfloat16")


class Config(NamedTuple):
    eager: bool = False
    warm: bool = False  # plan and compile at first use, so that rounding does not depend on what has run before
    precision: str = "float64"  # the type of the cells
    bfloat16: bool = False  # a GPU is asked to round the operands of products to it
    seed: int | None = None
    threads: int | None = None
    libraries: tuple[Path, ...] = ()
    data_folder: Path | None = None  # where `read` looks after the working folder
    import_paths: tuple[tuple[str, tuple[Path, ...]], ...] = ()  # for DaphneDSL's imports: "default_dirs", or libraries

    gpu: bool = False
    force_gpu: bool = False
    gpu_threshold: int = 32_768  # cells in an op's largest operand or result
    gpu_memory: int | None = None  # bytes
    tf32: bool = False

    cluster: str | None = None  # "local", or the address of a scheduler
    insecure: bool = False
    memory: int | None = None  # bytes

    explain: bool = False
    stats: bool = False

    @property
    def named_precision(self) -> str:
        return "bfloat16" if self.bfloat16 else self.precision

    def with_precision(self, name: str) -> Config:
        """One of PRECISIONS. In bfloat16, the cells are float32."""
        return self._replace(precision="float32" if name == "bfloat16" else name, bfloat16=name == "bfloat16")
