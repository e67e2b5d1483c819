"""Fourier transforms, which take and give a real and an imaginary part."""

from __future__ import annotations

from dslc.base.errors import ScriptError, ShapeError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.ops import fourier
from dslc.runtime.base_session import Operand
from dslc.runtime.session import Session
from dslc.values import kinds
from dslc.values.kinds import Value
from dslc.values.matrix import Matrix

builtin = Family(Effects.REPEATABLE, any_labels=True)


def _parts(name: str, real: Matrix, imaginary: Matrix | None) -> tuple[Operand, Operand]:
    if not real.shape.cells:
        raise ShapeError(f"{name} needs at least one cell, but the matrix is {real.shape}")
    if imaginary is not None and imaginary.shape != real.shape:
        raise ShapeError(f"{name}: the real part is {real.shape}, but the imaginary part is {imaginary.shape}")
    return real, imaginary or 0.0


def _define(name: str, help_text: str, inverse: bool = False, each_row: bool = False) -> None:
    def function(session: Session, re: Matrix, im: Matrix | None = None) -> tuple[Matrix, Matrix]:
        return session.evaluate(fourier.transform, _parts(name, re, im), (inverse, each_row))

    function.__doc__ = help_text
    builtin(name)(function)


_define("fft", "The real and the imaginary part of the two-dimensional Fourier transform, of any size.")
_define("ifft", "The inverse of fft. It divides by the number of cells.", inverse=True)
_define("fft_linearized", "As fft, for each row by itself.", each_row=True)
_define("ifft_linearized", "The inverse of fft_linearized.", inverse=True, each_row=True)


@builtin("stft")
def stft(
    session: Session, re: Matrix, im: Value = None, windowSize: int | None = None, overlap: int | None = None
) -> tuple[Matrix, Matrix]:
    """The Fourier transforms of overlapping windows of each row, side by side; the last is padded with zeros.

    A real signal needs no `im`: `stft(re, windowSize, overlap)`.
    """
    if overlap is None and im is not None and type(im) is not Matrix:
        im, windowSize, overlap = None, kinds.INT.convert(im, "stft: windowSize"), windowSize
    if windowSize is None or overlap is None:
        raise ScriptError("stft needs a window size and an overlap", "write stft(re, windowSize, overlap)")
    if not 0 <= overlap < windowSize:
        raise ScriptError(
            f"stft: the overlap must be from 0 to below the window size {windowSize}, but it is {overlap}"
        )
    imaginary = None if im is None else kinds.MATRIX.convert(im, "stft: im")
    return session.evaluate(fourier.short_time, _parts("stft", re, imaginary), (windowSize, overlap))
