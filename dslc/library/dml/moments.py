"""Moments and covariance, where a weight says how often its value was seen."""

from __future__ import annotations

from dslc.base.errors import ScriptError, ShapeError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.composer import Composer
from dslc.ops import cell
from dslc.runtime.base_session import Operand
from dslc.runtime.recorder import Recorder
from dslc.values import kinds
from dslc.values.kinds import Lazy, Value
from dslc.values.matrix import Matrix

builtin = Family(Effects.REPEATABLE, any_labels=True)


def require_paired(name: str, values: Matrix, **others: Matrix | None) -> None:
    """Statistics of one variable take a vector, and other vectors of the same shape."""
    if min(values.shape) > 1:
        raise ShapeError(f"{name} needs a vector, but this is {values.shape}", "X[, j] is one column")
    for label, other in others.items():
        if other is not None and other.shape != values.shape:
            raise ShapeError(f"{name}: {label} must be {values.shape} like the values, but it is {other.shape}")


class _Observations(Composer):
    def __init__(self, session: Recorder, values: Matrix, weights: Matrix | None) -> None:
        super().__init__(session)
        self.weights = weights
        self.count: Operand = float(values.shape.cells) if weights is None else self.sum(weights)

    def total(self, values: Matrix) -> Matrix:
        return self.sum(values if self.weights is None else self(cell.multiply, values, self.weights))

    def mean(self, values: Matrix) -> Matrix:
        return self(cell.divide, self.total(values), self.count)

    def centred(self, values: Matrix) -> Matrix:
        """The second step takes off the rounding of the mean, which would give equal values a spread."""
        roughly = self(cell.subtract, values, self.mean(values))
        return self(cell.subtract, roughly, self.mean(roughly))


def weighted_mean(session: Recorder, values: Matrix, weights: Matrix) -> Lazy:
    require_paired("mean", values, weights=weights)
    return session.scalar(_Observations(session, values, weights).mean(values))


@builtin("moment", "centralMoment")
def moment(session: Recorder, X: Matrix, weights: Value = None, order: int | None = None) -> Lazy:
    """The mean of `(X - mean(X)) ^ order` over a vector: `moment(X, order)` or `moment(X, weights, order)`."""
    if order is None:
        if weights is None or type(weights) is Matrix:
            raise ScriptError("moment: missing argument order")
        weights, order = None, kinds.INT.convert(weights, "moment: the order")
    if weights is not None:
        weights = kinds.MATRIX.convert(weights, "moment: weights")
    if order < 2:
        raise ScriptError(f"moment: the order must be at least 2, but it is {order}", "mean(X) is the first moment")
    require_paired("moment", X, weights=weights)
    seen = _Observations(session, X, weights)
    centred = seen.centred(X)
    return session.scalar(
        seen.mean(seen(cell.square, centred) if order == 2 else seen(cell.power, centred, order * 1.0))
    )


@builtin("cov")
def covariance(session: Recorder, X: Matrix, Y: Matrix, weights: Matrix | None = None) -> Lazy:
    """The sample covariance of two vectors."""
    require_paired("cov", X, Y=Y, weights=weights)
    seen = _Observations(session, X, weights)
    freedom = seen(cell.subtract, seen.count, 1.0) if isinstance(seen.count, Matrix) else seen.count - 1
    return session.scalar(seen(cell.divide, seen.total(seen(cell.multiply, seen.centred(X), seen.centred(Y))), freedom))
