"""Cumulative distribution functions and their inverses, of scalars or of each cell."""

from __future__ import annotations

import math

import numpy as np

from dslc.base.errors import ScriptError
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.cellwise import operand
from dslc.library.dml.choices import chosen
from dslc.library.dml.composer import Composer
from dslc.ops import cell
from dslc.ops.distributions import DISTRIBUTIONS, Side, distribution_function, evaluated, normal_quantile
from dslc.runtime.base_session import Operand
from dslc.runtime.session import Session
from dslc.values import kinds, scalars
from dslc.values.kinds import Lazy, Stored
from dslc.values.matrix import ONE_CELL, Matrix, Pending
from dslc.values.unknown import Unknown, kind_of

builtin = Family(Effects.RECORDS)

_NUMBER = kinds.DOUBLE._replace(name="a number or a matrix")


def _sizes(*arguments: Lazy) -> Unknown:
    return sizes.cellwise(*(each for each in arguments if each is not None and kind_of(each) is not str))


def _arguments(name: str, defaults: dict[str, float | None], given: dict[str, Stored]) -> list[Lazy]:
    """The target and then the parameters: each a double, a matrix or a scalar that carries a gradient."""
    for label in given:
        if label != "target" and label not in defaults:
            hint = f"its parameters are {', '.join(defaults)}"
            raise ScriptError(f"{name}: this distribution has no parameter {label}", hint)
    values = []
    for label, value in {"target": None, **defaults, **given}.items():
        if value is None:
            raise ScriptError(f"{name}: missing argument {label}")
        if type(value) not in (Matrix, Pending):
            value = _NUMBER.convert(value, f"{name}: {label}")
            if label not in ("target", "mean") and value <= 0:
                raise ScriptError(f"{name}: {label} must be positive, but it is {scalars.text(value)}")
        values.append(value)
    return values


def _apply(session: Session, name: str, dist: str, side: Side, target: Stored, **given: Stored) -> Lazy:
    defaults = chosen(DISTRIBUTIONS, dist, f"{name}: dist").defaults
    values, dist = _arguments(name, defaults, {"target": target, **given}), dist.lower()
    if side == "inverse" and type(share := values[0]) is float and (share < 0 or share > 1):
        raise ScriptError(f"{name}: target must be a probability from 0 to 1, but it is {scalars.text(share)}")
    if all(type(each) is float for each in values):
        return float(evaluated(dist, side, *values))
    operands = list(map(operand, values))
    if dist == "normal":
        result = _normal(session, side, *operands)
    else:
        result = session.apply(distribution_function, [_matrix(session, each) for each in operands], ((dist, side),))
    return result if Matrix in map(type, values) else session.scalar(result)


def _matrix(session: Session, value: Operand) -> Matrix:
    return value if isinstance(value, Matrix) else session.matrix(np.full(ONE_CELL, value))


def _normal(session: Session, side: Side, target: Operand, mean: Operand, sd: Operand) -> Matrix:
    """Of ops that fuse and have gradients."""
    compose, cells = Composer(session), _matrix(session, target)
    if type(sd) is Matrix:
        sd = compose(cell.select, compose(cell.greater, sd, 0.0), sd, math.nan)
    if side == "inverse":
        return compose(cell.add, compose(cell.multiply, compose(normal_quantile, cells), sd), mean)
    if (mean, sd) != (0.0, 1.0):
        cells = compose(cell.divide, compose(cell.subtract, cells, mean), sd)
    return compose(cell.normal_cdf, cells if side == "below" else compose(cell.negate, cells))


def _tail(is_lower: bool) -> Side:
    return "below" if is_lower else "above"


def _without_omitted(**given: Stored) -> dict[str, Stored]:
    return {label: value for label, value in given.items() if value is not None}


