"""Cumulative distribution functions and their inverses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dslc.base.errors import ScriptError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.choices import chosen
from dslc.runtime.session import Session
from dslc.values import scalars

builtin = Family(Effects.REPEATABLE, skips_unknown=True)

_Formula = Callable[..., Any]  # takes scipy.special, a value, then the distribution's parameters


class _Distribution(NamedTuple):
    defaults: dict[str, float | None]  # None where a script must give the parameter
    below: _Formula
    above: _Formula
    inverse: _Formula


_DISTRIBUTIONS = {
    "normal": _Distribution(
        {"mean": 0.0, "sd": 1.0},
        lambda special, x, mean, sd: special.ndtr((x - mean) / sd),
        lambda special, x, mean, sd: special.ndtr((mean - x) / sd),
        lambda special, p, mean, sd: mean + sd * special.ndtri(p),
    ),
    "exp": _Distribution(
        {"rate": 1.0},
        lambda special, x, rate: -np.expm1(-rate * max(x, 0.0)),
        lambda special, x, rate: np.exp(-rate * max(x, 0.0)),
        lambda special, p, rate: -np.log1p(-p) / rate,
    ),
    "chisq": _Distribution(
        {"df": None},
        lambda special, x, df: special.chdtr(df, max(x, 0.0)),
        lambda special, x, df: special.chdtrc(df, max(x, 0.0)),
        lambda special, p, df: 2 * special.gammaincinv(df / 2, p),
    ),
    "f": _Distribution(
        {"df1": None, "df2": None},
        lambda special, x, df1, df2: 1.0 if x == np.inf else special.fdtr(df1, df2, max(x, 0.0)),
        lambda special, x, df1, df2: special.fdtrc(df1, df2, max(x, 0.0)),
        lambda special, p, df1, df2: special.fdtri(df1, df2, p),
    ),
    "t": _Distribution(
        {"df": None},
        lambda special, x, df: special.stdtr(df, x),
        lambda special, x, df: special.stdtr(df, -x),
        lambda special, p, df: special.stdtrit(df, p) if p not in (0, 1) else (p - 0.5) * np.inf,
    ),
}


def _parameters(name: str, distribution: _Distribution, given: dict[str, float]) -> list[float]:
    for label in given:
        if label not in distribution.defaults:
            hint = f"its parameters are {', '.join(distribution.defaults)}"
            raise ScriptError(f"{name}: this distribution has no parameter {label}", hint)
    values = []
    for label, value in {**distribution.defaults, **given}.items():
        if value is None:
            raise ScriptError(f"{name}: missing argument {label}")
        if label != "mean" and value <= 0:
            raise ScriptError(f"{name}: {label} must be positive, but it is {scalars.text(value)}")
        values.append(value)
    return values


def _probability(name: str, dist: str, target: float, lower_tail: bool, **given: float) -> float:
    from scipy import special

    distribution = chosen(_DISTRIBUTIONS, dist, f"{name}: dist")
    tail = distribution.below if lower_tail else distribution.above
    return float(tail(special, target, *_parameters(name, distribution, given)))


def _value_at(name: str, dist: str, target: float, **given: float) -> float:
    from scipy import special

    if target < 0 or target > 1:
        raise ScriptError(f"{name}: target must be a probability from 0 to 1, but it is {scalars.text(target)}")
    distribution = chosen(_DISTRIBUTIONS, dist, f"{name}: dist")
    return float(distribution.inverse(special, target, *_parameters(name, distribution, given)))


def _without_omitted(**given: float | None) -> dict[str, float]:
    return {label: value for label, value in given.items() if value is not None}


@builtin("cdf")
def cdf(
    session: Session,
    target: float,
    dist: str,
    mean: float | None = None,
    sd: float | None = None,
    rate: float | None = None,
    df: float | None = None,
    df1: float | None = None,
    df2: float | None = None,
    lower__tail: bool = True,
) -> float:
    """The probability of a value up to `target`, or with `lower.tail=FALSE` above it.

    `dist` is "normal" (with mean and sd), "exp" (rate), "chisq" (df), "t" (df) or "f" (df1 and df2).
    """
    given = _without_omitted(mean=mean, sd=sd, rate=rate, df=df, df1=df1, df2=df2)
    return _probability("cdf", dist, target, lower__tail, **given)


@builtin("icdf")
def icdf(
    session: Session,
    target: float,
    dist: str,
    mean: float | None = None,
    sd: float | None = None,
    rate: float | None = None,
    df: float | None = None,
    df1: float | None = None,
    df2: float | None = None,
) -> float:
    """The inverse of cdf: the value up to which the probability is `target`."""
    return _value_at("icdf", dist, target, **_without_omitted(mean=mean, sd=sd, rate=rate, df=df, df1=df1, df2=df2))


@builtin("pnorm")
def pnorm(session: Session, target: float, mean: float = 0.0, sd: float = 1.0, lower__tail: bool = True) -> float:
    """cdf of the normal distribution."""
    return _probability("pnorm", "normal", target, lower__tail, mean=mean, sd=sd)


@builtin("qnorm")
def qnorm(session: Session, target: float, mean: float = 0.0, sd: float = 1.0) -> float:
    """icdf of the normal distribution."""
    return _value_at("qnorm", "normal", target, mean=mean, sd=sd)


@builtin("pexp")
def pexp(session: Session, target: float, rate: float = 1.0, lower__tail: bool = True) -> float:
    """cdf of the exponential distribution."""
    return _probability("pexp", "exp", target, lower__tail, rate=rate)


@builtin("qexp")
def qexp(session: Session, target: float, rate: float = 1.0) -> float:
    """icdf of the exponential distribution."""
    return _value_at("qexp", "exp", target, rate=rate)


@builtin("pchisq")
def pchisq(session: Session, target: float, df: float, lower__tail: bool = True) -> float:
    """cdf of the chi-squared distribution."""
    return _probability("pchisq", "chisq", target, lower__tail, df=df)


@builtin("qchisq")
def qchisq(session: Session, target: float, df: float) -> float:
    """icdf of the chi-squared distribution."""
    return _value_at("qchisq", "chisq", target, df=df)


@builtin("pf")
def pf(session: Session, target: float, df1: float, df2: float, lower__tail: bool = True) -> float:
    """cdf of the F distribution."""
    return _probability("pf", "f", target, lower__tail, df1=df1, df2=df2)


@builtin("qf")
def qf(session: Session, target: float, df1: float, df2: float) -> float:
    """icdf of the F distribution."""
    return _value_at("qf", "f", target, df1=df1, df2=df2)


@builtin("pt")
def pt(session: Session, target: float, df: float, lower__tail: bool = True) -> float:
    """cdf of Student's t distribution."""
    return _probability("pt", "t", target, lower__tail, df=df)


@builtin("qt")
def qt(session: Session, target: float, df: float) -> float:
    """icdf of Student's t distribution."""
    return _value_at("qt", "t", target, df=df)
