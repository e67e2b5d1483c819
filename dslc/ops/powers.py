"""Powers with small whole or half exponents, by products and roots. `pow` takes many times as long."""

from __future__ import annotations

import math

from dslc.ops import cell
from dslc.ops.cell import CellOp
from dslc.ops.terms import Term
from dslc.values.matrix import Array


def _whole_power(a: Array, exponent: int) -> Array:
    if exponent == 1:
        return a
    half = _whole_power(a, exponent // 2)
    return half * half * a if exponent % 2 else half * half


def _constant_power(exponent: float) -> CellOp:
    whole, has_root = int(abs(exponent)), exponent % 1 != 0

    def formula(xp: Array, a: Array) -> Array:
        if has_root:
            a = xp.where(a == -math.inf, math.inf, a) + 0.0  # pow drops the sign of -Inf and of -0
            size = xp.sqrt(a) * _whole_power(a, whole) if whole else xp.sqrt(a)
        else:
            size = _whole_power(a, whole)
        return 1.0 / size if exponent < 0 else size

    def slopes(g: Term, y: Term, a: Term) -> list[Term]:
        lower = CONSTANT_POWERS.get(exponent - 1)
        return [g * (exponent * (lower(a) if lower else cell.power(a, exponent - 1.0)))]

    return CellOp(f"power_{exponent:g}".replace("-", "minus_").replace(".", "_"), formula, slopes, costly=has_root)


_EXPONENTS = [*(halves / 2 for halves in range(-7, 8, 2)), *range(-12, 0), *range(3, 13)]
CONSTANT_POWERS = {2: cell.square, **{exponent: _constant_power(exponent) for exponent in _EXPONENTS}}
globals().update({op.name: op for op in CONSTANT_POWERS.values()})  # a worker finds an op by its name in a module
