"""Products of many cells, kept as a fraction and a power of two so that no order of the factors overflows."""

from __future__ import annotations

from dslc.values.matrix import Array

_FRACTIONS_PER_STEP = 1000  # each is at least a half, so the product of these is still a normal double
_BEYOND_ANY_EXPONENT = 5000


def scaled_products(xp: Array, lines: Array) -> tuple[Array, Array]:
    """The product of each row, as a column of fractions and one of exponents, both doubles."""
    exponents = xp.zeros((len(lines), 1))
    while True:
        fractions, powers = xp.frexp(lines.astype("float64", copy=False))
        exponents += powers.sum(axis=1, keepdims=True, dtype="float64")
        if fractions.shape[1] == 1:
            return fractions, exponents
        width = min(_FRACTIONS_PER_STEP, max(1, fractions.shape[1]))
        padding = xp.ones((len(lines), -fractions.shape[1] % width if fractions.size else 1))
        lines = xp.concatenate((fractions, padding), axis=1).reshape(len(lines), -1, width).prod(axis=2)


def unscaled(xp: Array, fractions: Array, exponents: Array) -> Array:
    return xp.ldexp(fractions, xp.clip(exponents, -_BEYOND_ANY_EXPONENT, _BEYOND_ANY_EXPONENT).astype("int32"))
