"""The GPU back end: memory, launches, and a function of device arrays for each lop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from dslc.backends.cuda.arena import Arena
from dslc.backends.cuda.blas import Blas, block_of
from dslc.backends.cuda.fused import FusedLoop
from dslc.backends.cuda.memory import Memory, is_out_of_memory
from dslc.backends.cuda.source import COMPILER_OPTIONS, file_source, library_source
from dslc.backends.cuda.trials import Trials
from dslc.base.config import Config
from dslc.base.thresholds import THRESHOLDS
from dslc.lops.plan import Lop, Runner
from dslc.lops.row_tiles import band_cells
from dslc.ops.op import GPU, IN_PLACE, Op
from dslc.values.matrix import Array

_BLOCKS_PER_PROCESSOR = 8

# For the lops that have no op's kernel. These use the device's other kernels, so their files enter them here.
RUNNERS: dict[Literal["stages", "product"], Callable[[Device, Lop], Runner]] = {}


class Device:
    def __init__(self, cupy: Any, config: Config, note: Callable[[str], None]) -> None:
        self.xp = cupy
        self.trials = Trials(note)
        self.rounds_to_bfloat16 = False  # the operands of products, convolutions and attention
        self.arena = Arena(cupy)
        self.relays: dict[Any, Any] = {}  # kernels that read their arguments from device memory
        self._tf32 = config.tf32
        self.dtype = np.dtype(config.precision)
        self.blas = Blas(cupy, self.dtype, config.tf32)
        self.full_grid = _BLOCKS_PER_PROCESSOR * cupy.cuda.Device().attributes["MultiProcessorCount"]
        self.memory = Memory(cupy, config.gpu_memory)
        self.scratch_cells = min(THRESHOLDS.gpu_scratch_bytes, self.memory.limit // 8) // self.dtype.itemsize
        self._unloaded: list[Any] = []
        self.band_cells = band_cells(config)
        self._kernels: dict[Any, Any] = {}
        self._library = cupy.RawModule(code=library_source(self.dtype.name), options=COMPILER_OPTIONS)

        self._self_test()

    def _self_test(self) -> None:
        twos, threes, product = self.upload(np.full((2, 2), 2, self.dtype)), self.empty((2, 2)), self.empty((2, 2))
        self.function("spread_bias")((1, 1), (32,), (self.upload(np.full(2, 3, self.dtype)), threes, 2, 2))
        self.blas.gemm(2, 2, 2, block_of(twos), block_of(threes), block_of(product))
        if not (self.download(product) == 12).all():
            raise RuntimeError("a product of two small matrices is wrong")
        self.blas.try_direct_calls(self.trials, self.upload)

    @property
    def rounding(self) -> float:
        """The relative error of the coarsest operation."""
        if self.rounds_to_bfloat16:
            return 2.0**-8
        return 2.0**-11 if self._tf32 and self.dtype == np.float32 else float(np.finfo(self.dtype).eps)

    def empty(self, shape: Sequence[int], order: str = "C") -> Array:
        return self.xp.ndarray(shape, self.dtype, order=order)

    def upload(self, cells: Array) -> Array:
        return self.memory.upload(cells)

    def download(self, cells: Array) -> Array:
        return cells.get(order="A")

    def synchronize(self) -> None:
        self.xp.cuda.Device().synchronize()

    def function(self, name: str) -> Any:
        """A kernel of the hand-written library, or with a name such as "moves.copy_band", of another file."""
        if name not in self._kernels:
            stem, _, own = name.rpartition(".")
            if stem and stem not in self._kernels:
                code = file_source(stem, self.dtype.name)
                self._kernels[stem] = self.xp.RawModule(code=code, options=COMPILER_OPTIONS)
            self._kernels[name] = (self._kernels[stem] if stem else self._library).get_function(own)
        return self._kernels[name]

    def generated(self, key: Any, render: Callable[[], str]) -> Any:
        if key not in self._kernels:
            self._kernels[key] = self.xp.RawKernel(render(), "fused", options=COMPILER_OPTIONS)
            self._unloaded.append(self._kernels[key])
        return self._kernels[key]

    def load_kernels(self) -> None:
        """Code takes memory too. Left to its first launch, it could fail in a lop that has overwritten an operand."""
        while self._unloaded:
            try:
                self._unloaded[-1].compile()
            except Exception as error:  # any other fault comes again at the launch, and concerns that lop alone
                if is_out_of_memory(self.xp, error):
                    raise
            self._unloaded.pop()

    def prepare(self, lop: Lop) -> Runner:
        if lop.loop is not None:
            return FusedLoop(self, lop, lop.loop)
        if lop.stages or lop.product:
            return RUNNERS["stages" if lop.stages else "product"](self, lop)
        op, params, order = lop.results[0].op, lop.results[0].params, lop.orders[0]
        if tuned := op.kernels.get(IN_PLACE[GPU] if lop.overwrites else GPU):
            return lambda arrays, numbers: [tuned(self, *arrays, *numbers, *params)]
        xp, dtype = self.xp, self.dtype
        return lambda arrays, numbers: [xp.asarray(op.kernel(xp, *arrays, *numbers, *params), dtype, order)]

    def evaluate(self, op: Op, arguments: Sequence[Any]) -> Array | tuple[Array, ...]:
        """Run an op that may fail. Left alone, CuPy's solvers would give invalid numbers in silence."""
        import cupyx

        with cupyx.errstate(linalg="raise"):
            result = op.kernel(self.xp, *arguments)
        if isinstance(result, tuple):
            return tuple(self.xp.asarray(each, self.dtype, "C") for each in result)
        return self.xp.asarray(result, self.dtype, "C")
