"""The error function as a formula, so that every path computes it in whole vectors, to a few last places."""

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


def _polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def erf(xp: Array, a: Array) -> Array:
    size, squares = xp.abs(a), a * a
    far = 1.0 - xp.exp(-squares) * _polynomial(2.0 / (size + 2.0) - 0.5, _FAR)
    return xp.where(size < 0.5, a * _polynomial(squares, _NEAR), xp.where(a < 0.0, -far, far))
