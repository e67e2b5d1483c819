"""Medians and other order statistics."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError, ShapeError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.moments import require_paired
from dslc.ops import ranks, reduce, reorg
from dslc.runtime.base_session import Operand
from dslc.runtime.session import Session
from dslc.values import kinds, scalars
from dslc.values.kinds import Lazy, Value
from dslc.values.matrix import Array, Matrix

builtin = Family(Effects.REPEATABLE, any_labels=True)

_ROUNDING_SLACK = 1e-6  # lets shares that were added up reach 1


def _observed(name: str, values: Matrix, weights: Value) -> tuple[Operand, Operand]:
    if weights is not None:
        weights = kinds.MATRIX.convert(weights, f"{name}: weights")
    require_paired(name, values, weights=weights)
    if not values.shape.cells:
        raise ShapeError(f"{name} needs at least one value, but the vector is {values.shape}")
    return values, 1.0 if weights is None else weights


def _weights_then_share(name: str, second: Value, third: Value) -> tuple[Value, Value]:
    if second is None and third is None:
        raise ScriptError(f"{name}: missing argument p")
    return (None, second) if third is None else (second, third)


def _check_shares(name: str, shares: Array, limit: float) -> None:
    unfit = shares[~((shares >= -_ROUNDING_SLACK) & (shares <= limit + _ROUNDING_SLACK))]
    if len(unfit):
        raise ScriptError(f"{name}: p must be between 0 and {limit:g}, but it is {scalars.text(float(unfit[0]))}")


@builtin("median")
def median(session: Session, X: Matrix, weights: Matrix | None = None) -> Lazy:
    """The middle value of a vector, or the mean of the two in the middle. Weights are counts."""
    return session.scalar(session.evaluate(ranks.median, _observed("median", X, weights)))


@builtin("quantile")
def quantile(session: Session, X: Matrix, weights: Value = None, p: Value = None) -> Lazy:
    """The value of rank `ceil(p * n)` in a vector: `quantile(X, p)` or `quantile(X, weights, p)`. Weights are counts.

    A vector p gives a column. A scalar p of 0.5 gives the median. A NaN among the values gives NaN.
    """
    weights, p = _weights_then_share("quantile", weights, p)
    observed = _observed("quantile", X, weights)
    if type(p) is Matrix:
        _check_shares("quantile", session.peek(p), 1)
        return session.evaluate(ranks.quantiles, (*observed, p))
    share = kinds.DOUBLE.convert(p, "quantile: p")
    _check_shares("quantile", np.array([share]), 1)
    if share == 0.5:
        return median(session, X, weights)
    return session.scalar(session.evaluate(ranks.quantiles, (*observed, share)))


@builtin("interQuartileMean")
def interquartile_mean(session: Session, X: Matrix, weights: Matrix | None = None) -> Lazy:
    """The mean of the middle half of a vector's values. Weights are counts."""
    return session.scalar(session.evaluate(ranks.interquartile_mean, _observed("interQuartileMean", X, weights)))


@builtin("interQuantile")
def between_quantiles(session: Session, X: Matrix, weights: Value = None, p: Value = None) -> Matrix:
    """The sorted values above quantile p, up to quantile 1 - p: `interQuantile(X, p)`, or with weights before p."""
    weights, p = _weights_then_share("interQuantile", weights, p)
    share = kinds.DOUBLE.convert(p, "interQuantile: p")
    _check_shares("interQuantile", np.array([share]), 0.5)
    return session.evaluate(ranks.between_quantiles, _observed("interQuantile", X, weights), (min(share, 0.5),))


@builtin("range")
def value_range(session: Session, target: Matrix) -> Matrix:
    """The smallest and the largest cell, as a column."""
    extremes = [session.apply(op, (target,), (reduce.ALL,)) for op in (reduce.smallest, reduce.largest)]
    return session.apply(reorg.join_rows, extremes)
