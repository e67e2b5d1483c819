"""Discrete Fourier transforms. A complex matrix is a real and an imaginary part; the latter may be the number 0."""

from __future__ import annotations

import numpy as np

from dslc.base.memory import require_memory
from dslc.ops.op import op
from dslc.ops.reorg import reshape
from dslc.ops.scatter import counting, scatter_cells
from dslc.ops.terms import Part, Term
from dslc.values.matrix import Array, Shape

_BYTES_PER_CELL = 48  # the complex operand and result, and the two parts


def complex_of(real: Array, imaginary: Array | float, width: int) -> Array:
    """Padded with zeros to this many columns."""
    signal = np.zeros((len(real), width), np.result_type(real, np.complex64))
    signal.real[:, : real.shape[1]], signal.imag[:, : real.shape[1]] = real, imaginary
    return signal


def require_room(shape: Shape) -> None:
    require_memory(shape.cells * _BYTES_PER_CELL, f"a {shape} Fourier transform")


@op()
def transform(xp: Array, real: Array, imaginary: Array | float, inverse: bool, each_row: bool) -> tuple[Array, Array]:
    require_room(Shape(*real.shape))
    function = np.fft.ifftn if inverse else np.fft.fftn
    result = function(complex_of(real, imaginary, real.shape[1]), axes=(1,) if each_row else (0, 1))
    return result.real, result.imag


@transform.gradient
def _(g: tuple[Term, Term], y: object, real: Term, imaginary: Term, inverse: bool, each_row: bool) -> list[Term]:
    count = float(real.shape.cols if each_row else real.shape.cells)
    back = transform(*g, params=[not inverse, each_row])
    return [Part(back, position) * (1 / count if inverse else count) for position in (0, 1)]


@op()
def short_time(xp: Array, real: Array, imaginary: Array | float, window: int, overlap: int) -> tuple[Array, Array]:
    """The transforms of overlapping windows of each row, side by side. The last window is padded with zeros."""
    rows, cols = real.shape
    step = window - overlap
    frames = max(1, -((overlap - cols) // step))
    require_room(Shape(rows, frames * window))
    padded = complex_of(real, imaginary, frames * step + overlap)
    windows = np.lib.stride_tricks.sliding_window_view(padded, window, axis=1)[:, ::step]
    result = np.fft.fft(windows).reshape(rows, frames * window)
    return result.real, result.imag


@short_time.gradient
def _(g: tuple[Term, Term], y: tuple[Term, Term], real: Term, imaginary: Term, window: int, overlap: int) -> list[Term]:
    """Each window is transformed back, and added where it came from."""
    shape, frames = y[0].shape, y[0].shape.cols // window
    back = transform(*(reshape(each, params=[Shape(shape.rows * frames, window)]) for each in g), params=[True, True])
    cols = reshape(
        (counting(frames) - 1.0) * float(window - overlap) + counting(window).t, params=[Shape(1, shape.cols)]
    )
    parts = (reshape(Part(back, position) * float(window), params=[shape]) for position in (0, 1))
    return [scatter_cells(part, counting(shape.rows), cols, params=[real.shape]) for part in parts]
