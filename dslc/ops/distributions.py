"""Cumulative distribution functions and their inverses, by SciPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from dslc.ops import cell
from dslc.ops.op import op, same_shape
from dslc.ops.workspace import workspace
from dslc.values.matrix import Array, Shape

Side: TypeAlias = Literal["below", "above", "inverse"]
_Formula = Callable[..., Any]  # takes scipy.special, a value, then the distribution's parameters


class Distribution(NamedTuple):
    defaults: dict[str, float | None]  # None where a script must give the parameter
    below: _Formula
    above: _Formula
    inverse: _Formula


DISTRIBUTIONS = {
    "normal": Distribution(
        {"mean": 0.0, "sd": 1.0},
        lambda special, x, mean, sd: special.ndtr((x - mean) / sd),
        lambda special, x, mean, sd: special.ndtr((mean - x) / sd),
        lambda special, p, mean, sd: mean + sd * special.ndtri(p),
    ),
    "exp": Distribution(
        {"rate": 1.0},
        lambda special, x, rate: -np.expm1(-rate * np.maximum(x, 0.0)),
        lambda special, x, rate: np.exp(-rate * np.maximum(x, 0.0)),
        lambda special, p, rate: -np.log1p(-p) / rate,
    ),
    "chisq": Distribution(
        {"df": None},
        lambda special, x, df: special.chdtr(df, np.maximum(x, 0.0)),
        lambda special, x, df: special.chdtrc(df, np.maximum(x, 0.0)),
        lambda special, p, df: 2 * special.gammaincinv(df / 2, p),
    ),
    "f": Distribution(
        {"df1": None, "df2": None},
        lambda special, x, df1, df2: np.where(x == np.inf, 1.0, special.fdtr(df1, df2, np.maximum(x, 0.0))),
        lambda special, x, df1, df2: special.fdtrc(df1, df2, np.maximum(x, 0.0)),
        lambda special, p, df1, df2: special.fdtri(df1, df2, p),
    ),
    "t": Distribution(
        {"df": None},
        lambda special, x, df: special.stdtr(df, x),
        lambda special, x, df: special.stdtr(df, -x),
        lambda special, p, df: np.where((p == 0) | (p == 1), np.copysign(np.inf, p - 0.5), special.stdtrit(df, p)),
    ),
}


def evaluated(name: str, side: Side, target: Array, *parameters: Array) -> Array:
    """NaN where a parameter other than the mean is not positive, or a probability is none."""
    from scipy import special

    distribution = DISTRIBUTIONS[name]
    fits = (target >= 0) & (target <= 1) if side == "inverse" else True
    for label, parameter in zip(distribution.defaults, parameters, strict=True):
        fits = fits & (label == "mean" or parameter > 0)
    with np.errstate(all="ignore"):
        return np.where(fits, getattr(distribution, side)(special, target, *parameters), np.nan)


def _common_shape(*arguments: Any) -> Shape:
    return cell.broadcast(*arguments[:-1])


@op(_common_shape)
@workspace(6)
def distribution_function(xp: Array, *arguments: Any) -> Array:
    """Takes the target and each parameter as a matrix, and then the name and the side as a pair."""
    *matrices, (name, side) = arguments
    return evaluated(name, side, *(np.asarray(each, float) for each in matrices)).astype(matrices[0].dtype, copy=False)


@op(same_shape)
def normal_quantile(xp: Array, shares: Array) -> Array:
    from scipy import special

    return special.ndtri(shares)


normal_quantile.gradient(lambda g, y, shares: [g * (math.sqrt(2 * math.pi) * cell.exp(0.5 * cell.square(y)))])