@builtin("cdf", sizes=_sizes)
def cdf(
    session: Session,
    target: Stored,
    dist: str,
    mean: Stored = None,
    sd: Stored = None,
    rate: Stored = None,
    df: Stored = None,
    df1: Stored = None,
    df2: Stored = None,
    lower__tail: bool = True,
) -> Lazy:
    """The probability of a value up to `target`, or with `lower.tail=FALSE` above it.

    `dist` is "normal" (with mean and sd), "exp" (rate), "chisq" (df), "t" (df) or "f" (df1 and df2). Here and in the
    other distribution functions, the target and the parameters may be matrices; a cell out of range gives NaN.
    """
    given = _without_omitted(mean=mean, sd=sd, rate=rate, df=df, df1=df1, df2=df2)
    return _apply(session, "cdf", dist, _tail(lower__tail), target, **given)


@builtin("icdf", sizes=_sizes)
def icdf(
    session: Session,
    target: Stored,
    dist: str,
    mean: Stored = None,
    sd: Stored = None,
    rate: Stored = None,
    df: Stored = None,
    df1: Stored = None,
    df2: Stored = None,
) -> Lazy:
    """The inverse of cdf: the value up to which the probability is `target`."""
    given = _without_omitted(mean=mean, sd=sd, rate=rate, df=df, df1=df1, df2=df2)
    return _apply(session, "icdf", dist, "inverse", target, **given)


@builtin("pnorm", sizes=_sizes)
def pnorm(session: Session, target: Stored, mean: Stored = 0.0, sd: Stored = 1.0, lower__tail: bool = True) -> Lazy:
    """cdf of the normal distribution."""
    return _apply(session, "pnorm", "normal", _tail(lower__tail), target, mean=mean, sd=sd)


@builtin("qnorm", sizes=_sizes)
def qnorm(session: Session, target: Stored, mean: Stored = 0.0, sd: Stored = 1.0) -> Lazy:
    """icdf of the normal distribution."""
    return _apply(session, "qnorm", "normal", "inverse", target, mean=mean, sd=sd)


@builtin("pexp", sizes=_sizes)
def pexp(session: Session, target: Stored, rate: Stored = 1.0, lower__tail: bool = True) -> Lazy:
    """cdf of the exponential distribution."""
    return _apply(session, "pexp", "exp", _tail(lower__tail), target, rate=rate)


@builtin("qexp", sizes=_sizes)
def qexp(session: Session, target: Stored, rate: Stored = 1.0) -> Lazy:
    """icdf of the exponential distribution."""
    return _apply(session, "qexp", "exp", "inverse", target, rate=rate)


@builtin("pchisq", sizes=_sizes)
def pchisq(session: Session, target: Stored, df: Stored, lower__tail: bool = True) -> Lazy:
    """cdf of the chi-squared distribution."""
    return _apply(session, "pchisq", "chisq", _tail(lower__tail), target, df=df)


@builtin("qchisq", sizes=_sizes)
def qchisq(session: Session, target: Stored, df: Stored) -> Lazy:
    """icdf of the chi-squared distribution."""
    return _apply(session, "qchisq", "chisq", "inverse", target, df=df)


@builtin("pf", sizes=_sizes)
def pf(session: Session, target: Stored, df1: Stored, df2: Stored, lower__tail: bool = True) -> Lazy:
    """cdf of the F distribution."""
    return _apply(session, "pf", "f", _tail(lower__tail), target, df1=df1, df2=df2)


@builtin("qf", sizes=_sizes)
def qf(session: Session, target: Stored, df1: Stored, df2: Stored) -> Lazy:
    """icdf of the F distribution."""
    return _apply(session, "qf", "f", "inverse", target, df1=df1, df2=df2)


@builtin("pt", sizes=_sizes)
def pt(session: Session, target: Stored, df: Stored, lower__tail: bool = True) -> Lazy:
    """cdf of Student's t distribution."""
    return _apply(session, "pt", "t", _tail(lower__tail), target, df=df)


@builtin("qt", sizes=_sizes)
def qt(session: Session, target: Stored, df: Stored) -> Lazy:
    """icdf of Student's t distribution."""
    return _apply(session, "qt", "t", "inverse", target, df=df)
