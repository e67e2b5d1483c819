"""Batch normalisation, composed of cell ops and channel reductions so that it fuses and runs on any device."""

from __future__ import annotations

from dslc.base.errors import ScriptError, ShapeError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.composer import Composer
from dslc.ops import cell, channels, reduce
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix

builtin = Family(Effects.RECORDS, any_labels=True)


class _Channels(Composer):
    """Arithmetic on a batch of images and on columns with one value per channel."""

    def __init__(self, session: Session, images: Matrix, **columns: Matrix) -> None:
        expected = columns["gamma"].shape
        channels.per_channel(images.shape, expected)
        for name, column in columns.items():
            if column.shape != expected:
                raise ShapeError(f"{name} is {column.shape}, but gamma is {expected}")
        super().__init__(session)
        self.scope = reduce.each_channel(expected.rows, images.shape.cols)
        self.count = float(self.scope.count(images.shape))

    def total(self, images: Matrix) -> Matrix:
        return self.sum(images, self.scope)

    def average(self, totals: Matrix) -> Matrix:
        return self(cell.divide, totals, self.count)

    def centred(self, images: Matrix, mean: Matrix) -> Matrix:
        return self(channels.bias_add, images, self(cell.negate, mean))

    def blend(self, old: Matrix, new: Matrix, keep: float) -> Matrix:
        return self(cell.add, self(cell.multiply, old, keep), self(cell.multiply, new, 1 - keep))


@builtin("batch_norm2d")
def batch_norm2d(
    session: Session,
    X: Matrix,
    gamma: Matrix,
    beta: Matrix,
    ema_mean: Matrix,
    ema_var: Matrix,
    mode: str,
    epsilon: float,
    mu: float,
) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix]:
    """Normalise each channel: by the batch's mean and biased variance in "train" mode, by the running ones in "test".

    Gives the output, the new running mean and variance, and the mean and inverse standard deviation that were used.
    """
    each = _Channels(session, X, gamma=gamma, beta=beta, ema_mean=ema_mean, ema_var=ema_var)
    if mode.lower() == "train":
        mean = each.average(each.total(X))
        variance = each.average(each.total(each(cell.square, each.centred(X, mean))))
        ema_mean, ema_var = each.blend(ema_mean, mean, mu), each.blend(ema_var, variance, mu)
    elif mode.lower() == "test":
        mean, variance = ema_mean, ema_var
    else:
        raise ScriptError(f'batch_norm2d: mode must be "train" or "test", but it is "{mode}"')
    inverse_sd = each(cell.divide, 1.0, each(cell.sqrt, each(cell.add, variance, epsilon)))
    scaled = each(channels.bias_multiply, each.centred(X, mean), each(cell.multiply, gamma, inverse_sd))
    return each(channels.bias_add, scaled, beta), ema_mean, ema_var, mean, inverse_sd


@builtin("batch_norm2d_backward")
def batch_norm2d_backward(
    session: Session, X: Matrix, dout: Matrix, gamma: Matrix, epsilon: float, cache_mean: Matrix, cache_inv_var: Matrix
) -> tuple[Matrix, Matrix, Matrix]:
    """The gradients of batch_norm2d in "train" mode with respect to X, gamma and beta."""
    if dout.shape != X.shape:
        raise ShapeError(f"batch_norm2d_backward: dout is {dout.shape}, but X is {X.shape}")
    each = _Channels(session, X, gamma=gamma, cache_mean=cache_mean, cache_inv_var=cache_inv_var)
    normal = each(channels.bias_multiply, each.centred(X, cache_mean), cache_inv_var)
    dgamma, dbeta = each.total(each(cell.multiply, dout, normal)), each.total(dout)
    along_normal = each(channels.bias_multiply, normal, each.average(dgamma))
    rest = each(cell.subtract, each.centred(dout, each.average(dbeta)), along_normal)
    return each(channels.bias_multiply, rest, each(cell.multiply, gamma, cache_inv_var)), dgamma, dbeta
