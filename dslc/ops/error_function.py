"""The error function and the normal distribution as formulas, so that every path computes them in whole vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from dslc.values.matrix import Array

# The highest power first. Taylor's series of erf(x) / x in x^2, for x up to 1/2.
_NEAR = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in reversed(range(13))]
# A Chebyshev fit of erfc(x) exp(x^2) in 2 / (2 + x) - 1/2, for x from 1/2 to 6. Beyond that, erf rounds to 1.
_FAR = [
    *(0.0431668320278487, -0.03306757374438657, -0.034595962820627456),
    *(0.06190371291482597, -0.011861657925691152, -0.057204489008094175),
    *(0.05650974726115826, 0.02818575208640673, -0.08927378183132335),
    *(0.011150244158434769, 0.12569307588799453, -0.054217168227752216),
    *(-0.22391877582406522, 0.059726278470559016, 0.6318286481266528),
    *(0.9666327769698624, 0.8543716948279156, 0.25539567631050575),
]
# A Chebyshev fit of (x + 5) exp(x^2 / 2) P(Z > x) in 1 - 10 / (x + 5), for x up to 39, where the tail rounds to 0.
_TAIL = [
    *(2.224938767716443e-09, 7.630410417873182e-09, -1.0618274174239376e-08, -6.667529339227571e-08),
    *(4.375841598285575e-08, 4.3443907263764586e-07, -3.374965203524632e-07, -2.7703209441469523e-06),
    *(3.981182741532577e-06, 1.668170360977268e-05, -4.9762853165030135e-05, -5.937586616736071e-05),
    *(0.000544899062695852, -0.0007978693748911934, -0.002993376769094473, 0.020795066797569855),
    *(-0.06911863870647982, 0.1650203661705007, -0.3135331566712971, 0.49530561596997413),
    *(-0.6653825028900567, 0.769193049750063),
]


def _polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def erf(xp: Array, a: Array) -> Array:
    size, squares = xp.abs(a), a * a
    far = 1.0 - xp.exp(-squares) * _polynomial(2.0 / (size + 2.0) - 0.5, _FAR)
    return xp.where(size < 0.5, a * _polynomial(squares, _NEAR), xp.where(a < 0.0, -far, far))


def normal_cdf(xp: Array, a: Array) -> Array:
    """(1 + erf(a / sqrt(2))) / 2 would lose the digits of the lower tail, and be 0 below -8.3."""
    inverse = 1.0 / (xp.abs(a) + 5.0)
    tail = xp.exp(-0.5 * a * a) * (inverse * _polynomial(1.0 - 10.0 * inverse, _TAIL))
    return xp.where(a == 0.0, 0.5, xp.where(a < 0.0, tail, 1.0 - tail))
