"""Order statistics of a vector that is not empty. `weights` is a vector of counts, or 1 for all values.

A NaN has no rank, so it makes every statistic NaN.
"""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.ops import reduce, reorg
from dslc.ops.op import op, stepwise
from dslc.ops.terms import Part, Term
from dslc.ops.workspace import workspace
from dslc.values import scalars
from dslc.values.matrix import Array

_MAX_SELECTED = 4  # ranks; for more, sorting is quicker


def _ranked(values: Array, weights: Array | float) -> tuple[Array, Array]:
    """The values in order, and the highest rank that each takes."""
    require_memory(values.size * (40 if isinstance(weights, np.ndarray) else 16), f"sorting {values.size} values")
    if not isinstance(weights, np.ndarray):
        return _unless_nan(np.sort(values, axis=None)), np.arange(1.0, values.size + 1)
    values, counts = values.ravel(), weights.ravel().astype(np.float64)
    unfit = counts[~np.isfinite(counts) | (counts < 0) | (counts != np.floor(counts))]
    if len(unfit):
        raise ScriptError(
            f"a weight says how often its value was seen, so it cannot be {scalars.text(float(unfit[0]))}"
        )
    seen = np.flatnonzero(counts)
    if not len(seen):
        raise ScriptError("all weights are 0, which leaves no value to pick")
    seen = seen[np.argsort(values[seen])]
    return _unless_nan(values[seen]), np.cumsum(counts[seen])


def _unless_nan(ordered: Array) -> Array:
    return np.full_like(ordered, np.nan) if np.isnan(ordered[-1]) else ordered


def _rank(shares: Array | float, count: float) -> Array:
    """ceil(share * count), for the share that was meant: 0.07 * 100 rounds to just above 7."""
    shares = np.asarray(shares)
    rounding = np.maximum(4 * np.finfo(float).eps, np.finfo(shares.dtype).eps * shares)
    exact = shares.astype(float) * count
    nearest = np.rint(exact)
    return np.where(np.abs(exact - nearest) <= rounding * count, nearest, np.ceil(exact))


def _at(ordered: Array, ranks: Array, wanted: Array) -> Array:
    return ordered[np.minimum(np.searchsorted(ranks, np.ceil(wanted)), len(ordered) - 1)]


def _selected(values: Array, ranks: Array) -> Array:
    """The values of these ranks, with no weights. A few are found without sorting."""
    require_memory(values.size * 8, f"sorting {values.size} values")
    offsets = np.clip(np.ceil(ranks).astype(np.int64), 1, values.size) - 1
    if np.isnan(values.min()):
        return np.full(offsets.shape, np.nan, values.dtype)
    if offsets.size > _MAX_SELECTED:
        return np.sort(values, axis=None)[offsets]
    arranged, start = values.flatten(), 0
    for offset in np.unique(offsets).tolist():  # NumPy selects in vectors only for one rank at a time
        arranged[start:].partition(offset - start)
        start = offset + 1
    return arranged[offsets]


@op(lambda amounts, sources, targets: targets)
def sum_over_equals(xp: Array, amounts: Array, sources: Array, targets: Array) -> Array:
    """For each target, the sum of the amounts whose source equals it. There is an amount for each source."""
    keys = np.append(np.unique(min(sources, targets, key=np.size)), np.nan)  # the last is for what equals no other

    def slots(cells: Array) -> Array:
        nearest = np.searchsorted(keys, cells)
        return np.where(keys[nearest] == cells, nearest, len(keys) - 1)

    totals = np.bincount(slots(sources).ravel(), amounts.ravel(), len(keys))
    totals[-1] = 0
    return totals.astype(targets.dtype, copy=False)[slots(targets)]


sum_over_equals.gradient(lambda g, y, amounts, sources, targets: [sum_over_equals(g, targets, sources)])


def _to_equal_values(g: Term, picked: Term, values: Term, weights: Term) -> list[Term]:
    """The gradient of each picked value is shared among the values that equal it, by their weights."""
    counts = weights if weights.shape.cells > 1 else reorg.ones(values.shape)
    return [counts * sum_over_equals(g / sum_over_equals(counts, values, picked), picked, values)]


@op()
def quantiles(xp: Array, values: Array, weights: Array | float, shares: Array | float) -> Array:
    """The value of rank ceil(share * count) for each share, as a column."""
    if not isinstance(weights, np.ndarray):
        return _selected(values, _rank(np.reshape(shares, (-1, 1)), values.size))
    ordered, ranks = _ranked(values, weights)
    return _at(ordered, ranks, _rank(np.reshape(shares, (-1, 1)), ranks[-1]))


@op()
@workspace(5)
def between_quantiles(xp: Array, values: Array, weights: Array | float, share: float) -> Array:
    """The sorted values whose rank is above ceil(share * count), up to ceil((1 - share) * count)."""
    ordered, ranks = _ranked(values, weights)
    low, high = _rank(share, ranks[-1]), _rank(1 - share, ranks[-1])
    require_memory(8 * int(high - low), f"the {high - low:.0f} values between the quantiles")
    return np.repeat(ordered, np.diff(np.clip(ranks, low, high), prepend=low).astype(np.int64)).reshape(-1, 1)


@quantiles.gradient
@between_quantiles.gradient
def _(g: Term, y: Term, values: Term, weights: Term, shares: object) -> list[Term]:
    return _to_equal_values(g, y, values, weights)


@op()
def middle_pair(xp: Array, values: Array, weights: Array | float) -> Array:
    """The two values in the middle, as a column. Of an odd count, they are the same one."""
    if not isinstance(weights, np.ndarray):
        return _selected(values, np.array([[values.size], [values.size + 1]]) / 2)
    ordered, ranks = _ranked(values, weights)
    return _at(ordered, ranks, np.array([[ranks[-1]], [ranks[-1] + 1]]) / 2)


@op()
def median(xp: Array, values: Array, weights: Array | float) -> Array:
    low, high = middle_pair.kernel(xp, values, weights).ravel()
    return np.full((1, 1), low if low == high else low / 2 + high / 2)


@median.gradient
def _(g: Term, y: Term, values: Term, weights: Term) -> list[Term]:
    return _to_equal_values(g / 2.0, middle_pair(values, weights), values, weights)


@op()
@workspace(5)
def middle_half(xp: Array, values: Array, weights: Array | float) -> tuple[Array, Array]:
    """A column of the values between the quartiles, and one of how many ranks each takes there, maybe in part."""
    ordered, ranks = _ranked(values, weights)
    inside = np.diff(np.clip(ranks, ranks[-1] / 4, ranks[-1] * 3 / 4), prepend=ranks[-1] / 4)
    return ordered[inside > 0, None], inside[inside > 0, None]


@op()
def interquartile_mean(xp: Array, values: Array, weights: Array | float) -> Array:
    picked, counts = middle_half.kernel(xp, values, weights)
    return picked.T @ counts / counts.sum()


@interquartile_mean.gradient
def _(g: Term, y: Term, values: Term, weights: Term) -> list[Term]:
    half = middle_half(values, weights)
    picked, counts = Part(half, 0), Part(half, 1)
    return _to_equal_values(counts * (g / reduce.total(counts, params=[reduce.ALL])), picked, values, weights)


# The gradients above use these only to find equal values.
middle_pair.gradient(stepwise)
middle_half.gradient(stepwise)
