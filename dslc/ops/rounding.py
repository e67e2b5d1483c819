"""Cell ops that round as C does."""

from __future__ import annotations

from dslc.ops.cell import CellOp
from dslc.ops.op import stepwise
from dslc.values.matrix import Array


def _round_half_away(xp: Array, a: Array) -> Array:
    whole = xp.trunc(a)
    return xp.where(a - whole >= 0.5, whole + 1.0, xp.where(whole - a >= 0.5, whole - 1.0, whole))


# Adding 0 turns -0, which no integer type has, into 0.
truncate = CellOp("truncate", lambda xp, a: xp.trunc(a) + 0.0, stepwise)
round_half_away = CellOp("round_half_away", _round_half_away, stepwise)
remainder = CellOp("remainder", lambda xp, a, b: xp.fmod(a, b), lambda g, y, a, b: [g, g * (y - a) / b], costly=True)
to_single = CellOp("to_single", lambda xp, a: xp.asarray(a, "float32"), lambda g, y, a: [g])
