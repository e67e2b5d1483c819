"""The formulas of `%/%` and `%%`, which `values.scalars` follows.

They start from the rounded quotient, so `1 %% 0.1` is 0 although the double 0.1 is a little more than a tenth. With a
whole divisor that is exact for as long as the cells' type can count. Beyond that, `fmod` takes over.
"""

from __future__ import annotations

from dslc.values.matrix import Array


def _is_past_counting(whole: Array) -> Array:
    """From 2^53 in float64, and from 2^24 in float32. It holds for NaN too."""
    return (whole + 1.0) - whole != 1.0


def _may_be_rounded(xp: Array, quotient: Array, multiple: Array) -> Array:
    return _is_past_counting(xp.trunc(xp.abs(quotient) + xp.abs(multiple)))


def _exact_rest(xp: Array, is_needed: Array, a: Array, b: Array, rest: Array) -> Array:
    """fmod is slow, but for a dividend that is smaller than the divisor. So the other cells give it their rest."""
    return xp.fmod(xp.where(is_needed, a, rest), b)


def modulus(xp: Array, a: Array, b: Array) -> Array:
    quotient = xp.trunc(a / b)
    multiple = quotient * b
    rest, is_rounded = a - multiple, _may_be_rounded(xp, quotient, multiple)
    if not is_rounded.any():
        return rest
    return xp.where(is_rounded, _exact_rest(xp, is_rounded, a, b, rest) + 0.0, rest)  # never -0.0


def int_divide(xp: Array, a: Array, b: Array) -> Array:
    ratio = a / b
    quotient = xp.trunc(ratio)
    multiple = quotient * b
    is_in_doubt = _may_be_rounded(xp, quotient, multiple) & (ratio == quotient)
    if not is_in_doubt.any():
        return quotient
    # The ratio came out whole. If over half of the divisor is left, it was rounded up.
    is_too_far = is_in_doubt & (2.0 * xp.abs(_exact_rest(xp, is_in_doubt, a, b, a - multiple)) > xp.abs(b))
    nearer = xp.where(quotient > 0.0, quotient - 1.0, quotient + 1.0)
    return xp.where(is_too_far, xp.where(_is_past_counting(xp.abs(quotient)), quotient, nearer), quotient)
