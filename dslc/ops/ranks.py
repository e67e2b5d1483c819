"""Order statistics of a vector that is not empty. `weights` is a vector of counts, or 1 for all values."""

from __future__ import annotations

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.ops import cell, reduce, reorg
from dslc.ops.op import op
from dslc.ops.terms import Term
from dslc.ops.workspace import workspace
from dslc.values import scalars
from dslc.values.matrix import Array, Shape


def _ranked(values: Array, weights: Array | float) -> tuple[Array, Array]:
    """The values in order, NaN last, and the highest rank that each takes."""
    require_memory(values.size * (40 if isinstance(weights, np.ndarray) else 16), f"sorting {values.size} values")
    if not isinstance(weights, np.ndarray):
        return np.sort(values, axis=None), np.arange(1.0, values.size + 1)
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
    return values[seen], np.cumsum(counts[seen])


def _at(ordered: Array, ranks: Array, wanted: Array) -> Array:
    return ordered[np.minimum(np.searchsorted(ranks, np.ceil(wanted)), len(ordered) - 1)]


@op()
def quantiles(xp: Array, values: Array, weights: Array | float, shares: Array | float) -> Array:
    """The value of rank ceil(share * count) for each share, as a column."""
    ordered, ranks = _ranked(values, weights)
    return _at(ordered, ranks, np.reshape(shares, (-1, 1)) * ranks[-1])


def _to_equal_values(g: Term, picked: Term, values: Term) -> Term:
    matches = cell.equal(reorg.reshape(values, params=[Shape(values.shape.cells, 1)]), picked.t)
    return reorg.reshape(matches @ (g / reduce.total(matches, params=[reduce.EACH_COLUMN]).t), params=[values.shape])


quantiles.gradient(lambda g, y, values, weights, shares: [_to_equal_values(g, y, values)])


@op()
def median(xp: Array, values: Array, weights: Array | float) -> Array:
    ordered, ranks = _ranked(values, weights)
    low, high = _at(ordered, ranks, np.array([ranks[-1], ranks[-1] + 1]) / 2)
    return np.full((1, 1), low if low == high else low / 2 + high / 2)


@median.gradient
def _(g: Term, y: Term, values: Term, weights: Term) -> list[Term]:
    lower, upper = (
        _to_equal_values(g / 2.0, quantiles(values, weights, share), values) for share in (0.5, 0.5 + 1e-13)
    )
    return [lower + upper]


@op()
@workspace(5)
def interquartile_mean(xp: Array, values: Array, weights: Array | float) -> Array:
    """A value that straddles a quartile counts by the part of it that lies inside."""
    ordered, ranks = _ranked(values, weights)
    inside = np.diff(np.clip(ranks, ranks[-1] / 4, ranks[-1] * 3 / 4), prepend=ranks[-1] / 4)
    return np.full((1, 1), ordered[inside > 0] @ inside[inside > 0] / (ranks[-1] / 2))


@op()
@workspace(5)
def between_quantiles(xp: Array, values: Array, weights: Array | float, share: float) -> Array:
    """The sorted values whose rank is above ceil(share * count), up to ceil((1 - share) * count)."""
    ordered, ranks = _ranked(values, weights)
    low, high = np.ceil(share * ranks[-1]), np.ceil((1 - share) * ranks[-1])
    require_memory(8 * int(high - low), f"the {high - low:.0f} values between the quantiles")
    return np.repeat(ordered, np.diff(np.clip(ranks, low, high), prepend=low).astype(np.int64)).reshape(-1, 1)
