"""Large Fourier transforms by SciPy, which uses all cores and does half the work for a real signal."""

from __future__ import annotations

from dslc.backends.cpu.resources import Resources
from dslc.base.interrupts import interruptibly
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import fourier
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import Array, Shape


@kernel_for(CPU, fourier.transform)
def transform(
    host: Resources, real: Array, imaginary: Array | float, inverse: bool, each_row: bool
) -> tuple[Array, Array]:
    if real.size < THRESHOLDS.min_threaded_fourier_cells:
        return NotImplemented
    from scipy import fft

    def transformed() -> Array:
        is_real = isinstance(imaginary, float | int) and imaginary == 0
        signal = real if is_real else fourier.complex_of(real, imaginary, real.shape[1])
        function, axes = fft.ifftn if inverse else fft.fftn, (1,) if each_row else (0, 1)
        return function(signal, axes=axes, overwrite_x=not is_real, workers=host.threads.count)

    fourier.require_room(Shape(*real.shape))
    result = interruptibly(real.size, transformed)
    return result.real, result.imag
